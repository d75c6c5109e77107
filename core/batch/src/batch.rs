//! A batch, from the lock on its folder to its reports.

use std::path::{Path, PathBuf};

use hrr_pipe_runner::files::WorkDir;
use hrr_pipe_runner::report::{has_format, render};
use hrr_pipe_runner::{Completed, Error, Observer, Session, check_interrupt};
use hrr_pipe_sdk::{BatchEntry, OsText, text};

use crate::find::Found;
use crate::folder::{Claim, Folder};
use crate::progress::Progress;
use crate::report::BatchReport;
use crate::slurm::Cluster;
use crate::{pool, triage};

/// The files that sum a batch up, each with its format.
const SUMMARIES: [(&str, &str); 2] = [("batch.json", "json"), ("index.html", "html")];

/// Each input's own report is in the first of these formats that the pipeline has.
const PAGES: [(&str, &str); 2] = [("finding.html", "html"), ("finding.md", "markdown")];

/// A batch that has its folder to itself.
pub struct BatchRun {
    /// The pipeline that finds what is left to do, and renders the reports.
    pub session: Session,
    folder: Folder,
    no_replay: bool,
    _claim: Claim,
}

impl BatchRun {
    /// Makes the folder `out`, or resumes the batch in it.
    pub fn claim(found: Found, out: &Path) -> Result<Self, Error> {
        let Found { session, inputs, no_replay } = found;
        let reports = SUMMARIES.map(|(name, _)| name);
        let (folder, _claim) = Folder::claim(out, inputs, &reports, session.protected())?;
        Ok(Self { session, folder, no_replay, _claim })
    }

    /// The summaries that [`report`](Self::report) may write, each with its format.
    pub fn summaries(&self) -> impl Iterator<Item = (PathBuf, &'static str)> {
        SUMMARIES.into_iter().map(|(name, format)| (self.folder.path().join(name), format))
    }

    /// Does what is left to do, here or on a cluster, and returns an entry for each input.
    pub fn triage(
        &mut self,
        cluster: Option<&Cluster>,
        work_dir: &WorkDir,
        observer: &dyn Observer,
        progress: &mut dyn Progress,
    ) -> Result<Vec<BatchEntry>, Error> {
        let (folder, session, no_replay) = (&self.folder, &mut self.session, self.no_replay);
        let mut to_do = folder.inputs().to_vec();
        to_do.retain(|input| !triage::is_done(folder, session, input, no_replay));
        let archives = text::counted(folder.inputs().len() as u64, "archive", "archives");
        observer.status(&match folder.inputs().len() - to_do.len() {
            0 => format!("{archives} to do"),
            done => format!("{archives}: {done} done already, {} to do", to_do.len()),
        });

        let one = |session: &mut Session, input: &OsText, observer: &dyn Observer| {
            triage::triage(folder, session, input, no_replay, work_dir, observer)
        };
        let entries = match cluster {
            Some(cluster) => cluster.triage(folder, session, &to_do, no_replay, observer, progress),
            None => pool::map(&to_do, session, one, progress).map(|_| folder.entries()),
        };
        entries.inspect_err(|_| {
            observer.status("finished results are kept; the same command goes on from here");
        })
    }

    /// Groups the entries, and writes the pages and the summaries. The second value tells whether
    /// those were written: the report is worth showing even if they were not.
    pub fn report(
        &mut self,
        mut entries: Vec<BatchEntry>,
        baseline: Option<Vec<BatchEntry>>,
        observer: &dyn Observer,
    ) -> Result<(BatchReport, Result<(), Error>), Error> {
        let written = self.write_pages(&mut entries);
        let mut report = BatchReport::group(self.session.pipeline(), entries, baseline)?;
        let written = written.and_then(|()| self.write_summaries(&mut report, observer));
        Ok((report, written))
    }

    fn write_pages(&mut self, entries: &mut [BatchEntry]) -> Result<(), Error> {
        let pipeline = self.session.pipeline();
        let page = PAGES.into_iter().find(|(_, format)| has_format::<Completed>(pipeline, format));
        let Some((name, format)) = page else { return Ok(()) };
        for (input, entry) in self.folder.inputs().iter().zip(entries) {
            let has_finding = entry.error.is_none() || !entry.finding.sources.is_empty();
            if has_finding {
                let page = format!("{}/{name}", Folder::run_name(input));
                let mut run = Completed::from(entry.finding.clone());
                self.folder.write_report(&page, &render(pipeline, &mut run, format)?)?;
                entry.page = Some(page);
                entry.error = entry.error.take().or(run.failures.pop());
                check_interrupt()?;
            }
        }
        Ok(())
    }

    fn write_summaries(
        &mut self,
        report: &mut BatchReport,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let (pipeline, mut shown) = (self.session.pipeline(), self.folder.path().to_owned());
        for (name, format) in SUMMARIES {
            if has_format::<BatchReport>(pipeline, format) {
                self.folder.write_report(name, &render(pipeline, report, format)?)?;
                shown = self.folder.path().join(name);
            }
        }
        observer.status(&format!("the results are in {}", shown.display()));
        Ok(())
    }
}
