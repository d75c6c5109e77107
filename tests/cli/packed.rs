//! Captures that arrive as a tar or a zip, or wrapped in folders.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use hrr_pipe_doubles::{Archive, End, write_sample};
use rustix::process::Signal;
use serde_json::Value;
use tar::EntryType;

use crate::expect;
use crate::journal::the_run;
use crate::machine::{
    Machine, assert_gone, assert_mentions, finish, gzip, signal, tree, wait_until,
};

const MIB: usize = 1 << 20;
const KINDS: [&str; 4] = ["tar", "tar.gz", "tar.zst", "zip"];
const UNPACKED: &str = "hrr-pipe-unpacked-";

type Files = Vec<(String, Vec<u8>)>;

/// The files under a folder, named from there after `prefix`.
fn files(folder: &Path, prefix: &str) -> Files {
    let name = |path: &Path| format!("{prefix}{}", path.strip_prefix(folder).unwrap().display());
    tree(folder).into_iter().map(|(path, bytes)| (name(&path), bytes)).collect()
}

/// The names are written as they are, which the builder's own methods would refuse.
fn tar_with(files: &Files, others: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    let regular = files.iter().map(|(name, bytes)| (EntryType::Regular, &**name, "", &bytes[..]));
    let others = others.iter().map(|&(kind, name, target)| (kind, name, target, &[][..]));
    for (kind, name, target, bytes) in regular.chain(others) {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        tar.append(&header, bytes).unwrap();
    }
    tar.into_inner().unwrap()
}

fn pack(kind: &str, files: &Files) -> Vec<u8> {
    match kind {
        "tar" => tar_with(files, &[]),
        "tar.gz" => gzip(&pack("tar", files)),
        "tar.zst" => zstd::encode_all(&pack("tar", files)[..], 1).unwrap(),
        _ => {
            let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
            for (name, bytes) in files {
                zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
                zip.write_all(bytes).unwrap();
            }
            zip.finish().unwrap().into_inner()
        }
    }
}

/// `a.hrr/pid-N`, which uploads a blob of 2 MiB and then launches this kernel.
fn with_blob(m: &Machine, pid: u32, kernel: &str) -> Files {
    let mut process = Archive::new(m.path("a.hrr"), 8).process(pid);
    let buffer = process.malloc(2 * MIB as u64);
    process.upload(buffer, &vec![7; 2 * MIB], None);
    process.launch(kernel);
    process.finish(End::Clean);
    files(&m.path("a.hrr"), "a.hrr/")
}

fn sample(m: &Machine) -> Files {
    write_sample(&m.path("s"));
    files(&m.path("s/crash.hrr"), "crash.hrr/")
}

fn left_unpacked(m: &Machine) -> usize {
    let entries = m.path("work").read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(UNPACKED)).count()
}

/// The result, with `to` in place of `from` in every path.
fn renamed(result: &Value, from: &str, to: &str) -> Value {
    serde_json::from_str(&result.to_string().replace(from, to)).unwrap()
}

#[test]
fn every_command_gives_for_a_pack_what_it_gives_for_the_folder() {
    let m = Machine::new();
    let files = sample(&m);
    let mut commands = vec![
        "run default.toml {} --workload-log s/crash.log",
        "analyze --archive {} --log s/crash.log",
        "triage --archive {} --no-replay",
        "inspect {}",
        "inspect {} launches",
        "inspect {} code-objects",
    ];
    commands
        .extend(cfg!(feature = "assistant").then_some("query {} SELECT/**/*/**/FROM/**/events"));
    for command in commands {
        let expected = m.json(&command.replace("{}", "s/crash.hrr"));
        for kind in KINDS {
            // The name tells nothing of the kind.
            m.write("in/upload", pack(kind, &files));
            let found = m.json(&command.replace("{}", "in/upload"));
            assert_eq!(renamed(&found, "/in/upload/", "/s/"), expected, "{command} of a {kind}");
        }
    }
    assert_eq!((left_unpacked(&m), tree(&m.path("in")).len()), (0, 1));
}

