//! The GPUs that a replay may use here, as every selector sees them.

use std::path::{Path, PathBuf};

use hrr_pipe_sdk::{Capture, Checkup, Device, Devices, OsText, Result, SettingPath, Stop, text};

use crate::masks::Masks;
use crate::topology::{self, Gpu};

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// Where the machine's files are.
#[derive(Debug)]
pub struct Roots<'a> {
    pub sysroot: &'a Option<SettingPath>,
    pub lock_dir: &'a Option<SettingPath>,
    pub rocm_path: &'a Option<SettingPath>,
}

impl Roots<'_> {
    pub fn root(&self) -> &Path {
        self.sysroot.as_deref().unwrap_or(Path::new("/"))
    }

    pub fn rocm(&self) -> &Path {
        self.rocm_path.as_deref().unwrap_or(Path::new("/opt/rocm"))
    }

    /// The folder of locks.
    pub fn locks(&self) -> PathBuf {
        self.lock_dir.as_deref().map_or_else(|| self.root().join("tmp"), Path::to_owned)
    }
}

pub struct Machine {
    /// Every GPU that this process may open.
    pub accessible: Vec<Gpu>,
    masks: Masks,
    lock_dir: PathBuf,
    /// A GPU driver is there, but no KFD topology, as under WSL.
    opaque: bool,
}

impl Machine {
    pub fn read(roots: &Roots) -> Result<Self> {
        let root = roots.root();
        let found = topology::read(root)?;
        let opaque = found.is_none() || (!root.join("dev/kfd").exists() && is_wsl_with_rocm(root));
        let mut accessible = found.unwrap_or_default();
        for gpu in &mut accessible {
            gpu.architecture = overridden_architecture(gpu.node)?.or(gpu.architecture.take());
        }
        if accessible.is_empty() && !opaque {
            let kfd = root.join("dev/kfd");
            let lack = if kfd.exists() {
                "no render node in /dev/dri can be opened".into()
            } else {
                format!("there is no {}", kfd.display())
            };
            return Err(Stop::skip(
                format!("This machine has no AMD GPU: {lack}."),
                "To replay, run this on a machine with an AMD GPU and ROCm (a container needs /dev/kfd and \
                 /dev/dri).",
            ));
        }
        Ok(Self { accessible, masks: Masks::read(variable), lock_dir: roots.locks(), opaque })
    }

    /// With no topology there is nothing to choose by: HIP's own ordinal is used as it is.
    pub fn unexamined(
        &self,
        ordinal: Option<u32>,
        finding: &mut hrr_pipe_sdk::Finding,
    ) -> Option<Devices> {
        (self.opaque && !self.masks.hide_all()).then(|| {
            let (mut devices, mut device) = (Devices::default(), Device::default());
            let number = ordinal.unwrap_or(0);
            finding.note(format!(
                "There is no KFD topology in /sys, so the replay uses HIP device {number} within the \
                 inherited masks, of unknown architecture and memory. Choose another with `--gpu`."
            ));
            device.name = format!("hip-{number}");
            device.hip_ordinal = Some(number);
            device.lock = Some(self.lock(&device.name));
            devices.candidates = vec![device];
            devices.named = ordinal.is_some();
            devices
        })
    }

    /// The GPUs within the inherited masks, in the order of their HIP ordinals.
    pub fn allowed(&self) -> Result<Vec<Device>> {
        let visible = self.masks.apply(&self.accessible);
        if visible.is_empty() {
            let (masks, all) = (self.masks.describe().unwrap_or_default(), self.accessible.len());
            return Err(Stop::fail(format!(
                "none of the {all} accessible GPUs is left by {masks}; correct or unset it (a HIP or \
                 CUDA mask counts within the ROCr mask, from 0)"
            )));
        }
        Ok((0..).zip(&visible).map(|(ordinal, gpu)| self.device(gpu, ordinal)).collect())
    }

    /// The GPU that the user named, within the masks.
    pub fn named(&self, allowed: &[Device], ordinal: u32) -> Result<Device> {
        allowed.get(ordinal as usize).cloned().ok_or_else(|| {
            let count = text::counted(allowed.len() as u64, "GPU is", "GPUs are");
            Stop::fail(format!(
                "GPU {ordinal} is out of range: {count} visible{}; set GPU or --gpu to a number below {}",
                self.within_masks(),
                allowed.len()
            ))
        })
    }

