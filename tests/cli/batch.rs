//! Batches on one machine: what is done, what is not done twice, and what a bad input spoils.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use hrr_pipe_doubles::End;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use crate::expect;
use crate::journal::acme;
use crate::machine::{
    Machine, assert_gone, assert_mentions, finish, gpu, signal, tree, wait_until,
};

const BATCH: &str = "batch default.toml night --out out";
const QUITS: &str = r#"\[HRR sync begin.*"quits"#;

/// An archive in `night/` for each kernel.
fn night(m: &Machine, kernels: &[&str]) {
    for (number, kernel) in kernels.iter().enumerate() {
        m.process(&format!("night/{number}.hrr"), 7, &["good", kernel], End::Clean);
    }
}

fn outcomes(batch: &Value) -> Vec<&str> {
    let findings = batch["findings"].as_array().unwrap().iter();
    findings.map(|finding| finding["outcome"].as_str().unwrap()).collect()
}

/// The stored files of this name, in the order of the archives.
fn stored(m: &Machine, name: &str) -> Vec<PathBuf> {
    tree(&m.path("out")).into_keys().filter(|path| path.ends_with(name)).collect()
}

#[test]
fn the_report_replaces_no_file_that_a_batch_keeps() {
    let m = Machine::ready();
    night(&m, &["fine"]);
    for name in ["inputs.json", "batch.lock", "runs", "index.html --format markdown"] {
        m.refuses(&format!("{BATCH} -o out/{name}"), 1, &["a batch's own file"]);
    }
    assert!(m.replays().is_empty());
    for name in ["report.md", "batch.json"] {
        assert_eq!(m.run(&format!("{BATCH} -o out/{name}")).status, Some(0));
    }
    symlink(&stored(&m, "journal")[0], m.path("link")).unwrap();
    let before = tree(&m.path("out"));
    for words in [BATCH, "batch default.toml night --out new", "run offline.toml night/0.hrr"] {
        m.refuses(&format!("{words} -o link"), 1, &["a batch's own file"]);
    }
    assert_eq!(tree(&m.path("out")), before);
}

#[test]
fn the_same_command_again_replays_nothing_and_says_the_same() {
    let m = Machine::ready();
    night(&m, &["faults", "good", "faults"]);
    let (archives, first) = (tree(&m.path("night")), m.json(BATCH));
    assert_eq!(outcomes(&first), ["MAF", "PASS", "MAF"]);
    let said = m.refuses(&format!("{BATCH} --format json"), 0, &["3 done already"]);
    assert_eq!((said.json(), m.replays().len()), (first.clone(), 3));
    assert_eq!(fs::read_to_string(m.path("out/batch.json")).unwrap(), said.out);
    assert!(m.path("out").join(first["findings"][0]["page"].as_str().unwrap()).is_file());
    assert!(tree(&m.path("night")) == archives);
}

#[test]
fn every_gpu_has_a_replay_at_once_even_with_more_gpus_than_cores() {
    let count = std::thread::available_parallelism().unwrap().get().min(6) + 2;
    let m = Machine::with(&vec![gpu(200); count]);
    night(&m, &vec!["waits"; count + 2]);
    let child = m.start(BATCH);
    wait_until("every GPU is busy", || m.replays().len() >= count);
    let masks: Vec<_> =
        m.replays().iter().map(|r| r["env"]["ROCR_VISIBLE_DEVICES"].to_string()).collect();
    assert_eq!((masks.len(), BTreeSet::from_iter(&masks).len()), (count, count));
    m.refuses(BATCH, 1, &["in use by another batch"]);
    m.write("records/go", "");
    let said = finish(child);
    assert_eq!((said.status, m.replays().len()), (Some(0), count + 2));
    assert!(!said.err.contains("waiting"), "{}", said.err);
}

#[test]
fn with_no_selector_one_replay_runs_at_a_time() {
    let m = Machine::new();
    let (busy, seen) = (m.path("busy"), m.path("seen"));
    let (busy, seen) = (busy.display(), seen.display());
    m.script(
        "bin/agc_frame_replay",
        &format!("mkdir -p {busy}/$$; sleep 0.3; ls {busy} | wc -l >>{seen}; rmdir {busy}/$$"),
    );
    let inputs = ["a", "b", "c", "d"];
    inputs.iter().for_each(|name| drop(m.write(&format!("{name}/frame"), name)));
    m.json(&format!("batch agc-frame-replay.toml {} --out out", inputs.join(" ")));
    assert_eq!(fs::read_to_string(m.path("seen")).unwrap(), "1\n".repeat(inputs.len()));
}

