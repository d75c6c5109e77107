//! What no single log can show: the archive, several logs, signatures and a site's rules.
//! The verdicts on whole logs are in `fixtures/cases`. Everything here is synthetic.

#![allow(clippy::unwrap_used, reason = "a failure here should fail the test")]

use hrr_pipe_classify::{Classifier, Settings};
use hrr_pipe_doubles::{Archive, End, Process};
use hrr_pipe_sdk::{
    Attempt, Attribution, Capture, Classify, Ending, Fact, FaultClass, Finding, Log, Origin,
    OsText, Outcome, Owner, Plan, Result, SettingPath, Stage,
};
use tempfile::TempDir;

fn fault(line: u64) -> Fact {
    Fact::new("memory_fault", line, "fault").with("address", "0x7000000000")
}

fn awaiting(seq: u64, name: &str) -> Fact {
    Fact::new("sync_begin", 1, "sync").with("seq", seq.to_string()).with("name", name)
}

fn log(facts: impl Into<Vec<Fact>>) -> Log {
    let mut log = Log::default();
    log.facts = facts.into();
    log
}

fn attempt(logs: impl Into<Vec<Log>>) -> Attempt {
    let mut attempt = Attempt::default();
    (attempt.origin, attempt.logs) = (Origin::Replay, logs.into());
    attempt
}

fn judge_by(settings: Settings, attempt: &Attempt) -> Result<Finding> {
    let mut finding = Finding::default();
    Classifier::new(settings)?.classify(attempt, &mut finding).map(|()| finding)
}

fn judge(attempt: &Attempt) -> Finding {
    judge_by(Settings::default(), attempt).unwrap()
}

/// An attempt on the archive that `record` writes, whose log it returns.
fn replayed(record: impl FnOnce(&mut Process, &mut Capture) -> Log) -> (TempDir, Attempt) {
    let dir = tempfile::tempdir().unwrap();
    let mut process = Archive::new(dir.path().join("a.hrr"), 8).process(7);
    let mut capture = Capture::default();
    let mut attempt = attempt([record(&mut process, &mut capture)]);
    capture.path = OsText::new(process.finish(End::Crashed));
    capture.numbering = Some("v8".to_owned());
    attempt.slots.put(&capture).unwrap();
    (dir, attempt)
}

fn after_graph(waited_for: bool) -> (TempDir, Attempt) {
    replayed(|process, capture| {
        let stream = process.stream();
        let graph = process.graph(stream, |process| process.launch("captured"));
        process.launch_graph(graph, stream);
        capture.graph_launches = 1;
        if waited_for {
            process.sync_device();
        }
        log([awaiting(process.launch("next"), "next"), fault(2)])
    })
}

#[test]
fn a_site_marks_an_error_as_recovered_by_the_next_line() {
    let site = |text: &str| Settings { inline: Some(text.to_owned()), ..Settings::default() };
    let field = "[[field]]\nfact = 'hip_error'\nlines = 1\npattern = '(?P<recovered>on the CPU)'";
    for (line, outcome) in [(6, Outcome::Unknown), (7, Outcome::Abort), (4, Outcome::Abort)] {
        let mut error = Fact::new("hip_error", 5, "error").with("text", "invalid argument");
        error.context = vec![(line, "going on, on the CPU".to_owned())];
        assert_eq!(judge_by(site(field), &attempt([log([error])])).unwrap().outcome, outcome);
    }
    for (from, to, said) in [("= 1", "= -4", "from -3 to 3"), (")'", "'", "no regular expression")]
    {
        let refusal = Classifier::new(site(&field.replace(from, to))).err().unwrap();
        assert!(refusal.to_string().contains(said), "{refusal}");
    }
}

#[test]
fn the_kernel_after_a_running_graph_is_only_a_suspect() {
    let finding = judge(&after_graph(false).1);
    assert_eq!((finding.kernel_name, finding.failing_event_seq), (None, None));
    assert_eq!(finding.suspects[0].kernel.as_deref(), Some("next"));
    assert!(finding.next_steps[0].contains("--set replay.sync=event"));
}

#[test]
fn a_graph_that_was_waited_for_excuses_nothing() {
    assert_eq!(judge(&after_graph(true).1).kernel_name.as_deref(), Some("next"));
    let (_dir, mut attempt) = after_graph(false);
    let mut plan = Plan::default();
    plan.command = vec![OsText::new("--sync-after-event")];
    attempt.slots.put(&plan).unwrap();
    assert_eq!(judge(&attempt).kernel_name.as_deref(), Some("next"));
}

