//! Replays in a container, against a stand-in for the engine's client.

use std::os::unix::fs::{MetadataExt, symlink};

use hrr_pipe_doubles::End;
use rustix::process::Signal;
use serde_json::json;

use crate::artifacts::built;
use crate::expect;
use crate::machine::{Machine, RUN, assert_gone, assert_mentions, finish, gpu, signal, wait_until};

fn machine(engine: &str) -> Machine {
    let mut m = Machine::new();
    m.add_gpus(&[gpu(10), gpu(200)]);
    m.add_playback("image/hrr-playback", "");
    // A host build of another format must have no say.
    m.add_playback("bin/hrr-playback", "STAND_IN_FORMAT=4");
    symlink(built("engine"), m.path("bin").join(engine)).unwrap();
    m.set("STAND_IN_IMAGE_PATH", format!("{}:/usr/bin:/bin", m.path("image").display()));
    m.set("HRR_DOCKER_IMAGE", "rocm/test");
    m
}

/// The words of the last `run`, joined.
fn last_run(m: &Machine) -> String {
    let calls = std::fs::read_to_string(m.path("records/engine.jsonl")).unwrap();
    let calls =
        calls.lines().map(|line| serde_json::from_str::<Vec<String>>(line).unwrap().join(" "));
    calls.rev().find(|call| call.starts_with("run")).unwrap()
}

fn assert_no_container(m: &Machine) {
    assert_gone(&m.hanging());
    wait_until("the container is removed", || {
        m.path("records/containers").read_dir().unwrap().next().is_none()
    });
}

#[test]
fn a_shrink_replays_its_cuts_in_the_container() {
    let m = machine("docker");
    m.archive(&["good", "faults", "good"]);
    let report = m.json("shrink default.toml a.hrr --out small");
    expect!(report, status: "minimal");
    expect!(report["after"], launches: 1);
    assert!(last_run(&m).contains("small/.shrink/scratch/cut-"), "{}", last_run(&m));
}

#[test]
fn the_container_sees_only_the_archive_and_the_chosen_card() {
    let m = machine("docker");
    let process = m.archive(&["good", "faults"]);
    let finding = m.triage("");
    expect!(finding, outcome: "MAF", kernel_name: "faults");
    assert_mentions(&finding["notes"], "here it is the card 0000:02:00.0");
    let call = last_run(&m);
    for part in [
        "--network=none",
        "--security-opt=label=disable --init ",
        &format!("-v {}:/arch/pid-4242:ro", process.display()),
        &format!(
            "--device=/dev/kfd --device=/dev/dri/renderD129 --group-add={} --ulimit=core=0",
            m.home.metadata().unwrap().gid()
        ),
        "-e ROCR_VISIBLE_DEVICES=0 ",
        "-e LD_LIBRARY_PATH=/opt/rocm/lib ",
        "timeout -k 5 1830 ",
        "--sync-after-launch --trace-sync --trace-kernels --verbose /arch/pid-4242",
    ] {
        assert!(call.contains(part), "no {part:?} in {call}");
    }
}

#[test]
fn a_crash_inside_is_a_signal_and_podman_keeps_the_users_groups() {
    let m = machine("podman");
    m.archive(&["segfaults"]);
    expect!(m.triage("--set discover.engine=podman"), fault_class: "replay_crashed", replay_signal: 11);
    assert!(last_run(&m).contains("--group-add=keep-groups"));
}

#[test]
fn podman_is_known_under_dockers_name_and_keeps_groups_only_where_it_can() {
    let mut m = machine("docker");
    m.archive(&["good"]);
    let by_id = m.home.metadata().unwrap().gid().to_string();
    for (rootless, runtime, remote, group) in [
        (true, "crun", false, Some("keep-groups")),
        (false, "runc", false, Some(&*by_id)),
        (true, "runc", false, None),
        (true, "crun", true, None),
    ] {
        let (security, runtime) = (json!({ "rootless": rootless }), json!({ "name": runtime }));
        let host =
            json!({ "security": security, "ociRuntime": runtime, "serviceIsRemote": remote });
        m.set("STAND_IN_PODMAN", json!({ "host": host }).to_string());
        let (doctor, finding) = (m.json("doctor"), m.triage(""));
        let call = last_run(&m);
        assert_eq!(call.split(' ').find_map(|word| word.strip_prefix("--group-add=")), group);
        for said in [finding, doctor] {
            assert_eq!(said.to_string().contains("crun and a local client"), group.is_none());
        }
    }
    m.set("HRR_DOCKER_IMAGE", "rocm/absent");
    m.refuses(RUN, 1, &["No such image", "pull"]);
}

