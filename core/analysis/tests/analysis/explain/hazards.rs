//! Each hazard, beside the near misses that must raise nothing.

use hrr_pipe_doubles::bytes;

use super::*;

fn kinds<T>(calls: impl FnOnce(&mut Process) -> T) -> Vec<String> {
    hazards(calls).iter().map(|hazard| hazard.kind.to_string()).collect()
}

#[track_caller]
fn quiet<T>(calls: impl FnOnce(&mut Process) -> T) {
    assert_eq!(hazards(calls), []);
}

/// A segment with two blocks back to back, of which the second has been released.
fn blocks(p: &mut Process) -> (u64, u64) {
    let segment = p.malloc(20 * MIB);
    hand_out(p, segment, 4096);
    hand_out(p, segment + 4096, 4096);
    p.sync_device();
    release(p, segment + 4096);
    (segment, segment + 4096)
}

#[test]
fn repeats_are_folded() {
    let found = hazards(|p| {
        let gone = freed(p, MIB);
        (0..50).for_each(|n| _ = p.launch(kernel("_Z1kPfPKi", &[0, gone + n])));
    });
    let [only] = &found[..] else { panic!("{found:?}") };
    assert_eq!((only.seq, only.last_seq, only.count, only.argument), (2, Some(51), 50, Some(1)));
    assert!(only.reason.starts_with("argument 1 (`int const*`) points at the start of the 1 MiB"));
}

#[test]
fn unknown_null_and_sentinel_pointers_are_no_hazard() {
    quiet(|p| {
        let gone = freed(p, MIB);
        p.launch(kernel("k", &[0, 1, u64::MAX, 0x1234_5678_9000, gone + MIB, gone - 1]));
    });
}

#[test]
fn only_a_flagged_word_of_a_small_struct_counts() {
    let with = |argument: fn(u64) -> Arg| {
        kinds(|p| {
            let gone = freed(p, MIB);
            p.launch(Kernel::new("k").args([argument(gone)]))
        })
    };
    assert_eq!(with(|gone| Arg::holding(24, &[(4, gone)])), ["freed_pointer"]);
    assert_eq!(with(|gone| Arg::plain(&bytes![gone])), [""; 0]);
    assert_eq!(with(|gone| Arg::holding(3072, &[(800, gone)])), [""; 0]);
}

#[test]
fn the_end_of_a_range_is_not_its_freed_neighbour() {
    let with = |pair: bool| {
        kinds(|p| {
            let live = p.malloc(4096);
            p.malloc_at(live + 4096, 4096, None);
            p.free(live + 4096, None);
            p.launch(kernel("k", &[if pair { live } else { 0 }, live + 4096]))
        })
    };
    assert_eq!((with(true), with(false)), (vec![], vec!["freed_pointer".to_owned()]));
}

#[test]
fn a_free_that_another_thread_recorded_late_ends_the_old_allocation() {
    let freed_by = |thread| {
        kinds(|p| {
            let address = p.malloc(MIB);
            p.thread = 8;
            p.malloc_at(address, MIB, None);
            p.thread = thread;
            p.free(address, None);
            p.launch(kernel("k", &[address]))
        })
    };
    assert_eq!((freed_by(7), freed_by(8)), (vec![], vec!["freed_pointer".to_owned()]));
}

#[test]
fn memory_that_the_archive_cannot_place_or_size_may_cover_what_was_freed() {
    let after = |api: &str, fields: fn(u64) -> Vec<u8>| {
        quiet(|p| {
            let gone = freed(p, 8 * MIB);
            p.call(api, &fields(gone));
            p.launch(kernel("k", &[gone + MIB]));
        });
    };
    after("hipIpcOpenMemHandle", |at| [bytes![at], vec![0; 68]].concat());
    after("hipMallocPitch", |at| bytes![at, 0u64, 100u64, 4096u64]);
    after("hipMalloc3D", |_| vec![0; 32]);
    let cut_short = |at: u64| bytes![at];
    after("hipMalloc", cut_short);
}

#[test]
fn the_host_side_of_a_copy_needs_no_allocation() {
    let copied = |kind: u32| {
        kinds(|p| {
            let (device, host) = (p.malloc(MIB), 0x5500_0000_0000_u64);
            p.call("hipHostRegister", &bytes![host, MIB, 0u32, 0u128]);
            p.call("hipHostUnregister", &bytes![host]);
            p.call("hipMemcpy", &bytes![device, host, 64u64, kind, 0u128])
        })
    };
    assert_eq!([1, 4, 3].map(|kind| copied(kind).len()), [0, 0, 1]);
}

#[test]
fn a_transfer_may_fill_its_allocation_and_no_more() {
    let fill = |size| hazards(|p| (p.malloc(MIB), p.memset(0x7f20_4020_0010, size, None)));
    assert_eq!(fill(MIB - 16), []);
    assert!(fill(MIB - 15)[0].reason.ends_with("and so runs 1 B past its end"));
    assert!(fill(MIB)[0].reason.starts_with("`hipMemset` writes 1 MiB starting 16 B into"));
    let across = |size| {
        kinds(|p| {
            let arena = p.map(64 * MIB, 2, 2 * MIB);
            p.memset(arena, size, None)
        })
    };
    assert_eq!((across(4 * MIB), across(5 * MIB)), (vec![], vec!["overrun".to_owned()]));
}

