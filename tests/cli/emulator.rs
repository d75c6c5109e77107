//! `--replay emulator`, against stand-ins for the launchers of rocjitsu and mirage.

use std::fs;
use std::path::Path;

use hrr_pipe_doubles::{Archive, End};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::expect;
use crate::machine::{Machine, RUN, assert_gone, assert_mentions, finish, gpu, signal, wait_until};

const EMULATE: &str = "--replay emulator";
const CONFIGS: &str = "rocm/share/rocjitsu/configs";

/// As the real one, it gives its help on stderr, leaves a file in its runtime folder, and becomes
/// the command. Before that it notes the folder and its mode, and runs `BEFORE`.
const ROCJITSU: &str = r#"
[ "$1" = --help ] && { echo "Usage: rocjitsu --config FILE -- PROGRAM" >&2; exit; }
[ "$1 $3" = "--config --" ] && [ -f "$2" ] || exit 1
echo "$2" > "$ROCJITSU_RUNTIME_DIR/config_path"
stat -c '%a %n' "$ROCJITSU_RUNTIME_DIR" >> "$HOME/folders"
eval "$BEFORE"
shift 3; exec "$@""#;

/// As the real one, it opens a session, writes beside the config, clears the environment, and relays
/// the command's status and what it printed on a terminal.
const MIRAGE: &str = r#"
case $1 in
    --help) printf 'Commands:\n  session\n  run  Runs a command\n'; exit ;;
    session) [ -d "$MIRAGE_RUNTIME/session/$4" ] && echo "$*" > "$HOME/stopped"; exit ;;
    run) shift ;;
    *) exit 2 ;;
esac
mkdir -p "$MIRAGE_RUNTIME/session/s-1"
while [ "$1" != -- ]; do
    case $1 in --env) given="$given $2" ;; --config) mkdir "${2%/*}/rocjitsu" || exit 1 ;; esac
    shift 2
done
shift; env -i PATH="$PATH" STAND_IN_RECORDS="$STAND_IN_RECORDS" $given "$@" > "$HOME/terminal" 2>&1
status=$?; sed 's/$/\r/' "$HOME/terminal"; exit $status"#;

/// With a playback and an emulator, and no GPU.
fn machine() -> Machine {
    let m = Machine::new();
    m.add_playback("rocm/bin/hrr-playback", "");
    m.script("rocm/bin/rocjitsu", ROCJITSU);
    for (name, target, gpus) in [("a", 90402, 1), ("b", 90500, 2), ("c", 90500, 1)] {
        m.write(&format!("{CONFIGS}/{name}.json"), config(target, gpus));
    }
    m.write(&format!("{CONFIGS}/damaged.json"), "{");
    m
}

fn config(target: u32, gpus: u32) -> String {
    let device = json!({ "gfx_target_version": target });
    json!({ "vm": { "gpu": { "num_gpus": gpus, "device": device } } }).to_string()
}

fn work_on_gpus(m: &Machine, count: u32) {
    let mut process = Archive::new(m.path("a.hrr"), 8).process(7);
    for ordinal in 0..count {
        process.set_device(ordinal);
        process.launch("good");
    }
    process.finish(End::Clean);
}

#[track_caller]
fn assert_config(finding: &Value, name: &str) {
    expect!(finding, emulated: true);
    assert_mentions(&finding["emulator_config"], &format!("/{name}.json"));
}

/// The runtime folder of each replay, all of which were private.
fn runtime_folders(m: &Machine) -> Vec<String> {
    let noted = fs::read_to_string(m.path("folders")).unwrap();
    noted.lines().map(|line| line.strip_prefix("700 ").unwrap().to_owned()).collect()
}

#[test]
fn it_is_suggested_where_it_would_work_and_never_chosen_unasked() {
    let m = machine();
    m.archive(&["good", "faults"]);
    let skipped = m.triage("");
    expect!(skipped, outcome: "UNKNOWN", emulated: false, emulator_config: null);
    assert_mentions(&skipped["next_steps"], EMULATE);
    assert!(m.replays().is_empty());

    let finding = m.triage(EMULATE);
    expect!(finding, outcome: "MAF", kernel_name: "faults", owner: "workload");
    assert_config(&finding, "c");

    fs::remove_dir_all(m.path(CONFIGS)).unwrap();
    m.write(&format!("{CONFIGS}/a.json"), config(90402, 1));
    assert!(!m.triage("").to_string().contains(EMULATE));
}

#[test]
fn the_hosts_gpus_masks_and_image_have_no_say() {
    let mut m = machine();
    m.add_gpus(&[gpu(200)]);
    m.archive(&["good"]);
    expect!(m.triage(""), outcome: "PASS", emulated: false);
    m.set("ROCR_VISIBLE_DEVICES", "5");
    m.set("HRR_DOCKER_IMAGE", "rocm/test");
    expect!(m.triage(EMULATE), outcome: "PASS", emulated: true);
    assert_eq!(m.replays()[1]["env"].get("ROCR_VISIBLE_DEVICES"), None);
}

