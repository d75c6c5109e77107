//! Pipeline files, their tools, and what a site can change with no Rust.

use crate::artifacts::repository;
use crate::expect;
use crate::machine::{Machine, RUN, assert_mentions, finish};
use crate::plugins::site;

const FAULT: &str = "Memory access fault by GPU node-1 on address 0x7000000. Reason: Unknown.\n";

#[test]
fn the_shipped_cases_pass() {
    let said = finish(
        Machine::new()
            .command("test offline.toml")
            .arg(repository().join("fixtures/cases"))
            .spawn()
            .unwrap(),
    );
    let failures: Vec<_> = said.out.lines().filter(|line| !line.starts_with("ok")).collect();
    assert_eq!(said.status, Some(0), "{failures:#?}{}", said.err);
}

#[test]
fn the_default_pipeline_is_the_ten_roles() {
    let order = "open -> discover -> select -> preflight -> replay -> parse -> classify -> diagnose -> merge -> report";
    assert_eq!(
        Machine::new().run("validate default.toml").out,
        format!("default.toml is valid: {order}\n")
    );
}

#[test]
fn settings_rank_from_file_to_environment_to_flag() {
    let mut m = Machine::new();
    m.write("base.toml", "\u{feff}extends = 'default.toml'\r\n[[stage]]\r\nid = 'replay'\r\nwith = { timeout = 1, stall = 7 }\r\n");
    m.write(
        "sub/site.toml",
        "extends = '../base.toml'\n[[stage]]\nid = 'replay'\nwith.timeout = 2\n",
    );
    let printed =
        |m: &Machine, flags| m.run(&format!("validate sub/site.toml --print {flags}")).out;
    assert!(printed(&m, "").contains("stall = 7\ntimeout = 2\n"));
    m.set("HRR_REPLAY_TIMEOUT", "3");
    assert!(printed(&m, "").contains("timeout = 3\n"));
    let whole = printed(&m, "--set replay.timeout=4 --set replay.env.A=1");
    assert!(whole.contains("timeout = 4\n") && whole.contains("A = \"1\""), "{whole}");
    m.write("whole.toml", whole);
    assert_eq!(m.run("validate whole.toml").status, Some(0));
}

#[test]
fn a_users_default_may_extend_the_embedded_one() {
    let m = Machine::new();
    m.write(
        ".config/hrr-pipe/pipelines/default.toml",
        "extends = 'default.toml'\n[[stage]]\nid = 'preflight'\nremove = true\n",
    );
    assert!(m.run("validate default.toml").out.contains("select -> replay"));
}

#[test]
fn after_orders_stages_within_their_role() {
    let m = Machine::new();
    let stage = |id, after| format!("id = '{id}'; use = 'hrr/classify'; after = '{after}'");
    site(
        &m,
        &[&stage("c", "b"), &stage("b", "classify"), &stage("d", "classify"), &stage("a", "parse")],
    );
    assert!(m.run("validate site.toml").out.contains("parse -> a -> classify -> b -> c -> d -> "));
}

