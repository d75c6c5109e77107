//! The parser, through the interface of a stage. Every log here is synthetic.

#![allow(clippy::unwrap_used, reason = "a failure here should fail the test")]

use hrr_pipe_parse::{Parser, Settings};
use hrr_pipe_sdk::{Fact, LogStart, Parse, Result, SettingPath, Stage};
use proptest::prelude::*;

const FAULT: &str = "Memory access fault by GPU node-3 on address 0x7000. Reason: Unknown.";

fn built_in() -> Parser {
    Parser::new(Settings::default()).unwrap()
}

fn own(grammar: &str) -> Result<Parser> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, grammar).unwrap();
    Parser::new(Settings {
        grammars: vec![SettingPath::new(&file)],
        built_in: false,
        ..Settings::default()
    })
}

fn read(parser: &mut Parser, quoted: &[&str], log: &[u8], chunk: usize) -> Vec<Fact> {
    let mut start = LogStart::default();
    start.quoted = quoted.iter().map(|&text| text.to_owned()).collect();
    parser.begin(&start).unwrap();
    log.chunks(chunk).for_each(|bytes| parser.feed(bytes).unwrap());
    parser.finish().unwrap()
}

fn facts(mut parser: Parser, log: &str) -> Vec<Fact> {
    read(&mut parser, &[], log.as_bytes(), usize::MAX)
}

fn outline(facts: &[Fact]) -> Vec<(&str, u64)> {
    facts.iter().map(|fact| (fact.kind.as_str(), fact.line)).collect()
}

fn fragment() -> impl Strategy<Value = Vec<u8>> {
    let texts = vec![
        FAULT,
        "\n",
        "\n",
        "\r\n",
        "\r",
        "\x1b[1;31m",
        "\x1b[",
        "\"",
        " a\n[HRR] FAIL\nb",
        "[HRR launch] seq=1 kernel=1 name=\"k\"",
        "[HRR sync begin] seq=1 kernel=1 name=\"k\"",
        "[HRR sync begin] seq=2 ",
        "[HRR sync done] seq=1 ",
        "[HRR] Event 7: hipFree ",
        "[HRR]   arg[0]: ptr 0x1000 -> 0x2000",
        "[HRR] PASS",
        "Reason: Unknown",
        "Kernel Summary:\n",
        "  0  k  [1,1,1]  [1,1,1]  0\n",
        "{\"log\":\"[HRR] FAIL\\n\"}",
        "[HRR] T1 Event 2: no handler for type 9",
    ];
    prop_oneof![
        9 => prop::sample::select(texts).prop_map(|text| text.as_bytes().to_vec()),
        1 => prop::collection::vec(any::<u8>(), 0..8),
    ]
}

#[test]
fn any_chunking_gives_the_same_facts() {
    let parser = std::cell::RefCell::new(built_in());
    proptest!(|(parts in prop::collection::vec(fragment(), 0..80), chunk in 1..200_usize)| {
        let read = |chunk| read(&mut parser.borrow_mut(), &["a\n[HRR] FAIL\nb"], &parts.concat(), chunk);
        prop_assert_eq!(read(chunk), read(usize::MAX));
    });
}

#[test]
fn every_line_end_counts_once_and_invalid_text_hides_nothing() {
    let log = [b"a\nb\r\nc\r\xff\x00", FAULT.as_bytes()].concat();
    assert_eq!(outline(&read(&mut built_in(), &[], &log, 1)), [("memory_fault", 4)]);
}

#[test]
fn a_message_anywhere_in_an_endless_line_is_read_whole_and_cited_briefly() {
    let mut parser = built_in();
    for before in ((256 << 10) - 700..(256 << 10) + 50).step_by(37) {
        let log = ["#".repeat(before), FAULT.to_owned(), "#".repeat(300 << 10)].concat();
        let facts = read(&mut parser, &[], log.as_bytes(), 50_000);
        assert_eq!(outline(&facts), [("memory_fault", 1)]);
        assert_eq!(facts[0].field("reason"), Some("Unknown"));
        assert!(facts[0].text.contains(FAULT) && facts[0].text.len() < 500);
    }
}

