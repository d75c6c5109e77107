//! What an address is taken for.

use hrr_pipe_doubles::bytes;

use super::*;

fn kinds(diagnosis: &Diagnosis) -> Vec<&str> {
    let others = diagnosis.alternatives.iter().map(|other| other.kind.as_str());
    [diagnosis.kind.as_str()].into_iter().chain(others).collect()
}

#[test]
fn a_fault_names_a_page_so_a_buffer_that_starts_within_it_counts() {
    let page = 0x7000_0000_0000;
    let found = diagnosis(|p| {
        p.malloc_at(page + 2048, 512, None);
        p.free(page + 2048, None);
        page
    });
    assert_eq!((kinds(&found), found.offset), (vec!["use_after_free"], Some(-2048)));
    assert!(found.summary.contains("holds the start of the 512 B device buffer freed at event 1"));
}

#[test]
fn the_last_page_of_a_buffer_is_an_overrun_or_else_live() {
    assert_eq!(kinds(&diagnosis(|p| p.malloc(5000) + 4096)), ["out_of_bounds", "live_allocation"]);
    assert_eq!(kinds(&diagnosis(|p| p.malloc(8192) + 4096)), ["live_allocation"]);
}

#[test]
fn an_overrun_is_measured_from_the_end_and_an_underrun_from_the_start() {
    let past = diagnosis(|p| p.malloc(MIB) + MIB + 8 * KIB);
    assert!(past.summary.contains("8 KiB past the end of the 1 MiB"), "{}", past.summary);
    let before = diagnosis(|p| p.malloc(MIB) - 4096);
    assert_eq!((kinds(&before), before.offset), (vec!["out_of_bounds"], Some(-4096)));
}

#[test]
fn a_distant_overrun_needs_a_pointer_in_flight() {
    let distant = |launched: bool| {
        diagnosis(|p| {
            let large = p.malloc(64 * MIB);
            p.launch(kernel("k", &[if launched { large } else { 0 }]));
            large + 80 * MIB
        })
    };
    assert_eq!(kinds(&distant(true)), ["out_of_bounds"]);
    assert_eq!(
        (kinds(&distant(false)), distant(false).allocation),
        (vec!["unknown_address"], None)
    );
}

#[test]
fn an_address_that_may_be_another_process_s_must_fit_closely() {
    let (written, address) = crashed(|p| p.malloc(MIB) + 2 * MIB);
    let kind = |close_fit| {
        written.ask(&Question { close_fit, ..Question::address(address) }).diagnosis.unwrap().kind
    };
    assert_eq!([kind(false).as_str(), kind(true).as_str()], ["out_of_bounds", "unknown_address"]);
}

#[test]
fn the_work_in_flight_ranks_an_overrun_against_a_freed_neighbour() {
    let with = |pointer: Option<u64>| {
        diagnosis(|p| {
            let live = p.malloc(MIB);
            p.malloc_at(live + MIB, MIB, None);
            p.free(live + MIB, None);
            pointer.map(|offset| p.launch(kernel("k", &[live + offset])));
            live + MIB
        })
    };
    assert_eq!(kinds(&with(Some(0))), ["out_of_bounds", "use_after_free"]);
    assert_eq!(kinds(&with(Some(MIB))), ["use_after_free", "out_of_bounds"]);
    assert_eq!(kinds(&with(None)), ["use_after_free", "out_of_bounds"]);
}

#[test]
fn memory_allocated_again_behind_a_stale_launch_is_still_a_use_after_free() {
    let with = |waited: bool| {
        diagnosis(|p| {
            let gone = freed(p, MIB);
            p.launch(kernel("stale", &[gone]));
            waited.then(|| p.sync_device());
            p.malloc_at(gone, MIB, None)
        })
    };
    assert_eq!(kinds(&with(false)), ["use_after_free", "live_allocation"]);
    assert_eq!(kinds(&with(true)), ["live_allocation"]);
    let actions: Vec<_> = with(true).history.iter().map(|step| step.action.to_string()).collect();
    assert_eq!(actions, ["allocate", "free", "allocate"]);
}

#[test]
fn what_a_smaller_allocation_leaves_of_freed_memory_stays_freed() {
    let at = |offset| {
        diagnosis(|p| {
            let gone = freed(p, 8 * MIB);
            p.malloc_at(gone + MIB, MIB, None);
            gone + offset
        })
        .kind
    };
    let found = [0, MIB, 6 * MIB].map(|offset| at(offset).to_string());
    assert_eq!(found, ["use_after_free", "live_allocation", "use_after_free"]);
}

#[test]
fn a_stream_ordered_free_that_nothing_waited_for_may_not_have_happened() {
    let with = |waited: bool| {
        diagnosis(|p| {
            let (stream, buffer) = (p.stream(), p.malloc(MIB));
            p.launch(kernel("k", &[buffer]).on(stream));
            p.free(buffer, Some(stream));
            waited.then(|| p.sync_stream(stream));
            buffer
        })
    };
    assert_eq!(kinds(&with(false)), ["use_after_free", "live_allocation"]);
    assert_eq!(kinds(&with(true)), ["use_after_free"]);
}

#[test]
fn a_buffer_whose_free_is_queued_can_still_be_overrun() {
    let found = fault(|p| {
        let (stream, buffer) = (p.stream(), p.malloc(MIB));
        p.launch(kernel("k", &[buffer]).on(stream));
        p.free(buffer, Some(stream));
        buffer + MIB
    });
    assert_eq!(kinds(&found.diagnosis.unwrap()), ["out_of_bounds"]);
    assert_eq!(found.suspects[0].arguments[0].pointers[0].state.as_str(), "live");
    assert_eq!(kinds(&diagnosis(|p| freed(p, MIB) + MIB)), ["unknown_address"]);
}

