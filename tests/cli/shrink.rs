//! `shrink`, with the stand-in's kernels that count and index, and with the real recordings.

use std::fs;
use std::process::Command;

use hrr_pipe_doubles::{Archive, Arg, End, Kernel, Process, metadata, read};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::expect;
use crate::machine::{Machine, assert_mentions, finish, signal, tree, wait_until};
use crate::recorded::with_recording;

const SHRINK: &str = "shrink default.toml a.hrr --out small";
const OFFLINE: &str =
    "shrink default.toml a.hrr --out small --no-replay --workload-log workload.log";

/// A capture being written, with a table to overrun and the index that does it.
struct Program {
    p: Process,
    table: u64,
    index: u64,
    others: Vec<u64>,
}

impl Program {
    fn launch(&mut self, name: &str, buffers: &[u64]) {
        self.p.launch(kernel(name, buffers));
    }

    fn noise(&mut self, launches: usize) {
        (0..launches).for_each(|n| self.launch("counts", &[self.others[n % 7]]));
    }

    fn fail(&mut self, name: &str) {
        self.launch(name, &[self.table, self.index]);
    }
}

fn kernel(name: &str, buffers: &[u64]) -> Kernel {
    Kernel::new(name).args(buffers.iter().map(|&buffer| Arg::pointer(buffer)))
}

fn machine(calls: impl FnOnce(&mut Program)) -> Machine {
    let mut m = Machine::ready();
    m.set("STAND_IN_DATA", "0");
    let mut p = Archive::new(m.path("a.hrr"), 8).process(7);
    p.manifest["metadata"] = metadata(&["gfx950"], "7.14.60850");
    let (table, index) = (p.malloc(1 << 20), p.malloc(64));
    let others = Vec::from_iter((0..7).map(|_| p.malloc(64)));
    others.iter().zip(9..).for_each(|(&buffer, n)| _ = p.upload(buffer, &[n; 64], None));
    let mut program = Program { p, table, index, others };
    calls(&mut program);
    program.noise(5);
    program.p.finish(End::Crashed);
    m
}

/// The index starts at 1, and two launches among the noise raise it to 3.
fn three_that_matter(noise: usize, last: &str) -> Machine {
    machine(|it| {
        it.p.upload(it.index, &[1], None);
        for _ in 0..2 {
            it.noise(noise);
            it.launch("counts", &[it.index]);
        }
        it.fail(last);
    })
}

fn kernels(m: &Machine) -> Vec<String> {
    let calls = read(&m.path("small/capture.hrr/pid-7")).1.into_iter();
    calls.filter(|call| call.api == "hipModuleLaunchKernel").map(|call| call.kernel().0).collect()
}

fn source(m: &Machine) -> String {
    fs::read_to_string(m.path("small/repro.cpp")).unwrap()
}

fn saved_report(m: &Machine) -> Value {
    serde_json::from_slice(&fs::read(m.path("small/report.json")).unwrap()).unwrap()
}

#[test]
fn three_launches_of_two_thousand_are_found_in_few_replays() {
    let m = three_that_matter(996, "indexes");
    let before = tree(&m.path("a.hrr"));
    assert_mentions(&m.triage("")["next_steps"], "hrr-pipe shrink");
    let report = m.json(SHRINK);
    let replays = m.replays().len() - 1;
    assert!(replays <= 25, "{replays}");
    expect!(report, status: "minimal", verified: true, replays: replays, other_failures: [], reproduction: {"runs": 5, "failures": 5});
    expect!(report["failure"], kernel: "indexes", argument: 0, diagnosis: "out_of_bounds");
    assert_eq!([&report["before"]["launches"], &report["after"]["launches"]], [2000, 3]);
    assert_eq!(kernels(&m), ["counts", "counts", "indexes"]);
    assert_eq!((saved_report(&m), tree(&m.path("a.hrr"))), (report.clone(), before));

    let files = tree(&m.path("small"));
    let data =
        Vec::from_iter(files.iter().filter(|(path, _)| path.extension() == Some("blob".as_ref())));
    let listed = m.path("small").join(report["data"][0]["file"].as_str().unwrap());
    assert_eq!(data, [(&listed, &vec![1])]);
    let again = m.json("run default.toml small/capture.hrr");
    expect!(again, kernel_name: "indexes", archive_complete: "yes");
    assert!(!again["next_steps"].to_string().contains("shrink"));
}

#[test]
fn a_dependency_that_no_argument_shows_costs_a_logarithm() {
    let replays = [20, 1280].map(|length: usize| {
        let m = machine(|it| {
            it.p.upload(it.index, &[2], None);
            // Only the one with no buffer sets the global.
            (0..length).for_each(|n| {
                let buffer = Arg::pointer(if n == length / 3 { 0 } else { it.others[0] });
                it.p.launch(Kernel::new("arms").args([buffer, Arg::int(n as i32)]));
            });
            it.fail("indexes");
        });
        expect!(m.json(SHRINK), status: "minimal");
        assert_eq!(kernels(&m), ["arms", "indexes"]);
        m.replays().len()
    });
    assert!(replays[1] <= replays[0] + 2 * 6, "{replays:?}");
}

