//! Decides whether a replay on this machine would mean anything, before a GPU is spent on it.
//!
//! A check is skipped when either side is unknown. What would make the replay fail for reasons of
//! its own blocks it. What merely might is a note.

use hrr_pipe_analysis::{Lookup, playback};
use hrr_pipe_sdk::{
    Capture, Case, Devices, FaultClass, Finding, Playback, Preflight, Result, Slot, Stage, Stop,
    register, text, tracing,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const OVERRIDE: &str = "`HRR_SKIP_COMPAT=1` replays regardless.";

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct Checks {
    /// Check nothing.
    skip: bool,
    /// Block another architecture even on a GPU that the user named.
    strict_arch: bool,
    /// Block a HIP or comgr version that differs from the capture's.
    strict_version: bool,
    /// Ask before going on with such a version, as `triage` does.
    confirm_versions: bool,
    /// Take the answer to be yes.
    accept_versions: bool,
}

impl Stage for Checks {
    const NAME: &str = "hrr/preflight";
    const ABOUT: &str = "Checks the format, GPUs, memory and versions here against the capture's";
    const NEEDS: &[&str] = &[Capture::NAME];
    const USES: &[&str] = &[Playback::NAME, Devices::NAME];
    const ENV: &[(&str, &str)] = &[
        ("HRR_SKIP_COMPAT", "skip"),
        ("HRR_STRICT_ARCH", "strict-arch"),
        ("HRR_STRICT_VERSION", "strict-version"),
        ("HRR_CONTINUE", "accept-versions"),
    ];
    type Settings = Self;

    fn new(settings: Self) -> Result<Self> {
        Ok(settings)
    }
}

register!(Checks as preflight);

impl Preflight for Checks {
    fn check(&mut self, case: &mut Case) -> Result<()> {
        let (capture, finding) = (case.slots.need::<Capture>()?, &mut case.finding);
        if self.skip {
            finding.note("Preflight was skipped, so this machine may not suit the capture.");
            return Ok(());
        }
        let playback = case.slots.get::<Playback>()?.unwrap_or_default();
        format(&capture, &playback, finding)?;
        arguments(&capture)?;
        if let Some(devices) = case.slots.get::<Devices>()? {
            self.architecture(&capture, &devices, finding)?;
            count(&capture, &devices, finding)?;
            memory(&capture, &devices, finding)?;
        }
        self.versions(&capture, &playback, finding)?;
        warn_of_departures(&capture);
        Ok(())
    }
}

fn arguments(capture: &Capture) -> Result<()> {
    if !capture.metadata_only {
        return Ok(());
    }
    Err(Stop::block(
        FaultClass::ARCHIVE_UNUSABLE,
        "The capture is metadata-only: it holds no bytes of its kernels' arguments, so a replay \
         would run them on nothing.",
        "Capture the program again, with its data.",
    ))
}

/// A replay can take hours, so what it cannot repeat is said first. The finding says it again.
fn warn_of_departures(capture: &Capture) {
    let pointers = Lookup::of(capture).ok().flatten().and_then(|lookup| {
        playback::Playback::of(capture.format_version).unmapped_pointers(&lookup).ok()
    });
    for warning in capture.replay_caveats.iter().chain(pointers.iter().flatten()) {
        tracing::warn!("{warning}");
    }
}

fn format(capture: &Capture, playback: &Playback, finding: &mut Finding) -> Result<()> {
    let differing =
        capture.format_version.zip(playback.format_version).filter(|(file, reader)| file != reader);
    let Some((file, reader)) = differing else { return Ok(()) };
    finding.reader_format_version = Some(reader);
    Err(Stop::block(
        FaultClass::VERSION_MISMATCH,
        format!(
            "The archive has wire version {file}, and {} reads only version {reader}.",
            playback.program
        ),
        format!(
            "Set `HRR_PLAYBACK` to a build that reads version {file}: the one from the ROCm that made the capture."
        ),
    ))
}

fn count(capture: &Capture, devices: &Devices, finding: &mut Finding) -> Result<()> {
    let (needed, chosen) = (capture.gpus_needed(), devices.candidates.len());
    if chosen < needed {
        let use_of_gpus = match capture.highest_ordinal {
            Some(named) if named as usize + 1 == needed => {
                format!("names device {named} in a call")
            }
            _ => format!("worked on devices {:?}", capture.devices_used),
        };
        return Err(Stop::block(
            FaultClass::REPLAY_BLOCKED,
            format!(
                "The process {use_of_gpus}, which takes {needed} GPUs, and the selector gave {chosen}."
            ),
            format!("Make {needed} GPUs available to the selector. {OVERRIDE}"),
        ));
    }
    if let [_, .., last] = capture.devices_used[..]
        && last as usize >= chosen
    {
        finding.note(format!(
            "With {chosen} GPUs, the recorded device {last} is replayed on device 0."
        ));
    }
    Ok(())
}

fn memory(capture: &Capture, devices: &Devices, finding: &mut Finding) -> Result<()> {
    let Some(peak) = capture.peak_bytes else { return Ok(()) };
    // A card that only holds an ordinal's place needs no room.
    let place = |&ordinal: &u32| {
        Some(ordinal as usize).filter(|&at| at < devices.candidates.len()).unwrap_or(0)
    };
    let used = capture.devices_used.iter().map(place).filter_map(|at| devices.candidates.get(at));
    for device in used.filter(|device| device.free_bytes.is_some_and(|free| free < peak)) {
        let reason = format!(
            "The capture held {} at its peak, which is more than is free on {device}.",
            text::bytes(peak)
        );
        if !device.free_is_estimate {
            let fix = format!("Free that GPU's memory, or use a larger one. {OVERRIDE}");
            return Err(Stop::block(FaultClass::REPLAY_BLOCKED, reason, fix));
        }
        finding.note(reason);
    }
    Ok(())
}

impl Checks {
    fn architecture(
        &self,
        capture: &Capture,
        devices: &Devices,
        finding: &mut Finding,
    ) -> Result<()> {
        let Some(target) = capture.target() else {
            finding
                .note("The capture does not name its architecture, so the GPU may be of another.");
            return Ok(());
        };
        for device in &devices.candidates {
            let Some(other) = device.architecture.as_ref().filter(|other| **other != target) else {
                continue;
            };
            let reason = format!(
                "The capture was made on {target}, and the GPU {} is a {other}.",
                device.name
            );
            if self.strict_arch || !devices.named {
                let regardless = if self.strict_arch { "unset `HRR_STRICT_ARCH` and " } else { "" };
                let fix = format!(
                    "Replay on a {target}, or {regardless}name a GPU with `--gpu N` to try it regardless."
                );
                return Err(Stop::block(FaultClass::ARCH_MISMATCH, reason, fix));
            }
            finding.note(format!(
                "{reason} It was used because it was named, and a failure may come of that."
            ));
        }
        Ok(())
    }

    fn versions(
        &self,
        capture: &Capture,
        playback: &Playback,
        finding: &mut Finding,
    ) -> Result<()> {
        let pairs = [
            ("HIP", &capture.hip_version, &playback.hip_version),
            ("comgr", &capture.comgr_version, &playback.comgr_version),
        ];
        let differences: Vec<_> = pairs
            .into_iter()
            .filter_map(|(name, then, now)| Some((name, then.as_deref()?, now.as_deref()?)))
            .filter(|(_, then, now)| release(then) != release(now))
            .map(|(name, then, now)| format!("{name} was {then} at capture and is {now} here"))
            .collect();
        if differences.is_empty() {
            return Ok(());
        }
        let reason = format!("Version mismatch: {}.", differences.join("; "));
        if self.strict_version {
            let fix = "Replay with the capture's ROCm, as in its container image, or unset `HRR_STRICT_VERSION`.";
            return Err(Stop::block(FaultClass::REPLAY_BLOCKED, reason, fix));
        }
        finding.note(format!("{reason} A failure may come of that."));
        if self.confirm_versions && !self.accept_versions {
            return Err(Stop::Confirm {
                reason: format!("{reason} Set HRR_CONTINUE=1 to accept that unasked."),
            });
        }
        Ok(())
    }
}

/// A version without the commit that some builds append.
fn release(version: &str) -> &str {
    version.trim().split('-').next().unwrap_or_default()
}
