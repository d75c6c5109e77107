//! Pins the format. A failure here means that stored runs would no longer open.

use std::fs;

use super::error::Flaw;
use super::frame::{self, RECORD_LIMIT, Writer};
use super::json::Json;
use super::record::*;

const HEADER: &[u8] = b"HRRPJRNL\x01\0\0\0";

fn json<T>(text: &str) -> Json<T> {
    Json::from_text(text.to_owned())
}

/// Each type, with and without its optional parts, and the bytes that it must have. No two fields
/// of a type have the same value, so that swapping them shows.
fn golden() -> Vec<(Record, &'static [u8])> {
    let stage = |library: Option<&str>| Stage {
        id: "d".into(),
        name: "e".into(),
        library: library.map(Into::into),
        settings: json("{}"),
        digest: "g".into(),
    };
    let began = Began {
        time: 0x0102,
        release: "a".into(),
        input: Some(json("1")),
        input_identity: Some("b".into()),
        replay_identity: "c".into(),
        stages: vec![stage(Some("f")), stage(None)],
    };
    let log = LogFile { name: "l".into(), length: 9 };
    let original = Some(Original { path: vec![0xff], fingerprint: "o".into() });
    let saved = Saved { workload: true, source: "s".into(), copy: Some(log.clone()), original };
    let lost = Saved { workload: false, source: "é".into(), copy: None, original: None };
    let (ending, marker_line, microseconds) = (json("2"), 3, 4);
    let replayed =
        Replayed { case: 7, log, ending, marker_line, microseconds, wants_relaunch: true };
    let judged = Judged { case: 7, origin: json("1"), finding: json("2"), remarks: json("3") };
    vec![
        (
            Record::Began(began),
            b"\x01\x02\x01\0\0\0\0\0\0\x01\0\0\0a\x01\x01\0\0\x001\x01\x01\0\0\0b\x01\0\0\0c\x02\0\0\0\
              \x01\0\0\0d\x01\0\0\0e\x01\x01\0\0\0f\x02\0\0\0{}\x01\0\0\0g\
              \x01\0\0\0d\x01\0\0\0e\0\x02\0\0\0{}\x01\0\0\0g",
        ),
        (Record::Began(Began::default()), b"\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
        (Record::Opened(json("[]")), b"\x02\x02\0\0\0[]"),
        (
            Record::Saved(saved),
            b"\x03\x01\x01\0\0\0s\x01\x01\0\0\0l\x09\0\0\0\0\0\0\0\x01\x01\0\0\0\xff\x01\0\0\0o",
        ),
        (Record::Saved(lost), b"\x03\0\x02\0\0\0\xc3\xa9\0\0"),
        (
            Record::Prepared(Prepared { case: 7, state: json("{}"), halts: json("[]") }),
            b"\x04\x07\0\0\0\x02\0\0\0{}\x02\0\0\0[]",
        ),
        (
            Record::Replayed(replayed),
            b"\x05\x07\0\0\0\x01\0\0\0l\x09\0\0\0\0\0\0\0\x01\0\0\x002\
              \x03\0\0\0\0\0\0\0\x04\0\0\0\0\0\0\0\x01",
        ),
        (Record::Parsed(json("[]")), b"\x06\x02\0\0\0[]"),
        (Record::Judged(judged), b"\x07\x07\0\0\0\x01\0\0\x001\x01\0\0\x002\x01\0\0\x003"),
        (Record::Noted(vec!["n".into()]), b"\x08\x01\0\0\0\x01\0\0\0n"),
        (Record::Concluded(json("[]")), b"\x09\x02\0\0\0[]"),
    ]
}

/// A second encoder, written from the documented layout, that shares no code with the first.
mod by_hand {
    use super::*;

    fn crc32(bytes: &[u8]) -> [u8; 4] {
        let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
        (!bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step)))
            .to_le_bytes()
    }

    pub fn head(length: usize) -> Vec<u8> {
        let length = (length as u32).to_le_bytes();
        [length, crc32(&length)].concat()
    }

    pub fn frame(body: &[u8]) -> Vec<u8> {
        let head = head(body.len());
        [&head[..], &crc32(&[&head[..4], body].concat()), body].concat()
    }

    fn number(value: u64, width: usize) -> Vec<u8> {
        value.to_le_bytes()[..width].to_vec()
    }

    fn text(text: impl AsRef<[u8]>) -> Vec<u8> {
        [&number(text.as_ref().len() as u64, 4), text.as_ref()].concat()
    }

    fn maybe<T>(value: &Option<T>, each: impl Fn(&T) -> Vec<u8>) -> Vec<u8> {
        value.as_ref().map_or(vec![0], |value| [vec![1], each(value)].concat())
    }

    fn list<T>(items: &[T], each: impl Fn(&T) -> Vec<u8>) -> Vec<u8> {
        [number(items.len() as u64, 4), items.iter().flat_map(each).collect()].concat()
    }

    fn json<T>(json: &Json<T>) -> Vec<u8> {
        text(&json.text)
    }

    pub fn body(record: &Record) -> Vec<u8> {
        let word = |word: &String| text(word);
        let log = |log: &LogFile| [text(&log.name), number(log.length, 8)].concat();
        let case = |case: u32| number(case.into(), 4);
        let stage = |s: &Stage| {
            [
                word(&s.id),
                word(&s.name),
                maybe(&s.library, word),
                json(&s.settings),
                word(&s.digest),
            ]
            .concat()
        };
        let fields = match record {
            Record::Began(r) => vec![
                vec![1],
                number(r.time as u64, 8),
                word(&r.release),
                maybe(&r.input, json),
                maybe(&r.input_identity, word),
                word(&r.replay_identity),
                list(&r.stages, stage),
            ],
            Record::Opened(opened) => vec![vec![2], json(opened)],
            Record::Saved(r) => vec![
                vec![3, r.workload.into()],
                word(&r.source),
                maybe(&r.copy, log),
                maybe(&r.original, |o| [text(&o.path), word(&o.fingerprint)].concat()),
            ],
            Record::Prepared(r) => vec![vec![4], case(r.case), json(&r.state), json(&r.halts)],
            Record::Replayed(r) => vec![
                vec![5],
                case(r.case),
                log(&r.log),
                json(&r.ending),
                number(r.marker_line, 8),
                number(r.microseconds, 8),
                vec![r.wants_relaunch.into()],
            ],
            Record::Parsed(log) => vec![vec![6], json(log)],
            Record::Judged(r) => {
                vec![vec![7], case(r.case), json(&r.origin), json(&r.finding), json(&r.remarks)]
            }
            Record::Noted(notes) => vec![vec![8], list(notes, word)],
            Record::Concluded(finding) => vec![vec![9], json(finding)],
        };
        fields.concat()
    }
}