#[test]
fn facts_stay_few_however_long_the_log() {
    let line = |n| format!("[HRR sync begin] seq={n} kernel={n} name=\"k\"\n{FAULT}\n");
    let facts = facts(built_in(), &(0..5000).map(line).collect::<String>());
    assert!(facts.len() < 100, "{}", facts.len());
    assert_eq!(outline(&facts[..2]), [("sync_begin", 1), ("memory_fault", 2)]);
}

/// Blocks of 4 KiB are too short for the search to be fitted to them.
#[test]
fn a_search_that_is_fitted_to_a_long_log_finds_the_same() {
    let traced = |n| {
        format!(
            "[HRR] Event {n}: hipFree\n[HRR launch] seq={n} kernel={n} name=\"k\"\n\
             [HRR sync begin] seq={n} kernel={n}\n[HRR sync done] seq={n} \n"
        )
    };
    let lines = |numbers: std::ops::Range<u32>| numbers.map(traced).collect::<String>();
    let (start, silence) = (lines(0..10_000), "nothing of note\n".repeat(20_000));
    let row = "Event Log:\n1 2 3 hipFree [HRR] Event 5: hipMalloc\n\n";
    let mut parser = built_in();
    for ending in [
        format!("{FAULT}\n{}", lines(20_000..20_100)),
        format!("{silence}{}{row}{FAULT}\n", traced(10_000)),
        format!("[HRR launch] seq=10001 kernel=1\n{silence}[HRR] FAIL\n"),
    ] {
        let log = [start.as_bytes(), ending.as_bytes()].concat();
        let fitted = read(&mut parser, &[], &log, usize::MAX);
        assert_eq!(fitted.iter().filter(|fact| fact.kind == "launch").count(), 16);
        assert_eq!(fitted, read(&mut parser, &[], &log, 4096));
    }
}

#[test]
fn the_lines_of_a_quoted_name_are_no_messages_but_the_same_real_lines_are() {
    let name = "\n[HRR] FAIL\n";
    let log = format!("[HRR] Kernel '{name}' OK\nsummary{name}");
    assert_eq!(outline(&read(&mut built_in(), &[name], log.as_bytes(), 3)), [("fail", 5)]);
}

#[test]
fn pointers_are_those_before_the_first_fault() {
    let pointer = |live| format!("[HRR]   arg[1]: ptr 0xa000 -> {live}\n");
    let facts = facts(built_in(), &format!("{}{FAULT}\n{}", pointer("0xb000"), pointer("0xc000")));
    assert_eq!(outline(&facts), [("pointer", 1), ("memory_fault", 2)]);
    assert_eq!(facts[0].field("live"), Some("0xb000"));
}

#[test]
fn a_site_keeps_the_first_the_last_or_a_count_with_no_literal_given() {
    let grammar = r"
        [[rule]]
        fact = 'first'
        pattern = 'a=\d'
        keep = { first = 2 }
        [[rule]]
        fact = 'last'
        pattern = 'b=\d'
        keep = { last = 1 }
        [[rule]]
        fact = 'counted'
        pattern = '^\d+$'
        keep = 'count'";
    let facts = facts(own(grammar).unwrap(), "a=1 b=1\na=2\na=3 b=3\nb=x\n7\n8\n9");
    assert_eq!(outline(&facts), [("first", 1), ("first", 2), ("last", 3), ("counted", 5)]);
    assert_eq!(facts[3].field("count"), Some("3"));
}

