//! The default selector: the allowed GPU of the capture's architecture with the most free memory.

use std::cmp::Reverse;
use std::time::Duration;

use hrr_pipe_sdk::{
    Capture, Case, Checkup, Device, Devices, FaultClass, Result, Select, SettingPath, Slot, Stage,
    Stop, register, text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::emulator::Emulation;
use crate::machine::{self, Machine, Roots};
use crate::smi;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct MostFree {
    /// The GPU to use, whatever its architecture, counted within the inherited masks.
    gpu: Option<u32>,
    /// Go on with another architecture, or with too few GPUs.
    skip_checks: bool,
    /// Where /dev, /sys and the locks are, if not under /.
    sysroot: Option<SettingPath>,
    /// The folder of GPU locks, which all users of the host must share. By default /tmp.
    lock_dir: Option<SettingPath>,
    /// Seconds to wait for GPUs that other processes hold. By default there is no limit.
    wait: Option<u64>,
    /// The ROCm installation, for amd-smi, rocm-smi and the emulator. By default /opt/rocm.
    rocm_path: Option<SettingPath>,
    /// Seconds that amd-smi or rocm-smi may take.
    tool_timeout: u64,
    /// Replay on AMD's emulator, and on no real GPU.
    emulator: bool,
    /// The emulator's config. By default the smallest installed one that suits the capture.
    emulator_config: Option<SettingPath>,
}

impl Default for MostFree {
    fn default() -> Self {
        Self {
            gpu: None,
            skip_checks: false,
            sysroot: None,
            lock_dir: None,
            wait: None,
            rocm_path: None,
            tool_timeout: 10,
            emulator: false,
            emulator_config: None,
        }
    }
}

impl Stage for MostFree {
    const NAME: &str = "amd/most-free";
    const ABOUT: &str =
        "Picks the allowed GPU of the capture's architecture with the most free memory";
    const NEEDS: &[&str] = &[Capture::NAME];
    const ENV: &[(&str, &str)] = &[
        ("GPU", "gpu"),
        ("HRR_SKIP_COMPAT", "skip-checks"),
        ("HRR_PIPE_SYSROOT", "sysroot"),
        ("ROCM_PATH", "rocm-path"),
    ];
    type Settings = Self;

    fn new(settings: Self) -> Result<Self> {
        Ok(settings)
    }

    fn doctor(&mut self) -> Vec<Checkup> {
        self.emulation().checkups(|| match self.machine() {
            Ok((machine, complaints)) => {
                let tools = complaints
                    .into_iter()
                    .map(|found| Checkup::warning("memory figures", found, ""));
                machine.checkups().into_iter().chain(tools).collect()
            }
            Err(stop) => vec![Checkup::stopped("GPU", &stop)],
        })
    }
}

register!(MostFree as select);

impl Select for MostFree {
    fn select(&mut self, case: &mut Case) -> Result<Devices> {
        let mut devices = self.emulation().select(case, |case| self.select_real(case))?;
        devices.wait = self.wait;
        Ok(devices)
    }
}

impl MostFree {
    fn select_real(&self, case: &mut Case) -> Result<Devices> {
        let capture: Capture = case.slots.need()?;
        let (machine, complaints) = self.machine()?;
        if let Some(devices) = machine.unexamined(self.gpu, &mut case.finding) {
            return Ok(devices);
        }
        let allowed = machine.allowed()?;
        let named = self.gpu.map(|ordinal| machine.named(&allowed, ordinal)).transpose()?;
        let mut ranked = match &named {
            Some(named) => allowed
                .iter()
                .filter(|other| other.architecture == named.architecture)
                .cloned()
                .collect(),
            None => self.of_architecture(&capture, allowed, &machine)?,
        };
        self.check_count(&capture, ranked.len(), &machine)?;

        for device in &mut ranked {
            let sure_free = device.free_bytes.filter(|_| !device.free_is_estimate);
            device.last_resort = named.is_none()
                && sure_free.zip(capture.peak_bytes).is_some_and(|(free, peak)| free < peak);
        }
        let is_named =
            |device: &Device| named.as_ref().is_some_and(|named| named.name == device.name);
        ranked.sort_by_key(|d| (!is_named(d), d.last_resort, Reverse(d.free_bytes), d.node));
        if ranked.iter().any(|device| device.free_bytes.is_none()) {
            complaints.into_iter().for_each(|complaint| case.finding.note(complaint));
            case.finding.note("The free memory of some GPUs is unknown, so they were ranked last.");
        }

        let mut devices = Devices::default();
        let roomy = ranked.iter().filter(|device| !device.last_resort).count();
        devices.wanted =
            machine::wanted(&capture, roomy.max(capture.gpus_needed()).min(ranked.len()));
        devices.named = named.is_some();
        if devices.named {
            // The runner would otherwise pass over the named GPU while another run holds it.
            ranked.truncate(devices.wanted);
        }
        devices.candidates = ranked;
        Ok(devices)
    }

    fn roots(&self) -> Roots<'_> {
        Roots { sysroot: &self.sysroot, lock_dir: &self.lock_dir, rocm_path: &self.rocm_path }
    }

    fn emulation(&self) -> Emulation<'_> {
        Emulation {
            wanted: self.emulator,
            config: self.emulator_config.as_deref(),
            roots: self.roots(),
        }
    }

    /// The machine, and what went wrong in asking the tools about it.
    fn machine(&self) -> Result<(Machine, Vec<String>)> {
        let (roots, limit) = (self.roots(), Duration::from_secs(self.tool_timeout));
        let mut machine = Machine::read(&roots)?;
        let complaints = smi::fill_in(&mut machine.accessible, roots.rocm(), limit);
        Ok((machine, complaints))
    }

    /// A GPU of unknown architecture may be the right one, but serves only if none is known to be.
    fn of_architecture(
        &self,
        capture: &Capture,
        allowed: Vec<Device>,
        machine: &Machine,
    ) -> Result<Vec<Device>> {
        let Some(target) = capture.target() else { return Ok(allowed) };
        let having = |architecture: Option<&String>| -> Vec<_> {
            allowed
                .iter()
                .filter(|device| device.architecture.as_ref() == architecture)
                .cloned()
                .collect()
        };
        if let Some(fitting) =
            [having(Some(&target)), having(None)].into_iter().find(|set| !set.is_empty())
        {
            return Ok(fitting);
        }
        if self.skip_checks {
            return Ok(allowed);
        }
        let mut present: Vec<_> =
            allowed.into_iter().filter_map(|device| device.architecture).collect();
        present.sort();
        present.dedup();
        Err(Stop::block(
            FaultClass::ARCH_MISMATCH,
            format!(
                "The capture was made on {target}, and the GPUs here{} are {}.",
                machine.within_masks(),
                present.join(", ")
            ),
            format!(
                "Replay on a machine with a {target}, or name a GPU with `--gpu N` to try it regardless."
            ),
        ))
    }

    /// Preflight would say the same, but only after a wait for every lock.
    fn check_count(&self, capture: &Capture, available: usize, machine: &Machine) -> Result<()> {
        let needed = capture.gpus_needed();
        if available >= needed || self.skip_checks {
            return Ok(());
        }
        let fitting = text::counted(available as u64, "fitting GPU is", "fitting GPUs are");
        Err(Stop::block(
            FaultClass::REPLAY_BLOCKED,
            format!(
                "The process worked on devices {:?}, which takes {needed} GPUs, and {fitting} visible{}.",
                capture.devices_used,
                machine.within_masks()
            ),
            format!(
                "Make {needed} GPUs visible, or set `HRR_SKIP_COMPAT=1` to have playback fold them onto one."
            ),
        ))
    }
}
