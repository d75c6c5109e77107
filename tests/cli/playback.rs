//! Whether playback or the program made a replay's failure.

use hrr_pipe_doubles::{Archive, Arg, End, Kernel, Process, bytes};
use serde_json::Value;

use crate::expect;
use crate::machine::{Machine, RUN, assert_mentions, gpu};

const MIB: u64 = 1 << 20;
const UNRECORDED: u64 = 0x7d00_0000_0000;

fn with<T>(format: u16, calls: impl FnOnce(&mut Process) -> T) -> Machine {
    let mut m = Machine::ready();
    m.set("STAND_IN_FORMAT", format.to_string());
    let mut process = Archive::new(m.path("a.hrr"), format).process(7);
    calls(&mut process);
    process.finish(End::Clean);
    m
}

fn replayed<T>(format: u16, calls: impl FnOnce(&mut Process) -> T) -> Value {
    with(format, calls).triage("")
}

fn given<const N: usize>(name: &str, pointers: [u64; N]) -> Kernel {
    Kernel::new(name).args(pointers.map(Arg::pointer))
}

fn freed(p: &mut Process) -> u64 {
    let buffer = p.malloc(MIB);
    p.free(buffer, None);
    buffer
}

/// Judges a replay that faulted at this address, in the launch of `k` at `seq`.
fn faulted(m: &Machine, seq: u64, earlier: &str, address: u64) -> Value {
    let log = format!(
        "{earlier}[HRR sync begin] seq={seq} kernel=1 name=\"k\"\nMemory access fault by GPU node-2 \
         (Agent handle: 0x1) on address {address:#x}. Reason: Unknown.\n"
    );
    m.write("x.log", log);
    m.triage("--log x.log")
}

#[test]
fn a_null_is_the_programs_a_freed_pointers_or_playbacks_in_every_format() {
    for format in [4, 8] {
        let null = replayed(format, |p| p.launch(given("reads", [0])));
        expect!(null, owner: "workload", kernel_name: "reads");
        expect!(null["diagnosis"], kind: "null_pointer");

        let stale = replayed(format, |p| {
            let (live, stale) = (p.malloc(MIB), freed(p));
            p.launch(given("reads", [live, stale]))
        });
        expect!(stale, owner: "workload", kernel_name: "reads");
        expect!(stale["diagnosis"], kind: "use_after_free");
        expect!(stale["suspects"][0], seq: 3, argument: 1);

        let missed = replayed(format, |p| p.launch(given("reads", [UNRECORDED, 0])));
        expect!(missed, outcome: "MAF", owner: "replay", kernel_name: null, diagnosis: null, suspects: []);
    }
}

#[test]
fn a_skipped_allocation_is_said_before_the_replay_and_is_the_replays_failure() {
    let program = |p: &mut Process| {
        let pinned = p.host_alloc(MIB);
        p.launch(given("reads", [pinned + 64]))
    };
    let said = with(4, program).run(&format!("{RUN} --format json"));
    assert!(said.err.contains("Playback skips `hipHostAlloc`"), "{}", said.err);
    assert!(said.err.contains("passes null for argument 0 of `reads`"), "{}", said.err);
    expect!(said.json(), owner: "replay", signature: "illegal_memory_access:playback");

    let later = with(8, program).run(&format!("{RUN} --format json"));
    expect!(later.json(), outcome: "PASS");
    assert!(!(later.err + &later.out).contains("hipHostAlloc"));
}

#[test]
fn a_later_playback_is_believed_when_it_says_what_it_skipped() {
    let m = with(8, |p| {
        let pinned = p.host_alloc(MIB);
        p.launch(given("k", [pinned]))
    });
    expect!(faulted(&m, 1, "[HRR] hipHostAlloc: NOT REPLAYABLE, skipped\n", 0), owner: "replay");
}

#[test]
fn a_null_made_for_a_kernel_that_finished_moves_no_blame() {
    let finding =
        replayed(8, |p| (p.launch(given("idle", [UNRECORDED])), p.launch(given("reads", [0]))));
    expect!(finding, owner: "workload", kernel_name: "reads");
}

#[test]
fn a_freed_pointer_beside_one_that_capture_missed_has_no_sure_owner() {
    let finding = replayed(4, |p| {
        let stale = freed(p);
        p.launch(given("reads", [UNRECORDED, stale]))
    });
    expect!(finding, owner: "unknown");
    expect!(finding["suspects"][0], argument: 1);
}