#[test]
fn an_engine_with_no_init_program_replays_without_one() {
    let mut m = machine("podman");
    m.archive(&["good"]);
    m.set("STAND_IN_NO_INIT", "1");
    expect!(m.triage(""), outcome: "PASS");
    assert!(!last_run(&m).contains("--init"));
}

#[test]
fn a_link_to_a_siblings_blob_resolves_inside_and_no_more_is_mounted() {
    for (root, mounted) in [("a.hrr", &["a.hrr"][..]), ("home", &["home/pid-1", "home/pid-2"])] {
        let m = machine("docker");
        m.process(root, 1, &["good"], End::Clean);
        let process = m.process(root, 2, &["good"], End::Clean);
        m.write(&format!("{root}/pid-1/blobs/shared.blob"), "");
        m.write(&format!("{root}/private/key"), "");
        symlink("../../pid-1/blobs/shared.blob", process.join("blobs/shared.blob")).unwrap();
        expect!(m.json(&format!("run default.toml {root}/pid-2")), outcome: "PASS");

        let call = last_run(&m);
        let mounts: Vec<_> = call.split(' ').filter(|word| word.ends_with(":ro")).collect();
        let in_place = |name: &&str| format!("{0}:{0}:ro", m.path(name).display());
        assert_eq!(mounts, Vec::from_iter(mounted.iter().map(in_place)));
        assert!(call.ends_with(process.to_str().unwrap()), "{call}");
    }
}

#[test]
fn the_container_is_gone_after_a_stall() {
    let m = machine("docker");
    m.archive(&["good", "hangs"]);
    expect!(m.triage("--stall 2 --set replay.start-up=60"), outcome: "HANG", kernel_name: "hangs");
    assert_no_container(&m);
}

#[test]
fn the_container_is_gone_after_an_interrupt_or_our_death() {
    for sent in [Signal::INT, Signal::KILL] {
        let m = machine("docker");
        m.archive(&["hangs"]);
        let child = m.start(RUN);
        m.hanging();
        signal(&child, sent);
        finish(child);
        assert_no_container(&m);
    }
}

#[test]
fn the_overlay_mounts_the_hosts_playback_and_libraries() {
    let mut m = machine("docker");
    m.archive(&["good"]);
    m.set("HRR_DOCKER_MOUNT_CLR", "1");
    m.refuses(RUN, 1, &["CLR_LIB"]);
    m.write("clr/hipamd/lib/libamdhip64.so.7.1.2", "");
    m.set("CLR_BUILD", "clr");
    m.set("HRR_DOCKER_EXTRA_LD", "/extra");
    m.set("HRR_PLAYBACK", m.add_playback("dev/hrr-playback", ""));
    expect!(m.triage(""), outcome: "PASS");
    expect!(m.replays()[0]["env"], BUILD: "dev/hrr-playback", LD_LIBRARY_PATH: "/opt/hrr/lib:/extra:/opt/rocm/lib");
    assert!(last_run(&m).contains("clr/hipamd/lib:/opt/hrr/lib:ro"));
}

#[test]
fn a_missing_image_is_named_with_the_fix() {
    let mut m = machine("docker");
    m.archive(&["good"]);
    m.set("HRR_DOCKER_IMAGE", "rocm/absent");
    m.refuses(RUN, 1, &["No such image: rocm/absent", "HRR_DOCKER_IMAGE", "pull"]);
    m.unset("HRR_DOCKER_IMAGE");
    m.refuses(&format!("{RUN} --replay docker"), 2, &["HRR_DOCKER_IMAGE"]);
}

#[test]
fn doctor_calls_the_engine_only_when_an_image_is_set() {
    let mut m = machine("docker");
    m.unset("HRR_DOCKER_IMAGE");
    assert_mentions(&m.json("doctor"), "bin/docker; it is tried only when");
    assert!(!m.path("records/engine.jsonl").exists());
    m.set("HRR_DOCKER_IMAGE", "rocm/test");
    assert_mentions(&m.json("doctor"), "in rocm/test reads format 8");
    assert_mentions(&m.json("doctor"), "bin/docker answers");
}

#[test]
fn only_triage_retries_a_refusing_engine_under_sudo() {
    let m = machine("engine");
    m.archive(&["good"]);
    m.script("bin/docker", "echo 'permission denied while trying to connect' >&2; exit 126");
    m.script("bin/sudo", r#"shift 2; exec engine "$@""#);
    m.refuses(RUN, 1, &["permission denied", "join its group"]);
    expect!(m.json("triage --archive a.hrr"), outcome: "PASS");
}

#[test]
fn an_engine_that_is_down_is_not_taken_for_an_image_without_playback() {
    let m = machine("engine");
    m.archive(&["good"]);
    m.script("bin/docker", "echo 'Cannot connect to the daemon' >&2; exit 1");
    m.refuses(RUN, 1, &["Cannot connect", "start the engine"]);
}
