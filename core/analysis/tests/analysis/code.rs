use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use hrr_pipe_analysis::{Source, code};
use hrr_pipe_gpu_code::Format;

use crate::Written;

fn fixtures() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../fixtures/code-objects"].iter().collect()
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(fixtures().join(name)).unwrap()
}

#[test]
fn fat_binaries_are_listed_and_data_is_not() {
    let written = Written::clean(|p| {
        p.fat_binary(&fixture("compressed.bundle"));
        p.fat_binary(&fixture("plain.bundle"));
        p.load_module(&fixture("plain.bundle"));
        p.upload(0x1000, &fixture("gfx942.hsaco"), None);
        p.upload(0x1000, b"CCOB", None);
    });
    fs::write(written.path.join("code_objects/half.hsaco.tmp"), "").unwrap();
    let stored = code::list(&written.process()).unwrap();
    let formats = stored.iter().map(|it| code::read(it).unwrap().format);
    assert_eq!(Vec::from_iter(formats), [Format::Bundle, Format::CompressedBundle]);
}

#[test]
fn only_regular_files_of_the_archive_are_read() {
    let written = Written::clean(|p| p.load_module(b"replaced"));
    let stored = code::list(&written.process()).unwrap().remove(0);
    let refusal = || written.process().code(stored.hash).unwrap_err().to_string();
    fs::remove_file(&stored.path).unwrap();
    assert!(refusal().contains("was not stored"));
    symlink(fixtures().join("gfx942.hsaco"), &stored.path).unwrap();
    assert!(refusal().contains("leads out of the archive"));
    fs::remove_file(&stored.path).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&stored.path).status().unwrap().success());
    assert!(refusal().contains("not a regular file"));
}
