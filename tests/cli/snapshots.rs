//! Whole reports and listings of a few recordings. After a wanted change, run the tests with
//! `INSTA_UPDATE=always` and read the difference in `snapshots/`.

use crate::machine::Machine;
use crate::recorded::with_recording;

const FORMATS: [&str; 5] = ["text", "markdown", "json", "junit", "html"];

/// What a command prints, without the scratch folder, the version and the style sheet.
fn printed(m: &Machine, words: &str) -> String {
    let said = m.run(words);
    assert_eq!(said.status, Some(0), "{words}: {}", said.err);
    let text = said.out.replace(m.home.to_str().unwrap(), "~");
    let text = text.replace(concat!("hrr-pipe ", env!("CARGO_PKG_VERSION")), "hrr-pipe");
    match (text.split_once("<style>"), text.split_once("</style>")) {
        (Some((before, _)), Some((_, after))) => format!("{before}{after}").replace("><", ">\n<"),
        _ => text,
    }
}

#[test]
fn every_format_of_a_report_is_as_it_was() {
    for (recording, logs) in [
        ("bug-uaf", "--log replay-verbose.log"),
        ("bug-overrun-index", "--no-replay --workload-log workload.log"),
        ("bug-stale-graph", "--log replay-verbose.log --workload-log workload.log"),
        ("ok-globals", "--log replay.log"),
    ] {
        let m = with_recording(recording);
        for format in FORMATS {
            let report = printed(&m, &format!("run default.toml a.hrr {logs} --format {format}"));
            insta::assert_snapshot!(format!("{recording}.{format}"), report);
        }
    }
}

#[test]
fn every_view_of_a_capture_is_as_it_was() {
    let m = with_recording("bug-stale-graph");
    for view in
        ["--top 5", "processes", "kernels", "launches", "events", "allocations", "code-objects"]
    {
        let formats =
            ["text", "json"].map(|it| printed(&m, &format!("inspect a.hrr {view} --format {it}")));
        insta::assert_snapshot!(
            format!("inspect.{}", view.replace("--top 5", "totals")),
            formats.join("\n")
        );
    }
}
