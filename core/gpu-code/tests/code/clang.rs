//! Opt-in: needs the tools that `fixtures/code-objects/make.sh` names.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use hrr_pipe_gpu_code::{Access, KernelInfo, ValueKind};

use super::{fixtures, read};

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The values of a key in `llvm-readelf`'s YAML, in order.
fn values<'a>(yaml: &'a str, key: &str) -> Vec<&'a str> {
    let pairs = yaml.lines().filter_map(|line| line.trim_start_matches([' ', '-']).split_once(':'));
    pairs.filter(|pair| pair.0 == key).map(|pair| pair.1.trim()).collect()
}

fn assert_agrees(kernel: &KernelInfo, yaml: &str) {
    assert_eq!(values(yaml, ".name"), [&kernel.symbol]);
    for (key, ours) in [
        (".vgpr_count", kernel.vgprs),
        (".sgpr_count", kernel.sgprs),
        (".private_segment_fixed_size", kernel.scratch_bytes),
        (".group_segment_fixed_size", kernel.shared_bytes),
        (".max_flat_workgroup_size", kernel.max_block),
    ] {
        assert_eq!(values(yaml, key), [ours.to_string()], "{key}");
    }
    let arguments = yaml.split("\n      - ").skip(1).filter(|yaml| !yaml.contains("hidden_"));
    assert_eq!(arguments.clone().count(), kernel.parameters.len());
    for (yaml, ours) in arguments.zip(&kernel.parameters) {
        assert_eq!(values(yaml, ".offset"), [ours.offset.to_string()]);
        assert_eq!(values(yaml, ".size"), [ours.size.to_string()]);
        assert_eq!(yaml.contains("global_buffer"), ours.kind == ValueKind::GlobalBuffer);
        assert_eq!(yaml.contains("read_only"), ours.access == Some(Access::ReadOnly));
        assert_eq!(yaml.contains("write_only"), ours.access == Some(Access::WriteOnly));
    }
}

#[test]
#[ignore = "needs clang-19, lld-19, llvm-19 and clang-tools-19"]
fn clang_builds_code_that_reads_as_llvm_readelf_reads_it() {
    let out = tempfile::tempdir().unwrap();
    run(Command::new("sh").arg(fixtures().join("make.sh")).arg(out.path()));
    let built = |name| read(&fs::read(out.path().join(name)).unwrap()).unwrap().images;
    let tools = PathBuf::from(env::var_os("LLVM_BIN").unwrap_or("/usr/lib/llvm-19/bin".into()));
    for folder in [out.path(), &fixtures()] {
        let file = folder.join("gfx942.hsaco");
        let yaml = run(Command::new(tools.join("llvm-readelf")).arg("--notes").arg(&file));
        let image = read(&fs::read(file).unwrap()).unwrap().images.remove(0);
        assert!(values(&yaml, "amdhsa.target")[0].ends_with(&image.target.unwrap()));
        let kernels: Vec<_> = yaml.split("\n  - .").skip(1).collect();
        assert_eq!((kernels.len(), image.kernels.len()), (4, 4));
        image.kernels.iter().zip(kernels).for_each(|(kernel, yaml)| assert_agrees(kernel, yaml));
    }
    assert_eq!(built("plain.bundle")[1], built("gfx942.hsaco")[0]);
    assert_eq!(built("compressed.bundle"), built("plain.bundle"));
}
