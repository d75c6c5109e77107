//! Judges a stored batch again.

use hrr_pipe_runner::files::WorkDir;
use hrr_pipe_runner::journal::StoredRun;
use hrr_pipe_runner::{Error, Observer, Session};
use hrr_pipe_sdk::{BatchEntry, Finding, text};

use crate::folder::{Folder, UNFINISHED};
use crate::job::Job;
use crate::pool;
use crate::progress::Progress;
use crate::report::{Baseline, BatchReport};
use crate::spool::Spool;

/// New findings for every job of the folder. The observer is told each verdict that changed.
pub fn batch(
    folder: &Folder,
    session: &mut Session,
    baseline: Option<Baseline>,
    work_dir: &WorkDir,
    observer: &dyn Observer,
    progress: &mut dyn Progress,
) -> Result<BatchReport, Error> {
    let spool = Spool::new(work_dir.path().unwrap_or(&std::env::temp_dir()));
    let judge = |session: &mut Session, job: &Job, _: &dyn Observer| {
        let (entry, change) = judge_entry(session, folder, job, work_dir)?;
        Ok((spool.keep(entry), change))
    };
    let judged = pool::map(folder.jobs(), session, judge, observer, progress)?;
    let (kept, changes): (_, Vec<_>) = judged.into_iter().unzip();
    for (job, change) in folder.jobs().iter().zip(&changes) {
        change.iter().for_each(|change| observer.status(&format!("{}: {change}", job.path)));
    }
    let changed = changes.iter().flatten().count();
    let all = text::counted(changes.len() as u64, "verdict", "verdicts");
    observer.status(&format!("{changed} of {all} changed"));
    BatchReport::group(session.pipeline(), folder, spool, kept, baseline)
}

/// The new entry, and how its verdict changed. A run that cannot be read spoils only itself.
fn judge_entry(
    session: &mut Session,
    folder: &Folder,
    job: &Job,
    work_dir: &WorkDir,
) -> Result<(BatchEntry, Option<String>), Error> {
    let (archive, run) = (job.path.to_string(), folder.run_of(&job.path));
    let old = folder.result(job).map(|result| result.into_entry(&job.path));
    let judged = match &old {
        // It could not be opened, and what an earlier batch stored is of another archive.
        Some(BatchEntry { error: Some(why), finding, .. }) if *finding == Finding::default() => {
            Err(Error::Failed(why.clone()))
        }
        None => Err(Error::Failed(UNFINISHED.to_owned())),
        Some(_) => StoredRun::open(&run).and_then(|stored| session.reclassify(&stored, work_dir)),
    };
    match judged {
        Ok(run) => {
            let change = change(old.as_ref().map(|old| &old.finding), &run.finding);
            let mut entry = BatchEntry::new(archive, run.finding);
            entry.error = Some(run.failures.join("; ")).filter(|why| !why.is_empty());
            Ok((entry, change))
        }
        Err(Error::Failed(why)) => Ok((BatchEntry::failed(archive, why), None)),
        Err(other) => Err(other),
    }
}

/// `old -> new`, if the verdict differs.
pub fn change(old: Option<&Finding>, new: &Finding) -> Option<String> {
    let (old, new) = (old.map_or("no verdict".to_owned(), verdict), verdict(new));
    (old != new).then(|| format!("{old} -> {new}"))
}

fn verdict(finding: &Finding) -> String {
    let kernel = finding.readable_kernel();
    let place = kernel.map(|kernel| format!(" in {kernel}")).unwrap_or_default();
    format!("{} {}{place} (owner: {})", finding.outcome, finding.fault_class, finding.owner)
}
