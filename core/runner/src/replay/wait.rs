//! Waits for GPUs that are locked, and says for whom.

use std::time::Duration;

use hrr_pipe_sdk::{Device, Devices, Result, Stop, text};
use hrr_pipe_supervise::interrupt;

use super::{holder, locks};
use crate::observer::Observer;

/// Returns when the locks could be taken, or on an interrupt. At the limit, the replay is skipped.
pub(super) fn until_free(devices: &Devices, observer: &dyn Observer) -> Result<()> {
    // Runs that look at the same moment see each other's probes as locks, so each has its own period.
    let period = Duration::from_millis(100 + u64::from(std::process::id() % 64));
    let wanted = text::counted(devices.wanted.max(1) as u64, "GPU", "GPUs");
    let mut told = None;
    while interrupt::pending().is_none() && locks::take(&mut devices.clone())?.is_none() {
        let theirs = |device| Some((device, locks::held_by_others(device)?));
        let (theirs, times): (Vec<_>, Vec<_>) =
            devices.candidates.iter().filter_map(theirs).unzip();
        // A GPU that we hold ourselves comes free within the bounds of its replay.
        if let Some(seconds) = devices.wait
            && !devices.candidates.iter().any(locks::is_ours)
            && times.iter().min().is_some_and(|time| time.as_secs() >= seconds)
        {
            return Err(Stop::skip(
                format!(
                    "The wait for {wanted} reached its limit of {seconds} s: {}.",
                    holders(&theirs)
                ),
                "Run again when a GPU is free, or with a larger `--gpu-wait`.",
            ));
        }
        if told.as_ref() != Some(&theirs) {
            match &theirs[..] {
                [] => observer.status(&format!("waiting for {wanted} that our own replays hold")),
                _ => observer.blocked(&format!("waiting for {wanted}: {}", holders(&theirs))),
            }
            told = Some(theirs);
        }
        std::thread::sleep(period);
    }
    Ok(())
}

fn holders(devices: &[&Device]) -> String {
    let clause = |device: &&Device| {
        Some(format!("{} is held by {}", device.name, holder::describe(device.lock.as_deref()?)))
    };
    devices.iter().filter_map(clause).collect::<Vec<_>>().join("; ")
}
