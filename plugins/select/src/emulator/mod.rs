//! GPUs that AMD's emulator provides, for a selector that was asked to emulate.
//!
//! [`launcher`] finds the program, and [`config`] picks the machine that it is to emulate. Each
//! emulated GPU locks one of the [`host`]'s cores, so the runner queues emulators as it does for cards.

mod config;
mod host;
mod launcher;

use std::path::{Path, PathBuf};

use hrr_pipe_sdk::{
    Capture, Case, Checkup, Device, Devices, Emulator, FaultClass, OsText, Result, Stop,
};

use self::config::Config;
use crate::machine::Roots;

const SUBJECT: &str = "emulator";

/// A selector's settings, as far as they concern the emulator.
pub struct Emulation<'a> {
    pub wanted: bool,
    pub config: Option<&'a Path>,
    pub roots: Roots<'a>,
}

impl Emulation<'_> {
    /// Emulated GPUs if they are wanted, and else what `real` selects.
    pub fn select(
        &self,
        case: &mut Case,
        real: impl FnOnce(&mut Case) -> Result<Devices>,
    ) -> Result<Devices> {
        let capture = case.slots.need()?;
        if !self.wanted {
            return real(case).map_err(|stop| self.suggest(&capture, stop));
        }
        let (program, config) = self.choose(&capture)?;
        let mut emulator = Emulator::default();
        emulator.interface = launcher::interface(&program)?;
        emulator.program = OsText::new(program);
        emulator.config = OsText::new(&config.path);
        case.slots.put(&emulator)?;
        Ok(self.devices(&capture, &config))
    }

    /// The emulator's row, after those of the `real` GPUs unless it is to stand in for them.
    pub fn checkups(&self, real: impl FnOnce() -> Vec<Checkup>) -> Vec<Checkup> {
        let mut checkups = if self.wanted { Vec::new() } else { real() };
        checkups.push(match self.describe() {
            Ok(found) => Checkup::ok(SUBJECT, found),
            Err(stop) if self.wanted => Checkup::stopped(SUBJECT, &stop),
            Err(_) if launcher::find(self.roots.rocm()).is_err() => {
                Checkup::ok(SUBJECT, "none; only `--replay emulator` needs rocjitsu or mirage")
            }
            Err(stop) => {
                let Checkup { found, fix, .. } = Checkup::stopped(SUBJECT, &stop);
                Checkup::warning(SUBJECT, found, fix)
            }
        });
        checkups
    }

    fn describe(&self) -> Result<String> {
        let program = launcher::find(self.roots.rocm())?;
        launcher::interface(&program)?;
        let offer = match self.named_config()? {
            Some(config) => config.to_string(),
            None => config::architectures(&launcher::configs(&program, self.roots.rocm())?),
        };
        Ok(format!("{} can emulate {offer} with `--replay emulator`", program.display()))
    }

    fn choose(&self, capture: &Capture) -> Result<(PathBuf, Config)> {
        let program = launcher::find(self.roots.rocm())?;
        let config = match self.named_config()? {
            Some(config) => config,
            None => Config::best_for(capture, launcher::configs(&program, self.roots.rocm())?)?,
        };
        Ok((program, config))
    }

    fn named_config(&self) -> Result<Option<Config>> {
        let read = |path: &Path| {
            Config::read(path).map_err(|why| {
                Stop::fail(format!(
                    "`emulator-config` names {}, but {why}; name a JSON file with a `vm.gpu.device.gfx_target_version`",
                    path.display()
                ))
            })
        };
        self.config.map(read).transpose()
    }

    /// Where no GPU suits the capture and the emulator would, the fix says so.
    fn suggest(&self, capture: &Capture, mut stop: Stop) -> Stop {
        let fix = match &mut stop {
            Stop::Skip { fix, .. } => fix,
            Stop::Block { class, fix, .. } if *class == FaultClass::ARCH_MISMATCH => fix,
            _ => return stop,
        };
        if self.choose(capture).is_ok() {
            *fix += " Or, if the capture is small, pass `--replay emulator`: AMD's emulator is installed here.";
        }
        stop
    }

    fn devices(&self, capture: &Capture, config: &Config) -> Devices {
        let mut devices = Devices::default();
        devices.wanted = capture.gpus_needed().min(config.gpus);
        devices.named = self.config.is_some();
        let cores = host::cores();
        // The emulated memory is the host's, and playback writes to every byte that it allocates.
        let free =
            config.memory_bytes.into_iter().chain(host::free_memory(self.roots.root())).min();
        // With fewer cores than GPUs, the replay takes every core and the rest need no lock.
        let device = |index: usize| {
            let mut device = Device::default();
            device.name = format!("emulated-{index}");
            device.architecture = Some(config.architecture.clone());
            device.free_bytes = free;
            let lock = |core| self.roots.locks().join(format!("hrr-pipe-core-{core}.lock"));
            device.lock = cores.get(index).map(lock).map(OsText::new);
            device
        };
        devices.candidates = (0..cores.len().max(devices.wanted)).map(device).collect();
        devices
    }
}
