use std::fs;
use std::io::{Cursor, Write};

use hrr_pipe_archive::Archive;
use hrr_pipe_doubles::End;
use hrr_pipe_sdk::{OsText, Result, Unpack};

use super::Pack;

const NAME: &str = "a.hrr/pid-7/events.bin";

fn tar(mut header: tar::Header, events: &[u8]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    header.set_size(events.len() as u64);
    tar.append_data(&mut header, NAME, events).unwrap();
    tar.into_inner().unwrap()
}

/// Each pack of these events, and whether it has a checksum of them.
fn packs(events: &[u8]) -> [(Vec<u8>, bool); 4] {
    let plain = tar(tar::Header::new_gnu(), events);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(&plain).unwrap();
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.include_checksum(true).and_then(|()| zstd.write_all(&plain)).unwrap();
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file(NAME, zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(events).unwrap();
    [
        (tar(tar::Header::new_old(), events), false),
        (gzip.finish().unwrap(), true),
        (zstd.finish().unwrap(), true),
        (zip.finish().unwrap().into_inner(), true),
    ]
}

/// The events that come out. `None` if the file is not taken for a pack.
fn unpacked(bytes: &[u8], limit: u64) -> Result<Option<Vec<u8>>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().join("a");
    fs::write(&path, bytes).unwrap();
    let mut order = Unpack::default();
    order.folder = OsText::new(folder.path().join("out"));
    order.limit = limit;
    let Some(pack) = Pack::at(&path)? else { return Ok(None) };
    pack.unpack(&order, || false)?;
    let archive = Archive::open(&order.place_of(&path))?;
    Ok(fs::read(archive.processes()[0].events_path()).ok())
}

#[test]
fn no_cut_and_no_flipped_byte_gives_other_events() {
    let root = tempfile::tempdir().unwrap();
    let mut process = hrr_pipe_doubles::Archive::new(root.path(), 8).process(7);
    process.malloc(4096);
    process.launch("first");
    let events = fs::read(process.finish(End::Clean).join("events.bin")).unwrap();
    let is_right = |bytes: &[u8]| unpacked(bytes, 1 << 20).ok().flatten().map(|it| it == events);
    for (whole, has_checksum) in packs(&events) {
        assert_eq!(is_right(&whole), Some(true));
        for at in 0..whole.len() {
            assert_ne!(is_right(&whole[..at]), Some(false), "cut at {at}");
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            assert!(is_right(&flipped) != Some(false) || !has_checksum, "flipped at {at}");
        }
    }
}

#[test]
fn the_limit_counts_holes_and_does_not_trust_a_declared_size() {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNUSparse);
    let gnu = header.as_gnu_mut().unwrap();
    gnu.set_real_size(2 << 20);
    gnu.sparse[0].set_offset((2 << 20) - 512);
    gnu.sparse[0].set_length(512);
    let sparse = tar(header, &[1; 512]);
    assert_eq!(unpacked(&sparse, 3 << 20).unwrap().unwrap().len(), 2 << 20);
    assert!(unpacked(&sparse, 1 << 20).unwrap_err().to_string().contains("limit of 1 MiB"));

    let [.., (mut zip, _)] = packs(&vec![0; 2 << 20]);
    let listed = zip.windows(4).rposition(|it| it == b"PK\x01\x02").unwrap();
    for size in [22, listed + 24] {
        zip[size..size + 4].copy_from_slice(&10_u32.to_le_bytes());
    }
    assert!(unpacked(&zip, 1 << 20).is_err());
}

#[test]
fn a_pax_sparse_file_is_refused_only_if_it_is_needed() {
    let with_sparse = |name: &str| {
        let mut tar = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_ustar();
        header.set_size(0);
        tar.append_pax_extensions([("GNU.sparse.name", name.as_bytes())]).unwrap();
        tar.append_data(&mut header, "GNUSparseFile.0/file", &[][..]).unwrap();
        tar.append_data(&mut header, NAME, &[][..]).unwrap();
        unpacked(&tar.into_inner().unwrap(), 1 << 20)
    };
    assert_eq!(with_sparse("a.hrr/pid-7/blobs/00/00aa.blob").unwrap(), Some(Vec::new()));
    let refusal = with_sparse("a.hrr/pid-7/manifest.json").unwrap_err();
    assert!(refusal.to_string().contains("sparse file"), "{refusal}");
}
