//! Mistakes: one line with the cause, the right status, and nothing started or half written.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use hrr_pipe_doubles::End;

use crate::expect;
use crate::journal::the_run;
use crate::machine::{Machine, RUN, assert_mentions, finish, tree};

const FAULT: &str =
    "loading\nMemory access fault by GPU node-1 on address 0x7000000. Reason: Unknown.\n";

#[test]
fn what_is_no_archive_is_refused_in_one_line() {
    let m = Machine::ready();
    m.write("folder/notes.txt", "");
    m.write("junk/events.bin", "not an archive at all");
    for (path, fragment) in [
        ("lost", "lost"),
        ("folder", "folder"),
        ("folder/notes.txt", "notes.txt"),
        ("junk", "events.bin"),
    ] {
        let said = m.refuses(&format!("run default.toml {path}"), 1, &[fragment]);
        assert_eq!((said.err.lines().count(), said.out.as_str()), (1, ""), "{}", said.err);
    }
}

#[test]
fn every_mistake_in_the_flags_is_refused_before_a_replay() {
    let mut m = Machine::ready();
    let before = tree(&m.archive(&["good"]));
    symlink(m.path("a.hrr"), m.path("link")).unwrap();
    m.write("job.log", FAULT);
    for (flags, status, fragment) in [
        ("--format yaml", 2, "`json`"),
        ("--timeout -5", 2, "--timeout"),
        ("--stall soon", 2, "--stall"),
        ("--repeat 0", 2, "--repeat"),
        ("--replay sideways", 2, "sideways"),
        ("--set replay.timeuot=1", 2, "did you mean `timeout`?"),
        ("--set repaly.timeout=1", 2, "did you mean `replay`?"),
        ("--set replay.args=--repair", 2, "rewrite the archive"),
        ("--log - --workload-log -", 2, "stdin"),
        ("--workload-log lost.log", 1, "lost.log"),
        ("--workload-log job.log -o job.log", 1, "replace the log"),
        ("-o link/finding.md", 1, "inside the archive"),
        ("-o no/such/folder.md", 1, "no/such/folder.md"),
        ("-o rocm", 1, "rocm"),
    ] {
        assert_eq!(m.refuses(&format!("{RUN} {flags}"), status, &[fragment]).out, "");
    }
    m.refuses("run default.toml a.hrr/pid-4242 -o a.hrr/finding.md", 1, &["inside the archive"]);
    m.refuses("run defualt.toml a.hrr", 2, &["did you mean `default.toml`?"]);
    m.set("HRR_REPLAY_TIMEOUT", "-1");
    m.refuses(RUN, 2, &["HRR_REPLAY_TIMEOUT", "0 or more"]);
    m.unset("HRR_REPLAY_TIMEOUT");
    m.set("HRR_TRIAGE_WORKDIR", "a.hrr/work");
    m.refuses(RUN, 1, &["HRR_TRIAGE_WORKDIR"]);
    assert!(m.replays().is_empty());
    assert_eq!(tree(&m.path("a.hrr")), before);
}

#[test]
fn an_empty_log_is_an_error_unless_another_says_something() {
    let m = Machine::new();
    m.write("empty.log", "\n");
    m.write("fault.log", FAULT);
    m.write("log.xz", b"\xfd7zXZ\0....");
    m.refuses("analyze --log empty.log", 1, &["empty.log is empty", "2>&1"]);
    m.refuses("analyze --log log.xz", 1, &["packed with xz"]);
    m.refuses("run offline.toml --log .", 1, &["Is a directory"]);
    let finding = m.json("analyze --log empty.log --log fault.log");
    expect!(finding, outcome: "MAF");
    assert_mentions(&finding["notes"], "empty.log is empty");
}

#[test]
fn unmarked_or_appended_utf16_gives_its_verdict() {
    let m = Machine::new();
    let fault = FAULT.replace('\n', "\r\n");
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let wide = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(unit));
        let pass = "[HRR] PASS\n";
        for (log, line) in [
            (wide(&fault), 2),
            ([pass.into(), wide(&fault)].concat(), 3),
            ([pass.into(), wide(&format!("\u{feff}{fault}"))].concat(), 3),
            ([wide(pass), fault.clone().into()].concat(), 3),
        ] {
            m.write("job.log", log);
            let finding = m.json("analyze --log job.log");
            expect!(finding, outcome: "MAF");
            expect!(finding["evidence"][0], line: line);
        }
    }
}

#[test]
fn a_packed_utf16_log_on_stdin_is_cited_by_its_own_lines() {
    let m = Machine::new();
    let utf16: Vec<u8> = format!("\u{feff}{}", FAULT.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let mut child =
        m.command("analyze --log - --format json").stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&zstd::encode_all(&utf16[..], 1).unwrap()).unwrap();
    expect!(finish(child).json()["evidence"][0], source: "<stdin>", line: 2);
}

