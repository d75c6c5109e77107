//! `batch --slurm`. The tests whose names start with `slurm_` start a real [`Cluster`], and are
//! opt-in: `cargo test --test cli slurm_ -- --ignored`.

use std::fs;
use std::process::Child;

use hrr_pipe_doubles::End;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::expect;
use crate::machine::{Machine, assert_gone, assert_mentions, finish, gpu, signal, wait_until};

const BATCH: &str = "batch default.toml night --out out --slurm --format json";

/// With an archive for each kernel.
fn night(kernels: &[&str]) -> Machine {
    let machine = Machine::with(&[gpu(200), gpu(100)]);
    for (number, kernel) in kernels.iter().enumerate() {
        machine.process(&format!("night/{number}.hrr"), 7, &["warm_up", kernel], End::Clean);
    }
    machine
}

/// The cluster comes last, so that it is dropped first.
fn on_cluster(kernels: &[&str], settings: &str) -> (Machine, Cluster) {
    let (mut machine, cluster) = (night(kernels), Cluster::start(settings));
    machine.set("SLURM_CONF", cluster.conf());
    (machine, cluster)
}

fn start_until_replays(machine: &Machine, flags: &str, count: usize) -> Child {
    let submitter = machine.start(&format!("{BATCH} {flags}"));
    wait_until("the replays begin", || machine.replays().len() >= count);
    submitter
}

#[track_caller]
fn outcomes(submitter: Child, status: i32) -> (Value, String) {
    let said = finish(submitter);
    assert_eq!(said.status, Some(status), "{}", said.err);
    let findings = said.json()["findings"].as_array().unwrap().clone();
    (findings.iter().map(|finding| finding["outcome"].clone()).collect(), said.err)
}

/// Stand-ins for Slurm's commands, of which `sbatch` notes its arguments and then does this.
fn with_sbatch(machine: &Machine, body: &str) {
    machine.script("bin/sbatch", &format!("printf '%s\\n' \"$@\" > sbatch-arguments\n{body}"));
    for name in ["squeue", "scancel", "scontrol"] {
        machine.script(&format!("bin/{name}"), "");
    }
}

#[test]
fn a_missing_sbatch_is_refused_before_any_work() {
    let mut machine = night(&["good"]);
    machine.set("PATH", machine.path("bin"));
    machine.refuses(BATCH, 1, &["`sbatch` is not on PATH", "--slurm"]);
    assert!(!machine.path("out").exists());
}

#[test]
fn a_refusal_is_quoted_and_finished_results_are_kept() {
    let machine = night(&["faults"]);
    let local = "batch default.toml night/0.hrr --out out";
    let before = machine.json(local);
    machine.process("night/1.hrr", 7, &["good"], End::Clean);
    with_sbatch(&machine, "echo 'sbatch: error: invalid account' >&2; exit 1");
    let flags = "--partition p --account a --gres gpu:gfx950:2 --time 90 --sbatch-arg --qos=low";
    machine.refuses(&format!("{BATCH} {flags}"), 1, &["Slurm refused", "invalid account"]);

    let given = fs::read_to_string(machine.path("sbatch-arguments")).unwrap();
    for word in
        "--partition=p --account=a --gres=gpu:gfx950:2 --time=90 --qos=low --array=0-0".split(' ')
    {
        assert!(given.lines().any(|line| line == word), "no {word} in {given}");
    }
    assert_eq!((machine.json(local), machine.replays().len()), (before, 1));
}

#[test]
fn a_gpu_is_asked_for_only_if_replays_need_one() {
    let machine = night(&["good"]);
    with_sbatch(&machine, "exit 1");
    for flags in ["", "--no-replay", "--replay emulator", "--sbatch-arg=--gpus=2"] {
        machine.refuses(&format!("{BATCH} {flags}"), 1, &["Slurm refused"]);
        let given = fs::read_to_string(machine.path("sbatch-arguments")).unwrap();
        assert_eq!(given.contains("--gres=gpu:1\n"), flags.is_empty(), "{given}");
    }
}

