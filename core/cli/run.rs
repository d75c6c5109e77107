//! `hrr-pipe run`: the main job.

use std::path::PathBuf;

use hrr_pipe_host::PipelineName;
use hrr_pipe_runner::{Completed, Request};
use hrr_pipe_sdk::{Outcome, Owner, Role};

use crate::exit::{Error, Status};
use crate::flags::{InputFlags, ReplayFlags};
use crate::job::Job;
use crate::output::OutputFlags;
use crate::progress::REPORTER;

#[derive(clap::Args)]
#[command(override_usage = "hrr-pipe run <PIPELINE> [ARCHIVE] [OPTIONS]")]
#[command(allow_negative_numbers = true)]
pub struct Run {
    /// A pipeline file, or a name such as default.toml or offline.toml
    pipeline: PathBuf,
    /// A capture root, one pid-* folder, an events.bin, or a tar or zip of a capture
    #[arg(group = "subject")]
    archive: Option<PathBuf>,
    /// A saved log, in place of a replay; - is stdin. Repeatable
    #[arg(long = "log", value_name = "FILE", group = "subject", conflicts_with = "repeat")]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    replays: ReplayFlags,
    #[command(flatten)]
    output: OutputFlags,
    /// Make the exit status tell the verdict: 0 pass, 10 the workload failed, 77 no GPU, 11 other
    #[arg(long)]
    check: bool,
}

impl Run {
    pub fn run(self) -> Result<Status, Error> {
        let request = self.input.request(self.archive, self.logs);
        let request = Request { no_replay: self.replays.how.no_replay, ..request };
        let pipeline = PipelineName::Typed(self.pipeline);
        let job = Job::prepare(pipeline, self.replays.overrides(), request, self.output)?;
        let run = job.finish(&REPORTER)?;
        Ok(if self.check { verdict_status(&run) } else { Status::OK })
    }
}

fn verdict_status(Completed { finding, skipped, .. }: &Completed) -> Status {
    match finding.outcome {
        Outcome::Pass if finding.matches_workload != Some(false) => Status::OK,
        outcome if outcome.is_failure() && finding.owner == Owner::Workload => {
            Status::WORKLOAD_FAILED
        }
        Outcome::Unknown if skipped.iter().any(|(role, _)| *role == Role::Select) => Status::NO_GPU,
        _ => Status::NOT_A_PASS,
    }
}