#[test]
fn the_capture_is_found_however_it_was_wrapped() {
    let m = Machine::new();
    let process = m.archive(&["good"]);
    let litter = [("__MACOSX/pid-1/events.bin", "x"), ("._events.bin", "x"), ("notes.txt", "x")];
    for prefix in ["", "./", "pid-4242/", "home/u/a b/é/a.hrr/pid-4242/", r"x\a.hrr\pid-4242\"] {
        let mut all = files(&process, prefix);
        all.extend(litter.map(|(name, text)| (name.to_owned(), text.into())));
        m.write("a.zip", pack("zip", &all));
        expect!(m.json("run offline.toml a.zip"), pid: 4242, archive_kernels: 1);
    }
    m.process("ticket/logs/x.hrr", 7, &["good"], End::Clean);
    m.process("ticket/logs/x.hrr", 8, &["good"], End::Clean);
    m.write("ticket/__MACOSX/pid-1/events.bin", "x");
    assert_eq!(m.json("inspect ticket")["processes"].as_array().unwrap().len(), 2);
    m.process("ticket/y.hrr", 9, &["good"], End::Clean);
    m.refuses("inspect ticket", 1, &["2 captures", "ticket/logs/x.hrr", "ticket/y.hrr"]);
}

#[test]
fn one_of_several_captures_is_named_as_the_message_spells_it() {
    let m = Machine::new();
    m.process("two/x.hrr", 7, &["good"], End::Clean);
    m.process("two/y.hrr", 8, &["good"], End::Clean);
    m.write("two.tar", pack("tar", &files(&m.path("two"), "")));
    let said = m.refuses("run offline.toml two.tar", 1, &["2 captures"]);
    let last = said.err.trim().rsplit(' ').next().unwrap();
    assert_eq!(Path::new(last), m.path("two.tar/y.hrr"));
    expect!(m.json(&format!("triage --no-replay --archive {last}")), pid: 8);
    m.refuses("run offline.toml two.tar/y.hrr -o two.tar", 1, &["inside the archive"]);
    m.refuses("inspect two.tar/z.hrr", 1, &["two.tar/z.hrr: no such file"]);
}

#[test]
fn blobs_are_unpacked_only_for_a_replay_and_within_the_limit() {
    let (mut ready, mut bare) = (Machine::ready(), Machine::new());
    for m in [&mut ready, &mut bare] {
        m.write("a.tgz", pack("tar.gz", &with_blob(m, 7, "faults")));
        m.write("x.log", "[HRR] PASS\n");
        m.set("HRR_PIPE_UNPACK_MIB", "1");
    }
    expect!(bare.json("run default.toml a.tgz"), archive_kernels: 1);
    expect!(ready.json("run default.toml a.tgz --no-replay"), archive_kernels: 1);
    expect!(ready.json("run default.toml a.tgz --log x.log"), archive_kernels: 1);
    let said = ready.refuses("run default.toml a.tgz --format json", 1, &["limit of 1 MiB"]);
    expect!(said.json(), outcome: "UNKNOWN", archive_kernels: 1);
    assert!(ready.replays().is_empty());

    ready.set("HRR_PIPE_UNPACK_MIB", "3");
    expect!(ready.json("run default.toml a.tgz"), outcome: "MAF", kernel_name: "faults");
    assert_eq!(left_unpacked(&ready), 0);
}

/// Has each replay first list the files of its folder in `seen`, with their modes.
fn list_at_replay(m: &Machine) {
    let real = m.add_playback("real-playback", "");
    let list = "for a; do [ -d \"$a\" ] && find -L \"$a\" -type f -printf '%m %s %P\\n'; done";
    let seen = m.path("seen");
    let body = format!("({list}) >> {}\nexec {} \"$@\"", seen.display(), real.display());
    m.script("rocm/bin/hrr-playback", &body);
}

#[test]
fn a_replay_gets_its_own_blobs_even_where_processes_share_them_by_links() {
    for kind in [None, Some(EntryType::Link), Some(EntryType::Symlink)] {
        let mut m = Machine::ready();
        list_at_replay(&m);
        with_blob(&m, 1, "good");
        let mut files = with_blob(&m, 2, "faults");
        let at = files.iter().position(|(name, _)| name.contains("pid-2/blobs")).unwrap();
        let link = kind.map(|_| files.remove(at).0).unwrap_or_default();
        let up = if kind == Some(EntryType::Symlink) { "../../../../" } else { "" };
        let target = up.to_owned() + &link.replace("pid-2", "pid-1");
        m.write("a.tar", tar_with(&files, kind.map(|kind| (kind, &*link, &*target)).as_slice()));
        m.set("HRR_PIPE_UNPACK_MIB", "3");
        expect!(m.json("run default.toml a.tar --pid 2"), outcome: "MAF");
        let seen = fs::read_to_string(m.path("seen")).unwrap();
        assert!(seen.contains(&format!("600 {} blobs/", 2 * MIB)), "{kind:?}: {seen}");
    }
}