    /// ` within` and the masks, if any are set.
    pub fn within_masks(&self) -> String {
        self.masks.describe().map(|masks| format!(" within {masks}")).unwrap_or_default()
    }

    fn device(&self, gpu: &Gpu, ordinal: u32) -> Device {
        let siblings: Vec<_> =
            self.accessible.iter().filter(|other| other.card() == gpu.card()).collect();
        let is_partition = siblings.len() > 1 || !gpu.pci.ends_with(".0");
        // Partitions share an id, and then only the index tells them apart.
        let id_is_own =
            self.accessible.iter().filter(|other| other.unique_id == gpu.unique_id).count() == 1;

        let mut device = Device::default();
        device.name.clone_from(&gpu.pci);
        device.architecture.clone_from(&gpu.architecture);
        device.free_bytes = gpu.memory.free();
        if is_partition {
            // The driver reports use for the whole card only.
            let used =
                gpu.memory.used.or_else(|| siblings.iter().find_map(|other| other.memory.used));
            device.free_bytes = gpu.banks.zip(used).map(|(size, used)| size.saturating_sub(used));
            device.free_is_estimate = device.free_bytes.is_some();
        }
        device.mask =
            Some(gpu.uuid().filter(|_| id_is_own).unwrap_or_else(|| gpu.index.to_string()));
        device.node = Some(gpu.node);
        device.hip_ordinal = Some(ordinal);
        device.render_node = Some(OsText::new(&gpu.render_node));
        device.lock = Some(self.lock(&gpu.pci));
        device
    }

    fn lock(&self, name: &str) -> OsText {
        OsText::new(self.lock_dir.join(format!("hrr-pipe-gpu-{name}.lock")))
    }

    pub fn checkups(&self) -> Vec<Checkup> {
        if self.opaque {
            let found = "there is a GPU driver but no KFD topology, so GPUs cannot be examined";
            return vec![Checkup::warning("GPU", found, "Name the device with `--gpu`.")];
        }
        let count = text::counted(self.accessible.len() as u64, "GPU", "GPUs");
        let mut checkups = vec![Checkup::ok(
            "permissions",
            format!("/dev/kfd and the render nodes of {count} can be opened"),
        )];
        match self.allowed() {
            Err(stop) => checkups.push(Checkup::stopped("masks", &stop)),
            Ok(allowed) => {
                let masks = self.masks.describe().unwrap_or("none is set".to_owned());
                checkups.push(Checkup::ok(
                    "masks",
                    format!("{masks}: {} of {count} may be used", allowed.len()),
                ));
                checkups.extend(allowed.iter().enumerate().map(|(ordinal, device)| {
                    Checkup::ok(format!("GPU {ordinal}"), device.to_string())
                }));
            }
        }
        checkups
    }
}

/// How many of `available` GPUs to ask for: one for each ordinal up to the capture's highest if
/// there are that many, and else the fewest that keep its ordinals apart.
pub fn wanted(capture: &Capture, available: usize) -> usize {
    let every_ordinal = match capture.devices_used[..] {
        [_, .., last] if (last as usize) < available => last as usize + 1,
        _ => 0,
    };
    capture.gpus_needed().max(every_ordinal).min(available)
}

fn is_wsl_with_rocm(root: &Path) -> bool {
    root.join("dev/dxg").exists() && root.join("opt/rocm").is_dir()
}

fn overridden_architecture(node: u32) -> Result<Option<String>> {
    let names = [format!("{OVERRIDE}_{node}"), OVERRIDE.to_owned()];
    let set = names
        .iter()
        .find_map(|name| Some((name, variable(name).filter(|value| !value.is_empty())?)));
    let Some((name, value)) = set else { return Ok(None) };
    match value.split('.').map(|part| part.trim().parse().ok()).collect::<Vec<_>>()[..] {
        [Some(major), Some(minor), Some(step)] => {
            Ok(Some(topology::target_name(major, minor, step)))
        }
        _ => Err(Stop::fail(format!(
            "{name}={value:?} is malformed; write it as 9.4.2, or unset it"
        ))),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
