//! External plugins: real libraries, on one unchanged binary.

use std::process::Command;

use crate::artifacts::{built, repository};
use crate::expect;
use crate::machine::{Machine, assert_mentions};

const FAULT: &str = "Memory access fault by GPU node-1 on address 0x7000000. Reason: Unknown.\n";

/// Puts a test plugin in the folder `dir`.
pub fn install(m: &Machine, dir: &str, plugin: &str) {
    std::fs::create_dir_all(m.path(dir)).unwrap();
    std::os::unix::fs::symlink(
        built(&format!("hrr_pipe_{plugin}")),
        m.path(&format!("{dir}/lib{plugin}.so")),
    )
    .unwrap();
}

/// Writes `site.toml`, with a `[[stage]]` for each entry, whose lines are separated by `;`.
pub fn site(m: &Machine, stages: &[&str]) {
    let stages: String =
        stages.iter().map(|stage| format!("[[stage]]\n{}\n", stage.replace("; ", "\n"))).collect();
    m.write("site.toml", format!("extends = 'default.toml'\nplugin-dirs = ['plugins']\n{stages}"));
    std::fs::create_dir_all(m.path("plugins")).unwrap();
}

fn with_unruly(stage: &str) -> Machine {
    let m = Machine::ready();
    m.archive(&["good", "faults"]);
    install(&m, "plugins", "test_unruly");
    site(&m, &[stage]);
    m
}

#[test]
fn a_selector_a_grammar_and_a_classifier_are_swapped_by_a_library() {
    let m = Machine::ready();
    m.archive(&["meltdown", "faults"]);
    install(&m, "plugins", "test_site");
    install(&m, "plugins", "example_streamk");
    let swapped =
        ["select", "parse", "classify"].map(|role| format!("id = '{role}'; use = 'site/{role}'"));
    site(&m, &[&swapped[0], &swapped[1], &swapped[2], "id = 'gemm'; use = 'example/streamk'"]);
    let said = m.run("run site.toml a.hrr --format json -v");
    expect!(said.json(), outcome: "ABORT", fault_class: "site_meltdown", decided_by: "classify", signature: "site_meltdown");
    expect!(m.replays()[0]["env"], ROCR_VISIBLE_DEVICES: "GPU-5ba2e");
    assert!(said.err.contains("the site saw a meltdown line=3"), "{}", said.err);
    assert!(!m.run("run site.toml a.hrr").err.contains("the site saw"));
}

#[test]
fn every_role_can_be_external() {
    let mut m = Machine::new();
    install(&m, "elsewhere", "test_site");
    m.set("HRR_PIPE_PLUGIN_PATH", format!("/nowhere:{}", m.path("elsewhere").display()));
    let roles =
        "open discover select preflight replay parse classify diagnose merge report".split(' ');
    m.write(
        "all.toml",
        roles
            .map(|role| format!("[[stage]]\nid = '{role}'\nuse = 'site/{role}'\n"))
            .collect::<String>(),
    );
    m.write("input/frame", "a meltdown\n");
    assert_eq!(
        m.run("run all.toml input/frame --format line").out,
        "site_meltdown on spare: checked,explained,merged\n"
    );
}

#[test]
fn plugins_come_from_the_users_folder_and_never_the_current_one() {
    let mut m = Machine::new();
    install(&m, ".", "test_site");
    install(&m, "plugins", "test_site");
    m.set("HRR_PIPE_PLUGIN_PATH", ":");
    assert!(!m.run("plugins").out.contains("site/"));
    install(&m, ".config/hrr-pipe/plugins", "example_streamk");
    let listing = m.run("plugins").out;
    assert!(
        listing.contains("example/streamk (classify, in ")
            && listing.contains("Where users should send"),
        "{listing}"
    );
}

