//! Code objects and kernel names.

#![allow(clippy::unwrap_used, clippy::panic, reason = "the helpers are test code too")]

mod clang;
mod damage;
mod names;
mod signatures;

use std::fs;
use std::io::{Seek, Write};
use std::path::PathBuf;

use hrr_pipe_doubles::bytes;
use hrr_pipe_gpu_code::{Access, CodeObject, Format, ValueKind};

const GATHER: &str = "_Z11gather_rowsPfPKiPKfi";
const ZLIB: u16 = 0;
const ZSTD: u16 = 1;

fn fixtures() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../fixtures/code-objects"].iter().collect()
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(fixtures().join(name)).unwrap()
}

fn read(file: &[u8]) -> Result<CodeObject, String> {
    let mut stored = tempfile::tempfile().unwrap();
    stored.write_all(file).and_then(|()| stored.rewind()).unwrap();
    hrr_pipe_gpu_code::read(stored).map_err(|error| error.to_string())
}

fn compress(content: &[u8], version: u16, method: u16, stated: u64) -> Vec<u8> {
    let packed = if method == ZLIB {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
        encoder.write_all(content).unwrap();
        encoder.finish().unwrap()
    } else {
        zstd::encode_all(content, 3).unwrap()
    };
    let sizes = match version {
        1 => bytes![stated as u32],
        2 => bytes![24 + packed.len() as u32, stated as u32],
        _ => bytes![32 + packed.len() as u64, stated],
    };
    [b"CCOB".to_vec(), bytes![version, method], sizes, bytes![0u64], packed].concat()
}

#[test]
fn an_image_tells_its_arguments_and_what_it_uses() {
    let object = read(&fixture("gfx942.hsaco")).unwrap();
    assert_eq!((object.format, Vec::from_iter(object.targets())), (Format::Elf, vec!["gfx942"]));
    let parameters = &object.kernel(GATHER, None).unwrap().parameters;
    assert_eq!(
        Vec::from_iter(parameters.iter().map(|it| (it.offset, it.size, it.kind, it.access))),
        [
            (0, 8, ValueKind::GlobalBuffer, Some(Access::WriteOnly)),
            (8, 8, ValueKind::GlobalBuffer, Some(Access::ReadOnly)),
            (16, 8, ValueKind::GlobalBuffer, None),
            (24, 4, ValueKind::ByValue, None),
        ]
    );
    let histogram = object.kernel("histogram.kd", Some("gfx950")).unwrap();
    assert_eq!((histogram.scratch_bytes, histogram.shared_bytes, histogram.vgprs), (1040, 256, 7));
    assert_eq!(object.kernel("_Z10block_sizePi", None).unwrap().parameters.len(), 1);
    assert_eq!(object.kernel("gather_rows", None), None);
}

#[test]
fn a_bundle_gives_the_build_for_the_architecture() {
    let object = read(&fixture("plain.bundle")).unwrap();
    assert_eq!(Vec::from_iter(object.targets()), ["gfx90a:xnack-", "gfx942"]);
    assert_eq!(object.images[1], read(&fixture("gfx942.hsaco")).unwrap().images[0]);
    for (architecture, image) in [("gfx90a", 0), ("gfx942:sramecc+:xnack-", 1)] {
        let kernel = object.kernel(GATHER, Some(architecture)).unwrap();
        assert!(std::ptr::eq(kernel, &object.images[image].kernels[0]));
    }
}

#[test]
fn every_kind_of_compression_gives_the_same_images() {
    let plain = fixture("plain.bundle");
    let images = read(&plain).unwrap().images;
    let expected = Ok(CodeObject { format: Format::CompressedBundle, images });
    assert_eq!(read(&fixture("compressed.bundle")), expected);
    for (version, method) in (1..=3).flat_map(|version| [(version, ZLIB), (version, ZSTD)]) {
        let file = compress(&plain, version, method, plain.len() as u64);
        assert_eq!(read(&[file, b"\0\0CCOB".to_vec()].concat()), expected, "{version} {method}");
    }
}
