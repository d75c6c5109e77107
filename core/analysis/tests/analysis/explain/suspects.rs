//! Which work is suspected, and in what order.

use hrr_pipe_analysis::explain::Subject;
use hrr_pipe_doubles::bytes;

use super::*;

fn names(answer: &Explanation) -> Vec<&str> {
    let named = answer.suspects.iter().map(|it| it.kernel.as_ref().or(it.api.as_ref()).unwrap());
    named.map(String::as_str).collect()
}

fn in_flight<T>(calls: impl FnOnce(&mut Process) -> T) -> Vec<String> {
    names(&crashed(calls).0.ask(&Question::default())).into_iter().map(Into::into).collect()
}

#[test]
fn a_wait_clears_only_the_work_that_it_covers() {
    let after = |wait: fn(&mut Process, [u64; 2], u64) -> u64| {
        in_flight(|p| {
            let [a, b] = [p.stream(), p.stream()];
            p.launch(Kernel::new("a1").on(a));
            let event = p.record_event(a);
            p.launch(Kernel::new("a2").on(a));
            p.launch(Kernel::new("b").on(b));
            wait(p, [a, b], event);
        })
    };
    assert_eq!(after(|p, [a, _], _| p.sync_stream(a)), ["b"]);
    assert_eq!(after(|p, _, event| p.sync_event(event)), ["b", "a2"]);
    assert_eq!(after(|p, [_, b], event| p.wait_event(b, event).max(p.sync_stream(b))), ["a2"]);
    assert_eq!(
        after(|p, [_, b], event| p.sync_stream(b).max(p.wait_event(b, event))),
        ["a2", "a1"]
    );
    assert_eq!(after(|p, [a, _], _| p.download(1 << 40, b"x", Some(a))), ["b"]);
    assert_eq!(after(|p, _, _| p.set_device(1).max(p.sync_device())), ["b", "a2", "a1"]);
    assert_eq!(after(|p, _, _| p.sync_device()), [""; 0]);
}

#[test]
fn work_that_a_blocking_free_should_have_waited_for_is_the_last_resort() {
    let with = |later: bool| {
        fault(|p| {
            let buffer = p.malloc(MIB);
            p.launch(kernel("before", &[buffer]));
            p.free(buffer, None);
            later.then(|| p.launch(kernel("after", &[buffer])));
            buffer
        })
    };
    assert_eq!(names(&with(true)), ["after"]);
    assert!(with(false).suspects[0].reason.ends_with("but event 2 should have waited for it"));
}

#[test]
fn a_sure_pointer_outranks_a_word_that_looks_like_one() {
    let found = fault(|p| {
        let gone = freed(p, MIB);
        p.launch(Kernel::new("unflagged").args([Arg::int(0), Arg::plain(&bytes![0u64, gone])]));
        p.launch(kernel("declared", &[gone]));
        p.launch("bystander");
        gone
    });
    assert_eq!(names(&found), ["declared", "unflagged", "bystander"]);
    assert!(
        found.suspects[1].reason.starts_with("the word at +8 of argument 1, if it is a pointer")
    );
    assert_eq!(found.suspects[2].argument, None);
}

#[test]
fn the_culprit_is_found_behind_thousands_of_later_launches() {
    let found = fault(|p| {
        let (kept, gone) = (p.malloc(MIB), p.malloc(MIB));
        p.launch(kernel("culprit", &[kept, gone]));
        p.free(gone, Some(0));
        (0..3).for_each(|_| _ = p.launch(kernel("culprit", &[kept, gone])));
        (0..5000).for_each(|_| _ = p.launch(kernel("later", &[kept])));
        gone
    });
    let first = &found.suspects[0];
    assert_eq!((first.seq, first.argument), (Some(4), Some(1)));
    assert!(first.reason.ends_with("3 such calls were in flight"), "{}", first.reason);
    assert!(found.suspects.len() <= 3 && found.timeline.len() <= 20);
}

#[test]
fn in_one_segment_the_nearest_pointer_below_the_address_leads() {
    let found = fault(|p| {
        let segment = p.malloc(20 * MIB);
        p.launch(kernel("last_tensor", &[segment, segment + 19 * MIB]));
        p.launch(kernel("first_tensor", &[segment]));
        segment + 20 * MIB
    });
    assert_eq!(
        (names(&found), found.suspects[0].argument),
        (vec!["last_tensor", "first_tensor"], Some(1))
    );
}

