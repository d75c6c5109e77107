//! `query`, and the same scripts as a tool.

use serde_json::{Value, json};

use crate::assistant_kit::*;
use crate::machine::{Machine, Said, finish, tree};

const MANUAL: &str = include_str!("../../docs/assistant.md");

fn query(machine: &Machine, sql: &str, flags: &str) -> Said {
    finish(machine.command(&format!("query {SAMPLE} {flags}")).arg(sql).spawn().unwrap())
}

#[track_caller]
fn rows(machine: &Machine, sql: &str) -> Value {
    query(machine, sql, "--format json").json()["rows"].clone()
}

#[track_caller]
fn assert_refused(machine: &Machine, sql: &str, flags: &str, fragment: &str) {
    let said = query(machine, sql, flags);
    assert!(said.status == Some(1) && said.err.contains(fragment), "{sql}: {}", said.err);
    assert_eq!(said.out, "");
}

#[test]
fn each_table_holds_what_the_capture_and_its_log_do() {
    let machine = with_sample();
    for (sql, expected) in [
        ("SELECT count(*), max(size) FROM events WHERE api = 'hipMalloc'", json!([[5, 2 << 20]])),
        ("SELECT count(*), sum(grid_x) FROM launches JOIN events USING (seq)", json!([[8, 260]])),
        (
            "SELECT position, type FROM arguments WHERE state = 'freed'",
            json!([[2, "float const*"]]),
        ),
        (
            "SELECT size FROM allocations WHERE 0x7f204024b000 - base_int BETWEEN 0 AND size - 1",
            json!([[1 << 20]]),
        ),
        (
            "SELECT log, origin, line FROM FACTS WHERE kind = 'memory_fault'",
            json!([["crash.log", "workload", 6]]),
        ),
        (
            "SELECT 1 AS seq, (1 << 61) + 1, 1e999, NULL",
            json!([["1", "2305843009213693953", "inf", null]]),
        ),
    ] {
        assert_eq!(rows(&machine, sql), expected, "{sql}");
    }
    assert_eq!(
        query(&machine, "SELECT char(27) AS a, NULL AS b", "").out,
        "a     b\n\\x1b  NULL\n"
    );
}

#[test]
fn calls_are_read_in_the_numbering_that_the_pipeline_chose() {
    let machine = with_sample();
    machine.write(
        "old.toml",
        "extends = 'offline.toml'\n[[stage]]\nid = 'open'\nwith.numbering = 'v4a'",
    );
    let mallocs = "SELECT count(*) FROM events WHERE api = 'hipMalloc'";
    assert_eq!(rows(&machine, mallocs), json!([[5]]));
    let said = query(&machine, mallocs, "--pipeline old.toml --format json");
    assert_eq!(said.json()["rows"], json!([[0]]));
}

#[test]
fn the_facts_are_the_pipelines_own_and_outlast_their_log() {
    let mut machine = with_sample();
    machine.set("HRR_PIPE_KEEP_LOG_MIB", "0");
    machine.write("site.log", "start\nacme: overrun\n");
    machine.write("acme.toml", "[[rule]]\nfact = 'overrun'\npattern = 'acme: overrun'\n");
    let stage = "[[stage]]\nid = 'parse'\nwith = { grammars = ['acme.toml'] }";
    machine.write("site.toml", format!("extends = 'offline.toml'\n{stage}\n"));
    let sql = "SELECT log, origin, line FROM facts WHERE kind = 'overrun'";
    let expected = json!([["site.log", "saved", 2]]);
    let judged_now = query(&machine, sql, "--log site.log --pipeline site.toml --format json");
    assert_eq!(judged_now.json()["rows"], expected);

    machine.json("run site.toml --log site.log");
    std::fs::remove_file(machine.path("site.log")).unwrap();
    let run = machine.path("work").read_dir().unwrap().next().unwrap().unwrap().path();
    let stored = machine.command("query --format json").arg(run).arg(sql).spawn().unwrap();
    assert_eq!(finish(stored).json()["rows"], expected);
}