#[test]
fn a_classifier_that_misbehaves_is_named_and_the_verdict_and_log_survive() {
    for (how, cause) in [
        ("panic", "it panicked: on purpose"),
        ("stillborn", "it panicked: on purpose"),
        ("segfault", "crashed with signal 11"),
        ("exit", "exited with status 0 without answering"),
        ("loop", "gave no answer in 3 s"),
        ("claim", "cited no fact"),
        ("flood", "over the limit of 64 MiB"),
    ] {
        let deadline = if how == "loop" { 3 } else { 120 };
        let m = with_unruly(&format!(
            "id = 'v'; use = 'unruly/classify'; deadline = {deadline}; with.how = '{how}'"
        ));
        let finding = m
            .refuses(
                "run site.toml a.hrr --format json",
                1,
                &["unruly/classify", "libtest_unruly.so", cause],
            )
            .json();
        expect!(finding, outcome: "MAF", kernel_name: "faults", decided_by: "classify");
        assert_mentions(&finding["notes"], "unruly/classify");
        assert!(
            std::fs::read_to_string(finding["attempts"][0]["log"].as_str().unwrap())
                .unwrap()
                .contains("Memory access fault")
        );
    }
}

#[test]
fn a_crash_in_any_other_role_still_ends_in_a_finding() {
    for (id, role, outcome) in [
        ("select", "select", "UNKNOWN"),
        ("more", "parse", "MAF"),
        ("merge", "merge", "MAF"),
        ("report", "report", "MAF"),
    ] {
        let m = with_unruly(&format!("id = '{id}'; use = 'unruly/{role}'; with.how = 'segfault'"));
        let finding = m.refuses("run site.toml a.hrr --format json", 1, &["signal 11"]).json();
        expect!(finding, outcome: outcome);
        assert_mentions(&finding["notes"], &format!("unruly/{role}"));
    }
}

#[test]
fn a_plugin_asks_for_confirmation_in_its_own_words() {
    let m = with_unruly("id = 'select'; use = 'unruly/select'; with = { how = 'ask' }");
    let declined = m.run_on_terminal("run site.toml a.hrr", "n\n");
    let prompt = "This GPU drives a display.\r\nDo you want to continue? [y/N] ";
    assert!(declined.out.contains(prompt), "{}", declined.out);
    assert_eq!((declined.status, m.replays().len()), (Some(3), 0));
}

#[test]
fn printing_to_stdout_spoils_nothing_and_is_noted() {
    let m = with_unruly("id = 'v'; use = 'unruly/classify'; with.how = 'print'");
    let said = m.run("run site.toml a.hrr --format json -v");
    expect!(said.json(), outcome: "MAF");
    assert_mentions(&said.json()["notes"], "libtest_unruly.so) printed to stdout");
    assert!(said.status == Some(0) && !said.err.contains('\x1b'));
}

#[test]
fn an_optional_stage_may_fail_or_be_absent() {
    let m = with_unruly("id = 'v'; use = 'unruly/classify'; optional = true; with.how = 'exit'");
    let finding = m.json("run site.toml a.hrr --repeat 2");
    expect!(finding, outcome: "MAF");
    assert_mentions(&finding["notes"], "The optional stage `v`");
    std::fs::remove_dir_all(m.path("plugins")).unwrap();
    assert_mentions(&m.json("run site.toml a.hrr")["notes"], "An optional stage was left out");
}

#[test]
fn a_plugin_of_another_release_works_and_its_nonsense_does_not() {
    let m = Machine::new();
    m.write("fault.log", FAULT);
    install(&m, "plugins", "test_other_release");
    site(&m, &["id = 'v'; use = 'other/classify'"]);
    expect!(m.json("run site.toml --log fault.log"), outcome: "MAF", a_later_key: {"the_host_said": "unsupported"});
    // These call methods that it lacks.
    assert_eq!(m.run("validate site.toml").status, Some(0));
    assert!(!m.run("doctor site.toml").out.contains("other/classify"));

    site(&m, &["id = 'v'; use = 'other/nonsense'"]);
    let said = m.refuses(
        "run site.toml --log fault.log --format json",
        1,
        &["other/nonsense", "malformed"],
    );
    expect!(said.json(), outcome: "MAF");
}