#[test]
fn a_copy_is_suspected_only_if_it_reaches_the_address() {
    let copying = |size| {
        fault(|p| {
            let (to, from) = (p.malloc(MIB), p.malloc(4 * MIB));
            p.copy(to, from, size, Some(0));
            to + MIB
        })
    };
    assert_eq!(names(&copying(MIB + 1)), ["hipMemcpyAsync"]);
    assert_eq!(names(&copying(MIB)), [""; 0]);
}

#[test]
fn null_arguments_are_all_named_since_nothing_tells_them_apart() {
    let found = fault(|p| {
        let buffer = p.malloc(MIB);
        p.launch(kernel("k", &[buffer, 0, buffer, 0]));
        p.launch(Kernel::new("zero_is_no_pointer").args([Arg::plain(&[0; 8])]));
        0x1000
    });
    assert_eq!(found.diagnosis.unwrap().kind.as_str(), "null_pointer");
    assert_eq!(found.suspects[0].reason, "argument 1 points at null; so does argument 3, a tie");
    assert_eq!(found.suspects[1].argument, None);
}

#[test]
fn the_kernel_that_a_log_names_goes_first() {
    let (written, address) = crashed(|p| {
        let buffer = p.malloc(MIB);
        p.launch(kernel("_Z5namedPf", &[buffer]));
        p.launch(kernel("later", &[buffer]));
        buffer + MIB
    });
    for spelling in ["_Z5namedPf", "named(float*)"] {
        let question = Question { kernel: Some(spelling.into()), ..Question::address(address) };
        assert_eq!(names(&written.ask(&question)), ["_Z5namedPf", "later"]);
    }
}

#[test]
fn arguments_are_shown_by_their_types_unless_the_signature_does_not_fit() {
    let shown = |extra: usize| {
        let values = [bytes![1.5_f32], bytes![-1_i32], bytes![u32::MAX], vec![1], vec![0; 24]];
        let args = values.iter().map(|it| Arg::plain(it)).chain(vec![Arg::int(0); extra]);
        let answer = crashed(|p| p.launch(Kernel::new("_Z1kfijb4View").args(args)))
            .0
            .ask(&Question::default());
        let arguments = answer.suspects[0].arguments.iter();
        arguments
            .map(|it| format!("{} {}", it.type_name.as_deref().unwrap_or("?"), it.value))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        shown(0),
        ["float 1.5", "int -1", "unsigned int 4294967295", "bool true", "View {24 bytes}"]
    );
    assert_eq!(shown(1)[..2], ["? 0x3fc00000", "? -1"]);
}

#[test]
fn wrong_data_leads_to_the_last_writers_of_its_buffer() {
    let (written, at) = crashed(|p| {
        let (buffer, other) = (p.malloc(MIB), p.malloc(MIB));
        p.memset(buffer, MIB, None);
        p.launch(kernel("writer", &[buffer]));
        p.sync_device();
        p.launch(kernel("_Z6readerPKfPf", &[buffer, other]));
        p.launch(kernel("elsewhere", &[other, buffer + 4096]));
        let check = p.download(buffer, &[0; 64], None);
        p.launch(kernel("too_late", &[buffer]));
        Some(check)
    });
    let found = written.ask(&Question { subject: Subject::WrongData, at, ..Question::default() });
    assert_eq!(
        (names(&found), &found.diagnosis),
        (vec!["writer", "hipMemset", "_Z6readerPKfPf"], &None)
    );
}

#[test]
fn work_that_races_with_a_free_leads_the_work_that_the_free_waits_for() {
    let found = fault(|p| {
        let ([own, joined, loose], buffer) = ([p.stream(), p.stream(), p.stream()], p.malloc(MIB));
        p.launch(kernel("racer", &[buffer]).on(loose));
        p.launch(kernel("joined", &[buffer]).on(joined));
        let event = p.record_event(joined);
        p.wait_event(own, event);
        p.launch(kernel("own", &[buffer]).on(own));
        p.free(buffer, Some(own));
        buffer
    });
    assert_eq!(names(&found), ["racer", "own", "joined"]);
    assert!(found.suspects[2].reason.ends_with("whose stream-ordered free waits for it"));
}