#[test]
fn r20_a_script_only_reads_and_is_never_called_a_sandbox() {
    let machine = with_sample();
    rows(&machine, "SELECT 1");
    let before = tree(&machine.home);
    for sql in [
        "DELETE FROM events",
        "WITH n AS (SELECT 1) INSERT INTO events (seq) SELECT * FROM n RETURNING seq",
        "CREATE TEMP TABLE t (a)",
        "ATTACH 'new.db' AS new",
        "VACUUM INTO 'new.db'",
        "PRAGMA query_only = OFF",
        "SELECT 1; DROP TABLE events",
        "SELECT 1; SELECT 2",
        "SELECT load_extension('none')",
        "",
    ] {
        assert_refused(&machine, sql, "", "one SELECT");
    }
    assert_eq!(tree(&machine.home), before);
    let tools = json!(Mcp::ready(&machine, "crash.hrr --allow-sql").tools()).to_string();
    let help = ["query", "mcp", "ask"].map(|it| machine.run(&format!("{it} --help")).out).concat();
    assert!(!(tools + &help + MANUAL).to_lowercase().contains("sandbox"));
}

#[test]
fn r21_the_described_tables_are_the_real_ones_and_errors_give_line_and_fix() {
    let machine = with_sample();
    let mut server = Mcp::ready(&machine, &format!("{SAMPLE} --allow-sql"));
    let about = server.tools().pop().unwrap()["description"].as_str().unwrap().to_owned();
    let real = server.call("sql", json!({ "sql": "SELECT name, sql FROM sqlite_schema" }));
    assert_eq!(real["rows"].as_array().unwrap().len(), about.matches("CREATE TABLE").count());
    for table in real["rows"].as_array().unwrap() {
        let (name, definition) = (table[0].as_str().unwrap(), table[1].as_str().unwrap());
        let found = server.call("sql", json!({ "sql": format!("SELECT * FROM {name}") }));
        let columns =
            Vec::from_iter(found["columns"].as_array().unwrap().iter().flat_map(Value::as_str));
        assert!(about.contains(definition) && found["rows"][0].is_array(), "{name}");
        assert!(MANUAL.contains(&format!("| `{name}` | `{}` |", columns.join("`, `"))), "{name}");
    }
    assert_refused(
        &machine,
        "SELECT seq,\nduration FROM events",
        "",
        "line 2: no such column: duration; events has seq,",
    );
    assert_refused(&machine, "SELECT * FROM kernels", "", "the tables are events, launches");
}

#[test]
fn a_script_is_bounded_in_time_rows_and_memory() {
    let machine = with_sample();
    assert_refused(&machine, ENDLESS, "--timeout 1", "timed out after 1 s");
    assert_refused(&machine, "SELECT zeroblob(1 << 29)", "", "select less");
    let many = vec!["randomblob(4000000)"; 100].join(", ");
    assert_refused(&machine, &format!("SELECT {many}"), "", "out of memory");
    let said = query(&machine, &ENDLESS.replace("count(*)", "i"), "--limit 2");
    assert!(said.out == "i\n1\n2\n" && said.err.contains("Only 2 rows fit"), "{}", said.err);
}

#[test]
fn r11_a_comparison_that_cannot_mean_what_it_says_is_refused_or_noted() {
    let machine = with_sample();
    let quoted = r#"SELECT count(*) FROM launches WHERE "duration" > 5"#;
    assert_refused(&machine, quoted, "", "launches has seq,");
    for (condition, count, is_noted) in [
        ("base = 0x7f2040200000", "0", true),
        ("base = '0x7f2040200000'", "1", false),
        ("base_int = 0x7f2040200000", "1", false),
    ] {
        let said =
            query(&machine, &format!("SELECT count(*) FROM allocations WHERE {condition}"), "");
        assert_eq!(
            (said.out.lines().last(), said.err.contains("are text")),
            (Some(count), is_noted)
        );
    }
}