#[test]
fn every_mistake_is_reported_at_once_with_its_line() {
    let m = Machine::new();
    m.write("g.toml", "[[rule]]\nfact = 'x'\npattern = '(unclosed'\n");
    let lines = [
        ("extends = 'default.toml'", ""),
        ("plugindirs = []", "unknown key `plugindirs`; did you mean `plugin-dirs`?"),
        ("[[stage]]", ""),
        ("id = 'replay'", ""),
        ("optinal = true", "unknown key `optinal`; did you mean `optional`?"),
        ("with.timeuot = 2", "`hrr/replay` has no setting `timeuot`; did you mean `timeout`?"),
        ("with.stall = 'soon'", "`stall`: invalid type: string \"soon\""),
        ("with.sync = 'evnt'", "`sync`: unknown value `evnt`; did you mean `event`?"),
        ("with.progress = '(?<counter>'", "`progress`: bad regex: unclosed group"),
        ("[[stage]]", ""),
        ("id = 'parse'", ""),
        ("after = 'report'", "`parse` cannot come after `report`"),
        ("with.grammars = ['g.toml']", ""),
        ("[[stage]]", ""),
        ("id = 'x'", ""),
        (
            "use = 'hrr/clasify'",
            "no plugin offers the stage `hrr/clasify`; did you mean `hrr/classify`?",
        ),
        ("after = 'y'", "`after` goes in a circle: x -> y -> x"),
        ("[[stage]]", ""),
        ("id = 'y'", ""),
        ("use = 'hrr/classify'", ""),
        ("after = 'x'", ""),
        ("[[stage]]", ""),
        (
            "id = 'selct'",
            "the stage `selct` is not inherited, so it needs a `use`; did you mean `select`?",
        ),
        ("[[stage]]", ""),
        ("id = 'discover'", ""),
        ("remove = true", ""),
    ];
    m.write("bad.toml", lines.map(|(line, _)| format!("{line}\n")).concat());
    let wanted = (1..)
        .zip(lines)
        .filter(|(_, (_, why))| !why.is_empty())
        .map(|(at, (_, why))| format!("bad.toml:{at}: {why}"));
    let wanted: Vec<_> = wanted
        .chain(["g.toml:3: ".into(), "needs the slot `playback`, which no stage gives".into()])
        .collect();
    let said =
        m.refuses("validate bad.toml", 2, &wanted.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(said.err.lines().count(), wanted.len(), "{}", said.err);
}

#[test]
fn circles_and_syntax_are_refused_with_their_place() {
    let m = Machine::new();
    m.write("a.toml", "extends = 'b.toml'\n");
    m.write("b.toml", "\nextends = 'a.toml'\n");
    m.refuses("validate a.toml", 2, &["b.toml:2", "a.toml -> b.toml -> a.toml"]);
    m.write("broken.toml", "\n[[stage]\n");
    m.refuses("validate broken.toml", 2, &["broken.toml:2"]);
    m.write(
        "text.toml",
        "extends = 'offline.toml'\n[[stage]]\nid = 'parse'\nwith.inline = '''\n\n[[rle]]'''\n",
    );
    m.refuses(
        "validate text.toml",
        2,
        &["text.toml:4: `inline`: at its line 2: unknown key `rle`"],
    );
    m.write("empty.toml", "");
    m.refuses("validate empty.toml", 2, &["has no merge stage"]);
}

#[test]
fn a_sites_grammar_and_rules_add_to_ours_or_replace_them() {
    let m = Machine::new();
    m.write("site/g.toml", "[[rule]]\nfact = 'overheat'\npattern = 'at (?P<degrees>\\d+) C'\n");
    m.write(
        "site/r.toml",
        "[[class]]\nname = 'too_hot'\noutcome = 'ABORT'\nsummary = 'It reached {degrees} C.'\n\
        [[verdict]]\nclass = 'too_hot'\nfact = 'overheat'\nwhere = { degrees = { above = 100 } }\n",
    );
    m.write(
        "site/p.toml",
        "extends = 'offline.toml'\n[[stage]]\nid = 'parse'\nwith.grammars = ['g.toml']\n\
        [[stage]]\nid = 'classify'\nwith.rules = ['r.toml']\n",
    );
    m.write("hot.log", format!("GPU at 110 C\n{FAULT}"));
    m.write("warm.log", format!("GPU at 90 C\n{FAULT}"));
    expect!(m.json("run site/p.toml --log hot.log"), fault_class: "too_hot", summary: "It reached 110 C.");
    expect!(m.json("run site/p.toml --log warm.log"), outcome: "MAF");
    expect!(m.json("run site/p.toml --log warm.log --set parse.built-in=false"), outcome: "UNKNOWN");
}

#[test]
fn the_example_script_selects_a_gpu_or_skips() {
    let m = Machine::ready();
    m.archive(&["good"]);
    let run = || {
        let mut command = m.command("run --format json --set select.args=reserved");
        finish(
            command
                .arg(repository().join("pipelines/examples/reserved-gpus.toml"))
                .arg("a.hrr")
                .spawn()
                .unwrap(),
        )
        .json()
    };
    assert_mentions(&run()["notes"], "No GPU is reserved");
    m.write("reserved", "0000:63:00.0 GPU-00c0ffee gfx950\n\n0000:43:00.0 GPU-2 gfx950");
    expect!(run(), outcome: "PASS");
    expect!(m.replays()[0]["env"], ROCR_VISIBLE_DEVICES: "GPU-00c0ffee");
}

#[test]
fn a_program_classifies_and_is_held_to_the_same_rules() {
    let m = Machine::ready();
    m.archive(&["good", "faults"]);
    site(
        &m,
        &["id = 'mine'; use = 'command/classify'; with = { program = 'judge', answer-within = 3 }"],
    );
    m.script(
        "judge",
        r#"grep -q '"kernel_name":"faults"' && echo '{"notes": ["seen"], "owner": "hardware"}'"#,
    );
    let finding = m.json("run site.toml a.hrr");
    expect!(finding, outcome: "MAF", owner: "hardware", decided_by: "mine");
    assert_mentions(&finding["notes"], "seen");
    for (script, cause) in [
        ("echo hello", "printed no JSON object"),
        (r#"echo '{"next_step": []}'"#, "did you mean `next_steps`?"),
        (r#"echo '{"outcome": "PASS"}'"#, "cannot have the outcome"),
        ("echo no licence >&2; exit 3", "no licence"),
        ("exec sleep 300", "no answer in 3 s"),
    ] {
        m.script("judge", script);
        expect!(m.refuses("run site.toml a.hrr --format json", 1, &["stage `mine`", cause]).json(), outcome: "MAF");
    }
    m.refuses(&format!("{RUN} --set select.program=x"), 2, &["has no setting `program`"]);
}

#[test]
fn test_shows_each_difference_and_fails() {
    let m = Machine::new();
    for (case, expected) in [
        ("right", "\u{feff}{\"expect\": {\"fault_address\": \"0x0007000000\"}}\r\n"),
        (
            "wrong",
            r#"{"expect": {"outcome": "HANG", "kernal_name": null}, "expect_contains": {"notes": ["absent"]}}"#,
        ),
        ("vacuous", "{}"),
    ] {
        m.write(&format!("cases/{case}/replay.log"), FAULT);
        m.write(&format!("cases/{case}/expected.json"), expected);
    }
    let said = m.refuses("test offline.toml cases", 1, &[]);
    for line in [
        "ok   cases/right",
        r#"outcome: expected "HANG", got "MAF""#,
        "did you mean `kernel_name`?",
        r#"expected "absent" in"#,
        "expects nothing",
        "1 passed, 2 failed",
    ] {
        assert!(said.out.contains(line), "no {line:?} in {}", said.out);
    }
    m.refuses("test offline.toml .", 1, &["there is no case"]);
}

#[test]
fn the_finding_schema_has_exactly_the_keys_of_a_finding() {
    let m = Machine::new();
    m.write("fault.log", FAULT);
    let keys = |object: &serde_json::Value| {
        object.as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    assert_eq!(
        keys(&m.run("schema finding").json()["properties"]),
        keys(&m.json("analyze --log fault.log"))
    );
    assert_eq!(
        keys(&m.run("schema pipeline").json()["properties"]),
        ["extends", "plugin-dirs", "stage"]
    );
}

#[test]
fn plugins_lists_each_setting_with_its_default_and_variable() {
    let listing = Machine::new().run("plugins").out;
    assert!(listing.contains("    repeat = 1\n        How many replays to make."));
    assert!(listing.contains("    timeout  [env: HRR_REPLAY_TIMEOUT]\n"));
}

#[test]
fn a_program_before_the_replay_can_give_no_verdict_and_no_loose_plan() {
    let m = Machine::ready();
    m.archive(&["good"]);
    for (role, answer, cause) in [
        ("preflight", r#"{"outcome": "PASS"}"#, "a verdict with no log"),
        ("replay", r#"{"command": ["true"], "timeout": 9}"#, "ignores the chosen GPUs"),
        ("replay", r#"{"command": ["true"], "env": {"HIP_VISIBLE_DEVICES": "0"}}"#, "no bound"),
    ] {
        site(&m, &[&format!("id = '{role}'; use = 'command/{role}'; with.program = 'answer'")]);
        m.script("answer", &format!("echo '{answer}'"));
        expect!(m.refuses("run site.toml a.hrr --format json", 1, &[cause]).json(), outcome: "UNKNOWN");
    }
}