#[test]
fn an_unflagged_pointer_is_found_in_a_packed_struct() {
    let found = fault(|p| {
        let gone = freed(p, MIB);
        p.launch(Kernel::new("packed").args([Arg::plain(&bytes![7u32, gone])]));
        p.launch("bystander");
        gone
    });
    assert!(found.suspects[0].reason.starts_with("the word at +4 of argument 0"));
}

#[test]
fn work_that_a_host_free_or_an_unmap_waited_for_does_not_lead() {
    type Release = fn(&mut Process) -> (u64, &'static str, Vec<u8>);
    let ends: [Release; 3] = [
        |p| (p.host_malloc(MIB), "hipHostFree", vec![]),
        |p| {
            p.call("hipHostRegister", &bytes![1u64 << 40, MIB, 0u32, 0u128]);
            (1 << 40, "hipHostUnregister", vec![])
        },
        |p| (p.map(MIB, 1, MIB), "hipMemUnmap", bytes![MIB]),
    ];
    for make in ends {
        let answer = fault(|p| {
            let (memory, api, rest) = make(p);
            p.launch(kernel("finished", &[memory]));
            p.call(api, &[bytes![memory], rest].concat());
            p.launch("through_a_table");
            memory
        });
        assert_eq!(names(&answer)[0], "through_a_table");
    }
}

#[test]
fn a_blocking_streams_sync_covers_earlier_work_on_the_null_stream() {
    let left = |flags: u32| {
        in_flight(|p| {
            p.call("hipStreamCreateWithFlags", &bytes![0x900u64, flags]);
            (p.launch("on_null"), p.launch(Kernel::new("k").on(0x900)), p.sync_stream(0x900))
        })
    };
    assert_eq!(left(0), [""; 0]);
    assert_eq!(left(1), ["on_null"]);
}

#[test]
fn a_sync_ends_a_stream_capture_whose_failed_end_was_not_recorded() {
    let running = in_flight(|p| {
        let stream = p.stream();
        p.call("hipStreamBeginCapture", &bytes![stream, 0u32]);
        p.launch(Kernel::new("captured").on(stream));
        (p.sync_stream(stream), p.launch(Kernel::new("eager").on(stream)))
    });
    assert_eq!(running, ["eager"]);
}

#[test]
fn the_kernel_that_a_log_names_leads_even_if_the_capture_lacks_it() {
    let (written, buffer) = crashed(|p| {
        let buffer = p.malloc(MIB);
        p.launch(kernel("named", &[]));
        p.launch(kernel("linked", &[buffer]));
        buffer
    });
    let ask = |kernel: &str| {
        written.ask(&Question { kernel: Some(kernel.into()), ..Question::address(buffer + MIB) })
    };
    assert_eq!(names(&ask("named")), ["named", "linked"]);
    let lost = ask("lost");
    assert_eq!((names(&lost)[0], lost.suspects[0].seq), ("lost", None));
}

#[test]
fn launches_that_nothing_sets_apart_are_a_tie() {
    let with_offset = |offset| {
        fault(|p| {
            let buffer = p.malloc(MIB);
            p.launch(kernel("a", &[buffer + offset]));
            p.launch(kernel("b", &[buffer]));
            buffer + MIB
        })
    };
    let tie = with_offset(0);
    assert_eq!(tie.tied, 1);
    assert!(tie.notes.iter().any(|note| note.contains("a tie")), "{:?}", tie.notes);
    assert_eq!(with_offset(MIB / 2).tied, 0);
}

#[test]
fn a_pitched_row_and_a_looked_up_variable_are_neither_out_of_bounds_nor_unknown() {
    let padding = diagnosis(|p| {
        p.call("hipMallocPitch", &bytes![1u64 << 40, 0u64, 100u64, 64u64]);
        (1 << 40) + 63 * 256 + 8
    });
    assert_eq!(padding.kind.as_str(), "live_allocation");
    let variable = diagnosis(|p| {
        p.call("hipGetSymbolAddress", &bytes![(1u64 << 40) + 8, 0u64]);
        (1 << 40) + 8
    });
    assert_eq!(variable.kind.as_str(), "live_allocation");
}
