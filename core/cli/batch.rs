//! `hrr-pipe batch`: many archives, each replayed once, with their failures in groups.

use std::path::PathBuf;

use hrr_pipe_runner::batch::{Folder, Found, pool};
use hrr_pipe_runner::files::Protected;
use hrr_pipe_runner::pipeline::Pipeline;
use hrr_pipe_runner::run::{Completed, Observer};
use hrr_pipe_sdk::{BatchEntry, text};

use crate::baseline::Baseline;
use crate::console::PERSON;
use crate::exit::{Error, Status};
use crate::outlet::{Delivery, Outlet};
use crate::run::{Mode, Replays};
use crate::setup::{self, Choice};
use crate::slurm::{Slurm, Submitted};
use crate::tally::Tally;

/// The files that sum a batch up, each with its format.
const SUMMARIES: [(&str, &str); 2] = [("batch.json", "json"), ("index.html", "html")];

/// Each archive's own report is in the first of these formats that the pipeline has.
const PAGES: [(&str, &str); 2] = [("finding.html", "html"), ("finding.md", "markdown")];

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
    baseline: Baseline,
    #[command(flatten)]
    replays: Replays,
    #[command(flatten)]
    delivery: Delivery,
    #[command(flatten)]
    slurm: Slurm,
}

impl Batch {
    pub fn run(self) -> Result<Status, Error> {
        let overrides = self.replays.overrides();
        let (choice, no_replay) = (Choice::Typed(&self.pipeline), self.replays.how.no_replay);
        let (mut host, mut protected) = (setup::host()?, Protected::default());
        if let Some(mut open) = setup::own_open_stage(&host) {
            // What it cannot read may be an input of the pipeline's own stage.
            for path in self.paths.chunks(1) {
                drop(Found::by(&mut open, path, &mut protected));
            }
        }
        let mut pipeline = setup::load_outside(choice, &overrides, &protected, &mut host)?;
        setup::warn_of_unloaded_plugins(&pipeline);
        if !no_replay {
            pipeline.check_for_replay()?;
        }
        let Found { inputs, warnings } = pipeline.find(&self.paths, &mut protected)?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let work_dir = setup::work_dir(&protected)?;
        let reports = SUMMARIES.map(|(name, _)| name);
        if let Some(format) = &self.delivery.format {
            pipeline.check_batch_format(format)?;
        }
        self.slurm.check()?;
        let baseline = self.baseline.read()?;
        // `-o` may name a file in the folder, which must then be there.
        let (folder, _claim) = Folder::claim(&self.out, inputs, &reports, &protected)?;
        let outlet =
            Outlet::check(self.delivery, &protected, |format| pipeline.check_batch_format(format))?;
        for (name, format) in SUMMARIES {
            outlet.spare_summary(&folder.path().join(name), format)?;
        }

        let mut to_do = folder.inputs().to_vec();
        to_do.retain(|input| !folder.is_done(&mut pipeline, input, no_replay));
        let archives = text::counted(folder.inputs().len() as u64, "archive", "archives");
        PERSON.status(&match folder.inputs().len() - to_do.len() {
            0 => format!("{archives} to do"),
            done => format!("{archives}: {done} done already, {} to do", to_do.len()),
        });
        let start = || setup::load_outside(choice, &overrides, &protected, &mut setup::host()?);
        let triage =
            |pipeline: &mut Pipeline, input: &hrr_pipe_sdk::OsText, quiet: &dyn Observer| {
                folder.triage(pipeline, input, no_replay, &work_dir, quiet).map(drop)
            };
        let entries = if self.slurm.wanted {
            let (name, loaded) = (&self.pipeline, &mut pipeline);
            let emulated = self.replays.how.mode == Some(Mode::Emulator);
            self.slurm.triage(
                Submitted { name, overrides: &overrides, loaded, no_replay, emulated },
                &folder,
                &to_do,
            )
        } else {
            let done = pool::each(&to_do, &start, triage, &mut Tally::new(to_do.len()));
            done.map(|()| folder.entries())
        };
        let mut entries = entries.inspect_err(|_| {
            PERSON.status("finished results are kept; the same command goes on from here");
        })?;

        let saved = write_pages(&mut pipeline, &folder, &mut entries);
        let batch = pipeline.group_batch(entries, baseline)?;
        let saved = saved.and_then(|()| write_summaries(&mut pipeline, &folder, &batch));
        let delivered = outlet.deliver_batch(&mut pipeline, &batch);
        saved.and(delivered).map(|()| Status::OK)
    }
}

fn write_pages(
    pipeline: &mut Pipeline,
    folder: &Folder,
    entries: &mut [BatchEntry],
) -> Result<(), Error> {
    let Some((name, format)) = PAGES.into_iter().find(|(_, format)| pipeline.has_format(format))
    else {
        return Ok(());
    };
    let has_finding =
        |entry: &BatchEntry| entry.error.is_none() || !entry.finding.sources.is_empty();
    for (input, entry) in folder.inputs().iter().zip(entries).filter(|(_, e)| has_finding(e)) {
        let page = format!("{}/{name}", Folder::run_name(input));
        let mut run = Completed::from(entry.finding.clone());
        folder.write_report(&page, &pipeline.render(&mut run, format))?;
        entry.page = Some(page);
        entry.error = entry.error.take().or(run.failures.pop());
        hrr_pipe_runner::check_interrupt()?;
    }
    Ok(())
}

fn write_summaries(
    pipeline: &mut Pipeline,
    folder: &Folder,
    batch: &hrr_pipe_sdk::Batch,
) -> Result<(), Error> {
    let mut shown = folder.path().to_owned();
    for (name, format) in SUMMARIES {
        if pipeline.has_batch_format(format) {
            folder.write_report(name, &pipeline.render_grouped(batch, format)?)?;
            shown = folder.path().join(name);
        }
    }
    PERSON.status(&format!("the results are in {}", shown.display()));
    Ok(())
}
