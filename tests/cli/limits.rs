//! Each size limit, from both sides, with too little memory to take in what lies beyond it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use hrr_pipe_doubles::{Archive, End, Kernel, bytes};

use crate::expect;
use crate::machine::{Machine, RUN, Said, assert_mentions, gzip};
use crate::plugins::{install, site};

const MIB: u64 = 1 << 20;
/// The length of a sparse file that no cap here could hold.
const HUGE: u64 = 64 << 30;
const FAULT: &str = "Memory access fault by GPU node-1 on address 0x7000000. Reason: Unknown.\n";

/// The cap is on the heap, the stacks of threads and all other writable memory.
#[track_caller]
fn within(mib: u64, m: &Machine, words: &str, status: i32, fragments: &[&str]) -> Said {
    let said = m.run_after(&format!("ulimit -d {}", mib << 10), words);
    let has_all = fragments.iter().all(|it| said.err.contains(it) || said.out.contains(it));
    assert!(said.status == Some(status) && has_all, "{words}: {}{}", said.err, said.out);
    said
}

#[track_caller]
fn capped(m: &Machine, words: &str, status: i32, fragments: &[&str]) -> Said {
    within(64, m, words, status, fragments)
}

fn resize(path: &Path, length: u64) -> File {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(length).unwrap();
    file
}

fn padded(text: &str, length: u64) -> String {
    text.to_owned() + &" ".repeat(length as usize - text.len())
}

#[test]
fn a_pipeline_grammar_or_rule_file_may_have_1_mib() {
    let m = Machine::new();
    m.write("job.log", FAULT);
    for (text, flags) in [
        ("extends = 'offline.toml'", "FILE"),
        ("extends = 'offline.toml'", "child.toml"),
        ("", "offline.toml --set parse.grammars=FILE"),
        ("", "offline.toml --set classify.rules=FILE"),
    ] {
        let run = |file: &str| {
            m.write("child.toml", format!("extends = '{file}'"));
            format!("run {} --log job.log", flags.replace("FILE", file))
        };
        m.write("full.toml", padded(text, MIB));
        m.write("over.toml", padded(text, MIB + 1));
        resize(&m.write("huge.toml", text), HUGE);
        capped(&m, &run("full.toml"), 0, &["MAF"]);
        for file in ["over.toml", "huge.toml", "/dev/zero"] {
            capped(&m, &run(file), 2, &[file, "over the limit of 1 MiB"]);
        }
    }
}

#[test]
fn a_file_that_is_nothing_but_mistakes_or_brackets_is_refused_briefly() {
    let m = Machine::new();
    let keys: String = (0..20_000).map(|n| format!("k{n} = 1\n")).collect();
    m.write("keys.toml", format!("[[stage]]\nid = 'a'\n{keys}"));
    assert!(capped(&m, "validate keys.toml", 2, &["unknown key"]).err.lines().count() < 100);
    m.write("deep.toml", format!("extends = {}", "[".repeat(500_000)));
    capped(&m, "validate deep.toml", 2, &["deep.toml:1"]);
}

#[test]
fn extends_goes_16_deep() {
    let m = Machine::new();
    m.write("1.toml", "extends = 'offline.toml'");
    for depth in 2..=17 {
        m.write(&format!("{depth}.toml"), format!("extends = '{}.toml'", depth - 1));
    }
    capped(&m, "validate 16.toml", 0, &[]);
    capped(&m, "validate 17.toml", 2, &["1.toml:1", "more than 16 deep"]);
}

#[test]
fn a_manifest_may_have_16_mib_and_a_larger_one_costs_only_itself() {
    let m = Machine::new();
    let path = m.archive(&["good"]).join("manifest.json");
    fs::write(&path, padded(&fs::read_to_string(&path).unwrap(), 16 * MIB)).unwrap();
    capped(&m, "inspect a.hrr", 0, &["gfx950"]);
    for length in [16 * MIB + 1, HUGE] {
        resize(&path, length);
        let finding = capped(&m, &format!("{RUN} --format json"), 0, &[]).json();
        expect!(finding, archive_kernels: 1, capture_gcn_arch: null);
        assert_mentions(&finding["notes"], "limit of 16 MiB");
    }
}

