//! From a log's fault address to the allocation, the launch and the argument.

use hrr_pipe_doubles::{Archive, Arg, End, Kernel, Process, write_sample};
use serde_json::Value;

use crate::expect;
use crate::machine::{Machine, RUN, assert_mentions};

const MIB: u64 = 1 << 20;
/// The first allocation of any process, and where a replay without placement has it.
const BUFFER: u64 = 0x7f20_4020_0000;
const LIVE: u64 = 0x7e00_0000_0000;
const PLACED: &str =
    "[HRR] Placement : 1 range(s), 2.0 MiB reserved at recorded addresses, 0 could not be\n";

fn fault(address: u64) -> String {
    format!(
        "Memory access fault by GPU node-2 (Agent handle: 0x1) on address {address:#x}. Reason: Unknown.\n"
    )
}

fn began(seq: u64, name: &str) -> String {
    format!("[HRR sync begin] seq={seq} kernel=1 name=\"{name}\"\n")
}

fn machine<T>(end: End, calls: impl FnOnce(&mut Process) -> T) -> Machine {
    let m = Machine::new();
    let mut process = Archive::new(m.path("a.hrr"), 8).process(7);
    calls(&mut process);
    process.finish(end);
    m
}

fn launch(p: &mut Process, name: &str, pointer: u64) -> u64 {
    p.launch(Kernel::new(name).args([Arg::int(1), Arg::pointer(pointer)]))
}

/// Event 1 launches `k` with the buffer, and the program frees it before it exits.
fn tidy() -> Machine {
    machine(End::Clean, |p| {
        (p.malloc(MIB), launch(p, "k", BUFFER + 512), p.sync_device(), p.free(BUFFER, None))
    })
}

fn judge(m: &Machine, flag: &str, lines: &[&str]) -> Value {
    m.write("x.log", lines.concat());
    m.triage(&format!("{flag} x.log"))
}

#[test]
fn the_sample_is_explained_down_to_the_argument_and_its_type() {
    let m = Machine::new();
    write_sample(&m.path("."));
    let words = "run default.toml crash.hrr --workload-log crash.log";
    let finding = m.json(words);
    expect!(finding, outcome: "MAF", kernel_name: null);
    expect!(finding["diagnosis"], kind: "use_after_free", offset: 307_200, address_source: "workload_log");
    expect!(finding["suspects"][0], seq: 25, argument: 2);
    expect!(finding["hazards"][0], kind: "freed_pointer", seq: 25, argument: 2);
    assert_mentions(&finding["suspects"][0]["resources"], "VGPRs");
    for format in ["text", "markdown"] {
        let report = m.run(&format!("{words} --format {format}")).out;
        for part in [
            "300 KiB into the 1 MiB device buffer freed at event 23",
            "argument 2 (`float const*`)",
        ] {
            assert!(report.contains(part), "no {part:?} in {report}");
        }
    }
}

#[test]
fn hazards_need_no_log_and_decide_nothing() {
    let m = machine(End::Clean, |p| (p.malloc(MIB), p.free(BUFFER, None), launch(p, "k", BUFFER)));
    let finding = m.triage("");
    expect!(finding, outcome: "UNKNOWN", kernel_name: null, diagnosis: null, suspects: [], timeline: []);
    expect!(finding["hazards"][0], kind: "freed_pointer", seq: 2, argument: 1, kernel: "k");
    expect!(tidy().triage(""), hazards: []);
}

#[test]
fn a_replay_s_address_needs_a_mapping_from_the_same_log() {
    let m = tidy();
    let unmapped = judge(&m, "--log", &[&began(1, "k"), &fault(BUFFER + MIB)]);
    expect!(unmapped, kernel_name: "k", diagnosis: null);
    assert_mentions(&unmapped["next_steps"], "Replay with `--verbose`");
    m.write("other.log", PLACED);
    expect!(m.triage("--log x.log --log other.log"), diagnosis: null);
    // A replay's log stays one under the other flag.
    expect!(m.triage("--workload-log x.log"), diagnosis: null);
    expect!(judge(&m, "--log", &[&fault(0x2000)])["diagnosis"], kind: "null_pointer", address_source: "near_null");
}

