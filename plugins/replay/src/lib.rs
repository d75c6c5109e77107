//! Plans a replay: its command, environment, bounds and patterns. The runner carries it out.
//!
//! The defaults in [`settings`] drive `hrr-playback`, and other values drive any other tool.
//! [`invocation`] makes the command line and the environment, and [`container`] moves them into an
//! image where discovery found one, with the [`mounts`] that the archive needs. Where the selector
//! chose an [`emulator`], its launcher goes in front.

mod container;
mod emulator;
mod invocation;
mod mounts;
mod settings;

use hrr_pipe_archive::Archive;
use hrr_pipe_sdk::{
    Capture, Case, Devices, Emulator, FaultClass, Owner, Plan, Playback, Replay, Result, Slot,
    Stage, Stop, Unpack, register,
};

use crate::invocation::Invocation;
use crate::settings::{Bounds, Settings, Sync};

/// The bytes that are kept whole of the log of a `verbose` replay.
const VERBOSE_LOG: u64 = 1 << 30;

struct Planner(Settings);

impl Stage for Planner {
    const NAME: &str = "hrr/replay";
    const ABOUT: &str = "Replays within bounds, with each launch traced and waited for";
    const NEEDS: &[&str] = &[Capture::NAME, Playback::NAME];
    const USES: &[&str] = &[Devices::NAME];
    const ENV: &[(&str, &str)] = &[
        ("HRR_REPLAY_TIMEOUT", "timeout"),
        ("HIP_HRR_REPLAY_PROGRESS_SECONDS", "heartbeat"),
        ("HIP_HRR_TRUSTED_KEY", "trusted-key"),
    ];
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        Ok(Self(settings))
    }
}

register!(Planner as replay);

impl Replay for Planner {
    fn plan(&mut self, case: &mut Case) -> Result<Plan> {
        let settings = &self.0;
        let (capture, playback) = (case.slots.need::<Capture>()?, case.slots.need::<Playback>()?);
        let devices = case.slots.get::<Devices>()?.unwrap_or_default().candidates;
        let emulator = case.slots.get::<Emulator>()?;
        refuse_gap(&capture)?;
        refuse_foreign_files(&capture)?;

        let bound = |seconds: u64| Some(seconds).filter(|&seconds| seconds > 0);
        let pattern =
            |pattern: &String| Some(pattern.clone()).filter(|pattern| !pattern.is_empty());
        let mut plan = Plan::default();
        plan.core_limit = Some(settings.core_limit);
        let usual = if emulator.is_some() { Bounds::EMULATOR } else { Bounds::GPU };
        let stall = settings.stall.unwrap_or(usual.stall);
        plan.timeout = bound(settings.timeout.unwrap_or(usual.timeout));
        plan.stall = bound(stall);
        plan.start_up = bound(settings.start_up.unwrap_or(stall));
        plan.progress = pattern(&settings.progress);
        plan.waiting = pattern(&settings.waiting);
        plan.routine = pattern(&settings.routine);
        plan.keep_whole = settings.verbose.then_some(VERBOSE_LOG);
        plan.total = Some(capture.launches).filter(|&launches| launches > 0);
        plan.relaunch = pattern(&settings.relaunch);
        plan.relaunches = settings.relaunches;
        // A tool that repeats by itself must not be repeated as well.
        plan.repeat = if settings.passes_repeat_on() { 1 } else { settings.repeat.get() };

        let invocation = Invocation::new(settings, &capture, &playback)?;
        if invocation.sync != settings.sync {
            case.finding.note(
                "The archive has a captured graph, inside which HIP refuses a sync. The replay \
                 waited after each launch, and not after each event.",
            );
        }
        if invocation.sync == Sync::Event {
            plan.remarks.push("the replay waited after every event".to_owned());
        }
        match (&playback.container, &emulator) {
            (None, Some(emulator)) => {
                invocation.run_here(&[], &mut plan)?;
                emulator::run_under(emulator, &mut plan);
                emulator::disclose(emulator, &mut case.finding);
            }
            (Some(_), Some(_)) => {
                return Err(Stop::fail(
                    "an emulator cannot serve a replay in a container; pass `--replay emulator`, or unset HRR_DOCKER_IMAGE",
                ));
            }
            (_, None) if settings.require_emulator => {
                return Err(Stop::fail(
                    "no selector chose an emulator; add the stage `amd/most-free` with `emulator = true`",
                ));
            }
            (None, None) => invocation.run_here(&devices, &mut plan)?,
            (Some(inside), None) => {
                container::run_in(inside, invocation, &devices, &mut plan)?;
                container::disclose(inside, &mut case.finding);
            }
        }
        Ok(plan)
    }
}

/// Playback would wait on a FIFO, and upload to the GPU whatever a link leads to.
fn refuse_foreign_files(capture: &Capture) -> Result<()> {
    let archive = capture.format_version.and_then(|_| Archive::open(&capture.path).ok());
    let mut processes = archive.iter().flat_map(Archive::processes);
    let checked = processes.try_for_each(|process| process.check_members());
    checked.map_err(|error| error.map_paths(Unpack::original)).map_err(|error| Stop::Block {
        class: FaultClass::ARCHIVE_UNUSABLE,
        owner: Owner::Replay,
        reason: format!("Playback would read what is no part of the archive: {error}."),
        fix: "Put the real file in its place, or ask for a copy of the archive with no links."
            .to_owned(),
    })
}

fn refuse_gap(capture: &Capture) -> Result<()> {
    capture.sequence_gap.map_or(Ok(()), |seq| {
        Err(Stop::Block {
            class: FaultClass::ARCHIVE_UNUSABLE,
            owner: Owner::Replay,
            reason: format!("The archive has a gap in its sequence ids at {seq}, and playback would wait there for ever."),
            fix: "Copy the archive again from where it was made, or make a new capture.".to_owned(),
        })
    })
}
