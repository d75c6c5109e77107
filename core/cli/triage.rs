//! `hrr-pipe triage`: `run`, with the flags, files and statuses of AMD's `triage_archive.sh`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use hrr_pipe_host::{Override, PipelineName, Target};
use hrr_pipe_runner::{Completed, Observer, Request, files};
use hrr_pipe_sdk::{FaultClass, Input, Role};

use crate::console;
use crate::exit::{Error, Status};
use crate::flags::{self, Mode, ModeFlags, SetFlags};
use crate::job::Job;
use crate::output::OutputFlags;
use crate::progress::Reporter;

const REPORTER: Reporter = Reporter("[triage] ");

/// The names of the log and the finding that go in the work directory itself, for `clean`.
pub const FILES: &str =
    r"(?s)^(hrr-replay-.*-\d{8}T\d{6}Z-\d+\.log|.*-\d{8}T\d{6}Z-\d+\.finding\.[\w-]+)$";

/// The settings that are on by default here, as in the script, and off in `run`.
const SCRIPT_DEFAULTS: [(Role, &str); 3] =
    [(Role::Preflight, "confirm-versions"), (Role::Discover, "build"), (Role::Discover, "sudo")];

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Triage {
    /// A pid-* directory or a capture's root, or a tar or zip of one
    #[arg(long, value_name = "PATH")]
    archive: PathBuf,
    #[command(flatten)]
    replay: ModeFlags,
    #[command(flatten)]
    output: OutputFlags,
    /// The pipeline to use [default: default.toml]
    #[arg(long)]
    pipeline: Option<PathBuf>,
    #[command(flatten)]
    sets: SetFlags,
}

impl Triage {
    pub fn run(self) -> Result<Status, Error> {
        let archive = self.archive.canonicalize().or_else(|error| match error.kind() {
            // The path goes on inside a packed file.
            std::io::ErrorKind::NotADirectory => std::path::absolute(&self.archive),
            _ => Err(error),
        });
        let archive = archive.map_err(|error| {
            Error::failed(format!("archive not found: {} ({error})", self.archive.display()))
        })?;
        let defaults = SCRIPT_DEFAULTS.map(|(role, key)| Override {
            target: Target::Default(role),
            ..flags::flag("triage", role, key, true)
        });
        let overrides = [defaults.to_vec(), self.replay.overrides(), self.sets.all].concat();
        let input = Some(Input::new(&archive));
        let request = Request { input, no_replay: self.replay.no_replay, ..Request::default() };
        let (file, format) = (self.output.output.last().cloned(), self.output.format.clone());
        let pipeline = PipelineName::typed_or(self.pipeline, "default.toml");
        let output = self.output.like_the_scripts();
        let mut job =
            Job::prepare(pipeline, overrides, request, output).map_err(with_script_status)?;

        let name = archive.file_name().unwrap_or_default().display();
        let stem = format!("{name}-{}-{}", files::stamp(), std::process::id());
        let finding = match file {
            Some(path) => path,
            None => {
                let ending =
                    format.filter(|format| format != "markdown").unwrap_or("md".to_owned());
                job.save_in_work_dir(&format!("{stem}.finding.{ending}"))?
            }
        };
        let mode = self.replay.mode.unwrap_or(Mode::Auto);
        let shown = if self.replay.no_replay { "skip".to_owned() } else { mode.name() };
        REPORTER.status(&format!("archive={} replay={shown}", archive.display()));

        let run = job.finish(&REPORTER)?;
        link_deciding_log(&run, &stem);
        REPORTER.status(&format!("finding={}", finding.display()));
        script_status(&run, mode)
    }
}

/// The script's status 2 means a version difference or a bad `--format`, so no other error has it.
fn with_script_status(mut error: Error) -> Error {
    if error.status == Status::USAGE && !error.lines.iter().any(|line| line.starts_with("--format"))
    {
        error.status = Status::FAILED;
    }
    error
}

/// Gives the deciding log the script's name too, in the work directory itself.
fn link_deciding_log(Completed { finding, .. }: &Completed, stem: &str) {
    let deciding = finding.attempts.iter().find(|attempt| finding.sources.contains(&attempt.log));
    let Some(log) = deciding.map(|attempt| Path::new(&attempt.log)) else { return };
    let Some(work_dir) = log.ancestors().nth(2) else { return };
    let name = work_dir.join(format!("hrr-replay-{stem}.log"));
    if let Err(error) =
        std::fs::hard_link(log, &name).or_else(|_| std::fs::copy(log, &name).map(drop))
    {
        tracing::warn!("cannot write {}: {error}", name.display());
    }
}

/// The script fails on a preflight block, and on a missing playback where it would have replayed.
fn script_status(run: &Completed, mode: Mode) -> Result<Status, Error> {
    let skipped =
        |role| run.skipped.iter().find(|(skipper, _)| *skipper == role).map(|(_, why)| why);
    let no_gpu = skipped(Role::Select);
    let no_playback = skipped(Role::Discover).filter(|_| no_gpu.is_none() || mode != Mode::Auto);
    let by_preflight = [FaultClass::ARCH_MISMATCH, FaultClass::REPLAY_BLOCKED];
    let block =
        run.blocks.iter().find(|(class, _)| by_preflight.contains(class)).map(|(_, why)| why);
    if let Some(why) = no_playback.or(block) {
        return Err(Error::failed(why));
    }
    if let Some(why) = no_gpu.filter(|_| mode != Mode::Auto) {
        console::say(&format!("error: {why}"));
    }
    Ok(Status::OK)
}

/// The script prints its help on stderr, and has its own words and status for bad usage.
pub fn explain_usage(usage: &clap::Error) -> Status {
    let context = |kind| usage.get(kind).map(ToString::to_string).unwrap_or_default();
    let argument = context(ContextKind::InvalidArg);
    let line = match usage.kind() {
        ErrorKind::UnknownArgument => format!("unknown arg: {argument}"),
        ErrorKind::MissingRequiredArgument => "--archive required".to_owned(),
        ErrorKind::InvalidValue if context(ContextKind::InvalidValue).is_empty() => {
            format!("{} needs a value", argument.split(' ').next().unwrap_or_default())
        }
        kind => {
            let _ = write!(std::io::stderr(), "{}", usage.render());
            return if kind == ErrorKind::DisplayHelp { Status::OK } else { Status::FAILED };
        }
    };
    console::report(Error::failed(format!("{line}; see `hrr-pipe triage --help`")))
}