#[test]
fn a_signed_process_is_replayed_with_every_file() {
    let m = Machine::ready();
    list_at_replay(&m);
    let process = m.archive(&["good"]);
    fs::write(process.join("notes.txt"), "x").unwrap();
    for is_signed in [false, true] {
        m.write("a.zip", pack("zip", &files(&process, "")));
        expect!(m.json("run default.toml a.zip"), outcome: "PASS");
        assert_eq!(fs::read_to_string(m.path("seen")).unwrap().contains("notes.txt"), is_signed);
        fs::write(process.join("hrr.manifest"), "x").unwrap();
    }
}

#[test]
fn a_path_that_playback_quotes_becomes_the_packs() {
    let m = Machine::ready();
    m.write("a.tar", pack("tar", &with_blob(&m, 7, "good")));
    let body = "for a; do [ -d \"$a\" ] && echo \"[HRR] Cannot open $a/events.bin\"; done; exit 1";
    m.script("rocm/bin/hrr-playback", body);
    let mut finding = m.json("run default.toml a.tar");
    assert_mentions(&finding["evidence"].take(), UNPACKED);
    finding["evidence_context"].take();
    assert!(!finding.to_string().contains(UNPACKED), "{finding:#}");
}

#[test]
fn a_pack_that_is_cut_anywhere_gives_no_finding() {
    let m = Machine::new();
    let files = sample(&m);
    for kind in KINDS {
        let whole = pack(kind, &files);
        // A tar may end at any block, and lacks nothing once its first block of zeros is there.
        let (end, step) =
            if kind == "tar" { (whole.len() - 513, 512) } else { (whole.len() - 1, 397) };
        for length in (512..end).step_by(step).chain([end]) {
            m.write("a", &whole[..length]);
            assert_eq!(m.refuses("run offline.toml a", 1, &["cut short"]).out, "", "{kind}");
        }
    }
    let mut unfilled = pack("tar", &with_blob(&m, 7, "good"));
    unfilled[2048..].fill(0);
    unfilled.extend(vec![0; 2 * MIB]);
    m.write("a", unfilled);
    m.refuses("inspect a", 1, &["cut short"]);
    assert_eq!(left_unpacked(&m), 0);
}

#[test]
fn what_cannot_be_unpacked_is_named_with_its_fix() {
    let m = Machine::new();
    let good = files(&m.archive(&["good"]), "");
    let one = |name: &str| vec![(name.to_owned(), b"x".to_vec())];
    let mut encrypted = pack("zip", &one("events.bin"));
    let listed = encrypted.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    (encrypted[6], encrypted[listed + 8]) = (1, 1);
    let mut bzipped = pack("zip", &one("events.bin"));
    (bzipped[8], bzipped[listed + 10]) = (12, 12);
    let mut flipped = pack("tar.gz", &good);
    *flipped.iter_mut().nth_back(6).unwrap() ^= 1;
    let long_name = vec![("././@LongLink".to_owned(), vec![b'a'; 3 * MIB])];
    let mut long_name = pack("tar", &long_name);
    let mut header = tar::Header::from_byte_slice(&long_name[..512]).clone();
    header.set_entry_type(EntryType::GNULongName);
    header.set_cksum();
    long_name[..512].copy_from_slice(header.as_bytes());
    for (name, bytes, fragment) in [
        ("a", b"\xfd7zXZ\0....".to_vec(), "xz is not supported"),
        ("a", b"BZh9....".to_vec(), "bzip2 is not supported"),
        ("a", b"7z\xbc\xaf\x27\x1c..".to_vec(), "7z is not supported"),
        ("a", b"Rar!\x1a\x07\0.".to_vec(), "rar is not supported"),
        ("a", encrypted, "`events.bin` is encrypted"),
        ("a", bzipped, "another method than deflate"),
        ("a", flipped, "checksum"),
        ("a", long_name, "1 MiB of headers"),
        ("a", pack("zip", &one("notes.txt")), "no HRR capture"),
        ("a", pack("zip", &one("in/a.tar.gz")), "another packed file, `in/a.tar.gz`"),
        ("a", gzip(b"a log"), "--log"),
        ("a.zip", b"<html>Sign in</html>".to_vec(), "neither tar nor zip"),
    ] {
        m.write(name, bytes);
        let said = m.refuses(&format!("run offline.toml {name}"), 1, &[fragment]);
        assert!(said.err.lines().count() == 1 && !said.err.contains(UNPACKED), "{}", said.err);
    }
    m.refuses("inspect /dev/null", 1, &["save the capture to a file"]);
    m.write("padded", [pack("tar.gz", &good), vec![0; 700]].concat());
    expect!(m.json("run offline.toml padded"), archive_kernels: 1);
}