#[test]
fn the_config_has_enough_gpus() {
    let m = machine();
    work_on_gpus(&m, 2);
    assert_config(&m.triage(EMULATE), "b");

    work_on_gpus(&m, 5);
    let blocked = m.triage(EMULATE);
    expect!(blocked, fault_class: "replay_blocked", owner: "environment", emulated: false);
    assert_mentions(&blocked["next_steps"], "num_gpus");
    m.write("own.json", config(90500, 8));
    assert_config(&m.triage(&format!("{EMULATE} --set select.emulator-config=own.json")), "own");
}

#[test]
fn a_capture_must_fit_in_the_hosts_memory() {
    let m = machine();
    let mut process = Archive::new(m.path("a.hrr"), 8).process(7);
    process.malloc(2 << 30);
    process.launch("good");
    process.finish(End::Clean);
    for (free_gib, class) in [(1, "replay_blocked"), (3, "replay_pass")] {
        m.write("root/proc/meminfo", format!("MemAvailable:   {} kB\n", free_gib << 20));
        expect!(m.triage(EMULATE), fault_class: class);
    }
}

#[test]
fn whatever_is_missing_is_named_and_nothing_is_replayed() {
    let m = machine();
    m.archive(&["good"]);
    let stops = |words: &str| {
        let finding = m.triage(EMULATE);
        expect!(finding, emulated: false);
        assert_mentions(&finding["summary"], words);
    };
    m.write("own.json", "{}");
    let own = format!("{RUN} {EMULATE} --set select.emulator-config=own.json");
    m.refuses(&own, 1, &["own.json", "missing field `vm`"]);
    m.script("rocm/bin/rocjitsu", "echo 'libfoo.so is missing' >&2; exit 127");
    stops("libfoo.so is missing");
    fs::remove_dir_all(m.path(CONFIGS)).unwrap();
    stops("has no config in");
    m.write(&format!("{CONFIGS}/a.json"), config(90010, 1));
    stops("no config for gfx950, only for gfx90a");
    fs::remove_file(m.path("rocm/bin/rocjitsu")).unwrap();
    stops("neither rocjitsu nor mirage");
    assert!(m.replays().is_empty());
}

#[test]
fn another_pipeline_emulates_too_or_refuses() {
    let m = machine();
    m.archive(&["good"]);
    let stage = |id: &str, name: &str| format!("[[stage]]\nid = '{id}'\nuse = '{name}'\n");
    m.write("fixed.toml", format!("extends = 'default.toml'\n{}", stage("select", "amd/fixed")));
    assert_config(&m.json(&format!("run fixed.toml a.hrr {EMULATE}")), "c");
    let stages = stage("discover", "hrr/discover") + &stage("replay", "hrr/replay");
    m.write("bare.toml", format!("extends = 'offline.toml'\n{stages}"));
    m.refuses(&format!("run bare.toml a.hrr {EMULATE}"), 1, &["no selector chose an emulator"]);
    assert_eq!(m.replays().len(), 1);
}

#[test]
fn each_run_has_a_private_folder_that_is_gone_however_it_ends() {
    let m = machine();
    m.archive(&["good"]);
    expect!(m.triage(&format!("{EMULATE} --repeat 2"))["reproduction"], runs: 2, failures: 0);
    m.archive(&["hangs"]);
    let child = m.start(&format!("{RUN} {EMULATE}"));
    let replay = m.hanging();
    signal(&child, Signal::KILL);
    finish(child);
    assert_gone(&replay);
    let folders = runtime_folders(&m);
    assert_ne!(folders[0], folders[2]);
    wait_until("the folders are removed", || !folders.iter().any(|it| Path::new(it).exists()));
}

#[test]
fn mirage_is_known_under_either_name_and_is_given_the_environment() {
    for name in ["mirage", "rocjitsu"] {
        let mut m = machine();
        fs::remove_file(m.path("rocm/bin/rocjitsu")).unwrap();
        m.script(&format!("bin/{name}"), MIRAGE);
        m.archive(&["segfaults"]);
        m.set("HSA_XNACK", "1");
        m.set("HIP_VISIBLE_DEVICES", "3");
        let finding = m.triage(EMULATE);
        expect!(finding, fault_class: "replay_crashed", replay_signal: 11, owner: "unknown");
        assert_mentions(&finding["summary"], "where a GPU would raise a memory fault");
        assert!(!m.path(CONFIGS).join("rocjitsu").exists());
        let env = &m.replays()[0]["env"];
        expect!(env, HSA_XNACK: "1", HIP_SKIP_ABORT_ON_GPU_ERROR: "0");
        assert_mentions(&env["LD_LIBRARY_PATH"], "rocm/lib");
        assert_eq!(env.get("HIP_VISIBLE_DEVICES"), None);
        assert_eq!(fs::read_to_string(m.path("stopped")).unwrap(), "session stop --force s-1\n");
    }
}

