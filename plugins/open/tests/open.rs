//! The `open` stages, on synthetic archives.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

use std::fs;
use std::path::Path;

use hrr_pipe_doubles::{Archive, End, metadata};
use hrr_pipe_open::{OpenAny, OpenHrr, Settings};
use hrr_pipe_sdk::{Capture, Case, Input, Open, Opened, OsText, Result, Stage, Stop};
use tempfile::TempDir;

fn input(path: &Path, pids: &[u32]) -> Input {
    let mut input = Input::default();
    input.path = OsText::new(path);
    input.pids = pids.to_vec();
    input
}

fn stage() -> OpenHrr {
    OpenHrr::new(Settings::default()).unwrap()
}

fn open(path: &Path, pids: &[u32]) -> Result<Opened> {
    stage().open(&input(path, pids))
}

fn only_case(path: &Path) -> (Case, Capture) {
    let [case] = open(path, &[]).unwrap().cases.try_into().unwrap();
    let capture = case.slots.need().unwrap();
    (case, capture)
}

/// A root with a process for each `(launches, end)`, numbered from 1.
fn ranks(ranks: &[(u32, End)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (&(launches, end), pid) in ranks.iter().zip(1..) {
        let mut process = Archive::new(dir.path(), 8).process(pid);
        process.malloc(64);
        (0..launches).for_each(|_| _ = process.launch("k"));
        process.finish(end);
    }
    dir
}

fn triaged(root: &TempDir, pids: &[u32]) -> Vec<u32> {
    let opened = open(root.path(), pids).unwrap();
    let cases: Vec<_> = opened.cases.iter().filter_map(|case| case.finding.pid).collect();
    let rows = opened.processes.iter().filter(|row| row.triaged).filter_map(|row| row.pid);
    assert_eq!(rows.collect::<Vec<_>>(), cases);
    cases
}

fn has_note(case: &Case, words: &str) -> bool {
    case.finding.notes.iter().any(|note| note.contains(words))
}

#[test]
fn every_worker_is_triaged_however_it_ended() {
    use End::*;
    let mixed = ranks(&[(0, Killed), (9, Clean), (1, Killed), (1, Crashed), (1, Torn)]);
    assert_eq!(triaged(&mixed, &[]), [2, 3, 4, 5]);
    assert_eq!(triaged(&ranks(&[(0, Killed), (1, Clean), (2, Clean)]), &[]), [2, 3]);
    assert_eq!(triaged(&ranks(&[(0, Clean), (0, Crashed), (0, Clean)]), &[]), [2]);
}

#[test]
fn named_pids_are_triaged_and_an_unknown_one_lists_the_real_ones() {
    let root = ranks(&[(0, End::Clean), (1, End::Killed)]);
    assert_eq!(triaged(&root, &[1]), [1]);
    assert_eq!(open(root.path(), &[1]).unwrap().processes.len(), 2);
    let error = open(root.path(), &[7]).unwrap_err().to_string();
    assert!(error.ends_with("no process 7; choose among 1, 2"), "{error}");
}

#[test]
fn a_clean_capture_has_its_totals_and_no_note() {
    let root = ranks(&[(3, End::Clean)]);
    let (case, capture) = only_case(root.path());
    let finding = case.finding;
    assert_eq!((finding.archive_events, finding.archive_kernels), (Some(4), Some(3)));
    assert_eq!((finding.archive_complete, finding.archive_format_version), (Some(true), Some(8)));
    assert_eq!((finding.archive_kernel_names, finding.notes), (vec!["k".to_owned()], vec![]));
    assert_eq!(*capture.path, root.path().canonicalize().unwrap().join("pid-1"));
    assert_eq!((case.name.as_str(), capture.peak_bytes), ("pid-1", Some(64)));
}

#[test]
fn a_killed_rank_borrows_a_siblings_metadata_for_the_device_it_worked_on() {
    let dir = TempDir::new().unwrap();
    let archive = Archive::new(dir.path(), 8);
    let mut parent = archive.process(1);
    parent.manifest["metadata"] = metadata(&["gfx1036", "gfx942"], "7.1.0");
    parent.finish(End::Clean);
    let mut worker = archive.process(2);
    worker.set_device(1);
    worker.launch("k");
    let worker = worker.finish(End::Killed);
    for path in [dir.path(), &worker, &worker.join("events.bin")] {
        let (case, capture) = only_case(path);
        assert_eq!(capture.architecture.as_deref(), Some("gfx942"));
        assert_eq!(case.finding.capture_gcn_arch.as_deref(), Some("gfx1036"));
        assert!(has_note(&case, "sibling pid-1"));
        let protected = stage().protected(&input(path, &[])).unwrap();
        assert_eq!(protected, [OsText::new(dir.path().canonicalize().unwrap())]);
    }
    assert_eq!(stage().protected(&input(&dir.path().join("missing"), &[])).unwrap(), []);
}

#[test]
fn an_unreadable_process_is_a_row_unless_it_is_all_there_is() {
    let root = ranks(&[(1, End::Clean), (1, End::Killed), (1, End::Killed)]);
    fs::write(root.path().join("pid-2/events.bin"), "not an archive").unwrap();
    fs::write(root.path().join("pid-3/events.bin"), "").unwrap();
    let opened = open(root.path(), &[]).unwrap();
    let rows: Vec<_> =
        opened.processes.iter().map(|row| (row.events, row.error.is_some())).collect();
    assert_eq!(rows, [(Some(2), false), (None, true), (Some(0), false)]);
    assert!(has_note(&opened.cases[0], "pid-2/events.bin"));
    let error = open(root.path(), &[2]).unwrap_err().to_string();
    assert!(error.contains("pid-2/events.bin: not an HRR event file"), "{error}");
}

#[test]
fn damage_is_not_taken_for_a_death() {
    let root = ranks(&[(1, End::Clean)]);
    let mut process = Archive::new(root.path(), 8).process(2);
    process.launch("k");
    process.junk(&[0xee; 64]);
    let (case, capture) = only_case(&process.finish(End::Clean));
    assert_eq!((capture.exited_cleanly, capture.damaged_at), (true, Some(107)));
    assert!(has_note(&case, "damaged at byte offset 107") && !has_note(&case, "crash"));
    assert_eq!(triaged(&root, &[]), [1, 2]);
}

#[test]
fn a_broken_manifest_costs_only_what_it_held() {
    let root = ranks(&[(1, End::Clean)]);
    fs::write(root.path().join("pid-1/manifest.json"), "{\"pid\":").unwrap();
    let (case, _) = only_case(root.path());
    assert_eq!(case.finding.archive_complete, Some(true));
    assert!(has_note(&case, "manifest was ignored") && has_note(&case, "no metadata"));
}

#[test]
fn names_that_span_lines_are_quoted_in_both_spellings() {
    let dir = TempDir::new().unwrap();
    let mut process = Archive::new(dir.path(), 8).process(1);
    let long = format!("x\n[HRR] PASS\n{}", "y".repeat(200));
    for name in ["plain", "a\rb", &long] {
        process.launch(name);
    }
    let (case, _) = only_case(&process.finish(End::Clean));
    assert_eq!(case.quoted, ["a\rb", &hrr_pipe_gpu_code::shortened(&long), &long]);
}

#[test]
fn the_list_of_kernels_is_capped_with_a_note() {
    let dir = TempDir::new().unwrap();
    let mut process = Archive::new(dir.path(), 8).process(1);
    (0..150).for_each(|n| _ = process.launch(format!("{n:060000}")));
    let (case, _) = only_case(&process.finish(End::Clean));
    assert_eq!(case.finding.archive_kernels, Some(150));
    assert_eq!(case.finding.archive_kernel_names.len(), 139);
    assert!(has_note(&case, "only the first 139"));
}

#[test]
fn an_unknown_numbering_is_an_invalid_setting() {
    let stage = OpenHrr::new(Settings { numbering: Some("v4d".into()) });
    assert!(matches!(stage, Err(Stop::Invalid { .. })));
}

#[test]
fn any_file_is_one_case_with_only_a_path() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let [case] = OpenAny.open(&input(file.path(), &[])).unwrap().cases.try_into().unwrap();
    let mut expected = Capture::default();
    expected.path = OsText::new(file.path().canonicalize().unwrap());
    assert_eq!(case.slots.need::<Capture>().unwrap(), expected);
    assert!(OpenAny.open(&input(&file.path().join("missing"), &[])).is_err());
}
