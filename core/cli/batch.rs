//! `hrr-pipe batch`: many archives, each replayed once, with their failures in groups.

use std::path::PathBuf;

use hrr_pipe_batch::{BatchReport, BatchRun, Found};
use hrr_pipe_host::PipelineName;
use hrr_pipe_runner::report;

use crate::exit::{Error, Status};
use crate::flags::{BaselineFlag, ReplayFlags};
use crate::output::{Output, OutputFlags};
use crate::progress::{BatchProgress, REPORTER};
use crate::setup;
use crate::slurm::SlurmFlags;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Batch {
    /// A pipeline file, or a name such as default.toml or offline.toml
    pipeline: PathBuf,
    /// Archives, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The folder for logs, findings and reports. Name it again to go on where a batch stopped
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    baseline: BaselineFlag,
    #[command(flatten)]
    replays: ReplayFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    slurm: SlurmFlags,
}

impl Batch {
    pub fn run(self) -> Result<Status, Error> {
        let mut found = Found::search(
            setup::installation(),
            PipelineName::Typed(self.pipeline),
            self.replays.overrides(),
            &self.paths,
            self.replays.how.no_replay,
        )?;
        let work_dir = setup::work_dir(found.session.protected())?;
        if let Some(format) = &self.output.format {
            report::check_format::<BatchReport>(found.session.pipeline(), format)?;
        }
        let cluster = self.slurm.cluster(&self.replays.how, found.session.pipeline())?;
        let baseline = self.baseline.read()?;
        // `-o` may name a file in the folder, which must then be there.
        let mut batch = BatchRun::claim(found, &self.out)?;
        let output = Output::check::<BatchReport>(self.output, &mut batch.session)?;
        for (summary, format) in batch.summaries() {
            output.refuse_to_replace_summary(&summary, format)?;
        }

        let entries =
            batch.triage(cluster.as_ref(), &work_dir, &REPORTER, &mut BatchProgress::new())?;
        let (mut report, written) = batch.report(entries, baseline, &REPORTER)?;
        let delivered = output.deliver(&mut batch.session, &mut report);
        written?;
        delivered.map(|()| Status::OK)
    }
}
