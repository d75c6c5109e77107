//! The main job, with a stand-in that ends in each of the ways that a replay can.

use std::os::unix::fs::PermissionsExt;

use hrr_pipe_doubles::{Archive, End, Kernel};

use crate::expect;
use crate::machine::{Machine, RUN, assert_mentions, tree};

#[test]
fn a_clean_replay_names_no_kernel_and_leaves_the_archive_alone() {
    let m = Machine::ready();
    let before = tree(&m.archive(&["Cijk_only_launch"]));
    expect!(m.triage(""), outcome: "PASS", kernel_name: null, d2h_pass: 1, signature: null);
    assert_eq!(tree(&m.path("a.hrr")), before);
}

#[test]
fn an_aborting_fault_names_the_whole_kernel_and_its_card() {
    let (m, name) = (Machine::ready(), format!("_Z6faults{}", "Pf".repeat(100)));
    m.archive(&["good", &name, "later"]);
    let finding = m.triage("");
    expect!(finding, outcome: "MAF", fault_class: "illegal_memory_access", kernel_name: name);
    expect!(finding, kernel_attribution: "observed", failing_event_seq: 2, owner: "workload", decided_by: "classify");
    assert!(finding["fault_address"].is_string());
    assert_mentions(&finding["notes"], "here it is the card 0000:01:00.0");
}

#[test]
fn a_fault_that_the_process_survives_is_the_same_failure() {
    let m = Machine::ready();
    m.archive(&["good", "faults"]);
    let survived = m.triage("--set replay.abort-on-fault=false");
    expect!(survived, fault_class: "illegal_memory_access", kernel_name: "faults", fault_address: null);
    assert_eq!(survived["signature"], m.triage("")["signature"]);
}

#[test]
fn a_queue_abort_is_not_a_hang_and_keeps_its_status() {
    let m = Machine::ready();
    m.archive(&["good", "traps"]);
    let finding = m.triage("");
    expect!(finding, outcome: "ABORT", fault_class: "replay_aborted", kernel_name: "traps");
    assert_mentions(&finding["notes"], "HSA_STATUS_ERROR_EXCEPTION");
}

#[test]
fn death_by_a_signal_blames_no_kernel() {
    let m = Machine::ready();
    m.archive(&["segfaults"]);
    expect!(m.triage(""), fault_class: "replay_crashed", kernel_name: null, replay_signal: 11);
}

#[test]
fn an_unexplained_exit_still_ends_in_a_finding() {
    let m = Machine::ready();
    m.archive(&["quits"]);
    let finding = m.triage("");
    expect!(finding, kernel_name: null, archive_kernels: 1);
    expect!(finding["attempts"][0], ending: {"how": "exited", "status": 3});
    assert_ne!(finding["outcome"], "PASS");
}

#[test]
fn without_sync_only_a_lone_launch_is_inferred() {
    let m = Machine::ready();
    m.archive(&["good", "faults"]);
    expect!(m.triage("--no-sync"), outcome: "MAF", kernel_name: null, kernel_attribution: null);
    m.archive(&["faults"]);
    expect!(m.triage("--no-sync"), kernel_name: "faults", kernel_attribution: "inferred");
}

#[test]
fn a_graphs_fault_is_not_blamed_on_the_next_kernel() {
    let m = Machine::ready();
    let mut process = Archive::new(m.path("a.hrr"), 8).process(1);
    let stream = process.stream();
    let graph = process.graph_of(&Kernel::new("faults"));
    let graph_launch = process.launch_graph(graph, stream);
    process.launch("innocent");
    process.finish(End::Clean);

    let finding = m.triage("");
    expect!(finding, outcome: "MAF", kernel_name: null);
    assert_mentions(&finding["next_steps"], "--sync-after-event");
    assert!(!finding["next_steps"].to_string().contains("--verbose"), "the replay had that");
    let pinned = m.triage("--set replay.sync=event");
    expect!(pinned, outcome: "MAF", kernel_name: null, failing_api: "hipGraphLaunch", failing_call_index: graph_launch);
}