#[test]
fn the_offset_from_null_tells_two_freed_buffers_apart_or_else_they_tie() {
    let m = with(4, |p| {
        let (small, large) = (p.malloc(4096), p.malloc(MIB));
        (p.free(small, None), p.free(large, None), p.launch(given("k", [small, large])))
    });
    let far = faulted(&m, 4, "", 0x8000);
    expect!(far["suspects"][0], argument: 1);
    assert!(!far["notes"].to_string().contains("tie"), "{far:#}");
    assert_mentions(&faulted(&m, 4, "", 0)["notes"], "That is a tie");
}

#[test]
fn a_pointer_inside_a_struct_faults_at_its_recorded_address() {
    let launch = |p: &mut Process, pointer| {
        p.launch(Kernel::new("reads").args([Arg::int(1), Arg::holding(24, &[(8, pointer)])]))
    };
    let stale = replayed(4, |p| {
        let buffer = freed(p);
        launch(p, buffer + 4096)
    });
    expect!(stale, owner: "workload");
    expect!(stale["diagnosis"], kind: "use_after_free", offset: 4096);
    expect!(stale["suspects"][0], argument: 1);

    let skipped = replayed(4, |p| {
        let pinned = p.host_alloc(MIB);
        launch(p, pinned)
    });
    expect!(skipped, owner: "replay");
    expect!(replayed(4, |p| launch(p, UNRECORDED)), owner: "replay");
}

#[test]
fn a_pointer_table_in_device_memory_is_stale_in_a_replay() {
    let (mut table, mut rows) = (0, 0);
    let m = with(4, |p| {
        (table, rows) = (p.malloc(64), p.malloc(MIB));
        p.launch(given("k", [table]))
    });
    let mapping = format!("[HRR]   arg[0]: ptr {table:#x} -> 0x7e0000000000\n");
    expect!(faulted(&m, 2, &mapping, rows), owner: "replay");
    expect!(faulted(&m, 2, "", rows), owner: "unknown");
}

#[test]
fn an_overrun_is_explained_by_one_replay_in_a_launch_a_struct_and_a_graph() {
    let direct = |p: &mut Process, buffer| p.launch(given("overruns", [buffer]));
    let in_struct = |p: &mut Process, buffer| {
        p.launch(Kernel::new("overruns").args([Arg::holding(16, &[(8, buffer)])]))
    };
    let in_graph = |p: &mut Process, buffer| {
        let stream = p.stream();
        let graph = p.graph(stream, |p| p.launch(given("overruns", [buffer]).on(stream)));
        p.launch_graph(graph, stream)
    };
    let programs: [fn(&mut Process, u64) -> u64; 3] = [direct, in_struct, in_graph];
    for program in programs {
        let mut seq = 0;
        let m = with(4, |p| {
            let buffer = p.malloc(MIB);
            seq = program(p, buffer);
        });
        let finding = m.triage("");
        expect!(finding, owner: "workload");
        expect!(finding["diagnosis"], kind: "out_of_bounds", offset: MIB);
        expect!(finding["suspects"][0], seq: seq, kernel: "overruns", argument: 0);
        assert_eq!(m.replays().len(), 1);
    }
}

#[test]
fn a_graphs_pointers_are_judged_as_they_were_when_it_was_captured() {
    let finding = replayed(4, |p| {
        let (stream, pinned) = (p.stream(), p.host_alloc(MIB));
        let graph = p.graph(stream, |p| p.launch(given("reads", [pinned]).on(stream)));
        p.launch_graph(graph, stream)
    });
    expect!(finding, outcome: "MAF", owner: "replay");
}

#[test]
fn skipped_data_leaves_a_later_failure_with_no_sure_owner_and_weakens_a_pass() {
    let to_symbol = |p: &mut Process| p.call("hipMemcpyToSymbol", &[0; 44]);
    let by_default = |p: &mut Process| {
        let buffer = p.malloc(MIB);
        p.call("hipMemcpy", &bytes![buffer, 0x5000u64, 64u64, 4u32, 0u128])
    };
    let in_pieces = |p: &mut Process| p.map(4 * MIB, 2, MIB);
    type Call = fn(&mut Process) -> u64;
    let losses: [(Call, _); 3] = [
        (to_symbol, "hipMemcpyToSymbol"),
        (by_default, "hipMemcpyDefault"),
        (in_pieces, "hipMemMap"),
    ];
    for (lose, cause) in losses {
        let failed = replayed(4, |p| (lose(p), p.launch("traps")));
        expect!(failed, outcome: "ABORT", owner: "unknown", kernel_name: "traps");
        assert_mentions(&failed["notes"], cause);
        let passed = replayed(4, |p| (lose(p), p.launch("idle")));
        expect!(passed, outcome: "PASS");
        assert_mentions(&passed["notes"], cause);
        expect!(replayed(4, |p| (p.launch("traps"), lose(p))), owner: "workload");
    }
}