#[test]
fn each_library_that_cannot_be_used_gets_one_line() {
    let m = Machine::new();
    m.write("fault.log", FAULT);
    site(&m, &[]);
    let whole = std::fs::read(built("hrr_pipe_example_streamk")).unwrap();
    m.write("plugins/a-good.so", &whole);
    m.write("plugins/twin.so", &whole);
    m.write("plugins/cut.so", &whole[..100_000]);
    m.write("plugins/text.so", "not a library\n");
    for (name, source) in
        [("foreign", "pub fn f() {}"), ("future", "#[no_mangle] pub static HRR_PIPE_ABI: u32 = 2;")]
    {
        let mut rustc = Command::new(std::path::Path::new(env!("CARGO")).with_file_name("rustc"));
        rustc.args(["--crate-type=cdylib", "-o"]).arg(m.path(&format!("plugins/{name}.so")));
        assert!(rustc.arg(m.write(&format!("{name}.rs"), source)).status().unwrap().success());
    }
    let lines = [
        "cut.so: is cut off at 100000 bytes",
        "foreign.so: is a library but no hrr-pipe plugin",
        "future.so: has plugin ABI 2, and this hrr-pipe has ABI 1",
        "text.so: is not a 64-bit shared library",
        "twin.so: its stage `example/streamk` is already in",
    ];
    assert_eq!(m.refuses("validate site.toml", 2, &lines).err.lines().count(), 5);
    assert!(m.refuses("run site.toml --log fault.log", 0, &lines).out.contains("MAF"));
    site(&m, &["id = 'v'; use = 'example/streamk'"]);
    m.refuses("run site.toml --log fault.log", 2, &["twin.so", "a-good.so"]);
}

#[test]
fn nothing_from_inside_the_archive_is_run() {
    let mut m = Machine::ready();
    m.archive(&["good"]);
    m.write(
        "a.hrr/site.toml",
        "extends = 'default.toml'\n[[stage]]\nid = 'open'\nuse = 'any/open'\n",
    );
    m.write("outer.toml", "extends = 'a.hrr/site.toml'\n");
    m.script("a.hrr/pick", "");
    site(&m, &["id = 'select'; use = 'command/select'; with.program = 'a.hrr/pick'"]);
    for pipeline in ["a.hrr/site.toml", "outer.toml", "site.toml"] {
        m.refuses(&format!("run {pipeline} a.hrr/pid-4242"), 2, &["comes from the archive"]);
    }
    install(&m, "a.hrr/plugins", "test_site");
    m.set("HRR_PIPE_PLUGIN_PATH", "a.hrr/plugins");
    m.refuses("run default.toml a.hrr", 2, &["libtest_site.so", "comes from the archive"]);
}

#[test]
fn the_vendor_example_passes_its_cases() {
    let (m, example) = (Machine::new(), repository().join("plugins/example-streamk"));
    install(&m, "target/release", "example_streamk");
    m.write("plugins/example/pipeline.toml", std::fs::read(example.join("pipeline.toml")).unwrap());
    let said = crate::machine::finish(
        m.command("test plugins/example/pipeline.toml").arg(example.join("cases")).spawn().unwrap(),
    );
    assert!(said.out.ends_with("3 passed, 0 failed\n"), "{}{}", said.out, said.err);
}

#[test]
fn an_unread_log_is_no_verdict_however_the_replay_ended() {
    let m =
        with_unruly("id = 'parse'; use = 'unruly/parse'; optional = true; with.how = 'segfault'");
    let finding = m.json("run site.toml a.hrr");
    expect!(finding, outcome: "UNKNOWN", summary: "There is no verdict, because a parser failed on the log.");
    expect!(finding["attempts"][0], ending: {"how": "signalled", "signal": 6});
}