#[test]
fn after_a_signal_only_the_replay_that_was_cut_short_is_made_again() {
    for (how, status) in [(Signal::KILL, None), (Signal::INT, Some(130))] {
        let m = Machine::ready();
        m.process("night/a.hrr", 1, &["faults"], End::Torn);
        m.process("night/a.hrr", 2, &["waits"], End::Torn);
        let command = format!("{BATCH} --repeat 2");
        let child = m.start(&command);
        wait_until("the second process is replayed", || m.replays().len() == 3);
        signal(&child, how);
        assert_eq!(finish(child).status, status);
        assert_gone(&[m.replays()[2]["group"].to_string()]);
        assert!(stored(&m, "result.json").is_empty());

        m.write("records/go", "");
        let finding = &m.json(&command)["findings"][0];
        assert_eq!(m.replays().len(), 5);
        expect!(finding["reproduction"], runs: 2, failures: 2);
        expect!(finding["processes"][1], outcome: "PASS");
    }
}

#[test]
fn the_repeats_that_were_finished_count() {
    let m = Machine::ready();
    night(&m, &["good"]);
    let command = format!("{BATCH} --repeat 3");
    m.json(&command);
    let journal = &stored(&m, "journal")[0];
    let bytes = fs::read(journal).unwrap();
    let third = bytes.windows(6).position(|window| window == b"-3.log").unwrap();
    fs::write(journal, &bytes[..third]).unwrap();
    fs::remove_file(&stored(&m, "result.json")[0]).unwrap();
    expect!(m.json(&command)["findings"][0]["reproduction"], runs: 3);
    assert_eq!(m.replays().len(), 4);
}

#[test]
fn only_a_changed_archive_is_replayed_again() {
    let mut m = Machine::ready();
    night(&m, &["faults", "wholes"]);
    m.json(BATCH);
    fs::remove_dir_all(m.path("night")).unwrap();
    night(&m, &["faults", "faults"]);
    m.set("SLURM_JOB_ID", "7");
    m.set("ROCR_VISIBLE_DEVICES", "0");
    assert_eq!((outcomes(&m.json(BATCH)), m.replays().len()), (vec!["MAF", "MAF"], 3));
}

#[test]
fn a_changed_grammar_judges_the_stored_logs_and_a_changed_replay_replays() {
    let m = Machine::ready();
    night(&m, &["quits"]);
    let (command, class) = ("batch acme.toml night --out out", "fault_class");
    acme(&m, "no such line");
    assert_ne!(m.json(command)["findings"][0][class], "acme_overrun");
    acme(&m, QUITS);
    assert_eq!(m.json(command)["findings"][0][class], "acme_overrun");
    assert_eq!(m.replays().len(), 1);
    m.json(&format!("{command} --no-sync"));
    m.json(&format!("{command} --no-replay"));
    m.json(command);
    assert_eq!(m.replays().len(), 2);
}

#[test]
fn what_was_skipped_for_lack_of_a_gpu_is_replayed_once_there_is_one() {
    let m = Machine::new();
    m.add_playback("rocm/bin/hrr-playback", "");
    night(&m, &["faults"]);
    assert_eq!(outcomes(&m.json(BATCH)), ["UNKNOWN"]);
    m.add_gpus(&[gpu(200)]);
    assert_eq!(outcomes(&m.json(BATCH)), ["MAF"]);
}

#[test]
fn reclassify_names_the_verdicts_that_changed_and_writes_nothing() {
    let m = Machine::ready();
    night(&m, &["faults", "quits"]);
    m.json(BATCH);
    fs::remove_dir_all(m.path("night")).unwrap();
    fs::rename(m.path("out"), m.path("moved")).unwrap();
    acme(&m, QUITS);
    let before = tree(&m.path("moved"));
    let words = ["1 of 2 verdicts changed", "1.hrr: ", "-> FAIL acme_overrun"];
    let said = m.refuses("reclassify acme.toml moved --format json", 0, &words);
    assert_eq!(outcomes(&said.json()), ["MAF", "FAIL"]);
    assert!(tree(&m.path("moved")) == before && m.replays().len() == 2);
}

#[test]
fn a_broken_archive_or_journal_spoils_only_itself() {
    let m = Machine::ready();
    night(&m, &["faults", "good"]);
    m.write("night/junk.hrr/pid-1/events.bin", "junk".repeat(8));
    fs::create_dir(m.path("night/void.hrr")).unwrap();
    let said = m.refuses(&format!("{BATCH} --format json"), 1, &["junk.hrr", "void.hrr"]);
    assert_eq!(outcomes(&said.json()), ["MAF", "PASS", "UNKNOWN", "UNKNOWN"]);

    let journal = &stored(&m, "journal")[1];
    let mut bytes = fs::read(journal).unwrap();
    bytes[40] ^= 1;
    fs::write(journal, bytes).unwrap();
    let said = m.refuses("reclassify default.toml out --format json", 1, &["damaged at", "magic"]);
    assert_eq!(outcomes(&said.json()), ["MAF", "UNKNOWN", "UNKNOWN", "UNKNOWN"]);
    assert_eq!(outcomes(&m.run(&format!("{BATCH} --format json")).json())[..2], ["MAF", "PASS"]);
}