#[test]
fn the_bounds_suit_a_slow_device_unless_they_are_given() {
    let m = machine();
    m.archive(&["good"]);
    m.script("note-plan", r#"cat > "$HOME/question""#);
    let stage = "[[stage]]\nid = 'note'\nuse = 'command/diagnose'\nwith.program = 'note-plan'";
    m.write("site.toml", format!("extends = 'default.toml'\n{stage}"));
    let plan = |flags: &str| {
        m.json(&format!("run site.toml a.hrr {EMULATE} {flags}"));
        let asked: Value = serde_json::from_slice(&fs::read(m.path("question")).unwrap()).unwrap();
        asked["attempt"]["slots"]["plan"].clone()
    };
    expect!(plan(""), timeout: 14400, stall: 3600, start_up: 3600);
    expect!(plan("--timeout 1800 --stall 0"), timeout: 1800, stall: null);
}

#[test]
fn a_stall_is_not_held_against_the_workload() {
    let m = machine();
    m.archive(&["good", "hangs"]);
    let finding = m.triage(&format!("{EMULATE} --stall 2 --set replay.start-up=60"));
    expect!(finding, outcome: "HANG", kernel_name: "hangs", owner: "unknown");
}

#[test]
fn its_own_failure_is_not_the_workloads_and_leaves_the_workload_log_to_lead() {
    let mut m = machine();
    m.archive(&["faults"]);
    m.set("BEFORE", "echo '[HRR] No GPU devices found'; exit 1");
    expect!(m.triage(EMULATE), fault_class: "emulator_failed", owner: "environment");

    let fatal = "[HRR] Fatal: T1 Event 2 (hipMallocAsync) returned 2 (out of memory)";
    m.set("BEFORE", format!("echo '{fatal}'; exit 1"));
    let finding = m.triage(EMULATE);
    expect!(finding, fault_class: "replay_oom", owner: "environment");
    assert_mentions(&finding["notes"], "a call that it does not support");
    assert!(!finding["next_steps"].to_string().contains("amd-smi"));

    m.set("BEFORE", "echo '[rj warn] CU cu0: wf0 could not decode instruction at pc=0x10'");
    expect!(m.triage(EMULATE), fault_class: "emulator_failed", owner: "replay", kernel_name: null);
    m.write("crash.log", "Memory access fault by GPU node-2 on address 0x7f00000000. Reason: x.\n");
    let finding = m.triage(&format!("{EMULATE} --workload-log crash.log"));
    expect!(finding, outcome: "MAF", owner: "workload", emulated: true);
}

#[test]
fn it_is_said_even_if_a_process_that_was_not_replayed_leads() {
    let m = machine();
    work_on_gpus(&m, 5);
    let mut other = Archive::new(m.path("a.hrr"), 8).process(8);
    other.launch("good");
    other.finish(End::Clean);
    let finding = m.triage(&format!("{EMULATE} --pid 7 --pid 8"));
    expect!(finding, pid: 7, fault_class: "replay_blocked");
    assert_config(&finding, "c");
}

#[test]
fn every_report_says_that_a_pass_was_emulated() {
    let m = machine();
    m.archive(&["good"]);
    for command in [RUN, "batch default.toml a.hrr --out out"] {
        for format in ["text", "markdown", "html", "json", "junit"] {
            let report = m.run(&format!("{command} {EMULATE} --format {format}")).out;
            for words in ["emulated", "c.json", "a pass there proves little"] {
                assert!(report.contains(words), "no {words:?} from {command} in: {report}");
            }
        }
    }
}

#[test]
fn a_batch_runs_one_emulator_for_each_core_at_most() {
    let mut m = machine();
    let cores = std::thread::available_parallelism().unwrap().get();
    for number in 0..cores + 2 {
        m.process(&format!("night/{number}.hrr"), 7, &["waits"], End::Clean);
    }
    m.set("BEFORE", r#"echo >> "$HOME/started""#);
    let mut command = m.command(&format!("batch default.toml night --out out {EMULATE} -v"));
    let mut batch = command.stderr(fs::File::create(m.path("said")).unwrap()).spawn().unwrap();
    let read = |name| fs::read_to_string(m.path(name)).unwrap_or_default();
    wait_until("the cores are taken and an archive waits", || {
        assert_eq!(batch.try_wait().unwrap(), None, "{}", read("said"));
        read("started").len() >= cores && read("said").contains("waiting for 1 GPU")
    });
    assert_eq!(read("started").len(), cores);
    m.write("records/go", "");
    assert!(finish(batch).out.contains(&format!("{} passed", cores + 2)));
}

#[test]
fn doctor_shows_it() {
    let m = machine();
    let usual = m.json("doctor");
    expect!(usual, can_replay: false);
    assert_mentions(&usual, "rocjitsu can emulate gfx942, gfx950 with `--replay emulator`");
    expect!(m.json(&format!("doctor {EMULATE}")), can_replay: true);
    expect!(Machine::new().json(&format!("doctor {EMULATE}")), can_replay: false);
    assert_mentions(&Machine::new().json("doctor"), "none; only `--replay emulator` needs");
}