#[test]
fn a_transfer_may_not_leave_its_tensor_block() {
    let fill = |size| {
        kinds(|p| {
            let (live, _) = blocks(p);
            p.memset(live, size, None);
            poll(p);
        })
    };
    assert_eq!((fill(4096), fill(4097)), (vec![], vec!["overrun".to_owned()]));
}

#[test]
fn a_released_block_counts_only_while_the_sidecar_keeps_up() {
    let with = |polled: bool, reused: bool| {
        kinds(|p| {
            let (live, dead) = blocks(p);
            reused.then(|| hand_out(p, dead, 512));
            p.launch(kernel("k", &[live, dead, live + MIB]));
            polled.then(|| poll(p));
        })
    };
    assert_eq!(with(true, false), ["dead_block"]);
    assert_eq!((with(false, false), with(true, true)), (vec![], vec![]));
}

#[test]
fn a_new_allocation_wipes_the_blocks_of_the_old() {
    quiet(|p| {
        let (segment, dead) = blocks(p);
        p.free(segment, None);
        p.malloc_at(segment, MIB, None);
        p.launch(kernel("k", &[dead]));
        p.memset(segment, MIB, None);
        poll(p);
    });
}

#[test]
fn a_graph_is_judged_at_each_launch_and_not_at_capture() {
    let (written, launches) = crashed(|p| {
        let (stream, buffer) = (p.stream(), p.malloc(MIB));
        let graph = p.graph(stream, |p| p.launch(kernel("node", &[buffer]).on(stream)));
        p.launch_graph(graph, stream);
        p.free(buffer, None);
        let stale = [p.launch_graph(graph, stream), p.launch_graph(graph, stream)];
        p.malloc_at(buffer, MIB, None);
        p.launch_graph(graph, stream);
        p.graph(stream, |p| p.launch(kernel("never_run", &[buffer + MIB]).on(stream)));
        stale
    });
    let found = written.analysis().hazards().unwrap();
    let [only] = &found[..] else { panic!("{found:?}") };
    assert_eq!(([only.seq, only.last_seq.unwrap()], only.count), (launches, 2));
}

#[test]
fn a_graph_built_by_hand_counts_until_it_is_edited() {
    let with = |edited: bool| {
        hazards(|p| {
            let buffer = p.malloc(MIB);
            let graph = p.graph_of(&kernel("node", &[0, buffer]));
            p.free(buffer, None);
            edited.then(|| p.call("hipGraphExecKernelNodeSetParams", &bytes![graph, 0u128]));
            p.launch_graph(graph, 0)
        })
    };
    assert_eq!(
        (with(false)[0].kernel.as_deref(), with(false)[0].argument),
        (Some("node"), Some(1))
    );
    assert_eq!(with(true), []);
}

#[test]
fn a_graph_keeps_its_own_memory_but_not_its_inputs() {
    let found = hazards(|p| {
        let (stream, input) = (p.stream(), p.malloc(20 * MIB));
        let (own, pooled) = (input + MIB, 0x7000_0000_0000);
        hand_out(p, input, 4096);
        let graph = p.graph(stream, |p| {
            hand_out(p, own, 4096);
            p.malloc_at(pooled, MIB, Some(stream));
            p.launch(kernel("node", &[own, pooled, input]).on(stream));
            p.free(pooled, Some(stream));
            release(p, own);
        });
        release(p, input);
        p.launch_graph(graph, stream);
        poll(p);
    });
    assert_eq!(found.iter().map(|it| it.argument).collect::<Vec<_>>(), [Some(2)]);
}

#[test]
fn the_list_is_bounded_and_says_so() {
    let (written, ()) = crashed(|p| {
        let gone = freed(p, MIB);
        (0..150).for_each(|n| _ = p.launch(kernel(&format!("k{n}"), &[gone])));
    });
    let mut analysis = written.analysis();
    assert_eq!(analysis.hazards().unwrap().len(), 100);
    assert!(analysis.notes()[0].contains("leaves out 50"));
}

#[test]
fn the_end_of_a_range_is_no_hazard_in_a_graph_either() {
    let with = |pair: bool| {
        kinds(|p| {
            let (stream, live) = (p.stream(), p.malloc(4096));
            p.malloc_at(live + 4096, 4096, None);
            p.free(live + 4096, None);
            let pointers = [if pair { live } else { 0 }, live + 4096];
            let graph = p.graph(stream, |p| p.launch(kernel("k", &pointers).on(stream)));
            p.launch_graph(graph, stream)
        })
    };
    assert_eq!((with(true), with(false)), (vec![], vec!["freed_pointer".to_owned()]));
}

#[test]
fn a_device_variable_may_lie_in_what_was_freed() {
    const GET_SYMBOL_ADDRESS: u16 = 111;
    let passing = |offset: u64| {
        kinds(|p| {
            let gone = freed(p, 8 * MIB);
            p.raw(GET_SYMBOL_ADDRESS, &bytes![0u32, gone + MIB, 0u64]);
            p.launch(kernel("k", &[gone + offset]))
        })
    };
    assert_eq!((passing(MIB), passing(0)), (vec![], vec!["freed_pointer".to_owned()]));
}
