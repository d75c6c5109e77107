//! Runs a plan's command to its end, within the plan's bounds.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use hrr_pipe_sdk::{Ending, Plan};
use hrr_pipe_supervise::interrupt::{self, SIGINT, SIGKILL, SIGTERM};
use hrr_pipe_supervise::{Event, Options, Stream};

use super::watch::Watch;
use crate::observer::Observer;

/// A longer gap between two polls of the child means that we were suspended or held up, and the
/// child with us. That time is not counted against it.
const LONGEST_TICK: Duration = Duration::from_secs(1);

/// A scheduler signals a job's processes one by one, and may reach the child first.
const SIGNAL_DELAY: Duration = Duration::from_secs(3);

/// Returns how the child ended.
pub(super) fn run(
    plan: &Plan,
    work_dir: &Path,
    mut output: impl FnMut(&[u8]) -> Result<(), String>,
    watch: &mut Watch,
    observer: &dyn Observer,
) -> Result<Ending, String> {
    let mut child = spawn(plan, work_dir).map_err(|error| error.to_string())?;
    let (mut stopped_for, mut last_poll) = (None, Instant::now());
    let status = loop {
        watch.add_time(
            std::mem::replace(&mut last_poll, Instant::now()).elapsed().min(LONGEST_TICK),
        );
        match child.next().map_err(|error| format!("cannot read its output: {error}"))? {
            Event::Output(chunk) => {
                watch.read(chunk);
                output(chunk)?;
                if let Some((done, total)) = watch.done.zip(plan.total) {
                    observer.progress(done, total);
                }
            }
            Event::Quiet => {}
            Event::Ended(status) => break status,
        }
        if stopped_for.is_none() && !child.has_ended() {
            let relaunch = watch.wants_relaunch.then_some(Ending::Relaunched);
            stopped_for = interrupted().or(relaunch).or_else(|| watch.overdue());
            match (stopped_for, watch.reminder()) {
                (Some(_), _) => child.stop(),
                (None, Some(reminder)) => observer.status(&reminder),
                (None, None) => {}
            }
        }
    };
    if status.is_none() {
        tracing::warn!(
            "the replay survived SIGKILL, so it is stuck in a driver; the GPU may need a reset"
        );
    }
    // A scheduler signals the child along with us, and that is neither a crash nor a hang.
    let ending = ending_of(stopped_for, status, plan.relayed);
    if matches!(ending, Ending::Signalled { signal: SIGTERM | SIGKILL | SIGINT }) {
        let since = Instant::now();
        while interrupted().is_none() && since.elapsed() < SIGNAL_DELAY {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    Ok(interrupted().unwrap_or(ending))
}

fn interrupted() -> Option<Ending> {
    interrupt::pending().map(|signal| Ending::Interrupted { signal })
}

fn ending_of(stopped_for: Option<Ending>, status: Option<ExitStatus>, relayed: bool) -> Ending {
    let own = status.and_then(|status| match (status.code(), status.signal()) {
        (Some(status @ 129..=192), _) if relayed => {
            Some(Ending::Signalled { signal: status - 128 })
        }
        (Some(status), _) => Some(Ending::Exited { status }),
        (None, signal) => signal.map(|signal| Ending::Signalled { signal }),
    });
    match (stopped_for, own) {
        // It crashed before our signal reached it.
        (Some(Ending::Relaunched), Some(crash @ Ending::Signalled { signal }))
            if !matches!(signal, SIGTERM | SIGKILL) =>
        {
            crash
        }
        _ => stopped_for.or(own).unwrap_or(Ending::Other),
    }
}

fn spawn(plan: &Plan, work_dir: &Path) -> Result<Stream, hrr_pipe_supervise::Error> {
    let mut command = hrr_pipe_supervise::command(&plan.command);
    command.current_dir(work_dir);
    for (name, value) in &plan.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    tracing::info!("running {command:?}");
    let clean_up = plan.clean_up.iter().map(|word| word.as_os_str().to_owned()).collect();
    Stream::spawn(command, &Options { clean_up, core_limit: plan.core_limit })
}