#[test]
fn a_launch_that_playback_calls_the_cause_is_blamed_despite_a_graph() {
    let (_dir, mut attempt) = after_graph(false);
    let seq = attempt.logs[0].facts[0].field("seq").unwrap().to_owned();
    let fatal = Fact::new("fatal", 2, "fatal").with("index", seq).with("cause", "true");
    attempt.logs = vec![log([fatal.with("api", "hipModuleLaunchKernel").with("code", "700")])];
    assert_eq!(judge(&attempt).kernel_name.as_deref(), Some("next"));
}

#[test]
fn an_archive_with_graphs_that_cannot_be_consulted_blames_no_kernel() {
    let (dir, mut attempt) = after_graph(true);
    attempt.shared = true;
    assert_eq!(judge(&attempt).kernel_name, None);
    attempt.shared = false;
    drop(dir);
    let finding = judge(&attempt);
    assert_eq!((finding.outcome, finding.kernel_name), (Outcome::Maf, None));
}

#[test]
fn a_shortened_name_is_completed_only_if_the_archive_agrees() {
    let whole = "k".repeat(200);
    let short = hrr_pipe_gpu_code::shortened(&whole);
    for (logged, expected) in [(&*short, &*whole), ("another", "another")] {
        let (_dir, attempt) =
            replayed(|process, _| log([awaiting(process.launch(&*whole), logged), fault(2)]));
        assert_eq!(judge(&attempt).kernel_name.as_deref(), Some(expected));
    }
}

#[test]
fn a_lone_launch_is_inferred_for_a_replay_but_not_for_the_workload() {
    let (_dir, mut attempt) = replayed(|process, capture| {
        process.launch("only");
        capture.launches = 1;
        log([fault(1)])
    });
    assert_eq!(judge(&attempt).kernel_attribution, Some(Attribution::Inferred));
    attempt.origin = Origin::Workload;
    assert_eq!(judge(&attempt).kernel_name, None);
}

#[test]
fn a_rank_without_its_peers_is_not_blamed_for_a_replay_s_fault() {
    let (_dir, mut attempt) = replayed(|_, capture| {
        capture.ipc_imports = 1;
        log([fault(1)])
    });
    assert_eq!(judge(&attempt).owner, Owner::Unknown);
    attempt.origin = Origin::Workload;
    assert_eq!(judge(&attempt).owner, Owner::Workload);
}

fn stalled_after(seq: u64) -> Log {
    let ending = Ending::Stalled { idle: 600, progress: Some(seq) };
    let mut log = log([ending.fact(1)]);
    log.ending = Some(ending);
    log
}

#[test]
fn a_run_of_graph_launches_explains_a_silence_and_a_single_one_does_not() {
    for (launches, class) in [(5, FaultClass::REPLAY_TIMEOUT), (1, FaultClass::HANG)] {
        let (_dir, attempt) = replayed(|process, _| {
            let stream = process.stream();
            let graph = process.graph(stream, |process| process.launch("captured"));
            let last = process.launch("last");
            (0..launches).for_each(|_| _ = process.launch_graph(graph, stream));
            stalled_after(last)
        });
        assert_eq!(judge(&attempt).fault_class, class);
    }
}

#[test]
fn a_long_run_of_copies_explains_a_silence_and_a_few_do_not() {
    for (copies, class) in [(1000, FaultClass::REPLAY_TIMEOUT), (3, FaultClass::HANG)] {
        let (_dir, attempt) = replayed(|process, _| {
            let (buffer, last) = (process.malloc(64), process.launch("last"));
            (0..copies).for_each(|_| _ = process.copy(buffer, buffer + 32, 32, None));
            stalled_after(last)
        });
        assert_eq!(judge(&attempt).fault_class, class);
    }
}

#[test]
fn the_order_of_logs_changes_nothing() {
    let other = Fact::new("memory_fault", 9, "another fault").with("address", "0x8000000000");
    let mut logs = [log([fault(1)]), log([Fact::new("pass", 1, "pass")]), log([other])];
    let first = judge(&attempt(logs.clone()));
    assert_eq!(first.outcome, Outcome::Maf);
    for _ in &logs.clone() {
        logs.rotate_left(1);
        assert_eq!(judge(&attempt(logs.clone())), first);
    }
}