#[test]
fn each_archive_is_found_once_whatever_its_name_and_the_links() {
    let m = Machine::ready();
    let odd = "night/deep/it's \"a\"\n$(b)";
    m.process(odd, 7, &["faults"], End::Clean);
    m.process("linked/plain", 7, &["good"], End::Clean);
    m.write("night/notes/readme.txt", "no archive");
    let links = [("..", "deep/up"), ("self", "self"), ("../linked", "one"), ("../linked", "two")];
    links.iter().for_each(|(to, name)| symlink(to, m.path("night").join(name)).unwrap());
    let command = "batch default.toml night night/deep --out night/out --format json";
    for _ in 0..2 {
        let batch = m.refuses(command, 0, &["deep/up", "in a loop"]).json();
        assert_eq!(outcomes(&batch), ["PASS", "MAF"]);
        expect!(batch["findings"][1], archive: (m.path(odd)));
    }
    m.refuses("batch default.toml night/self --out out", 1, &["symbolic links"]);
}

#[test]
fn a_batch_that_cannot_start_says_why_and_writes_nothing() {
    let m = Machine::ready();
    night(&m, &["good"]);
    m.write("site/index.html", "mine");
    m.write("night/0.hrr/own.toml", "extends = 'default.toml'");
    let before = tree(&m.home);
    m.refuses("batch default.toml night --out night/0.hrr/out", 1, &["inside the archive"]);
    m.refuses("batch default.toml night --out site", 1, &["index.html"]);
    m.refuses("batch default.toml night --out site/index.html", 1, &["cannot write"]);
    m.refuses("batch default.toml site --out out", 1, &["no archives found"]);
    m.refuses("batch default.toml night nowhere --out out", 1, &["nowhere"]);
    m.refuses("batch night/0.hrr/own.toml night --out out", 2, &["refused"]);
    m.refuses(&format!("{BATCH} --format jsno"), 2, &["json"]);
    assert!(tree(&m.home) == before);
}

#[test]
fn a_folder_that_cannot_be_written_stops_the_batch_and_keeps_its_results() {
    let m = Machine::ready();
    night(&m, &["faults", "good"]);
    m.json(BATCH);
    let result = &stored(&m, "result.json")[1];
    fs::remove_file(result).unwrap();
    fs::create_dir(result).unwrap();
    m.refuses(BATCH, 1, &["cannot write", "finished results are kept"]);
    let said = m.refuses("reclassify default.toml out --format json", 1, &["run the batch again"]);
    assert_mentions(&said.json()["findings"][0], "MAF");
    fs::remove_dir(result).unwrap();
    assert_eq!((outcomes(&m.json(BATCH)), m.replays().len()), (vec!["MAF", "PASS"], 2));
}

#[test]
fn a_kill_that_reaches_the_replay_first_is_no_crash() {
    let m = Machine::ready();
    night(&m, &["waits"]);
    let child = m.start(BATCH);
    wait_until("the replay has begun", || m.replays().len() == 1);
    let group = m.replays()[0]["group"].to_string();
    kill_process_group(Pid::from_raw(group.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    assert_gone(&[group]);
    std::thread::sleep(std::time::Duration::from_millis(300));
    signal(&child, Signal::KILL);
    finish(child);
    m.write("records/go", "");
    assert_eq!(outcomes(&m.json(BATCH)), ["PASS"]);
}

#[test]
fn a_damaged_journal_does_not_cost_the_finding_of_the_same_archive() {
    let m = Machine::ready();
    night(&m, &["faults"]);
    m.json(BATCH);
    let journal = &stored(&m, "journal")[0];
    let mut bytes = fs::read(journal).unwrap();
    bytes[40] ^= 1;
    fs::write(journal, bytes).unwrap();
    let command = format!("{BATCH} --timeout 99 --format json");
    for _ in 0..2 {
        let said = m.refuses(&command, 1, &["damaged at", "an earlier command's"]);
        assert_eq!(outcomes(&said.json()), ["MAF"]);
    }
    fs::remove_dir_all(m.path("night")).unwrap();
    night(&m, &["good"]);
    assert_eq!(outcomes(&m.refuses(&command, 1, &["damaged at"]).json()), ["UNKNOWN"]);
}
