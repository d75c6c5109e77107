//! The recordings of AMD's real stack, each against the bug that was planted in it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::expect;
use crate::machine::{Machine, assert_mentions};

const DIAGNOSED: [&str; 3] = ["use_after_free", "out_of_bounds", "null_pointer"];
const ABORTED: i32 = -6;

#[derive(Deserialize)]
struct Truth {
    bug: Option<String>,
    outcome: String,
    function: Option<String>,
    argument: Option<u32>,
    launch_seq: Option<u64>,
    pid: u32,
    workload_exit: i32,
    replay_exit: i32,
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/recorded")
}

/// A machine with this recording as `a.hrr`, beside its logs, and a playback that repeats it.
pub fn with_recording(name: &str) -> Machine {
    let (mut m, recording) = (Machine::ready(), folder().join(name));
    m.set("STAND_IN_RECORDING", &recording);
    m.set("STAND_IN_FORMAT", "4");
    for (path, bytes) in crate::machine::tree(&recording) {
        let name = path.strip_prefix(&recording).unwrap().to_str().unwrap();
        m.write(&name.replace("capture.hrr", "a.hrr"), bytes);
    }
    m
}

fn each(check: impl Fn(&Machine, &Truth)) {
    let folders = folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let recordings: Vec<_> = folders.filter(|path| path.is_dir()).collect();
    assert_eq!(recordings.len(), 29);
    for recording in recordings {
        let name = recording.file_name().unwrap().to_str().unwrap();
        eprintln!("{name}");
        let truth = std::fs::read(recording.join("truth.json")).unwrap();
        check(&with_recording(name), &serde_json::from_slice(&truth).unwrap());
    }
}

impl Truth {
    fn is_named_by(&self, kernel: &Value) -> bool {
        kernel.as_str().zip(self.function.as_deref()).is_some_and(|(it, ours)| it.contains(ours))
    }

    #[track_caller]
    fn assert_no_wrong_blame(&self, finding: &Value) {
        let kernel = &finding["kernel_name"];
        assert!(kernel.is_null() || self.is_named_by(kernel), "{finding:#}");
        assert!(self.bug.is_some() || finding["owner"] != "workload", "{finding:#}");
    }

    #[track_caller]
    fn assert_explained(&self, finding: &Value) {
        expect!(finding, outcome: (self.outcome), owner: "workload", pid: (self.pid));
        assert!(self.is_named_by(&finding["suspects"][0]["kernel"]), "{finding:#}");
        if self.bug.as_deref().is_some_and(|bug| DIAGNOSED.contains(&bug)) {
            expect!(finding["diagnosis"], kind: (self.bug));
            expect!(finding["suspects"][0], argument: (self.argument));
        }
    }

    fn replay(&self, m: &Machine, flags: &str) -> Value {
        let stall = if self.outcome == "HANG" { "--stall 2" } else { "" };
        let finding = m.triage(&format!("--pid {} {stall} {flags}", self.pid));
        self.assert_no_wrong_blame(&finding);
        finding
    }
}

#[test]
fn the_workload_log_and_the_capture_explain_each_fault_with_no_replay() {
    each(|m, truth| {
        let finding = m.triage("--no-replay --workload-log workload.log");
        truth.assert_no_wrong_blame(&finding);
        if truth.bug.is_none() {
            expect!(finding, outcome: "UNKNOWN", hazards: []);
        } else if truth.workload_exit != 0 && truth.outcome != "HANG" {
            truth.assert_explained(&finding);
        }
    });
}

#[test]
fn a_replay_alone_finds_the_launch_and_blames_no_correct_program() {
    each(|m, truth| {
        let finding = truth.replay(m, "");
        match truth.bug.as_deref() {
            None if truth.replay_exit == 0 => expect!(finding, outcome: "PASS"),
            // Alone, a pointer to plain host memory looks like one that capture missed.
            None | Some("host_pointer") => expect!(finding, owner: "replay", kernel_name: null),
            Some(_) if truth.replay_exit == ABORTED || truth.replay_exit == 124 => {
                truth.assert_explained(&finding);
                expect!(finding["suspects"][0], seq: (truth.launch_seq));
            }
            Some(_) => assert_ne!(finding["owner"], "workload"),
        }
    });
}