fn signature(kernel: &str) -> String {
    judge(&attempt([log([fault(1).with("kernel", kernel)])])).signature.unwrap()
}

#[test]
fn a_signature_is_alike_for_every_spelling_of_a_kernel() {
    let kernels: [&[&str]; 3] = [
        &["_Z6gatherPKfi", "gather(float const*, int)", "_Z6gatherPKfi.kd"],
        &[
            "_ZN4acme12_GLOBAL__N_14tileILj512ELb1ELin2EfEEvPT2_",
            "void acme::(anonymous namespace)::tile<512u, true, -2, float>(float*)",
        ],
        &[
            "_Z4eachIZ3mulvEUlffE0_EvT_",
            "void each<mul()::{lambda(float, float)#2}>(mul()::{lambda(float, float)#2})",
            "void each<mul()::'lambda0'(float, float)>(mul()::'lambda0'(float, float))",
        ],
    ];
    for spellings in kernels {
        let signatures: Vec<_> = spellings.iter().map(|kernel| signature(kernel)).collect();
        assert!(signatures.iter().all(|one| *one == signatures[0]), "{signatures:?}");
    }
}

#[test]
fn a_signature_tells_instances_of_a_template_apart() {
    assert!(signature("_Z4eachIZ3mulvEUlffE0_EvT_").starts_with("illegal_memory_access:each#"));
    assert_ne!(signature("_Z4eachIZ3mulvEUlffE0_EvT_"), signature("_Z4eachIZ3addvEUlffE0_EvT_"));
    assert_ne!(signature("void tile<4>()"), signature("void tile<8>()"));
}

fn judge_by_site(rules: &str, built_in: bool, fact: Fact) -> Result<Finding> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, rules).unwrap();
    judge_by(
        Settings { rules: vec![SettingPath::new(&file)], inline: None, built_in },
        &attempt([log([fact])]),
    )
}

#[test]
fn a_site_s_rules_drive_another_tool() {
    let rules = r#"
        class = [
            { name = "pixels_differ", outcome = "FAIL", summary = "Only {identical} match." },
            { name = "replay_pass", summary = "Every frame matches." },
        ]
        copy = [{ fact = "summary", details = { compared = "{compared}" } }]
        [[verdict]]
        class = "pixels_differ"
        fact = "summary"
        where = { identical = { below = 1 }, compared = { above = 0 } }
        [[verdict]]
        class = "replay_pass"
        fact = "summary"
        where = { identical = 1, compared = { above = 0 } }"#;
    let judge = |identical, compared| {
        let summary =
            Fact::new("summary", 1, "").with("identical", identical).with("compared", compared);
        judge_by_site(rules, false, summary).unwrap()
    };
    let differing = judge("0.98", "3");
    assert_eq!(differing.outcome, Outcome::Fail);
    assert_eq!(differing.summary.as_deref(), Some("Only 0.98 match."));
    assert_eq!(differing.details["compared"], 3);
    assert_eq!(judge("1.0", "3").outcome, Outcome::Pass);
    assert_eq!(judge("1.0", "0").outcome, Outcome::Unknown);
}

#[test]
fn a_site_s_verdict_takes_precedence() {
    let rules = r#"
        class = [{ name = "bad_card", outcome = "ABORT", owner = "hardware", summary = "Again." }]
        verdict = [{ class = "bad_card", fact = "memory_fault", where = { node = { matches = "^[67]$" } } }]"#;
    let owner = |node| judge_by_site(rules, true, fault(1).with("node", node)).unwrap().owner;
    assert_eq!([owner("7"), owner("2")], [Owner::Hardware, Owner::Workload]);
}

#[test]
fn every_mistake_in_a_rule_file_is_reported_with_its_line() {
    let rules = "[[verdict]]\nclass = 'hnag'\nfact = 'x'\n[[copy]]\nset = { gird = '1' }\n\
                 [[caveat]]\nwhere = { a = { abvoe = 1 } }\n";
    let message = judge_by_site(rules, true, fault(1)).unwrap_err().to_string();
    for part in
        [":1: no `[[class]]` is named `hnag`", ":4: unknown key `gird`", ":7: unknown test `abvoe`"]
    {
        assert!(message.contains(part), "{message}");
    }
}
