//! Slurm's client commands, and what they print.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use hrr_pipe_runner::Error;
use hrr_pipe_supervise::{self as supervise, Group, Options};

use super::state::TaskState;

const PROGRAMS: [&str; 3] = ["sbatch", "squeue", "scancel"];
/// The commands retry by themselves, and `sbatch` does so for up to two minutes.
const TIME_LIMIT: Duration = Duration::from_secs(180);
const CANCEL_LIMIT: Duration = Duration::from_secs(30);
/// Slurm's default for `MaxArraySize`.
const USUAL_ARRAY_SIZE: usize = 1001;
/// What the commands say when the controller may answer later.
const UNREACHABLE: [&str; 4] =
    ["Unable to contact slurm controller", "Socket timed out", "Zero Bytes were", "standby mode"];

/// Why a command gave no answer.
#[derive(Debug)]
pub(super) enum CommandError {
    /// The controller may or may not have heard the request.
    Unreachable(String),
    /// It said no.
    Refused(String),
    /// We were interrupted, or cannot run the command at all.
    Fatal(Error),
}

/// The tasks that Slurm remembers, by job name and then by index.
pub(super) type Queue = HashMap<String, HashMap<usize, TaskState>>;

/// Refuses a machine that lacks the commands.
pub fn check_installed() -> Result<(), Error> {
    match PROGRAMS.iter().find(|name| supervise::on_path(name).is_empty()) {
        Some(name) => Err(Error::Failed(format!(
            "`{name}` is not on PATH; run this where Slurm's commands are installed, \
             or leave out `--slurm`"
        ))),
        None => Ok(()),
    }
}

/// The most tasks that the site allows in one array. 0 means that it allows no arrays.
pub(super) fn max_array_size() -> Result<usize, CommandError> {
    let mut scontrol = command("scontrol");
    scontrol.args(["show", "config"]);
    match ask(scontrol) {
        Ok(config) => Ok(array_limit(&config)),
        Err(CommandError::Refused(_)) => Ok(USUAL_ARRAY_SIZE),
        Err(error) => Err(error),
    }
}

fn array_limit(config: &str) -> usize {
    let value = |name: &str| {
        let digits = config.split_once(name)?.1.trim_start_matches([' ', '=']);
        digits.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    let size: usize = value("MaxArraySize").unwrap_or(USUAL_ARRAY_SIZE);
    value("max_array_tasks").map_or(size, |tasks| size.min(tasks))
}

/// Submits a job without the variables in `withheld`, and returns its id.
pub(super) fn submit(arguments: &[OsString], withheld: &[&str]) -> Result<String, CommandError> {
    let mut sbatch = command("sbatch");
    for name in withheld.iter().chain(&["SBATCH_WAIT"]) {
        sbatch.env_remove(name);
    }
    sbatch.arg("--parsable").args(arguments);
    let printed = ask(sbatch)?;
    let id = printed.lines().last().and_then(|line| line.split(';').next());
    Ok(id.unwrap_or_default().trim().to_owned())
}

/// One request for all of these jobs. Asking by name, unlike by id, is no error once they are gone.
pub(super) fn queue(names: &[&str]) -> Result<Queue, CommandError> {
    let mut squeue = command("squeue");
    squeue.args(["--noheader", "--all", "--array", "--states=all", &own_jobs()]);
    squeue.arg(format!("--name={}", names.join(",")));
    squeue.arg("--Format=Name:|,ArrayTaskID:|,State:|,exit_code:|,Reason:");
    let mut queue = Queue::new();
    for (name, index, state) in ask(squeue)?.lines().filter_map(row) {
        queue.entry(name.to_owned()).or_default().insert(index, state);
    }
    Ok(queue)
}

fn row(line: &str) -> Option<(&str, usize, TaskState)> {
    let mut fields = line.splitn(5, '|').map(str::trim);
    let (name, index) = (fields.next()?, fields.next()?.parse().ok()?);
    Some((name, index, TaskState::new(fields.next()?, fields.next()?, fields.next()?)))
}

/// Whether the job is cancelled. Unlike the other commands, this one runs after an interrupt.
pub(super) fn cancel(name: &str) -> bool {
    let mut scancel = command("scancel");
    scancel.args([own_jobs(), format!("--name={name}")]);
    scancel.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let running = Group::spawn(scancel, &Options::default()).ok();
    let status = running.and_then(|mut scancel| scancel.wait(CANCEL_LIMIT).ok()?);
    status.is_some_and(|status| status.success())
}

fn own_jobs() -> String {
    format!("--user={}", rustix::process::getuid().as_raw())
}

fn command(name: &str) -> Command {
    let found = supervise::on_path(name).into_iter().next();
    let mut command = Command::new(found.unwrap_or_else(|| Path::new("/usr/bin").join(name)));
    // A user's standing filters would hide our jobs, which would then look finished.
    for (variable, _) in std::env::vars_os() {
        let text = variable.to_string_lossy();
        if name != "sbatch" && (text.starts_with("SQUEUE_") || text.starts_with("SCANCEL_")) {
            command.env_remove(&variable);
        }
    }
    // So would submitting to one cluster and asking another.
    command.envs(std::env::var_os("SBATCH_CLUSTERS").map(|cluster| ("SLURM_CLUSTERS", cluster)));
    command
}

fn ask(command: Command) -> Result<String, CommandError> {
    match supervise::output(command, &[], TIME_LIMIT, &Options::default()) {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) if UNREACHABLE.iter().any(|words| output.stderr.contains(words)) => {
            Err(CommandError::Unreachable(output.complaint()))
        }
        // A site's own reason comes before Slurm's general one.
        Ok(output) => {
            let lines: Vec<_> = output.stderr.lines().map(str::trim).take(5).collect();
            Err(CommandError::Refused(if lines.len() > 1 {
                lines.join("; ")
            } else {
                output.complaint()
            }))
        }
        Err(supervise::Error::Interrupted(signal)) => {
            Err(CommandError::Fatal(Error::Interrupted(signal)))
        }
        Err(error @ supervise::Error::TimedOut { .. }) => {
            Err(CommandError::Unreachable(error.to_string()))
        }
        Err(error) => Err(CommandError::Refused(error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_of_a_sites_two_limits_bounds_an_array() {
        let config = "MaxArraySize            = 4001\nMaxJobCount = 7\n";
        assert_eq!(array_limit(config), 4001);
        assert_eq!(array_limit(&format!("{config}SchedulerParameters = max_array_tasks=50,x")), 50);
        assert_eq!(array_limit("MaxArraySize = 0"), 0);
        assert_eq!(array_limit(""), USUAL_ARRAY_SIZE);
    }

    #[test]
    fn only_rows_of_single_tasks_are_read() {
        let (name, index, state) = row("hrr-pipe-x|12|PENDING|0|ReqNodeNotAvail, a|b").unwrap();
        assert_eq!((name, index, state.is_live()), ("hrr-pipe-x", 12, true));
        assert!(row("CLUSTER: other").is_none());
    }
}
