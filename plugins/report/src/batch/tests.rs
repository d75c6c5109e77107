use hrr_pipe_sdk::{Batch, BatchEntry, FaultClass, Finding, Group, Outcome, Owner};

use super::FORMATS;

const ODD: &str = "a|`<b>&\"\x1b[2J\n\u{fffe}";

fn entry(archive: &str, class: FaultClass, owner: Owner, kernel: Option<&str>) -> BatchEntry {
    let mut finding = Finding::default();
    finding.signature = Some(format!("{class}:{}", kernel.unwrap_or_default()));
    finding.decide(class, Outcome::Unknown, owner);
    finding.kernel_name = kernel.map(str::to_owned);
    BatchEntry::new(archive, finding)
}

fn fault(archive: &str, kernel: &str) -> BatchEntry {
    entry(archive, FaultClass::ILLEGAL_MEMORY_ACCESS, Owner::Workload, Some(kernel))
}

fn render(entries: Vec<BatchEntry>, baseline: Option<&[BatchEntry]>, format: &str) -> String {
    let mut batch = Batch::default();
    batch.groups = Group::by_signature(&entries, baseline);
    batch.baseline_archives = baseline.map(|baseline| baseline.len() as u64);
    batch.findings = entries;
    crate::format::render(FORMATS, &batch, format).unwrap()
}

#[test]
fn the_table_sets_each_kind_of_failure_against_the_baseline() {
    let mut blocked = entry("c.hrr", FaultClass::REPLAY_BLOCKED, Owner::Environment, None);
    blocked.finding.summary = Some("Not replayed.".into());
    let mut entries = vec![fault("a.hrr", "gemm"), fault("b.hrr", "gemm")];
    entries.extend(vec![blocked; 200]);
    entries.push(entry("d.hrr", FaultClass::REPLAY_PASS, Owner::Unknown, None));
    entries.push(BatchEntry::new("e.hrr", Finding::default()));
    entries.push(BatchEntry::failed("f.hrr", "no such file"));
    let expected = "\
205 jobs: 202 failed, 1 passed, 1 with no verdict, 1 could not be triaged
Kinds of failure, against a baseline of 2 jobs: 1 new, 1 still there, 1 not seen.

Failures by kernel
  Count  Status               Class                  Kernel  Owner     Example
      2  still there (was 1)  illegal_memory_access  gemm    workload  a.hrr

Failures with no kernel
  These only look alike: one row may hold several bugs.
  Count  Status  Class           Owner        Example
    200  new     replay_blocked  environment  c.hrr
         Not replayed.

Not seen since the baseline
  Not seen is not fixed: this batch may not have run that code.
  Count  Status            Class                  Kernel  Owner     Example
      0  not seen (was 1)  illegal_memory_access  scan    workload  y.hrr

Could not be triaged
  - f.hrr: no such file

No verdict
  - e.hrr: The evidence supports no verdict.
";
    let baseline = [fault("x.hrr", "gemm"), fault("y.hrr", "scan")];
    assert_eq!(render(entries, Some(&baseline), "text"), expected);
}

#[test]
fn each_job_is_counted_once_and_a_bad_card_stands_out() {
    let on = |host: &str, kernel| {
        let mut entry = fault(&format!("{host}-{kernel}"), kernel);
        entry.finding.host = Some(host.into());
        entry.finding.gpu_index = Some(3);
        entry
    };
    let mut entries = vec![on("n1", "gemm"), on("n2", "gemm"), on("n2", "scan")];
    entries[0].error = Some("a stage failed".into());
    let mut unreproduced = entry("a", FaultClass::REPLAY_PASS, Owner::Unknown, None);
    unreproduced.finding.matches_workload = Some(false);
    entries.push(unreproduced);
    for (format, line) in [
        ("text", "4 jobs: 3 failed, 1 not reproduced\n"),
        ("text", "Where: 1 on `n1` GPU 3, 1 on `n2` GPU 3\n"),
        ("markdown", "## Failures by host and GPU\n- `n2` GPU 3: 2 failures\n"),
        ("html", "triaged only in part"),
    ] {
        let report = render(entries.clone(), None, format);
        assert!(report.contains(line), "{report}");
    }
}

#[test]
fn junit_fails_a_test_case_only_where_the_workload_may_be_at_fault() {
    let cases = [
        (fault("a", "k"), "<failure"),
        (entry("a", FaultClass::HANG, Owner::Unknown, None), "<failure"),
        (entry("a", FaultClass::REPLAY_OOM, Owner::Environment, None), "<error"),
        (BatchEntry::failed("a", "unreadable"), "<error"),
        (BatchEntry::new("a", Finding::default()), "<skipped"),
        (entry("a", FaultClass::REPLAY_PASS, Owner::Unknown, None), ""),
    ];
    for (entry, expected) in cases {
        let xml = render(vec![entry], None, "junit");
        let mark = ["<failure", "<error", "<skipped"].into_iter().find(|mark| xml.contains(mark));
        assert_eq!(mark.unwrap_or_default(), expected, "{xml}");
    }
}

#[test]
fn paths_and_kernel_names_stay_text_in_every_format() {
    let mut odd = fault(ODD, ODD);
    odd.page = Some(format!("javascript:{ODD}"));
    odd.finding.host = Some(ODD.into());
    let entries = vec![odd, BatchEntry::failed(ODD, ODD)];
    for (format, _) in FORMATS {
        let report = render(entries.clone(), None, format);
        assert!(!report.contains("\x1b[2J") && !report.contains('\u{fffe}'), "{format}: {report}");
        if ["junit", "html"].contains(format) {
            assert!(report.contains("a|`&lt;b&gt;&amp;") && !report.contains("<b>"), "{report}");
            assert!(!report.contains("\"javascript:"), "{report}");
        }
    }
    let cell = r#"| `a\|\x60<b>&"\x1b[2J\x0a\ufffe` |"#;
    assert!(render(entries, None, "markdown").contains(cell));
}

#[test]
fn the_table_says_a_shared_path_only_once() {
    let broken = BatchEntry::failed("/night/b/2.hrr", "/night/b/2.hrr/events.bin: cut short");
    let table = render(vec![fault("/night/a/1.hrr", "k"), broken], None, "text");
    for line in ["\nIn /night\n", "workload  a/1.hrr\n", "/night/b/2.hrr: events.bin: cut short\n"]
    {
        assert!(table.contains(line), "{table}");
    }
}