#[test]
fn another_failure_is_listed_and_never_followed() {
    let m = machine(|it| {
        it.launch("counts", &[it.index]);
        it.launch("divides", &[it.index]);
        it.launch("counts_twice", &[it.index]);
        it.launch("counts_twice", &[it.index]);
        it.fail("indexes");
    });
    let report = m.json(SHRINK);
    assert_eq!(kernels(&m), ["counts", "counts_twice", "counts_twice", "indexes"]);
    let other = &report["other_failures"][0];
    expect!(other["failure"], fault_class: "replay_aborted", kernel: "divides");
    assert!(fs::read_to_string(other["log"].as_str().unwrap()).unwrap().contains("EXCEPTION"));
}

#[test]
fn a_graph_keeps_only_the_nodes_and_launches_that_count() {
    let m = machine(|it| {
        let (stream, table, index, other) = (it.p.stream(), it.table, it.index, it.others[0]);
        let graph = it.p.graph(stream, |p| {
            p.launch(kernel("counts", &[other]).on(stream));
            p.launch(kernel("counts", &[index]).on(stream));
            p.launch(kernel("indexes", &[table, index]).on(stream));
        });
        for _ in 0..6 {
            it.p.launch_graph(graph, stream);
            it.noise(3);
        }
    });
    expect!(m.json(SHRINK), status: "minimal");
    assert_eq!(kernels(&m), ["counts", "indexes"]);
    assert!(source(&m).contains("i < 3; i++) {\n    CHECK(hipGraphLaunch("), "{}", source(&m));
}

#[test]
fn a_failure_that_comes_and_goes_is_measured() {
    let m = three_that_matter(20, "indexes_racily");
    let report = m.json(SHRINK);
    assert_eq!(kernels(&m), ["counts", "counts", "indexes_racily"]);
    let failures = report["reproduction"]["failures"].as_u64().unwrap();
    assert!(report["reproduction"]["runs"] == 10 && (6..=7).contains(&failures), "{report}");
    assert!(m.run(SHRINK).out.contains(&format!("in {failures} of 10 replays")));
}

#[test]
fn an_upload_whose_bytes_do_not_matter_is_zeroed() {
    let mut m = machine(|it| {
        it.p.upload(it.index, b"\0secret", None);
        it.launch("divides", &[it.index]);
    });
    // Where new memory is not zero, the upload cannot simply go.
    m.set("STAND_IN_DATA", "1");
    let report = m.json(SHRINK);
    expect!(report["data"][0], bytes: 7, zeros: true);
    assert!(tree(&m.path("small")).values().all(|file| !file.ends_with(b"secret")));
}

#[test]
fn a_failed_check_keeps_all_that_feeds_it() {
    let m = machine(|it| {
        it.launch("counts", &[it.index]);
        it.noise(30);
        it.launch("counts", &[it.index]);
        it.p.download(it.index, &[9], None);
    });
    let report = m.json(SHRINK);
    expect!(report, status: "verified");
    assert_mentions(&report["failure"]["difference"], "got 0x2 exp 0x9");
    assert_eq!(kernels(&m), ["counts", "counts"]);
    assert!(source(&m).contains("compare(buffer1, \"files/"));
}

#[test]
fn a_hang_is_cut_to_its_launch() {
    let m = machine(|it| {
        it.noise(10);
        it.launch("hangs", &[]);
    });
    // The stand-in ignores TERM, so each replay takes long. One is enough to tell the failure.
    let report = m.json(&format!("{SHRINK} --stall 1 --budget 0"));
    expect!(report, status: "unverified", replays: 1);
    expect!(report["failure"], fault_class: "hang", kernel: "hangs");
    assert_eq!(kernels(&m), ["hangs"]);
}

#[test]
fn the_same_command_goes_on_after_a_budget_a_signal_and_a_kill() {
    let m = three_that_matter(3, "indexes_dawdles");
    expect!(m.json(&format!("{SHRINK} --budget 0")), verified: false, replays: 1);
    for ending in [Signal::INT, Signal::KILL] {
        let (earlier, child) = (m.replays().len(), m.start(SHRINK));
        wait_until("three more replays", || m.replays().len() >= earlier + 3);
        signal(&child, ending);
        assert_ne!(finish(child).status, Some(0));
        expect!(saved_report(&m), status: "verified");
        assert_eq!(kernels(&m), ["counts", "counts", "indexes_dawdles"]);
    }
    let (report, replays) = (m.json(SHRINK), m.replays().len());
    expect!(report, status: "minimal");
    assert_eq!((m.json(SHRINK), m.replays().len()), (report, replays));
    m.refuses(&format!("{SHRINK} --no-sync"), 1, &["holds a verified result"]);
}