#[test]
fn a_report_that_cannot_be_written_is_an_error() {
    let m = Machine::new();
    m.archive(&["good"]);
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    for stdout in [Stdio::from(File::create("/dev/full").unwrap()), closed.into()] {
        let said = finish(m.command(RUN).stdout(stdout).spawn().unwrap());
        assert_eq!(
            (said.status, said.err.matches("error: ").count()),
            (Some(1), 1),
            "{}",
            said.err
        );
    }
    let said = m.refuses(&format!("{RUN} -o /dev/full"), 1, &["No space left"]);
    assert!(said.out.contains("UNKNOWN"));
}

#[test]
fn a_work_directory_that_cannot_be_made_still_gives_a_finding() {
    let m = Machine::ready();
    m.archive(&["good"]);
    m.write("work", "a file");
    let said = m.refuses(&format!("{RUN} --format json"), 1, &["work directory"]);
    expect!(said.json(), outcome: "UNKNOWN", archive_kernels: 1);
}

#[test]
fn the_output_file_takes_its_format_from_its_name_and_stdout_is_not_doubled() {
    let m = Machine::new();
    m.archive(&["good"]);
    m.run(&format!("{RUN} -o finding.json"));
    assert!(
        std::fs::read_to_string(m.path("finding.json")).unwrap().starts_with("{\n  \"outcome\"")
    );
    expect!(m.triage("-o /dev/stdout"), archive_kernels: 1);
}

#[test]
fn a_closed_stdout_is_an_error() {
    let m = Machine::new();
    m.archive(&["good"]);
    let said = m.run_after("exec >&-", RUN);
    assert!(said.status == Some(1) && said.err.contains("stdout: it is closed"), "{}", said.err);
}

#[test]
fn a_log_that_does_not_fit_on_the_disk_still_gives_its_verdict() {
    let m = Machine::ready();
    m.archive(&[["good"; 2000].as_slice(), &["faults"]].concat());
    let said = m.run_after("ulimit -f 128", &format!("{RUN} --format json"));
    assert!(said.status == Some(1) && said.err.contains("log was lost"), "{}", said.err);
    expect!(said.json(), outcome: "MAF", kernel_name: "faults");
}

#[test]
fn a_batch_begins_no_replay_that_it_could_not_store() {
    let m = Machine::ready();
    m.archive(&["faults"]);
    let batch = "batch default.toml a.hrr --out out";
    let said = m.run_after("ulimit -f 4", batch);
    assert!(said.status == Some(1) && said.err.contains("cannot write"), "{}", said.err);
    assert!(m.replays().is_empty());
    expect!(m.json(batch)["findings"][0], outcome: "MAF");
}

#[test]
fn no_fifo_device_or_link_out_is_read_or_handed_to_playback() {
    let (blob, code) = ("blobs/ab/ab.blob", &format!("code_objects/{:032}.hsaco", 1));
    let places =
        ["events.bin", "manifest.json", blob, "blobs", code, "code_objects", "regions/a.hrrr"];
    for (place, intruder) in
        places.iter().flat_map(|it| ["fifo", "device", "link"].map(|kind| (it, kind)))
    {
        let m = Machine::ready();
        // Its parent is no part of the archive, as a home directory would not be.
        let path = m.process("home", 7, &["good"], End::Clean).join(place);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        let secret = m.write(&format!("home/private/{:032}.hsaco", 987_654_321), "{\"pid\": 1}");
        let is_folder = !place.contains('.');
        match intruder {
            "fifo" => assert!(Command::new("mkfifo").arg(&path).status().unwrap().success()),
            "device" => symlink("/dev/zero", &path).unwrap(),
            _ => {
                symlink(if is_folder { secret.parent().unwrap() } else { &secret }, &path).unwrap()
            }
        }
        let why = if intruder == "fifo" { "not a regular file" } else { "leads out" };
        for command in ["run default.toml home/pid-7", "batch default.toml home --out out"] {
            let said = m.run(&format!("{command} --format json"));
            let is_refused = said.status == Some(1) || said.out.contains("archive_unusable");
            assert!(is_refused && (said.out + &said.err).contains(why), "{place}: {intruder}");
        }
        assert!(!m.run("inspect home/pid-7 code-objects").out.contains("987654321"));
        assert!(m.replays().is_empty());
    }
}

#[test]
fn processes_may_share_files_by_links() {
    let m = Machine::ready();
    let process = m.archive(&["good"]);
    m.write("a.hrr/pid-1/blobs/ab/ab.blob", "x");
    symlink("../../pid-1/blobs/ab", process.join("blobs/ab")).unwrap();
    symlink(".", process.join("blobs/loop")).unwrap();
    expect!(m.triage(""), outcome: "PASS");
}