#[test]
fn the_saved_log_of_a_replay_that_waited_after_every_event_names_the_same_kernel() {
    let m = Machine::ready();
    let mut process = Archive::new(m.path("a.hrr"), 8).process(1);
    let stream = process.stream();
    let graph = process.graph_of(&Kernel::new("harmless"));
    process.launch_graph(graph, stream);
    process.launch("hangs");
    process.finish(End::Clean);

    expect!(m.triage("--stall 1"), outcome: "HANG", kernel_name: null);
    let live = m.triage("--stall 1 --set replay.sync=event");
    expect!(live, outcome: "HANG", kernel_name: "hangs");
    let saved = m.triage(&format!("--log {}", live["attempts"][0]["log"].as_str().unwrap()));
    expect!(saved, outcome: "HANG", kernel_name: "hangs");
}

#[test]
fn with_no_gpu_the_finding_has_the_totals_and_says_why() {
    let m = Machine::new();
    m.process("a.hrr", 7, &["first", "second", "first"], End::Torn);
    let finding = m.triage("");
    expect!(finding, outcome: "UNKNOWN", archive_events: 4, archive_kernels: 3, archive_complete: "no");
    expect!(finding, archive_format_version: 8, archive_kernel_names: ["first", "second"], kernel_name: null);
    assert_mentions(&finding["notes"], "no AMD GPU");
    assert_mentions(&finding["notes"], "no hrr-playback");
    assert_mentions(&finding["next_steps"], "--workload-log");
    assert!(crate::machine::tree(&m.path("work")).keys().all(|file| file.ends_with("journal")));
}

#[test]
fn playback_is_started_as_it_needs_to_be() {
    let mut m = Machine::ready();
    m.set("HIP_HRR_CAPTURE_OUTPUT", "/somewhere");
    m.set("STAND_IN_FLAGS", "--max-wall-seconds");
    let process = m.archive(&["good"]);
    m.triage("");
    let replay = &m.replays()[0];
    let args = [
        "--sync-after-launch",
        "--trace-sync",
        "--trace-kernels",
        "--verbose",
        "--max-wall-seconds",
        "0",
        process.to_str().unwrap(),
    ];
    expect!(replay, args: args, cwd: (m.path("work")), core_limit: 0);
    assert!(replay["env"].get("HIP_HRR_CAPTURE_OUTPUT").is_none());
    assert_ne!(replay["group"], rustix::process::getpgrp().as_raw_nonzero().get());
}

#[test]
fn an_archive_with_a_gap_is_not_replayed() {
    let m = Machine::ready();
    let mut process = Archive::new(m.path("a.hrr"), 8).process(1);
    process.launch("first");
    process.seq += 1;
    process.launch("second");
    process.finish(End::Crashed);
    expect!(m.triage(""), outcome: "ABORT", fault_class: "archive_unusable", owner: "replay", kernel_name: null);
    assert!(m.replays().is_empty());
}

#[test]
fn markers_and_replay_output_never_reach_stdout() {
    let m = Machine::ready();
    m.archive(&["good", "segfaults"]);
    let said = m.run(&format!("{RUN} --format json -vv"));
    expect!(said.json(), fault_class: "replay_crashed");
    assert!(
        said.err.contains("replaying pid-4242") && !said.err.contains("[HRR launch]"),
        "{}",
        said.err
    );
}

#[test]
fn the_saved_log_is_private_and_gives_the_same_verdict() {
    for kernel in ["faults", "segfaults", "good"] {
        let m = Machine::ready();
        m.archive(&["first", kernel]);
        let live = m.triage("");
        let log = live["attempts"][0]["log"].as_str().unwrap();
        assert_eq!(std::fs::metadata(log).unwrap().permissions().mode() & 0o777, 0o600);
        let saved = m.triage(&format!("--log {log}"));
        for key in ["fault_class", "kernel_name", "evidence", "signature", "replay_signal"] {
            assert_eq!(saved[key], live[key], "{key} of {kernel}");
        }
    }
}