#[test]
fn the_workload_log_leads_where_playback_made_the_failure() {
    each(|m, truth| {
        let finding = truth.replay(m, "--workload-log workload.log");
        if truth.bug.is_some() && truth.workload_exit != 0 && truth.outcome != "HANG" {
            truth.assert_explained(&finding);
        }
        assert!(!finding["next_steps"].to_string().contains("--workload-log"), "{finding:#}");
    });
}

#[test]
fn a_replays_log_with_no_archive_blames_no_correct_program() {
    each(|m, truth| {
        for log in ["replay.log", "replay-verbose.log"] {
            let finding = m.json(&format!("run default.toml --log {log}"));
            assert!(truth.bug.is_some() || finding["owner"] != "workload", "{finding:#}");
        }
    });
}

fn saved(name: &str) -> Value {
    with_recording(name).triage("--log replay.log")
}

#[test]
fn a_freed_pointer_is_found_even_where_playback_nulled_it_in_silence() {
    let finding = saved("bug-uaf");
    expect!(finding, owner: "workload", fault_address: "0x49000");
    expect!(finding["diagnosis"], kind: "use_after_free", offset: 0x49000, address_source: "nulled_pointer");
    expect!(saved("bug-stale-struct")["diagnosis"], address_source: "recorded_pointer");
}

#[test]
fn what_playback_did_to_a_correct_program_is_named() {
    assert_mentions(&saved("ok-globals")["notes"], "comes from `hipGetSymbolAddress`");
    assert_mentions(&saved("ok-first-call-kernel")["notes"], "capture missed the call");
    assert_mentions(&saved("ok-templates")["notes"], "as an `end` pointer is");
}

#[test]
fn a_pass_within_tolerance_says_so_and_an_exact_one_does_not() {
    assert_mentions(&saved("bug-differs")["summary"], "only within tolerance");
    assert!(!saved("ok-vadd").to_string().contains("tolerance"));
}

#[test]
fn the_last_writer_leads_after_a_failed_check() {
    expect!(saved("bug-differs-float")["suspects"][0], seq: 10, argument: 0);
}

#[test]
fn only_a_killed_capture_is_told_how_to_keep_a_hang() {
    assert_mentions(&saved("bug-hang")["next_steps"], "kill -ABRT");
    assert!(!saved("bug-hang-sigabrt").to_string().contains("kill -ABRT"));
}

#[test]
fn the_architecture_comes_from_the_code_where_the_manifest_lacks_it() {
    expect!(saved("ok-vadd"), capture_gcn_arch: "gfx950");
}

#[test]
fn the_runtimes_trace_alone_explains_each_fault() {
    each(|m, truth| {
        for name in ["trace.log", "trace-async.log"] {
            let Ok(text) = std::fs::read_to_string(m.path(name)) else { continue };
            let finding = m.json(name);
            truth.assert_no_wrong_blame(&finding);
            assert!(truth.bug.is_some() || finding["outcome"] == "UNKNOWN", "{finding:#}");
            let bug = truth.bug.as_deref().filter(|bug| DIAGNOSED.contains(bug));
            if bug.is_some() && text.contains("faulting addr") {
                expect!(finding["diagnosis"], kind: bug);
                if name == "trace.log" {
                    assert!(truth.is_named_by(&finding["suspects"][0]["kernel"]), "{finding:#}");
                    expect!(finding["suspects"][0], argument: (truth.argument));
                    assert!(!finding["next_steps"].to_string().contains("AMD_LOG_LEVEL"));
                }
            }
        }
    });
}
