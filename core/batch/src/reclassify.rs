//! Judges a stored batch again.

use std::path::Path;

use hrr_pipe_runner::files::WorkDir;
use hrr_pipe_runner::journal::StoredRun;
use hrr_pipe_runner::{Error, Observer, Session};
use hrr_pipe_sdk::{BatchEntry, Finding, OsText, text};

use crate::folder::{Folder, UNFINISHED};
use crate::pool;
use crate::progress::Progress;
use crate::report::BatchReport;

/// New findings for every input of the folder. The observer is told each verdict that changed.
pub fn batch(
    folder: &Folder,
    session: &mut Session,
    baseline: Option<Vec<BatchEntry>>,
    work_dir: &WorkDir,
    observer: &dyn Observer,
    progress: &mut dyn Progress,
) -> Result<BatchReport, Error> {
    let judge = |session: &mut Session, input: &OsText, _: &dyn Observer| {
        judge_entry(session, folder, input, work_dir)
    };
    let judged = pool::map(folder.inputs(), session, judge, progress)?;
    let (entries, changes): (Vec<_>, Vec<_>) = judged.into_iter().unzip();
    for (entry, change) in entries.iter().zip(&changes) {
        change.iter().for_each(|change| observer.status(&format!("{}: {change}", entry.archive)));
    }
    let changed = changes.iter().flatten().count();
    let all = text::counted(entries.len() as u64, "verdict", "verdicts");
    observer.status(&format!("{changed} of {all} changed"));
    BatchReport::group(session.pipeline(), entries, baseline)
}

/// The new entry, and how its verdict changed. A run that cannot be read spoils only itself.
fn judge_entry(
    session: &mut Session,
    folder: &Folder,
    input: &Path,
    work_dir: &WorkDir,
) -> Result<(BatchEntry, Option<String>), Error> {
    let (archive, run) = (input.display().to_string(), folder.run_of(input));
    let old = folder.entry(input);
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
