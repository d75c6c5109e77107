//! A batch, from the lock on its folder to its reports.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use hrr_pipe_host::Pipeline;
use hrr_pipe_runner::files::WorkDir;
use hrr_pipe_runner::report::{has_format, render};
use hrr_pipe_runner::{Completed, Error, Observer, Session, check_interrupt};
use hrr_pipe_sdk::{BatchEntry, OsText, text};

use crate::find::Found;
use crate::folder::{Claim, Folder, UNFINISHED};
use crate::job::Job;
use crate::progress::Progress;
use crate::report::{Baseline, BatchReport};
use crate::result::StoredResult;
use crate::slurm::Cluster;
use crate::spool::Spool;
use crate::{pool, share, triage};

/// The files that sum a batch up, each with its format.
const SUMMARIES: [(&str, &str); 2] = [("batch.json", "json"), ("index.html", "html")];

/// Each input's own report is in the first of these formats that the pipeline has.
const PAGES: [(&str, &str); 2] = [("finding.html", "html"), ("finding.md", "markdown")];

/// A batch that has its folder to itself.
pub struct BatchRun {
    /// The pipeline that finds what is left to do, and renders the reports.
    pub session: Session,
    /// Its folder.
    pub folder: Folder,
    no_replay: bool,
    /// Why a job's task left no result. What the job has on disk is then out of date.
    lost: HashMap<OsText, String>,
    _claim: Claim,
}

/// A batch that has been reported on.
pub struct Reported {
    /// It is worth showing even if the files were not written.
    pub report: BatchReport,
    /// For each job, whether a replay was skipped for lack of a GPU.
    pub had_no_gpu: Vec<bool>,
    /// Whether the pages and the summaries were written.
    pub written: Result<(), Error>,
}

impl BatchRun {
    /// Makes the folder `out`, or resumes the batch in it.
    pub fn claim(found: Found, out: &Path) -> Result<Self, Error> {
        let Found { session, jobs, no_replay } = found;
        let reports = SUMMARIES.map(|(name, _)| name);
        let (folder, _claim) = Folder::claim(out, jobs, &reports, session.protected())?;
        Ok(Self { session, folder, no_replay, lost: HashMap::new(), _claim })
    }

    /// The summaries that [`report`](Self::report) may write, each with its format.
    pub fn summaries(&self) -> impl Iterator<Item = (PathBuf, &'static str)> {
        SUMMARIES.into_iter().map(|(name, format)| (self.folder.path().join(name), format))
    }

    /// Gives the folder to a group, which can read none of it until [`share`](Self::share).
    pub fn set_group(&self, group: &str) -> Result<(), Error> {
        share::set_group(self.folder.path(), group)
    }

    /// Lets the folder's group read the batch, and those of these reports that lie in the folder.
    pub fn share<'a>(&self, reports: impl Iterator<Item = &'a Path>) -> Result<(), Error> {
        let inside =
            reports.filter(|path| path.starts_with(self.folder.path())).map(Path::to_owned);
        let ours = self.folder.state().chain(self.summaries().map(|(path, _)| path));
        share::open_up(self.folder.path(), ours.chain(inside))
    }

    /// Does what is left to do, here or on a cluster.
    pub fn triage(
        &mut self,
        cluster: Option<&Cluster>,
        work_dir: &WorkDir,
        observer: &dyn Observer,
        progress: &mut dyn Progress,
    ) -> Result<(), Error> {
        let (folder, session, no_replay) = (&self.folder, &mut self.session, self.no_replay);
        let mut to_do: Vec<_> = folder.jobs().iter().collect();
        to_do.retain(|job| !triage::is_done(folder, session, job, no_replay));
        let jobs = text::counted(folder.jobs().len() as u64, "job", "jobs");
        observer.status(&match folder.jobs().len() - to_do.len() {
            0 => format!("{jobs} to do"),
            done => format!("{jobs}: {done} done already, {} to do", to_do.len()),
        });

        // Logs alone take less time than a request to the cluster, and no GPU.
        let (here, there): (Vec<_>, Vec<_>) =
            to_do.into_iter().partition(|job| cluster.is_none() || job.logs_only);
        let one = |session: &mut Session, job: &&Job, observer: &dyn Observer| {
            triage::triage(folder, session, job, no_replay, work_dir, observer)
        };
        let lost = pool::map(&here, session, one, observer, progress).and_then(|_| match cluster {
            Some(cluster) => cluster.triage(folder, session, &there, no_replay, observer, progress),
            None => Ok(HashMap::new()),
        });
        self.lost = lost.inspect_err(|_| {
            observer.status("finished results are kept; the same command goes on from here");
        })?;
        Ok(())
    }

    /// Groups the results, and writes the pages and the summaries.
    pub fn report(
        &mut self,
        baseline: Option<Baseline>,
        observer: &dyn Observer,
    ) -> Result<Reported, Error> {
        let (folder, pipeline) = (&self.folder, self.session.pipeline());
        let page = PAGES.into_iter().find(|(_, format)| has_format::<Completed>(pipeline, format));
        let (spool, mut had_no_gpu, mut written) = (Spool::new(folder.path()), Vec::new(), Ok(()));
        let keep = |job: &Job| {
            let result = self.lost.remove(&job.path).map(StoredResult::failed);
            let result = result.or_else(|| folder.result(job));
            let result = result.unwrap_or(StoredResult::failed(UNFINISHED.into()));
            had_no_gpu.push(result.no_gpu);
            let mut entry = result.into_entry(&job.path);
            if let Some(page) = page.filter(|_| written.is_ok()) {
                written = write_page(folder, pipeline, job, &mut entry, page);
            }
            spool.keep(entry)
        };
        let kept = folder.jobs().iter().map(keep).unzip();
        let mut report = BatchReport::group(pipeline, folder, spool, kept, baseline)?;
        let written = written.and_then(|()| self.write_summaries(&mut report, observer));
        Ok(Reported { report, had_no_gpu, written })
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

fn write_page(
    folder: &Folder,
    pipeline: &mut Pipeline,
    job: &Job,
    entry: &mut BatchEntry,
    (name, format): (&str, &str),
) -> Result<(), Error> {
    let has_finding = entry.error.is_none() || !entry.finding.sources.is_empty();
    if has_finding {
        let page = format!("{}/{name}", Folder::run_name(&job.path));
        let mut run = Completed::from(entry.finding.clone());
        folder.write_report(&page, &render(pipeline, &mut run, format)?)?;
        entry.page = Some(page);
        entry.error = entry.error.take().or(run.failures.pop());
    }
    check_interrupt()
}