#[test]
fn placement_maps_an_address_as_of_the_failing_event() {
    let m = tidy();
    let finding = judge(&m, "--log", &[PLACED, &began(1, "k"), &fault(BUFFER)]);
    expect!(finding["diagnosis"], kind: "live_allocation", address_source: "placement", as_of_seq: 1);
    // With no event to go by, the free at the program's end must not pass for the cause.
    expect!(judge(&m, "--log", &[PLACED, &fault(BUFFER)]), diagnosis: null);
}

#[test]
fn placement_that_was_off_or_fell_back_maps_nothing() {
    let fell_back = "[HRR] Placement: hipMalloc 0x7f2040200000 (1048576 bytes) not placed at its recorded address: busy. It replays elsewhere\n";
    for lines in [["[HRR] Placement : off (--no-placement)\n", ""], [PLACED, fell_back]] {
        let log = [&lines.concat(), &began(1, "k"), &fault(BUFFER)];
        expect!(judge(&tidy(), "--log", &log.map(String::as_str)), diagnosis: null);
    }
}

#[test]
fn a_pointer_line_maps_its_own_allocation_and_no_other() {
    let m = machine(End::Crashed, |p| {
        (p.malloc(MIB), p.malloc_at(BUFFER + MIB, MIB, None), launch(p, "k", BUFFER + 512))
    });
    let lines = format!(
        "[HRR] Event 2: hipModuleLaunchKernel\n[HRR]   arg[1]: ptr {:#x} -> {:#x}\n",
        BUFFER + 512,
        LIVE + 512
    );
    let finding = judge(&m, "--log", &[&lines, &fault(LIVE + MIB)]);
    expect!(finding["diagnosis"], kind: "out_of_bounds", address: "0x7f2040300000", address_source: "pointer_line");
    expect!(finding["diagnosis"]["allocation"], base: "0x7f2040200000");
    expect!(finding["suspects"][0], seq: 2, argument: 1);
    expect!(judge(&m, "--log", &[&lines, &fault(LIVE + 64 * MIB)]), diagnosis: null);
}

#[test]
fn a_graph_s_stale_pointer_outranks_the_launch_that_noticed_it() {
    let m = machine(End::Crashed, |p| {
        let (_, stream) = (p.malloc(MIB), p.stream());
        let node = Kernel::new("node").on(stream).args([Arg::pointer(BUFFER)]);
        let graph = p.graph(stream, |p| p.launch(node));
        (p.free(BUFFER, None), p.launch_graph(graph, stream), launch(p, "next", 0))
    });
    let finding = judge(&m, "--log", &[PLACED, &began(8, "next"), &fault(BUFFER)]);
    expect!(finding["suspects"][0], kernel: "node", seq: 7, captured_seq: 3, argument: 0);
    expect!(finding["suspects"][1], kernel: "next", seq: 8, api: "hipModuleLaunchKernel");
    expect!(judge(&m, "--log", &[&began(8, "next"), &fault(LIVE)])["suspects"][0], kernel: "next");
}

#[test]
fn a_replay_that_made_the_pointer_null_agrees_with_the_workload_s_log() {
    let m =
        machine(End::Crashed, |p| (p.malloc(MIB), p.free(BUFFER, None), launch(p, "k", BUFFER)));
    m.write("crash.log", fault(BUFFER));
    let finding = judge(&m, "--workload-log crash.log --log", &[&began(2, "k"), &fault(0)]);
    expect!(finding, kernel_name: "k", fault_address: "0x0");
    expect!(finding["diagnosis"], kind: "use_after_free", address: "0x7f2040200000");
    assert!(!finding["next_steps"].to_string().contains("index arithmetic"), "{finding:#}");
    assert_mentions(&finding["timeline"], "hipFree");
}