#[test]
fn a_span_that_was_open_at_the_first_fault_is_kept_even_if_it_ends() {
    let grammar = "
        [[rule]]
        fact = 'job'
        pattern = 'started job'
        opens = 'job'
        key-after = 'id='
        [[rule]]
        pattern = 'finished '
        closes = 'job'
        [[rule]]
        fact = 'boom'
        pattern = 'boom'
        fault = true";
    let log = "started job id=a\nstarted job id=b\nfinished a\nboom\nfinished b\n";
    let facts = facts(own(grammar).unwrap(), log);
    assert_eq!(outline(&facts), [("job", 2), ("boom", 4)]);
    assert_eq!(facts[0].field("ended"), Some("true"));
}

#[test]
fn a_row_counts_only_under_its_header() {
    let row = "  0    k    [1,1,1]   [1,1,1]   0\n";
    let facts = facts(built_in(), &format!("{row}Kernel Summary (first 20):\n{row}\n{row}"));
    assert_eq!(outline(&facts), [("info_launch", 3)]);
}

#[test]
fn a_json_line_becomes_fields_and_the_ending_needs_no_built_in_grammar() {
    let grammar =
        "[[rule]]\nfact = 'summary'\npattern = '\"frames\"'\njson = true\nkeep = { last = 1 }";
    let log = r#"12: {"frames": 3, "ms": {"p50": 1.5}, "passes": [{"ok": true}]}
        "frames" were dropped
        [hrr-pipe] replay ended: {"how":"exited","status":0}"#;
    let facts = facts(own(grammar).unwrap(), log);
    assert_eq!(outline(&facts), [("summary", 1), ("ending", 3)]);
    let fields = ["frames", "ms.p50", "passes.0.ok"].map(|name| facts[0].field(name));
    assert_eq!(fields, [Some("3"), Some("1.5"), Some("true")]);
}

#[test]
fn every_mistake_in_a_grammar_is_reported_with_its_line() {
    let grammar = "[[rule]]\npattern = '('\n[[rule]]\npattern = 'a'\nfcat = 'x'\n\
                   [[rule]]\npattern = 'abc'\ncloses = 'job'\n";
    let message = own(grammar).err().unwrap().to_string();
    for part in [":2: `pattern` is no regular", ":5: unknown key `fcat`", ":7: no rule opens `job`"]
    {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_fact_comes_with_its_neighbours_however_long_ago_it_was() {
    let filler = |number: u64| format!("line {number}");
    let line = |number| match number {
        2 => FAULT.to_owned(),
        1_000 => "[HRR sync begin] seq=1 kernel=1 name=\"k\"".to_owned(),
        1_001 => "é".repeat(300_000),
        _ => filler(number),
    };
    let log = (1..=9_000).map(line).collect::<Vec<_>>().join("\r\n");
    for chunk in [7, 4096, usize::MAX] {
        let found = read(&mut built_in(), &[], log.as_bytes(), chunk);
        assert_eq!(found[0].context, [1, 3, 4, 5].map(|number| (number, filler(number))));
        let mut expected = [997, 998, 999, 1001, 1002, 1003].map(|number| (number, filler(number)));
        expected[3].1 = "é".repeat(199) + "…";
        assert_eq!(found.last().unwrap().context, expected);
    }
    assert_eq!(facts(built_in(), &format!("\n{FAULT}\n"))[0].context, [(1, String::new())]);
}

#[test]
fn the_latest_line_of_each_pointer_is_kept_however_early_it_is() {
    let line = |recorded: u64| format!("[HRR]   arg[0]: ptr {recorded:#x} -> 0x9000\n");
    let busy = [line(2), line(3)].concat().repeat(30_000);
    let found = facts(built_in(), &[&line(1), &busy, FAULT, "\n", &line(2)].concat());
    let pointers = [("pointer", 1), ("pointer", 60_000), ("pointer", 60_001)];
    assert_eq!(outline(&found), [&pointers[..], &[("memory_fault", 60_002)]].concat());

    let found = facts(built_in(), &(1..=10_000).map(line).collect::<String>());
    assert_eq!((found.len(), found[0].line), (4096, 10_000 - 4095));
}