#[test]
fn a_term_that_reaches_the_replay_before_us_is_no_verdict() {
    let machine = Machine::ready();
    machine.archive(&["waits"]);
    let wrapper = "case $1 in --help|--version) ;; *) echo $$ > \"$HOME/pid\" ;; esac\nexec \"$HOME/real\" \"$@\"";
    machine.add_playback("real", "");
    machine.script("rocm/bin/hrr-playback", wrapper);
    let batch = machine.start("batch default.toml a.hrr --out out");
    wait_until("the replay begins", || machine.replays().len() == 1);
    let pid = fs::read_to_string(machine.path("pid")).unwrap().trim().to_owned();
    let replay = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
    rustix::process::kill_process(replay, Signal::TERM).unwrap();
    wait_until("the replay is reaped", || !fs::exists(format!("/proc/{pid}")).unwrap());
    signal(&batch, Signal::TERM);
    assert_eq!(finish(batch).status, Some(143));

    machine.write("records/go", "");
    expect!(machine.json("batch default.toml a.hrr --out out")["findings"][0], outcome: "PASS");
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_gives_the_groups_of_a_local_run_in_arrays_that_fit() {
    let kernels = ["a_faults", "b_faults", "a_faults", "good", "traps", "a_faults", "segfaults"];
    let (mut machine, _cluster) = on_cluster(&kernels, "MaxArraySize=3");
    machine.write("night/broken.hrr/pid-1/events.bin", "junk".repeat(8));
    let local = machine.run("batch default.toml night --out local --format json").json();

    // Left in place, any of these would hide the job's GPU, or the job.
    machine.set("HIP_VISIBLE_DEVICES", "5");
    machine.set("CUDA_VISIBLE_DEVICES", "5");
    machine.set("SQUEUE_PARTITION", "other");
    let words = format!("{BATCH} --partition gpu --gres gpu:gfx950:1 --timeout 99");
    let said = machine.refuses(&words, 1, &["broken.hrr"]);
    assert_eq!(said.json()["groups"], local["groups"]);
    expect!(local["groups"][0], count: 3, kernel_name: "a_faults");
    assert_eq!(said.err.matches("submitted").count(), 3, "{}", said.err);

    let replays = machine.replays().len();
    machine.refuses(&words, 1, &["7 done already", "submitted 1 task "]);
    assert_eq!(machine.replays().len(), replays);
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_takes_paths_as_text() {
    let (machine, _cluster) = on_cluster(&[], "");
    let odd = "it's \"$(touch ran)\" `touch ran` %j \\ \r\n#SBATCH --hold";
    machine.process(&format!("{odd}/night/{odd}.hrr"), 7, &["faults"], End::Clean);
    let said = finish(machine.command(BATCH).current_dir(machine.path(odd)).spawn().unwrap());
    assert_eq!(said.status, Some(0), "{}", said.err);
    let archive = machine.path(&format!("{odd}/night/{odd}.hrr"));
    expect!(said.json()["groups"][0], count: 1, example: archive);
    assert!(!machine.path(odd).join("ran").exists());
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_requeues_a_task_and_its_term_is_no_hang() {
    let (machine, cluster) = on_cluster(&["waits"], "");
    let submitter = start_until_replays(&machine, "", 1);
    cluster.ask(&format!("scontrol requeue {}", cluster.tasks("running")[0]));
    wait_until("the task runs again", || machine.replays().len() == 2);
    machine.write("records/go", "");
    assert_eq!(outcomes(submitter, 0).0, json!(["PASS"]));
    expect!(machine.replays()[1]["env"], SLURM_RESTART_COUNT: "1");
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_tasks_that_are_cancelled_spoil_only_themselves_until_the_next_run() {
    let (machine, cluster) = on_cluster(&["waits", "waits", "faults"], "");
    let submitter = start_until_replays(&machine, "--max-running 1", 1);
    let (pending, running) = (cluster.tasks("pending"), cluster.tasks("running"));
    let second = pending.iter().find(|task| task.ends_with("_1")).unwrap();
    cluster.ask(&format!("scancel {second}"));
    cluster.ask(&format!("scancel {}", running[0]));
    let (first, said) = outcomes(submitter, 1);
    assert_eq!(first, json!(["UNKNOWN", "UNKNOWN", "MAF"]));
    assert_mentions(&said.into(), "0.hrr: its Slurm task was cancelled");

    machine.write("records/go", "");
    assert_eq!(outcomes(machine.start(BATCH), 0).0, json!(["PASS", "PASS", "MAF"]));
    assert_eq!(machine.replays().len(), 4);
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_jobs_outlive_a_killed_submitter_and_the_next_one_attaches() {
    let (machine, cluster) = on_cluster(&["waits", "waits", "faults"], "");
    let mut killed = start_until_replays(&machine, "--max-running 1", 1);
    killed.kill().unwrap();
    killed.wait().unwrap();

    let log = fs::File::create(machine.path("said")).unwrap();
    let second = machine.command(BATCH).stderr(log).spawn().unwrap();
    let said = || fs::read_to_string(machine.path("said")).unwrap();
    wait_until("it attaches", || said().contains("re-attached to 3 tasks"));
    machine.write("records/go", "");
    assert_eq!(outcomes(second, 0).0, json!(["PASS", "PASS", "MAF"]));
    assert_eq!((cluster.tasks("all").len(), machine.replays().len()), (3, 3));
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_jobs_of_an_outdated_pipeline_are_cancelled_and_not_attached_to() {
    let (machine, cluster) = on_cluster(&["waits"], "");
    let hung_up = start_until_replays(&machine, "", 1);
    signal(&hung_up, Signal::HUP);
    assert_eq!((finish(hung_up).status, cluster.tasks("running").len()), (Some(129), 1));

    let second = start_until_replays(&machine, "--no-sync", 2);
    machine.write("records/go", "");
    assert_eq!(outcomes(second, 0).0, json!(["PASS"]));
    assert_eq!(cluster.tasks("cancelled").len(), 1);
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_may_be_down_for_a_while() {
    let (machine, mut cluster) = on_cluster(&["waits", "faults"], "MessageTimeout=5");
    let log = fs::File::create(machine.path("said")).unwrap();
    let submitter =
        machine.command(&format!("{BATCH} --max-running 1")).stderr(log).spawn().unwrap();
    wait_until("the replay begins", || machine.replays().len() == 1);
    cluster.stop_controller();
    let said = || fs::read_to_string(machine.path("said")).unwrap();
    wait_until("it notices", || said().contains("waiting for Slurm to answer"));
    cluster.start_controller();
    machine.write("records/go", "");
    assert_eq!(outcomes(submitter, 0).0, json!(["PASS", "MAF"]));
    assert_eq!(machine.replays().len(), 2);
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_jobs_are_cancelled_on_ctrl_c() {
    let (machine, cluster) = on_cluster(&["hangs", "good"], "");
    let submitter = start_until_replays(&machine, "--max-running 1", 1);
    let replay = machine.hanging();
    signal(&submitter, Signal::INT);
    let said = finish(submitter);
    assert_eq!(said.status, Some(130), "{}", said.err);
    wait_until("the queue is empty", || cluster.ask("squeue -h").is_empty());
    assert_gone(&replay);
    let stored = machine.run("reclassify default.toml out --format json").json();
    expect!(stored, groups: []);
    assert_eq!(machine.replays().len(), 1);
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_refuses_a_gpu_that_it_does_not_have() {
    let (machine, _cluster) = on_cluster(&["good"], "");
    machine.refuses(
        &format!("{BATCH} --gres gpu:gfx000:1"),
        1,
        &["Slurm refused", "sbatch: error"],
    );
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_gets_each_task_once_despite_a_lost_reply_and_a_full_queue() {
    let (machine, cluster) = on_cluster(&["waits", "faults"], "");
    let script = r#"echo >> calls
case $(wc -l < calls) in
1) /usr/bin/sbatch "$@"; echo 'sbatch: error: Socket timed out on send/recv operation' >&2 ;;
2) touch refused; echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2 ;;
*) exec /usr/bin/sbatch "$@" ;;
esac
exit 1"#;
    machine.script("bin/sbatch", script);
    let submitter = start_until_replays(&machine, "--array-size 1", 1);
    wait_until("the second array is refused", || machine.path("refused").exists());
    machine.write("records/go", "");
    assert_eq!(outcomes(submitter, 0).0, json!(["PASS", "MAF"]));
    assert_eq!(cluster.tasks("all").len(), 2);
}

#[test]
#[ignore = "starts a Slurm cluster"]
fn slurm_tasks_refuse_a_pipeline_that_was_edited_since() {
    let (machine, _cluster) = on_cluster(&["waits", "good"], "");
    let pipeline = "extends = 'default.toml'\n[[stage]]\nid = 'replay'\nwith.timeout = 500";
    machine.write("site.toml", pipeline);
    let submitter = machine.start(&format!("{} --max-running 1", BATCH.replace("default", "site")));
    wait_until("the replay begins", || machine.replays().len() == 1);
    machine.write("site.toml", format!("{pipeline}0"));
    machine.write("records/go", "");
    let (outcomes, said) = outcomes(submitter, 1);
    assert_eq!(outcomes, json!(["PASS", "UNKNOWN"]));
    assert!(said.contains("exit status: 1") && said.contains("the pipeline differs"), "{said}");
}
