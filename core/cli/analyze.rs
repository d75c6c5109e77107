//! `hrr-pipe analyze`: `run`, with the flags of AMD's `analyze_replay_finding.py`.

use std::path::PathBuf;

use hrr_pipe_host::PipelineName;
use hrr_pipe_runner::Request;

use crate::exit::{Error, Status};
use crate::flags::{InputFlags, SetFlags};
use crate::job::Job;
use crate::output::OutputFlags;
use crate::progress::REPORTER;

#[derive(clap::Args)]
pub struct Analyze {
    /// A saved log, or the output of `hrr-playback --info`; - is stdin. Repeatable
    #[arg(long = "log", value_name = "FILE", group = "subject")]
    logs: Vec<PathBuf>,
    /// The archive that the logs are of: a folder, a tar or a zip
    #[arg(long, value_name = "PATH", group = "subject")]
    archive: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    /// Accepted and not needed: hrr-pipe reads the archive itself
    #[arg(long, value_name = "PATH")]
    hrr_playback: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
    /// The pipeline to use [default: offline.toml]
    #[arg(long)]
    pipeline: Option<PathBuf>,
    #[command(flatten)]
    sets: SetFlags,
}

impl Analyze {
    pub fn run(self) -> Result<Status, Error> {
        let request = self.input.request(self.archive, self.logs);
        let request = Request { no_replay: true, allow_missing_logs: true, ..request };
        let pipeline = PipelineName::typed_or(self.pipeline, "offline.toml");
        Job::prepare(pipeline, self.sets.all, request, self.output.like_the_scripts())?
            .finish(&REPORTER)?;
        Ok(Status::OK)
    }
}