#[test]
fn the_workload_log_settles_a_failure_that_playback_may_have_made() {
    let m = with(4, |p| (p.call("hipMemcpyToSymbol", &[0; 44]), p.launch("traps")));
    m.write("job.log", "Queue 0x7f00 aborting with error : HSA_STATUS_ERROR_EXCEPTION: \n");
    expect!(m.triage("--workload-log job.log"), owner: "workload", matches_workload: true);
}

#[test]
fn only_the_first_row_of_a_pitched_allocation_is_mapped() {
    let base = 0x7f00_0000_0000_u64;
    let judge = |offset| {
        let m = with(4, |p| {
            p.call("hipMallocPitch", &bytes![base, 0x5000u64, 1000u64, 16u64]);
            p.launch(given("k", [base + offset, 0]))
        });
        faulted(&m, 1, "", 0)
    };
    expect!(judge(512), owner: "workload");
    expect!(judge(1024), owner: "replay");
}

#[test]
fn an_end_pointer_is_said_beside_a_pass() {
    let finding = replayed(8, |p| {
        let begin = p.malloc(MIB);
        p.launch(given("idle", [begin, begin + MIB]))
    });
    expect!(finding, outcome: "PASS");
    assert_mentions(&finding["notes"], "as an `end` pointer is");
}

#[test]
fn a_replay_gets_a_gpu_for_every_ordinal_that_a_call_names() {
    let rank_of = |gpus| {
        let m = Machine::with(&vec![gpu(200); gpus]);
        let mut p = Archive::new(m.path("a.hrr"), 8).process(7);
        (_, _, _) = (p.set_device(3), p.describe_device(3), p.launch("idle"));
        p.finish(End::Clean);
        m.triage("")
    };
    expect!(rank_of(4), outcome: "PASS");
    expect!(rank_of(2), fault_class: "replay_blocked", owner: "environment");
}

#[test]
fn a_sync_after_every_event_is_neither_advised_nor_used_on_a_captured_graph() {
    let m = with(8, |p| {
        let stream = p.stream();
        let graph = p.graph(stream, |p| p.launch(Kernel::new("faults").on(stream)));
        (p.launch_graph(graph, stream), p.launch("next"))
    });
    let finding = m.triage("");
    expect!(finding, outcome: "MAF", kernel_name: null);
    assert!(!finding.to_string().contains("sync=event"), "{finding:#}");
    let insisted = m.triage("--set replay.sync=event");
    expect!(insisted, outcome: "MAF");
    assert_mentions(&insisted["notes"], "captured graph");
}

#[test]
fn a_metadata_only_capture_is_not_replayed() {
    let m = with(8, |p| p.launch(Kernel::new("reads").args([Arg::plain(&[])])));
    let finding = m.triage("");
    expect!(finding, fault_class: "archive_unusable");
    assert_mentions(&finding["summary"], "metadata-only");
    assert!(m.replays().is_empty());
}

#[test]
fn a_name_that_the_runtime_cut_is_completed_from_the_archive() {
    let name = format!("_Z4longI4200{}Evv", "T".repeat(4200));
    let m = with(8, |p| (p.launch(&name), p.launch("other")));
    let line = format!(
        "Memory Fault Error [host: a, GPU index: 0, faulting addr: 0x1000, kernel: void long<{}",
        "T".repeat(4200)
    );
    m.write("job.log", format!(":0:rocdevice.cpp :3855: 1 us:  {}\n", &line[..4095]));
    let finding = m.triage("--no-replay --workload-log job.log");
    expect!(finding, kernel_name: name, kernel_attribution: "observed");
    expect!(finding["suspects"][0], seq: 0);
    assert_mentions(&m.json("run default.toml --log job.log")["summary"], "in kernel long");
}