#[test]
fn the_event_that_failed_frees_nothing() {
    let (written, address) = crashed(|p| freed(p, MIB));
    let kind =
        |at| written.ask(&Question { at, ..Question::address(address) }).diagnosis.unwrap().kind;
    assert_eq!(
        [kind(Some(1)).as_str(), kind(None).as_str()],
        ["live_allocation", "use_after_free"]
    );
}

#[test]
fn mappings_variables_pinned_memory_and_aliases_are_known() {
    let memory = |found: Diagnosis| format!("{} {}", found.kind, found.allocation.unwrap().memory);
    let unmapped = diagnosis(|p| {
        let arena = p.map(64 * MIB, 3, 2 * MIB);
        p.call("hipMemUnmap", &bytes![arena + 2 * MIB, 4 * MIB]);
        arena + 5 * MIB
    });
    assert_eq!(memory(unmapped), "use_after_free mapped");
    let arena = |offset| memory(diagnosis(|p| p.map(64 * MIB, 1, 2 * MIB) + offset));
    assert_eq!(
        [arena(2 * MIB), arena(32 * MIB)],
        ["out_of_bounds mapped", "unknown_address reserved"]
    );
    assert_eq!(memory(diagnosis(|p| p.global(8192) + 8192)), "out_of_bounds global");
    let alias = diagnosis(|p| {
        let (host, device) = (p.host_malloc(MIB), 0x6000_0000_0000_u64);
        p.call("hipHostGetDevicePointer", &bytes![device, host, 0u32]);
        p.free(host, None);
        device
    });
    assert_eq!(memory(alias), "use_after_free pinned");
}

#[test]
fn memory_of_unknown_size_is_never_overrun() {
    let found = diagnosis(|p| p.ipc_open() + MIB);
    assert_eq!(kinds(&found), ["unknown_address"]);
    assert!(found.caveats[0].contains("true size of the imported buffer"));
}

#[test]
fn a_released_block_is_blamed_only_if_work_was_given_it() {
    let with = |launched: bool| {
        diagnosis(|p| {
            let block = p.malloc(20 * MIB) + 8192;
            hand_out(p, block, 8192);
            p.sync_device();
            release(p, block);
            p.launch(kernel("k", &[if launched { block } else { 0 }]));
            poll(p);
            block + 4096
        })
    };
    assert_eq!(kinds(&with(true)), ["use_after_free", "live_allocation"]);
    assert_eq!(kinds(&with(false)), ["live_allocation"]);
    assert_eq!(with(false).block.unwrap().freed_seq, Some(2));
}

#[test]
fn an_old_free_is_found_behind_more_frees_than_the_ledger_keeps() {
    let (written, address) = crashed(|p| {
        let first = freed(p, MIB);
        (0..70_000).for_each(|_| _ = freed(p, 4096));
        first
    });
    let mut analysis = written.analysis();
    assert_eq!(analysis.hazards().unwrap(), []);
    let found = analysis.explain(&Question::address(address)).unwrap().diagnosis.unwrap();
    assert_eq!(found.allocation.unwrap().freed_seq, Some(1));
}

#[test]
fn a_large_offset_from_null_needs_a_null_pointer_in_flight() {
    let with = |null: bool, address| {
        diagnosis(|p| {
            let buffer = p.malloc(MIB);
            p.launch(kernel("k", &[if null { 0 } else { buffer }]));
            address
        })
    };
    assert_eq!(kinds(&with(true, 64 * MIB)), ["null_pointer"]);
    assert!(with(true, 64 * MIB).caveats[0].contains("cut to 32 bits"));
    assert_eq!(kinds(&with(false, 64 * MIB)), ["unknown_address"]);
    assert_eq!(kinds(&with(true, 1 << 40)), ["unknown_address"]);
}

#[test]
fn a_memset_overruns_as_far_as_it_reaches() {
    let filling = |size| {
        diagnosis(|p| {
            let buffer = p.malloc(MIB);
            p.memset(buffer, size, Some(0));
            p.launch(kernel("k", &[buffer]));
            buffer + 5 * MIB
        })
    };
    assert_eq!(kinds(&filling(8 * MIB)), ["out_of_bounds"]);
    assert_eq!(kinds(&filling(5 * MIB)), ["unknown_address"]);
}

#[test]
fn freed_memory_that_nothing_points_to_may_have_been_reached_from_below() {
    let found = fault(|p| {
        let buffer = p.malloc(8 * MIB);
        p.launch(kernel("finished", &[buffer]));
        p.free(buffer, None);
        p.malloc_at(buffer, MIB, None);
        p.launch(kernel("running", &[buffer]));
        buffer + 6 * MIB
    });
    assert_eq!(kinds(&found.diagnosis.unwrap()), ["use_after_free", "out_of_bounds"]);
    assert_eq!(found.suspects[0].kernel.as_deref(), Some("running"));
}

#[test]
fn a_reset_frees_the_memory_of_its_own_device() {
    const DEVICE_RESET: u16 = 60;
    let resetting = |device| {
        diagnosis(|p| {
            let buffer = p.malloc(MIB);
            p.set_device(device);
            p.raw(DEVICE_RESET, &bytes![0u32]);
            buffer
        })
    };
    assert_eq!(kinds(&resetting(0)), ["use_after_free"]);
    assert_eq!(kinds(&resetting(1)), ["live_allocation"]);
}