#[test]
fn what_is_no_failure_of_the_program_leaves_no_result() {
    let passes = machine(|_| {});
    passes.refuses(SHRINK, 1, &["nothing fails in 5 replays"]);
    passes.refuses(&format!("{SHRINK} --no-replay"), 1, &["--workload-log"]);
    let made_by_playback = with_recording("bug-host-ptr");
    made_by_playback.refuses(SHRINK, 1, &["playback made this failure"]);
    let no_gpu = Machine::new();
    no_gpu.archive(&["faults"]);
    no_gpu.refuses(SHRINK, 1, &["cannot be replayed", "--no-replay"]);
    assert!([passes, made_by_playback, no_gpu].iter().all(|m| !m.path("small").exists()));
}

#[test]
fn an_output_folder_that_is_not_free_is_left_alone() {
    let m = with_recording("bug-uaf");
    m.write("taken/notes.txt", "mine");
    m.json(OFFLINE);
    m.process("b.hrr", 1, &["faults"], End::Crashed);
    let before = ["a.hrr", "taken", "small"].map(|name| tree(&m.path(name)));
    m.refuses("shrink default.toml a.hrr --out a.hrr/small", 1, &["inside the archive"]);
    m.refuses("shrink default.toml a.hrr --out taken", 1, &["holds other files"]);
    m.refuses("shrink default.toml b.hrr --out small", 1, &["another capture"]);
    m.refuses("shrink default.toml small/capture.hrr --out small", 1, &["another capture"]);

    // No file may grow beyond 2 KiB, which is less than the kernel's code.
    let full = m.run_after("trap '' XFSZ; ulimit -f 4", OFFLINE);
    assert!(full.status == Some(1) && full.err.contains("make room"), "{}", full.err);
    assert_eq!(before, ["a.hrr", "taken", "small"].map(|name| tree(&m.path(name))));
}

#[test]
fn a_recording_is_sliced_with_no_gpu_and_its_program_reads_well() {
    let m = with_recording("bug-chain");
    let said = m.run(OFFLINE);
    assert!(said.out.starts_with("UNVERIFIED") && m.replays().is_empty(), "{}", said.err);
    assert!(!m.run("inspect small/capture.hrr kernels").out.contains("stats"));
    insta::assert_snapshot!("shrink_program", source(&m));

    let packed =
        Command::new("tar").args(["-cf", "a.tar", "a.hrr"]).current_dir(m.path("")).status();
    assert!(packed.unwrap().success());
    let words = OFFLINE.replace("a.hrr", "a.tar").replace("small", "from-pack");
    assert_eq!(m.json(&words)["after"], saved_report(&m)["after"]);
}

const HOSTILE: &str = "faults\"); system(\"x\"); // \\\n#error ??/";

/// Every kind of call that the program expresses, and one that it cannot.
fn varied() -> Machine {
    let mut m = machine(|it| {
        let p = &mut it.p;
        let (stream, host, buffer) = (p.stream(), p.host_malloc(64), it.index);
        p.malloc_at(0x7100_0001_0000, 64, Some(stream));
        p.upload(buffer, &[5; 8], Some(stream));
        p.memset(host, 16, None);
        p.copy(buffer + 32, host, 8, Some(stream));
        p.raw(60_000, &[]);
        let graph = p.graph(stream, |p| p.launch(kernel("node", &[buffer]).on(stream)));
        p.launch_graph(graph, stream);
        let event = p.record_event(stream);
        p.wait_event(0, event);
        p.sync_event(event);
        p.free(0x7100_0001_0000, Some(stream));
        let pointers = Arg::holding(27, &[(4, buffer + 16), (16, 0x7100_0001_0000)]);
        p.launch(Kernel::new(HOSTILE).args([pointers, Arg::pointer(host), Arg::int(-1)]));
    });
    m.unset("STAND_IN_DATA");
    m.json(&format!("{SHRINK} --budget 0"));
    m
}

#[test]
fn names_stay_text_and_what_cannot_be_expressed_is_named() {
    let m = varied();
    let source = source(&m);
    assert!(source.contains(".set(4, buffer1 + 16).set(16, buffer3)"), "{source}");
    let code = Vec::from_iter(source.lines().filter_map(|line| line.split("// ").next())).concat();
    assert!(!code.contains("system(") && !code.contains("#error") && !source.contains("??"));
    assert_eq!(saved_report(&m)["program"]["not_expressed"][0], json!("API 60000"));
}

#[test]
#[ignore = "needs g++ and HIP's headers"]
fn hip_headers_accept_every_generated_program() {
    let faults = "assert chain empty-cache fork-null free-race host-ptr null overrun-index \
                  overrun-size stale-graph stale-struct uaf";
    let runs = faults.split(' ').map(|name| (name, OFFLINE));
    let check = ("differs-float", "shrink default.toml a.hrr --out small --log replay.log");
    let recordings = runs.chain([check]).map(|(name, words)| {
        let m = with_recording(&format!("bug-{name}"));
        m.json(words);
        m
    });
    for m in recordings.chain([varied()]) {
        let flags = ["-std=c++17", "-fsyntax-only", "-Wall", "-Werror", "-D__HIP_PLATFORM_AMD__"];
        let said = Command::new("g++").args(flags).arg(m.path("small/repro.cpp")).output().unwrap();
        assert!(said.status.success(), "{}\n{}", String::from_utf8_lossy(&said.stderr), source(&m));
    }
}
