use hrr_pipe_analysis::Gap;
use hrr_pipe_archive::{ArgumentKind, Ending, Event, Memory, Numbering};
use hrr_pipe_doubles::{Arg, End, Kernel, bytes};

use crate::{Written, varied};

/// Format 16, spelled out: an allocation, a launch with three arguments, and the trailer.
const GOLDEN: &str = "45485252 1000 0300
    d700 0000000000000000 0100000000000000 0900000000000000 34000000 0000
         00000000 0000200000700000 0010000000000000
    3401 0100000000000000 0200000000000000 0900000000000000 8c000000 0000
         0500000000000000 0100 6b 01000000000000000200000000000000
         04000000 02000000 01000000 40000000 01000000 01000000 80000000 0300 0000
         01 0800 0000200000700000   00 0400 07000000
         03 1000 0000000000000000 4000200000700000 0100 0800   00000000 00000000
    ffff 0200000000000000 0300000000000000 0900000000000000 2c000000 0000
         0200000000000000 48454f46";

fn each_event(written: &Written, numbering: &str, mut check: impl FnMut(u64, Event<'_>)) {
    let numbering = Numbering::named(numbering).unwrap();
    let mut file = written.process().events().unwrap();
    while let Some(record) = file.next_record().unwrap() {
        numbering.api(record.id).inspect(|api| check(record.seq, api.decode(record.bytes)));
    }
}

/// Where each record starts, the trailer included.
fn starts(file: &[u8]) -> Vec<usize> {
    let next = |&at: &usize| Some(at + usize::from(file[at + 26])).filter(|&at| at < file.len());
    std::iter::successors(Some(8), next).collect()
}

#[test]
fn golden_bytes_decode_to_every_field() {
    let digits: String = GOLDEN.split_whitespace().collect();
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    let written = Written::clean(|_| ());
    written.replace("events.bin", (0..digits.len()).step_by(2).map(byte).collect::<Vec<_>>());
    let summary = written.summary();
    assert_eq!((summary.version, summary.events, summary.launches), (Some(16), 2, 1));
    assert_eq!((summary.last_ns, summary.peak_bytes()), (Some(2), Some(4096)));
    assert!(summary.is_complete(None));

    let address = 0x7000_0020_0000;
    each_event(&written, "v16", |_, event| {
        let Event::Launch(launch) = event else {
            let memory = Memory::Device;
            return assert_eq!(
                event,
                Event::Allocate { address, size: 4096, memory, stream: None }
            );
        };
        let kernel = launch.kernel.unwrap();
        assert_eq!((launch.stream, kernel.symbol()), (Some(5), &b"k"[..]));
        assert_eq!((kernel.grid(), kernel.block()), ([4, 2, 1], [64, 1, 1]));
        assert_eq!(kernel.shared_bytes(), 128);
        assert_eq!(kernel.code_object().unwrap().to_string(), "00000000000000010000000000000002");
        let arguments: Vec<(_, _, Vec<_>)> = kernel
            .arguments()
            .map(|it| (it.kind, it.bytes.len(), it.pointers().collect()))
            .collect();
        let expected = [
            (ArgumentKind::Pointer, 8, vec![(0, address)]),
            (ArgumentKind::Plain, 4, vec![]),
            (ArgumentKind::HoldsPointers, 16, vec![(8, address + 64)]),
        ];
        assert_eq!(arguments, expected);
    });
}

#[test]
fn copies_tell_their_extent_stream_and_blob() {
    let written = Written::clean(|p| {
        p.upload(0x1000, b"foobar", Some(9));
        p.download(0x1000, b"a", None);
        p.memset(0x1000, 32, Some(9));
        p.call("hipMemcpy2DAsync", &bytes![0x1000u64, 64u64, 0u64, 16u64, 16u64, 3u64, 3u32, 9u64]);
    });
    let mut seen = Vec::new();
    each_event(&written, "v8", |_, event| {
        let Event::Transfer(it) = event else { panic!("{event:?}") };
        let blob = it.blob.map(|hash| format!("{:.8}", hash.to_string())).unwrap_or_default();
        seen.push(format!("{} {:?} {blob}", it.destination.unwrap().size, it.stream.unwrap()));
    });
    assert_eq!(seen, ["6 9 85944171", "1 0 af63dc4c", "32 9 ", "144 9 "]);
}

#[test]
fn every_truncation_keeps_what_precedes_it_and_is_never_damage() {
    let written = Written::clean(varied);
    let file = written.bytes();
    let starts = starts(&file);
    for cut in 0..file.len() {
        let summary = written.replace("events.bin", &file[..cut]).summary();
        let whole = starts.iter().skip(1).filter(|&&end| end <= cut).count();
        let ending = match starts[whole] {
            start if cut <= start => Ending::Bare,
            start => Ending::Torn { offset: start as u64 },
        };
        assert_eq!((summary.events, summary.ending), (whole as u64, ending), "cut at {cut}");
        assert!(!summary.is_complete(None));
    }
}

#[test]
fn a_wrong_length_in_mid_file_is_damage_with_or_without_a_trailer() {
    for (end, trailer) in [(End::Clean, true), (End::Killed, false)] {
        for length in [0u32, 31, 1 << 20, (64 << 20) + 1, u32::MAX] {
            let written = Written::new(8, end, varied);
            let mut file = written.bytes();
            let at = starts(&file)[5];
            file[at + 26..][..4].copy_from_slice(&length.to_le_bytes());
            let summary = written.replace("events.bin", &file).summary();
            let (offset, unread) = (at as u64, (file.len() - at) as u64);
            let damaged = Ending::Damaged { offset, unread, trailer, oversized: false };
            assert_eq!(summary.ending, damaged, "{length}");
            assert_eq!((summary.events, summary.exited_cleanly(None)), (5, trailer));
        }
    }
}

#[test]
fn zeros_are_a_torn_tail_only_at_the_end() {
    let tail = Written::new(8, End::Killed, |p| (p.sync_device(), p.junk(&[0; 4096])));
    assert_eq!(tail.summary().ending, Ending::Torn { offset: 44 });
    let hole = Written::new(8, End::Killed, |p| (p.sync_device(), p.junk(&[0; 99]), p.launch("k")));
    assert!(matches!(hole.summary().ending, Ending::Damaged { offset: 44, .. }));
}

#[test]
fn a_trailer_must_count_the_events_and_ends_them() {
    let written = Written::clean(varied);
    let mut file = written.bytes();
    let longer = written.replace("events.bin", [&file[..], &file[8..72]].concat()).summary();
    assert_eq!(longer.ending, Ending::Trailer { events: 16, ignored: 64 });
    assert!(longer.is_complete(None));
    let count = file.len() - 12;
    file[count] += 1;
    assert!(!written.replace("events.bin", file).summary().is_complete(None));
}

#[test]
fn a_record_larger_than_the_buffer_is_read() {
    let big = Kernel::new("big").args(vec![Arg::plain(&[7; 60_000]); 9]);
    let summary = Written::clean(|p| (p.launch(big), p.launch("next"))).summary();
    assert_eq!((summary.launches, summary.is_complete(None)), (2, true));
}

#[test]
fn only_a_missing_or_repeated_id_is_a_gap() {
    let gap = |ids: &[u64]| {
        let write = |p: &mut hrr_pipe_doubles::Process| {
            for &seq in ids {
                p.seq = seq;
                p.sync_device();
            }
        };
        Written::clean(write).summary().gap
    };
    assert_eq!(gap(&[0, 1, 3, 4, 9]), Some(Gap::Missing(2)));
    assert_eq!(gap(&[0, 1, 1, 2]), Some(Gap::Repeated(1)));
    assert_eq!(gap(&[5, 6, 8]), Some(Gap::Missing(7)));
    assert_eq!(gap(&Vec::from_iter((0..5000).filter(|&id| id != 9))), Some(Gap::Missing(9)));
    for harmless in [&[0, 2, 1, 3][..], &[1, 0, 2], &[5, 6, 7], &Vec::from_iter(5..5000)] {
        assert_eq!(gap(harmless), None);
    }
}

#[test]
fn two_files_are_read_in_step_and_a_record_is_found_again() {
    let written = Written::clean(varied);
    let [mut one, mut other] = [(); 2].map(|()| written.process().events().unwrap());
    let mut offsets = Vec::new();
    while let Some(record) = one.next_record().unwrap() {
        assert_eq!(record.bytes, other.next_record().unwrap().unwrap().bytes);
        offsets.push(record.offset);
    }
    one.seek(offsets[5]);
    assert_eq!(one.next_record().unwrap().unwrap().seq, 5);
    assert_eq!(one.finish().unwrap(), Ending::Trailer { events: 16, ignored: 0 });
}