/// A journal of every golden record, with the offset at which each one ends.
fn whole() -> (Vec<Record>, Vec<u8>, Vec<usize>) {
    let (mut bytes, mut ends) = (HEADER.to_vec(), Vec::new());
    for (_, body) in golden() {
        bytes.extend(by_hand::frame(body));
        ends.push(bytes.len());
    }
    (golden().into_iter().map(|(record, _)| record).collect(), bytes, ends)
}

fn decode(bytes: &[u8]) -> Result<Vec<Record>, Flaw> {
    frame::decode(bytes, bytes.len() as u64).map(|(records, _)| records)
}

#[test]
fn every_type_has_its_golden_bytes() {
    for (record, bytes) in golden() {
        assert_eq!(borsh::object_length(&record).unwrap(), bytes.len(), "{record:?}");
        assert_eq!(borsh::to_vec(&record).unwrap(), bytes, "{record:?}");
        assert_eq!(by_hand::body(&record), bytes, "{record:?}");
        assert_eq!(borsh::from_slice::<Record>(bytes).unwrap(), record);
    }
}

#[test]
fn cut_at_any_offset_it_keeps_its_whole_records_and_can_be_appended_to() {
    let ((records, bytes, ends), folder) = (whole(), tempfile::tempdir().unwrap());
    let path = folder.path().join("journal");
    for cut in 0..=bytes.len() {
        fs::write(&path, &bytes[..cut]).unwrap();
        let kept = ends.iter().filter(|&&end| end <= cut).count();
        let (mut writer, found) = Writer::open(&path).unwrap();
        assert_eq!(found, records[..kept], "cut at {cut}");
        records[kept..].iter().for_each(|record| writer.append(record).unwrap());
        assert_eq!(fs::read(&path).unwrap(), bytes, "cut at {cut}");
    }
}

#[test]
fn a_tail_that_a_power_cut_left_as_zeros_is_torn_and_not_damaged() {
    let (records, bytes, ends) = whole();
    for from in HEADER.len()..bytes.len() {
        let mut zeroed = bytes.clone();
        zeroed[from..].fill(0);
        let kept = ends.iter().filter(|&&end| zeroed[..end] == bytes[..end]).count();
        assert_eq!(decode(&zeroed).unwrap(), records[..kept], "zeros from {from}");
    }
}

#[test]
fn any_flipped_bit_is_an_error_at_the_offset_of_its_record() {
    let (_, bytes, ends) = whole();
    for (at, bit) in (HEADER.len()..bytes.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << bit;
        let start = ends.iter().copied().rfind(|&end| end <= at).unwrap_or(HEADER.len());
        let read = decode(&flipped);
        assert!(
            matches!(read, Err(Flaw::Damaged(found)) if found == start as u64),
            "{at}: {read:?}"
        );
    }
}

#[test]
fn a_sound_frame_around_nonsense_is_damage() {
    let bodies: [&[u8]; 4] = [b"\x63", b"\x02\0\0\0\0!", b"\x08\xff\xff\xff\xff", b""];
    for frame in bodies.map(by_hand::frame) {
        assert!(matches!(decode(&[HEADER, &frame].concat()), Err(Flaw::Damaged(12))), "{frame:?}");
    }
}

#[test]
fn a_record_over_the_limit_is_not_written() {
    let record = Record::Opened(Json::from_text(" ".repeat(RECORD_LIMIT)));
    assert!(matches!(frame::encode(&record), Err(Flaw::Oversized)));
}

#[test]
fn a_newer_version_and_a_strangers_file_are_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let refused: [(&[u8], _); 2] =
        [(b"HRRPJRNL\x02\0\0\0new", "format version 2"), (b"Dear diary", "not a journal")];
    for (bytes, words) in refused {
        fs::write(&path, bytes).unwrap();
        assert!(Writer::open(&path).unwrap_err().to_string().contains(words));
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn there_is_one_writer_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let first = Writer::open(&path).unwrap();
    assert!(matches!(Writer::open(&path).unwrap_err().flaw, Flaw::Busy));
    drop(first);
    assert!(Writer::open(&path).is_ok());
}