#[test]
fn odd_folder_names_change_nothing() {
    let names: [&[u8]; 6] =
        [b"a b", b"caf\xe9", b"-rf", "\u{65e5}\u{672c}".as_bytes(), b"a\nb", b"$(x)'\"{capture}"];
    for name in names.map(OsStr::from_bytes) {
        let mut m = Machine::ready();
        m.archive(&["faults"]);
        let folder = Path::new(".").join(name);
        m.set("HRR_TRIAGE_WORKDIR", m.home.join("work").join(name));
        std::fs::create_dir(m.home.join(name)).unwrap();
        let mut tar = tar::Builder::new(File::create(m.home.join(name).join("a.tar")).unwrap());
        tar.append_dir_all(name, m.path("a.hrr")).and_then(|()| tar.finish()).unwrap();
        std::fs::rename(m.path("a.hrr"), m.home.join(name).join(name)).unwrap();
        let json = |words: &str, path: &Path| {
            let said = finish(m.command(words).arg(path).spawn().unwrap());
            assert_eq!(said.status, Some(0), "{name:?}: {}", said.err);
            said.json()
        };
        for input in [folder.join(name), folder.join("a.tar")] {
            let finding = json("run default.toml --format json", &input);
            expect!(finding, outcome: "MAF", kernel_name: "faults");
            assert!(!finding.to_string().contains("hrr-pipe-unpacked"), "{finding:#}");
        }
        let batch = json("batch default.toml --format json --out out", &folder);
        assert_eq!(batch["groups"][0]["archives"].as_array().unwrap().len(), 2, "{name:?}");
        assert_eq!(m.json("reclassify default.toml out")["groups"], batch["groups"]);
    }
}

#[test]
fn a_file_that_was_pasted_or_rewritten_is_read_or_has_its_cause_named() {
    let m = Machine::new();
    for (text, cause) in [
        ("extends\u{a0}= 'offline.toml'", "p.toml:1: this line holds U+00A0"),
        ("\nextends = \u{201c}offline.toml\u{201d}", "p.toml:2: this line holds U+201C"),
        ("```toml\nextends = 'offline.toml'\n```", "Markdown fence"),
        (r#"extends = "C:\Users\p.toml""#, "single quotes"),
    ] {
        m.write("p.toml", text);
        m.refuses("validate p.toml", 2, &[cause]);
    }
    m.write("case/replay.log", FAULT);
    m.write("empty.toml", "\n");
    let run = "run offline.toml --log case/replay.log --set parse.grammars=empty.toml";
    m.refuses(run, 0, &["empty.toml is empty"]);
    m.write("case/expected.json", "// why\n{}");
    assert!(m.refuses("test offline.toml case", 1, &[]).out.contains("no comments"));

    let manifest =
        r#"{"metadata": {"device_count": 2.0, "devices": [{"gcn_arch_name": " gfx90a "}]}}"#;
    std::fs::write(m.archive(&["good"]).join("manifest.json"), manifest).unwrap();
    expect!(m.triage(""), capture_device_count: 2, capture_gcn_arch: "gfx90a");
}

#[test]
fn a_look_alike_in_a_comment_or_a_string_is_not_blamed() {
    let m = Machine::new();
    for text in ["extends = offline # it\u{2019}s ours", "extends = \"it\u{2019}s ours"] {
        m.write("p.toml", text);
        assert!(!m.refuses("validate p.toml", 2, &["p.toml:1"]).err.contains("U+"), "{text}");
    }
}

#[test]
fn a_pasted_pattern_matches_and_an_empty_one_is_refused() {
    let m = Machine::new();
    m.write("job.log", "the card fell over\n");
    let run = "run offline.toml --log job.log --set parse.grammars=g.toml";
    for literal in ["", "literal = 'card\u{a0}fell'"] {
        let rule = "[[rule]]\nfact = 'memory_fault'\npattern = 'card\u{a0}fell over'";
        m.write("g.toml", format!("{rule}\n{literal}"));
        expect!(m.json(run), outcome: "MAF");
    }
    m.write("g.toml", "[[rule]]\nfact = 'memory_fault'\npattern = ''");
    m.refuses(run, 2, &["g.toml:3", "every line"]);
}

#[test]
fn a_log_that_is_read_only_in_part_is_no_pass() {
    let m = Machine::new();
    let pass = "starting\n".repeat(100) + "[HRR] PASS\n";
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    packer.write_all((pass.clone() + FAULT).as_bytes()).unwrap();
    let packed = packer.finish().unwrap();
    m.write("job.log", &pass);
    m.refuses("run offline.toml --log job.log --check", 0, &[]);
    std::fs::remove_dir_all(m.path("work")).unwrap();
    m.write("job.log", &packed[..packed.len() - FAULT.len()]);
    let first = m.refuses("run offline.toml --log job.log --check --format json", 11, &[]);
    for finding in [first.json(), m.json(&format!("reclassify offline.toml {}", the_run(&m)))] {
        expect!(finding, outcome: "UNKNOWN");
        assert_mentions(&finding["notes"], "is damaged");
    }
}

#[test]
fn no_case_passes_on_a_check_that_was_not_made() {
    let m = Machine::new();
    let right = r#"{"expect": {"outcome": "MAF"}}"#;
    m.write("cases/misspelt/replay.log", FAULT);
    m.write("cases/misspelt/expected.json", right.replace("}}", r#"}, "expect-contains": {}}"#));
    m.write("cases/notepad/workload.log", FAULT);
    m.write("cases/notepad/expected.json.txt", right);
    let said = m.refuses("test offline.toml cases", 1, &[]).out;
    assert!(said.contains("0 passed, 2 failed") && said.contains("`expect_contains`"), "{said}");
}
