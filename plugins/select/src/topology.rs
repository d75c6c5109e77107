//! The GPUs in KFD sysfs, numbered as the ROCm runtime numbers them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use hrr_pipe_sdk::{Result, Stop};

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

/// A cgroup's refusal, which hides a device. `EACCES` has the same `ErrorKind` and breaks them all.
const EPERM: i32 = 1;

/// A GPU that this process may open.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpu {
    /// Its place among the accessible GPUs: what `ROCR_VISIBLE_DEVICES` counts.
    pub index: usize,
    /// Its place among the accessible nodes, CPUs included: the N of `GPU node-N`.
    pub node: u32,
    /// Its number in sysfs, which the SMI tools show as its node id.
    pub kfd_node: u32,
    /// `domain:bus:device.function`, in lower case. A partition has a function of its own.
    pub pci: String,
    pub architecture: Option<String>,
    /// 0 if it has none.
    pub unique_id: u64,
    pub render_node: PathBuf,
    pub memory: Memory,
    /// The size of its memory banks, which is true for a partition too.
    pub banks: Option<u64>,
}

/// VRAM in bytes. Unknown is never 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub total: Option<u64>,
    pub used: Option<u64>,
}

impl Memory {
    pub fn free(self) -> Option<u64> {
        Some(self.total?.saturating_sub(self.used?))
    }
}

impl Gpu {
    /// As masks spell it.
    pub fn uuid(&self) -> Option<String> {
        (self.unique_id != 0).then(|| format!("GPU-{:016x}", self.unique_id))
    }

    /// The PCI address of the card, which its partitions share.
    pub fn card(&self) -> &str {
        self.pci.split('.').next().unwrap_or_default()
    }
}

/// The accessible GPUs under `root`, in KFD order. None if the driver shows no topology.
pub fn read(root: &Path) -> Result<Option<Vec<Gpu>>> {
    if !opens(&root.join("dev/kfd"))? {
        return Ok(Some(Vec::new()));
    }
    let Ok(entries) = root.join(NODES).read_dir() else { return Ok(None) };
    let mut numbers: Vec<u32> =
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();

    let (mut gpus, mut node) = (Vec::new(), 0);
    for kfd_node in numbers {
        let folder = root.join(NODES).join(kfd_node.to_string());
        let Some(properties) = readable(&folder)? else { continue };
        if properties.get("simd_count").is_some_and(|&count| count > 0) {
            let Some(gpu) = describe(root, &folder, &properties)? else { continue };
            gpus.push(Gpu { index: gpus.len(), node, kfd_node, ..gpu });
        }
        node += 1;
    }
    Ok(Some(gpus))
}

fn describe(root: &Path, folder: &Path, properties: &HashMap<String, u64>) -> Result<Option<Gpu>> {
    let property = |name: &str| properties.get(name).copied().unwrap_or(0);
    let render = format!("renderD{}", property("drm_render_minor"));
    let render_node = root.join("dev/dri").join(&render);
    if !opens(&render_node)? {
        return Ok(None);
    }
    let (domain, location) = (property("domain"), property("location_id"));
    let (bus, device, function) = ((location >> 8) & 0xff, (location >> 3) & 0x1f, location & 7);
    let drm = root.join("sys/class/drm").join(&render).join("device");
    let figure = |name: &str| fs::read_to_string(drm.join(name)).ok()?.trim().parse::<u64>().ok();
    let banks = banks(folder);
    Ok(Some(Gpu {
        pci: format!("{domain:04x}:{bus:02x}:{device:02x}.{function}"),
        architecture: architecture(property("gfx_target_version")),
        unique_id: property("unique_id"),
        memory: Memory {
            total: figure("mem_info_vram_total").filter(|&total| total > 0).or(banks),
            used: figure("mem_info_vram_used"),
        },
        banks,
        render_node,
        ..Gpu::default()
    }))
}

pub fn architecture(version: u64) -> Option<String> {
    (version != 0).then(|| target_name(version / 10_000, version / 100 % 100, version % 100))
}

pub fn target_name(major: u64, minor: u64, step: u64) -> String {
    format!("gfx{major}{minor:x}{step:x}")
}

fn banks(node: &Path) -> Option<u64> {
    let size = |bank: fs::DirEntry| {
        pairs(&fs::read_to_string(bank.path().join("properties")).ok()?).remove("size_in_bytes")
    };
    let sizes = node.join("mem_banks").read_dir().ok()?.flatten().filter_map(size);
    Some(sizes.fold(0, u64::saturating_add)).filter(|&total| total > 0)
}

fn pairs(text: &str) -> HashMap<String, u64> {
    let pair = |line: &str| {
        line.split_once(' ').and_then(|(name, n)| Some((name.to_owned(), n.trim().parse().ok()?)))
    };
    text.lines().filter_map(pair).collect()
}

/// A node's properties, or none if a cgroup hides it.
fn readable(node: &Path) -> Result<Option<HashMap<String, u64>>> {
    match fs::read(node.join("gpu_id")).and_then(|_| fs::read_to_string(node.join("properties"))) {
        Ok(text) => Ok(Some(pairs(&text))),
        Err(error) if is_hidden(&error) => Ok(None),
        Err(error) => Err(Stop::fail(format!(
            "cannot read {}: {error}; make /sys readable here",
            node.display()
        ))),
    }
}

/// Whether the runtime could open a device. It skips a hidden one, and gives up on any other error.
fn opens(device: &Path) -> Result<bool> {
    match File::options().read(true).write(true).open(device) {
        Ok(_) => Ok(true),
        Err(error) if is_hidden(&error) => Ok(false),
        Err(error) => Err(Stop::fail(format!(
            "cannot open {}: {error}; join the group that owns it (usually `render` or `video`) and \
             log in again, or pass --no-replay",
            device.display()
        ))),
    }
}

fn is_hidden(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(EPERM)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_minor_version_and_the_step_are_hex() {
        let names = [90010, 90402, 90500, 110_000, 0]
            .map(|version| architecture(version).unwrap_or_default());
        assert_eq!(names, ["gfx90a", "gfx942", "gfx950", "gfx1100", ""]);
    }
}
