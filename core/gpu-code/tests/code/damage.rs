use hrr_pipe_doubles::bytes;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{ZLIB, ZSTD, compress, fixture, read};

/// Entries of `(offset, size, target)`, and `content` from offset 1024.
fn bundle(entries: &[(u64, u64, &str)], content: &[u8]) -> Vec<u8> {
    let mut file = [b"__CLANG_OFFLOAD_BUNDLE__".to_vec(), bytes![entries.len() as u64]].concat();
    for &(offset, size, target) in entries {
        let id = format!("hipv4-amdgcn-amd-amdhsa--{target}");
        file.extend(bytes![offset, size, id.len() as u64].into_iter().chain(id.bytes()));
    }
    file.resize(1024, 0);
    [&file, content].concat()
}

#[test]
fn an_entry_that_lies_loses_only_its_own_kernels() {
    let image = fixture("gfx942.hsaco");
    let size = image.len() as u64;
    let entries = [
        (1000, u64::MAX, "gfx900"),
        (1024, size, "gfx942"),
        (1024, size, "gfx950"),
        (1024 + size, 64, "gfx9-4-generic"),
    ];
    let object = read(&bundle(&entries, &[image, vec![7; 64]].concat())).unwrap();
    let shown = object.images.iter().map(|it| (it.kernels.len(), it.unreadable.as_deref()));
    assert_eq!(
        Vec::from_iter(object.targets().zip(shown)),
        [
            ("gfx900", (0, Some("it ends before its contents do"))),
            ("gfx942", (4, None)),
            ("gfx950", (0, Some("its parts overlap"))),
            ("gfx9-4-generic", (0, Some("neither an AMDGPU ELF file nor an offload bundle"))),
        ]
    );
}

#[test]
fn sizes_beyond_reason_are_refused() {
    let refusal = |file: &[u8]| read(file).unwrap_err();
    let plain = fixture("plain.bundle");
    assert!(refusal(&compress(&plain, 3, ZSTD, u64::MAX)).contains("expanded size is beyond"));
    assert!(refusal(&compress(&vec![0; 8 << 20], 2, ZSTD, 8 << 20)).contains("expanded size"));
    assert!(refusal(&compress(&plain, 2, ZLIB, 40)).contains("ends before"));
    assert!(refusal(&compress(&plain, 4, ZSTD, 40)).contains("version 4"));
    assert!(refusal(&compress(&plain, 2, 9, 40)).contains("method 9"));
    assert!(refusal(&compress(&fixture("compressed.bundle"), 2, ZSTD, 99)).contains("neither"));
    assert!(refusal(&[&plain[..24], &[0xff; 99]].concat()).contains("number of entries"));
}

#[test]
fn an_elf_file_for_another_machine_is_no_code_object() {
    let mut image = fixture("gfx942.hsaco");
    image[18] = 62;
    assert!(read(&image).unwrap_err().contains("neither"));
}

fn any_fixture() -> impl Strategy<Value = Vec<u8>> {
    select(&["gfx942.hsaco", "plain.bundle", "compressed.bundle"][..]).prop_map(fixture)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(400)
    })]

    #[test]
    fn a_cut_file_gives_the_truth_or_says_that_it_cannot(file in any_fixture(), cut: Index) {
        let whole = read(&file).unwrap();
        if let Ok(part) = read(&file[..cut.index(file.len())]) {
            prop_assert!(part.targets().eq(whole.targets()));
            for (part, whole) in part.images.iter().zip(&whole.images) {
                prop_assert!(part == whole || part.unreadable.is_some() && part.kernels.is_empty());
            }
        }
    }
}