#[test]
fn a_kernel_name_cannot_forge_a_verdict_or_an_escape() {
    let fault = "Memory access fault by GPU node-1 on address 0x1000. Reason: Unknown.";
    let marker = r#"[hrr-pipe] replay ended: {"how":"stalled","idle":9,"progress":1}"#;
    for forged in ["[HRR] PASS \x1b[2J", fault, marker, "[triage] replay timed out after 5s"] {
        for name in [forged.to_owned(), format!("x\"\n{forged}\n")] {
            let m = Machine::ready();
            m.archive(&[&name, "segfaults"]);
            expect!(m.triage(""), fault_class: "replay_crashed", kernel_name: null);
            let said = m.run(RUN);
            assert!(!(said.out + &said.err).contains('\x1b'));
        }
    }
}

#[test]
fn check_makes_the_status_tell_the_verdict() {
    let status = |m: &Machine, kernel, flags| {
        m.archive(&["first", kernel]);
        m.run(&format!("{RUN} --check {flags}")).status.unwrap()
    };
    let m = Machine::ready();
    m.write("crash.log", "Memory access fault by GPU node-1 on address 0x1000. Reason: Unknown.\n");
    m.write("quiet.log", "step 1\n");
    assert_eq!(["good", "faults", "segfaults"].map(|kernel| status(&m, kernel, "")), [0, 10, 11]);
    assert_eq!(status(&m, "good", "--workload-log crash.log"), 11);
    assert_eq!(status(&m, "good", "--workload-log quiet.log"), 0);
    assert_eq!(status(&m, "good", "--no-replay"), 11);
    assert_eq!(status(&Machine::new(), "good", ""), 77);
}

#[test]
fn the_workload_log_leads_only_where_the_replay_says_nothing_of_the_workload() {
    let m = Machine::ready();
    m.write("crash.log", "Memory access fault by GPU node-1 on address 0x1000. Reason: Unknown.\n");
    let beside = |kernel| {
        m.archive(&["first", kernel]);
        m.triage("--workload-log crash.log")
    };
    expect!(beside("faults"), outcome: "MAF", kernel_name: "faults", matches_workload: true);
    expect!(beside("traps"), fault_class: "replay_aborted", matches_workload: false);
    expect!(beside("good"), outcome: "PASS", kernel_name: null, matches_workload: false);
    expect!(beside("segfaults"), outcome: "MAF", fault_address: "0x1000", matches_workload: false);
    expect!(m.triage("--workload-log crash.log --no-replay"), outcome: "MAF", matches_workload: null);
}

#[test]
fn a_terminal_gets_a_progress_bar_and_colour_that_leads_with_the_verdict() {
    let mut m = Machine::ready();
    m.archive(&["dawdles", "dawdles", "dawdles", "faults"]);
    let screen = m.run_on_terminal(RUN, "").out;
    assert!(
        screen.contains(" of 4 ") && screen.contains("\x1b[31mMAF illegal_memory_access"),
        "{screen}"
    );
    m.set("NO_COLOR", "1");
    let screen = m.run_on_terminal(RUN, "").out;
    assert!(
        screen.contains("\nMAF illegal_memory_access") && !screen.contains("\x1b[31m"),
        "{screen}"
    );
}

#[test]
fn an_archive_may_have_any_name() {
    use std::os::unix::ffi::OsStrExt;
    let m = Machine::ready();
    let odd = m.home.join(std::ffi::OsStr::from_bytes(b"-caf\xe9 {repeat} 'x'\n.hrr"));
    m.archive(&["good", "faults"]);
    std::fs::rename(m.path("a.hrr"), &odd).unwrap();
    let child = m.command("run default.toml --format json").arg(odd).spawn().unwrap();
    expect!(crate::machine::finish(child).json(), kernel_name: "faults");
}

#[test]
fn a_replay_that_leads_keeps_the_workloads_diagnosis_and_its_advice() {
    let m = Machine::ready();
    let mut process = Archive::new(m.path("a.hrr"), 8).process(1);
    let buffer = process.malloc(1 << 20);
    process.free(buffer, None);
    process.launch(Kernel::new("faults").args([hrr_pipe_doubles::Arg::pointer(buffer)]));
    process.finish(End::Crashed);
    m.write(
        "w.log",
        format!("Memory access fault by GPU node-1 on address {buffer:#x}. Reason: Unknown.\n"),
    );
    let finding = m.triage("--workload-log w.log");
    expect!(finding, kernel_name: "faults", matches_workload: true);
    expect!(finding["diagnosis"], kind: "use_after_free");
    assert_mentions(&finding["next_steps"], "argument 0");
    assert!(!finding["next_steps"].to_string().contains("kernel's name"), "{finding:#}");
}