#[test]
fn a_hang_lists_the_launches_in_flight() {
    let m = machine(End::Killed, |p| (p.launch("done"), p.sync_device(), p.launch("spins")));
    let hang = "HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang\n";
    let finding = judge(&m, "--workload-log", &[hang]);
    expect!(finding, outcome: "HANG", kernel_name: null, diagnosis: null);
    expect!(finding["suspects"][0], kernel: "spins", argument: null);
    assert_eq!(finding["suspects"][1], Value::Null);
}

#[test]
fn a_failed_check_lists_what_last_touched_its_buffer() {
    let m = machine(End::Clean, |p| {
        (p.malloc(MIB), launch(p, "writer", BUFFER), p.download(BUFFER, b"data", None))
    });
    let check = "[HRR] kernarg D2H FAIL seq=2 (exact): 4 bytes, 4/4 bytes differ, first@0 (got 0x00 exp 0x64)\n";
    let finding = judge(&m, "--log", &[check, "[HRR] FAIL\n"]);
    expect!(finding, fault_class: "nan_inf_divergence", kernel_name: null);
    expect!(finding["suspects"][0], kernel: "writer", argument: 1);
}

#[test]
fn a_log_of_several_processes_is_tried_on_each() {
    let m = machine(End::Crashed, |p| launch(p, "other", 0));
    let mut second = Archive::new(m.path("a.hrr"), 8).process(8);
    let _ = (second.malloc(MIB), second.free(BUFFER, None), launch(&mut second, "k", BUFFER));
    second.finish(End::Crashed);
    let finding = judge(&m, "--workload-log", &[&fault(BUFFER)]);
    expect!(finding, pid: 8);
    assert_mentions(&finding["notes"], "fits the recorded memory of pid 8.");
}

#[test]
fn an_architecture_mismatch_says_what_the_code_was_built_for() {
    let code = include_bytes!("../../fixtures/code-objects/gfx942.hsaco");
    let m = machine(End::Clean, |p| (p.load_module(code), p.launch("k")));
    let error = "[HRR] Kernel 'k' launch error: 209 (no kernel image is available)\n";
    assert_mentions(&judge(&m, "--log", &[error])["notes"], "code is built for `gfx942`.");
}

#[test]
fn a_kernel_s_name_stays_text_in_a_diagnosis() {
    let name = "k\x1b[2J`\n# <b>";
    let m =
        machine(End::Crashed, |p| (p.malloc(MIB), p.free(BUFFER, None), launch(p, name, BUFFER)));
    m.write("x.log", fault(BUFFER));
    for format in ["text", "markdown"] {
        let report = m.run(&format!("{RUN} --workload-log x.log --format {format}")).out;
        assert!(
            report.contains(r"k\x1b") && !report.contains('\x1b') && !report.contains("\n# <"),
            "{report}"
        );
    }
}

#[test]
fn a_copy_that_overran_is_the_next_step_whether_or_not_it_is_in_flight() {
    let step = |size, waited: bool| {
        let m = machine(End::Crashed, |p| {
            (p.malloc(MIB), p.memset(BUFFER, size, Some(0)), waited.then(|| p.sync_device()))
        });
        judge(&m, "--workload-log", &[&fault(BUFFER + MIB)])["next_steps"].clone()
    };
    assert_mentions(&step(2 * MIB, false), "the call at event 1");
    assert_mentions(&step(2 * MIB, true), "the call at event 1");
    assert_mentions(&step(MIB, false), "stored in device memory");
}

#[test]
fn a_replay_s_null_is_traced_to_the_freed_pointer_that_it_stood_for() {
    let diagnosis = |pointer| {
        let m = machine(End::Crashed, |p| {
            (p.malloc(MIB), p.free(BUFFER, None), launch(p, "k", pointer))
        });
        judge(&m, "--log", &[&began(2, "k"), &fault(0x1000)])["diagnosis"].clone()
    };
    expect!(diagnosis(BUFFER), kind: "use_after_free", address_source: "nulled_pointer", offset: 0x1000);
    expect!(diagnosis(0), kind: "null_pointer", address_source: "near_null");
}
