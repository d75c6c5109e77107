//! `hrr-pipe PATH...`, and the commands that people type when they mean it.

use serde_json::json;

use crate::expect;
use crate::machine::{Machine, assert_mentions, gzip};
use crate::recorded::with_recording;

const FAULT: &str = "Memory access fault by GPU node-1 on address 0x70000000. Reason: Unknown.\n";

#[test]
fn a_capture_and_its_log_are_told_apart_in_any_order() {
    let m = with_recording("bug-uaf");
    let long = m.triage("--workload-log workload.log --no-replay");
    for words in ["workload.log a.hrr --no-replay", "--no-replay a.hrr workload.log"] {
        assert_eq!(m.json(words), long);
    }
    expect!(m.json("a.hrr")["attempts"][0], origin: "replay", outcome: "MAF");
}

#[test]
fn a_folder_gives_its_logs_and_its_capture_and_names_what_it_skips() {
    let m = Machine::new();
    m.process("job/a.hrr", 7, &["k"], hrr_pipe_doubles::End::Crashed);
    m.write("job/deep/err.gz", gzip(FAULT.as_bytes()));
    m.write("job/weights.bin", Vec::from_iter((0..=255).cycle().take(9000)));
    m.write("job/train.py", "print('HIP error: out of memory')");
    let finding = m.json("job --no-replay");
    expect!(finding, outcome: "MAF", archive_kernels: 1);
    assert_mentions(&finding["notes"], "job/train.py, job/weights.bin");

    m.refuses("job/weights.bin", 1, &["is a binary file"]);
    m.process("job/b.hrr", 8, &["k"], hrr_pipe_doubles::End::Clean);
    m.refuses("job", 2, &["two captures", "hrr-pipe batch"]);
    m.write("bare/.hidden", FAULT);
    m.refuses("bare", 1, &["holds no log and no capture"]);
}

#[test]
fn a_missing_file_is_no_misspelt_command() {
    let m = Machine::new();
    m.refuses("job.log", 1, &["cannot read the log job.log"]);
    m.refuses("docter", 2, &["doctor"]);
}

#[test]
fn a_forgotten_pipeline_and_a_wrong_flag_get_the_command_that_was_meant() {
    let m = with_recording("bug-uaf");
    m.refuses("run a.hrr", 2, &["hrr-pipe run default.toml a.hrr"]);
    let flags = "--workload-log workload.log";
    m.refuses(
        &format!("run a.hrr {flags}"),
        2,
        &[&format!("hrr-pipe run default.toml a.hrr {flags}")],
    );
    m.refuses("run workload.log --check", 2, &["hrr-pipe workload.log --check"]);

    assert_mentions(&m.triage("--log workload.log")["next_steps"][0], flags);
    assert!(
        !m.triage("--log replay.log")["next_steps"].to_string().contains("is for a replay's log")
    );
}

#[test]
fn an_export_is_refused_with_the_command_that_converts_it() {
    let m = Machine::new();
    let output = json!({ "cells": [{ "cell_type": "code", "outputs": [{ "text": [FAULT] }] }] });
    let bytes = json!({ "MESSAGE": FAULT.as_bytes() }).to_string() + "\n";
    for (name, text, tool) in [
        ("a.csv", format!("\u{feff}timestamp,message\r\n1,\"{FAULT}\"\r\n"), "csv.DictReader"),
        ("a.ipynb", format!("{output:#}"), "jq -j"),
        ("a.json", bytes.clone(), "jq -r"),
    ] {
        m.write(name, text);
        m.refuses(&format!("analyze --log {name}"), 1, &[name, tool]);
    }
    m.write("late.json", "{\"MESSAGE\":\"fine\"}\n".repeat(500) + &bytes);
    expect!(m.json("late.json"), fault_address: "0x70000000");
}

#[cfg(feature = "assistant")]
#[test]
fn the_assistant_can_be_given_logs_alone() {
    let m = Machine::new();
    m.write("logs/job.log", FAULT);
    let mut query = m.command("query logs --format json");
    let said = crate::machine::finish(query.arg("SELECT kind FROM facts").spawn().unwrap());
    assert_eq!(said.json()["rows"], json!([["memory_fault"]]));
}