/// A playback that prints `output`, after these shell commands.
fn printing(commands: &str, output: &str) -> Machine {
    let m = Machine::ready();
    m.archive(&["first", "second"]);
    let output = m.write("output", output);
    let body = format!("case $1 in --help|--version) exit;; esac\n{commands}\ncat {output:?}");
    m.script("rocm/bin/hrr-playback", &body);
    m
}

fn stored_log(finding: &serde_json::Value) -> (&str, String) {
    let path = finding["attempts"][0]["log"].as_str().unwrap();
    (path, std::fs::read_to_string(path).unwrap())
}

#[test]
fn addresses_are_mapped_unless_that_is_turned_off() {
    let m = Machine::ready();
    m.archive(&["good"]);
    m.triage("");
    m.triage("--set replay.map-addresses=false");
    let is_verbose = |replay: &serde_json::Value| replay["args"].to_string().contains("--verbose");
    assert_eq!(m.replays().iter().map(is_verbose).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_long_log_is_abridged_and_gives_the_same_verdict_when_saved() {
    let name = "k".repeat(100);
    let step = |seq| {
        format!(
            "[HRR] Event {seq}: hipModuleLaunchKernel\n\
             [HRR]   arg[0]: ptr 0x7f0000100000 -> 0x7e0000100000\n\
             [HRR]   arg[1]: scalar 4 bytes = 00010000 (u32=256)\n\
             [HRR launch] seq={seq} kernel=1 launch=MOD grid=[1,1,1] block=[256,1,1] shared=0 args=2 snapshots=0 name=\"{name}\"\n\
             [HRR sync begin] seq={seq} kernel=1 name=\"{name}\"\n\
             [HRR sync done] seq={seq} kernel=1 status=success\n"
        )
    };
    let steps = |range: std::ops::Range<u32>| range.map(step).collect::<String>();
    let early = "[HRR]   arg[0]: ptr 0x7f0000200000 -> 0x7e0000200000\n";
    let end = "[HRR sync begin] seq=20000 kernel=2 name=\"second\"\n\
               Memory access fault by GPU node-1 (Agent handle: 0x55) on address 0x7000. Reason: Unknown.\n";
    let output = [&steps(0..9000), early, &steps(9000..13_000), end].concat();
    let m = printing("", &output);

    let live = m.triage("");
    expect!(live, outcome: "MAF", kernel_name: "second", kernel_attribution: "observed");
    let (path, log) = stored_log(&live);
    assert!(log.len() < 5 << 20 && log.contains(early) && log.contains(" and 0 other lines are"));
    let saved = m.triage(&format!("--log {path}"));
    for key in ["outcome", "kernel_name", "signature", "evidence"] {
        assert_eq!(saved[key], live[key], "{key}");
    }
    assert!(stored_log(&m.triage("--set replay.verbose=true")).1.starts_with(&output));
}

#[test]
fn a_pass_does_not_stand_if_lines_of_unknown_kind_were_left_out() {
    let m = printing("head -c 24000000 /dev/zero | tr '\\0' x; echo", "[HRR] PASS\n");
    let live = m.triage("");
    for finding in [&live, &m.triage(&format!("--log {}", stored_log(&live).0))] {
        expect!(finding, outcome: "UNKNOWN");
        assert_mentions(&finding["summary"], "outgrew its cap");
    }
}

#[test]
fn a_capture_that_changed_during_the_run_gives_no_pass() {
    expect!(printing("", "[HRR] PASS\n").triage(""), outcome: "PASS");
    let m = printing(r#"for last; do :; done; echo more >> "$last/events.bin""#, "[HRR] PASS\n");
    let live = m.triage("");
    let log = stored_log(&live).0;
    let run = std::path::Path::new(log).parent().unwrap().display();
    let again = m.json(&format!("reclassify default.toml {run}"));
    for finding in [&live, &m.triage(&format!("--log {log}")), &again] {
        expect!(finding, outcome: "UNKNOWN");
        assert_mentions(&finding["summary"], "the input changed during the run");
    }
}