#[test]
fn a_manifest_of_very_many_small_values_is_read() {
    let m = Machine::new();
    let path = m.archive(&["good"]).join("manifest.json");
    let keys: String = (0..300_000).map(|n| format!(r#""{n:x}":0,"#)).collect();
    for text in [
        format!(r#"{{"unreplayable_apis": {{{keys} "z": 0}}}}"#),
        format!(r#"{{"unreplayable_apis": {{"a": [{} ""]}}}}"#, "\"\",".repeat(1 << 20)),
    ] {
        fs::write(&path, text).unwrap();
        capped(&m, "inspect a.hrr", 0, &["unreplayable"]);
    }
}

#[test]
fn the_batches_of_all_sidecars_share_64_mib() {
    let m = Machine::new();
    m.archive(&["good"]);
    for number in 0..16 {
        let header = bytes![1u32, 0xfffdu16, 0u64, 0u64, 0u64, 8u32 << 20, 0u16, u32::MAX];
        let path = m.write(
            &format!("a.hrr/pid-4242/regions/{number}.hrrr"),
            [b"HRRR", &header[..]].concat(),
        );
        resize(&path, 8 + 8 * MIB);
    }
    capped(&m, RUN, 0, &["were left out", "limit of 64 MiB"]);

    let header = bytes![1u32, 0xfffdu16, 0u64, 0u64, 0u64, 65u32 << 20, 0u16, u32::MAX];
    std::fs::remove_dir_all(m.path("a.hrr/pid-4242/regions")).unwrap();
    let path = m.write("a.hrr/pid-4242/regions/0.hrrr", [b"HRRR", &header[..]].concat());
    resize(&path, 8 + 65 * MIB);
    capped(&m, RUN, 0, &["has a batch over the limit of 64 MiB"]);
}

#[test]
fn a_list_of_kernels_that_is_cut_short_says_so() {
    let m = Machine::new();
    let names = Vec::from_iter((0..500).map(|number| format!("{number:k<60000}")));
    m.archive(&Vec::from_iter(names.iter().map(String::as_str)));
    for words in [RUN, "inspect a.hrr --top 0"] {
        let said = m.run(words);
        assert!((said.out + &said.err).contains("too many kernels to list"), "{words}");
    }
}

#[test]
fn a_search_for_a_capture_ends_after_20000_folders() {
    let m = Machine::new();
    m.process("wide/a.hrr", 1, &["good"], hrr_pipe_doubles::End::Clean);
    for number in 0..20_000 {
        std::fs::create_dir(m.path(&format!("wide/{number}"))).unwrap();
    }
    capped(&m, "inspect wide", 1, &["more than 20000 folders"]);
}

#[test]
fn an_event_may_have_64_mib_and_a_larger_one_ends_what_is_read() {
    let m = Machine::new();
    let with_last_event_of = |length: u64| {
        let mut process = Archive::new(m.path("a.hrr"), 8).process(7);
        process.launch("good");
        process.sync_device();
        let path = process.finish(End::Killed).join("events.bin");
        let start = path.metadata().unwrap().len() - 36;
        resize(&path, start + length).write_all_at(&bytes![length as u32], start + 26).unwrap();
    };
    let run = format!("{RUN} --format json");
    with_last_event_of(64 * MIB);
    expect!(within(192, &m, &run, 0, &[]).json(), archive_events: 2);
    for length in [64 * MIB + 1, u32::MAX.into()] {
        with_last_event_of(length);
        let finding = capped(&m, &run, 0, &[]).json();
        expect!(finding, archive_events: 1, archive_complete: "no");
        assert_mentions(&finding["notes"], "limit of 64 MiB");
    }
}

#[test]
fn a_journal_record_may_have_64_mib() {
    let m = Machine::new();
    let with_record_of = |length: u64| {
        let check = |parts: &[&[u8]]| {
            let mut crc = flate2::Crc::new();
            parts.iter().for_each(|part| crc.update(part));
            crc.sum().to_le_bytes()
        };
        // The facts of no log, which are read and then ignored.
        let (head, start) = (bytes![length as u32], bytes![6u8, length as u32 - 5]);
        let zeros = vec![0; length.min(64 * MIB) as usize - 5];
        let sums = [check(&[&head]), check(&[&head, &start, &zeros])].concat();
        let stored = fs::read("fixtures/stored-run/0.1.0/run/journal").unwrap();
        let path = m.write("run/journal", [&stored[..], &head, &sums, &start].concat());
        resize(&path, stored.len() as u64 + 12 + length);
    };
    with_record_of(64 * MIB);
    within(256, &m, "reclassify offline.toml run", 0, &["MAF"]);
    for length in [64 * MIB + 1, u32::MAX.into()] {
        with_record_of(length);
        capped(&m, "reclassify offline.toml run", 1, &["run/journal", "limit of 64 MiB"]);
    }
}

#[test]
fn a_stage_that_answers_with_more_than_64_mib_is_named_and_the_verdict_survives() {
    let m = Machine::new();
    m.write("job.log", FAULT);
    let run = "run site.toml --log job.log --format json";

    // The worker has the same cap, and must first make its answer.
    install(&m, "plugins", "test_unruly");
    site(&m, &["id = 'v'; use = 'unruly/classify'; deadline = 120; with.how = 'flood'"]);
    let said = within(512, &m, run, 1, &["unruly/classify", "over the limit of 64 MiB"]);
    expect!(said.json(), outcome: "MAF");

    site(&m, &["id = 'v'; use = 'command/classify'; with.program = '/usr/bin/yes'"]);
    expect!(capped(&m, run, 1, &["stage `v`", "more than 64 MiB"]).json(), outcome: "MAF");
}

#[test]
fn a_capture_may_have_4096_processes() {
    let m = Machine::new();
    m.process("a.hrr", 1, &["good"], End::Crashed);
    let add = |pid| m.write(&format!("a.hrr/pid-{pid}/events.bin"), b"EHRR\x08\0\x01\0");
    (2..=4096).map(add).for_each(drop);
    let finding = capped(&m, &format!("{RUN} --format json"), 0, &[]).json();
    assert_eq!(finding["processes"].as_array().unwrap().len(), 4096);
    add(4097);
    for command in [RUN, "inspect a.hrr"] {
        capped(&m, command, 1, &["more than 4096 processes", "one pid-* folder"]);
    }
    capped(&m, "inspect a.hrr/pid-1", 0, &["good"]);
}

fn zstd(text: &[u8]) -> Vec<u8> {
    zstd::encode_all(text, 1).unwrap()
}

/// A zstd frame that asks its reader for 2 to this power bytes of history.
fn with_window(power: u8, text: &[u8]) -> Vec<u8> {
    let block = bytes![(text.len() as u32) << 3 | 1];
    [&[0x28, 0xb5, 0x2f, 0xfd, 0, (power - 10) << 3], &block[..3], text].concat()
}

#[test]
fn a_log_line_has_no_limit_however_it_is_packed() {
    let m = Machine::new();
    for pack in [<[u8]>::to_vec, gzip, zstd] {
        m.write("job.log", [pack(&[b'#'; 1 << 20]).repeat(48), pack(FAULT.as_bytes())].concat());
        let finding = within(32, &m, "analyze --log job.log --format json", 0, &[]).json();
        expect!(finding, outcome: "MAF", fault_address: "0x7000000");
        expect!(finding["evidence"][0], line: 1);
    }
}

#[test]
fn a_zstd_log_may_have_a_window_of_128_mib() {
    let m = Machine::new();
    m.write("job.log", with_window(27, FAULT.as_bytes()));
    within(192, &m, "analyze --log job.log", 0, &["MAF"]);
    capped(&m, "analyze --log job.log", 1, &["job.log", "memory"]);
    for power in [28, 31, 41] {
        m.write("job.log", with_window(power, FAULT.as_bytes()));
        capped(&m, "analyze --log job.log", 1, &["job.log", "128 MiB", "zstd -dc --long=31"]);
    }
}

/// A bundle of one image, which has only a note of kernel metadata. The note may claim more.
fn bundle(note: &[u8], claimed: u64) -> Vec<u8> {
    let mut image = fs::read("fixtures/code-objects/gfx942.hsaco").unwrap()[..56].to_vec();
    image.extend(bytes![1u16, 0u16, 0u16, 0u16]);
    image.extend(bytes![4u32, 0u32, 120u64, 0u64, 0u64, 20 + claimed, 0u64, 4u64]);
    image.extend([&bytes![7u32, claimed as u32, 32u32], &b"AMDGPU\0\0"[..], note].concat());
    let entry = bytes![1u64, 62u64, 140 + claimed, 6u64];
    [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &entry, b"gfx942", &image].concat()
}

#[test]
fn compressed_code_that_would_fill_the_memory_loses_only_its_details() {
    // MessagePack lets a struct be a bare array, which is far smaller than what it becomes.
    let kernels = b"\x98\xa0\x90\0\0\0\xc2\0\0".repeat(1 << 20);
    let terse = [&b"\x92\xc0\xdd\0\x10\0\0"[..], &kernels, b"\0"].concat();
    for (packed, expanded, cause) in [
        (zstd(&[0; 1 << 20]).repeat(4000), 4000 * MIB, "its expanded size"),
        (zstd(&bundle(&[], 64 * MIB)), 65 * MIB, "the size of its metadata"),
        (zstd(&bundle(&terse, terse.len() as u64)), 65 * MIB, "bad kernel metadata"),
        (with_window(31, &bundle(&[], 0)), MIB, "too much memory"),
    ] {
        // The padding is what makes a great expansion believable.
        let size = packed.len().max(100_000);
        let mut file = [b"CCOB".to_vec(), bytes![3u16, 1u16, size as u64, expanded, 0u64]].concat();
        file.extend(packed);
        file.resize(32 + size, 0);
        let m = Machine::new();
        let mut process = Archive::new(m.path("a.hrr"), 8).process(7);
        let code = process.load_module(&file);
        process.launch(Kernel::new("good").code_object(code));
        process.finish(End::Crashed);
        capped(&m, "inspect a.hrr code-objects", 0, &[cause]);
        expect!(capped(&m, &format!("{RUN} --format json"), 0, &[]).json(), archive_kernels: 1);
    }
}