#[test]
fn entries_that_escape_are_refused() {
    use EntryType::{Fifo, Link, Regular, Symlink};
    let m = Machine::new();
    let good = files(&m.archive(&["good"]), "pid-1/");
    let outside = m.path("outside").display().to_string();
    let refused = |bytes: Vec<u8>, fragment: &str| {
        m.write("a", bytes);
        m.refuses("run offline.toml a", 1, &[fragment]);
        assert!(!m.path("outside").exists() && left_unpacked(&m) == 0);
    };
    for entry in [
        (Regular, "../../outside", ""),
        (Regular, &outside, ""),
        (Symlink, "pid-1/blobs", &outside),
        (Symlink, "pid-1/manifest.json", "../../manifest.json"),
        (Link, "pid-1/manifest.json", &outside),
    ] {
        refused(tar_with(&good, &[entry]), "leads outside");
    }
    refused(tar_with(&good, &[(Fifo, "pid-1/manifest.json", "")]), "FIFO");
    let through =
        [(Symlink, "x/y/pid-2", "../../pid-1"), (Symlink, "x/y/pid-2/blobs", "../../../blobs")];
    refused(tar_with(&good, &through), "under a link");
    for name in [r"..\..\outside", r"C:\outside", r"\outside"] {
        refused(
            pack("zip", &[good.clone(), vec![(name.into(), vec![])]].concat()),
            "leads outside",
        );
    }
    m.write("a", tar_with(&good, &[(Symlink, "latest", &outside), (Fifo, "pipe", "")]));
    expect!(m.json("run offline.toml a"), archive_kernels: 1);
}

#[test]
fn what_lies_beside_a_capture_does_not_spoil_its_pack() {
    use EntryType::{Directory, Fifo, Symlink};
    let m = Machine::new();
    let beside = [
        (Directory, "/", ""),
        (Symlink, "logs/active", "../crash.log"),
        (Symlink, "model/manifest.json", "/data/manifest.json"),
        (Fifo, "model/regions/feed", ""),
    ];
    m.write("a", tar_with(&files(&m.archive(&["good"]), "a.hrr/pid-1/"), &beside));
    expect!(m.json("run offline.toml a"), archive_kernels: 1);
}

#[test]
fn a_pack_is_not_read_as_a_log() {
    let m = Machine::new();
    let logs = vec![("0.log".into(), b"[HRR] PASS\n".to_vec())];
    for kind in KINDS {
        m.write("logs", pack(kind, &logs));
        m.refuses("analyze --log logs", 1, &["unpack it"]);
    }
    m.refuses("analyze --log logs/0.log", 1, &["must be unpacked"]);
    for bytes in [gzip(&gzip(b"text")), b"BZh1".into(), b"\x04\x22\x4d\x18".into()] {
        m.write("log", bytes);
        m.refuses("analyze --log log", 1, &["unpack it"]);
    }
}

#[test]
fn a_process_unpacked_among_captures_hides_none_from_a_batch() {
    let m = Machine::new();
    m.write("night/packed.zip", pack("zip", &sample(&m)));
    m.process("night/folder.hrr", 1, &["good"], End::Clean);
    let stray = m.process("night", 2, &["good"], End::Clean);
    std::os::unix::fs::symlink(stray, m.path("night/latest")).unwrap();
    let batch = m.json("batch offline.toml night --out out");
    let mut pids =
        Vec::from_iter(batch["findings"].as_array().unwrap().iter().map(|it| it["pid"].as_u64()));
    pids.sort();
    assert_eq!(pids, [1, 2, 4242].map(Some));
    m.refuses("batch offline.toml night/packed.zip/crash.hrr --out more", 1, &["whole packs"]);
}

