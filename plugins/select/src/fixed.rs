//! A selector for a site that keeps certain cards for replays.

use hrr_pipe_sdk::{
    Capture, Case, Checkup, Devices, Result, Select, SettingPath, Slot, Stage, Stop, register,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::emulator::Emulation;
use crate::machine::{self, Machine, Roots};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct Fixed {
    /// The PCI addresses of the cards to use, best first, such as "0000:63:00.0". Those outside the
    /// inherited masks are passed over. By default, the allowed GPUs in their own order.
    cards: Vec<String>,
    /// The GPU to use instead, counted within the inherited masks.
    gpu: Option<u32>,
    /// Where /dev, /sys and the locks are, if not under /.
    sysroot: Option<SettingPath>,
    /// The folder of GPU locks, which all users of the host must share. By default /tmp.
    lock_dir: Option<SettingPath>,
    /// Seconds to wait for GPUs that other processes hold. By default there is no limit.
    wait: Option<u64>,
    /// The ROCm installation, for the emulator. By default /opt/rocm.
    rocm_path: Option<SettingPath>,
    /// Replay on AMD's emulator, and on no real GPU.
    emulator: bool,
    /// The emulator's config. By default the smallest installed one that suits the capture.
    emulator_config: Option<SettingPath>,
}

impl Stage for Fixed {
    const NAME: &str = "amd/fixed";
    const ABOUT: &str = "Takes the GPUs that it is told to, or else the first allowed one";
    const NEEDS: &[&str] = &[Capture::NAME];
    const ENV: &[(&str, &str)] =
        &[("GPU", "gpu"), ("HRR_PIPE_SYSROOT", "sysroot"), ("ROCM_PATH", "rocm-path")];
    type Settings = Self;

    fn new(settings: Self) -> Result<Self> {
        Ok(settings)
    }

    fn doctor(&mut self) -> Vec<Checkup> {
        self.emulation().checkups(|| match Machine::read(&self.roots()) {
            Ok(machine) => machine.checkups(),
            Err(stop) => vec![Checkup::stopped("GPU", &stop)],
        })
    }
}

register!(Fixed as select);

impl Select for Fixed {
    fn select(&mut self, case: &mut Case) -> Result<Devices> {
        let mut devices = self.emulation().select(case, |case| self.select_real(case))?;
        devices.wait = self.wait;
        Ok(devices)
    }
}

impl Fixed {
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

    fn select_real(&self, case: &mut Case) -> Result<Devices> {
        let machine = Machine::read(&self.roots())?;
        if let Some(devices) = machine.unexamined(self.gpu, &mut case.finding) {
            return Ok(devices);
        }
        let allowed = machine.allowed()?;
        let card = |address: &String| {
            allowed.iter().find(|device| device.name.eq_ignore_ascii_case(address)).cloned()
        };
        let listed = self.gpu.is_none() && !self.cards.is_empty();
        let mut devices = Devices::default();
        devices.candidates = match self.gpu {
            Some(ordinal) => {
                let named = machine.named(&allowed, ordinal)?;
                let others = allowed.iter().filter(|other| other.name != named.name).cloned();
                [named.clone()].into_iter().chain(others).collect()
            }
            None if listed => self.cards.iter().filter_map(card).collect(),
            None => allowed.clone(),
        };
        if devices.candidates.is_empty() {
            let here: Vec<_> = allowed.iter().map(|device| device.name.as_str()).collect();
            return Err(Stop::fail(format!(
                "`cards` names {}, which is no GPU here{}; choose among {}",
                self.cards.join(" or "),
                machine.within_masks(),
                here.join(", ")
            )));
        }
        devices.wanted = machine::wanted(&case.slots.need()?, devices.candidates.len());
        if !listed {
            devices.candidates.truncate(devices.wanted);
        }
        // A site's list was not written with this capture in mind, so it excuses no mismatch.
        devices.named = self.gpu.is_some();
        Ok(devices)
    }
}
