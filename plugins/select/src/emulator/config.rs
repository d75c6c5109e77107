//! The emulator's config files, each of which describes a machine.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use hrr_pipe_sdk::{Capture, FaultClass, Result, Stop, text};
use serde::Deserialize;

use crate::topology;

/// AMD's own are a few KiB.
const SIZE_LIMIT: u64 = 1 << 20;

const NAME_ONE: &str = "`--set select.emulator-config=FILE`";

pub struct Config {
    pub path: PathBuf,
    pub architecture: String,
    pub gpus: usize,
    pub memory_bytes: Option<u64>,
    /// Those that AMD runs whole ROCm programs on name one.
    has_render_node: bool,
}

#[derive(Deserialize)]
struct File {
    vm: Vm,
}

#[derive(Deserialize)]
struct Vm {
    gpu: Gpu,
}

#[derive(Deserialize)]
struct Gpu {
    num_gpus: Option<u16>,
    device: Device,
}

#[derive(Deserialize)]
struct Device {
    gfx_target_version: u64,
    local_mem_size: Option<u64>,
    drm_render_minor: Option<u32>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        // Opening a FIFO would block.
        if !path.is_file() {
            return Err(Stop::fail("it is not a file"));
        }
        let reader = std::io::BufReader::new(std::fs::File::open(path)?.take(SIZE_LIMIT));
        let Gpu { num_gpus, device } = serde_json::from_reader::<_, File>(reader)?.vm.gpu;
        Ok(Self {
            path: path.to_owned(),
            architecture: topology::architecture(device.gfx_target_version)
                .ok_or_else(|| Stop::fail("its `gfx_target_version` is 0"))?,
            gpus: num_gpus.unwrap_or(1).max(1).into(),
            memory_bytes: device.local_mem_size.filter(|&bytes| bytes > 0),
            has_render_node: device.drm_render_minor.is_some(),
        })
    }

    /// Those in a folder, by name. It also holds files that emulate no GPU.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let json = paths.filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        let mut configs: Vec<_> = json.filter_map(|path| Self::read(&path).ok()).collect();
        configs.sort_by(|a, b| a.path.cmp(&b.path));
        configs
    }

    /// The smallest machine of the capture's architecture that has enough GPUs.
    pub fn best_for(capture: &Capture, configs: Vec<Self>) -> Result<Self> {
        let offered = architectures(&configs);
        let target = capture.target().ok_or_else(|| {
            Stop::skip(
                "The capture does not name its architecture, so no emulator config can be chosen.",
                format!("Name a config with {NAME_ONE}. The emulator has some for {offered}."),
            )
        })?;
        let fitting: Vec<_> = configs.into_iter().filter(|it| it.architecture == target).collect();
        let most = fitting.iter().map(|config| config.gpus).max().ok_or_else(|| {
            Stop::block(
                FaultClass::ARCH_MISMATCH,
                format!("The emulator has no config for {target}, only for {offered}."),
                format!("Replay on a real {target}, or name a config for one with {NAME_ONE}."),
            )
        })?;
        let needed = capture.gpus_needed();
        let enough = fitting.into_iter().filter(|config| config.gpus >= needed);
        enough.min_by_key(|config| (config.gpus, !config.has_render_node)).ok_or_else(|| {
            Stop::block(
                FaultClass::REPLAY_BLOCKED,
                format!(
                    "The replay needs {needed} GPUs, and the emulator's largest config for {target} has {most}."
                ),
                format!("Copy that config, raise its `vm.gpu.num_gpus`, and name it with {NAME_ONE}."),
            )
        })
    }
}

/// Such as `/configs/a.json (gfx950, 2 GPUs)`.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpus = text::counted(self.gpus as u64, "GPU", "GPUs");
        write!(f, "{} ({}, {gpus})", self.path.display(), self.architecture)
    }
}

/// Such as `gfx942, gfx950`.
pub fn architectures(configs: &[Config]) -> String {
    let mut names: Vec<_> = configs.iter().map(|config| config.architecture.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    names.join(", ")
}