#[test]
fn empty_entries_count_towards_the_limit() {
    let mut m = Machine::new();
    let mut all = files(&m.archive(&["good"]), "");
    all.extend((0..300).map(|number| (format!("code_objects/{number}"), Vec::new())));
    m.write("a.zip", pack("zip", &all));
    m.set("HRR_PIPE_UNPACK_MIB", "1");
    m.refuses("inspect a.zip", 1, &["limit of 1 MiB", "HRR_PIPE_UNPACK_MIB"]);
    m.set("HRR_PIPE_UNPACK_MIB", "lots");
    m.refuses("inspect a.zip", 2, &["whole number"]);
}

#[test]
fn nothing_unpacked_outlives_a_signal_and_clean_takes_what_did() {
    for how in [Signal::INT, Signal::KILL] {
        let m = Machine::ready();
        m.write("a.zip", pack("zip", &with_blob(&m, 7, "hangs")));
        let child = m.start("run default.toml a.zip");
        let pids = m.hanging();
        m.write(&format!("work/{UNPACKED}abc123/data/a.zip/events.bin"), "left");
        let said = m.run("clean --older-than 0s");
        assert_eq!((said.out.lines().count(), left_unpacked(&m)), (1, 1), "{}", said.out);
        signal(&child, how);
        finish(child);
        assert_gone(&pids);
        wait_until("the folder is gone", || left_unpacked(&m) == 0);
    }
}

#[test]
fn a_stored_run_is_judged_again_with_its_pack_and_without() {
    let m = Machine::ready();
    m.write("a.zip", pack("zip", &sample(&m)));
    let first = m.json("run default.toml a.zip --workload-log s/crash.log");
    expect!(first["diagnosis"], kind: "use_after_free");
    assert_eq!(m.path("work").read_dir().unwrap().count(), 1);
    let again = format!("reclassify default.toml {}", the_run(&m));
    assert_eq!(m.json(&again), first);
    fs::remove_file(m.path("a.zip")).unwrap();
    let without = m.json(&again);
    assert_eq!(
        (&without["diagnosis"], &without["sources"]),
        (&first["diagnosis"], &first["sources"])
    );
    assert_mentions(&without["notes"], "a.zip is gone");
    assert!(!without.to_string().contains(UNPACKED) && left_unpacked(&m) == 0);
}

#[test]
fn a_batch_finds_packs_and_replays_each_once() {
    let m = Machine::ready();
    let files = with_blob(&m, 7, "faults");
    m.write("night/a.tar.zst", pack("tar.zst", &files));
    m.write("night/deep/upload-17", pack("zip", &files));
    m.write("night/job.log.gz", gzip(b"a log"));
    m.write("night/source.zip", pack("zip", &vec![("main.py".into(), vec![])]));
    m.write("night/__MACOSX/a.hrr/pid-7/._events.bin", "x");
    let batch = "batch default.toml night --out out";
    let said = m.refuses(&format!("{batch} --format json"), 0, &["source.zip holds no capture"]);
    let first = said.json();
    expect!(first["findings"][1], outcome: "MAF", archive: (m.path("night/deep/upload-17")));
    assert_eq!(m.json(batch), first);
    // Another classifier has the paid replays judged again, from a new unpacking.
    m.write("more.toml", "extends = 'default.toml'\n[[stage]]\nid = 'diagnose'\noptional = true\n");
    assert_eq!(m.json("batch more.toml night --out out")["findings"], first["findings"]);
    assert_eq!(m.json("reclassify default.toml out")["groups"], first["groups"]);
    if cfg!(feature = "assistant") {
        assert_mentions(
            &m.json("query out SELECT/**/*/**/FROM/**/launches --case upload"),
            "faults",
        );
    }
    assert_eq!((m.replays().len(), left_unpacked(&m)), (2, 0));

    m.write("night/a.tar.zst", &pack("tar.zst", &files)[..20]);
    m.refuses(batch, 1, &["a.tar.zst: the packed file is cut short"]);
}

#[test]
fn a_test_case_may_keep_its_archive_packed() {
    let m = Machine::new();
    m.write("case/archive.tar.gz", pack("tar.gz", &files(&m.archive(&["good"]), "")));
    m.write("case/expected.json", r#"{"expect": {"archive_kernels": 1}}"#);
    assert!(m.refuses("test offline.toml case", 0, &[]).out.contains("1 passed"));
}
