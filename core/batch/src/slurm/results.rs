//! Notices the results that the nodes write.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use hrr_pipe_sdk::OsText;

use super::task::Task;
use crate::folder::Folder;
use crate::progress::Progress;

/// Tells one result file from the next, which is renamed over it.
type Version = Option<(u64, i64, i64)>;

pub(super) struct Results<'a> {
    folder: &'a Folder,
    /// The result that each input had before: none, an outdated one, or an error.
    awaited: HashMap<OsText, Version>,
    /// Why a task left no result.
    lost: HashMap<OsText, String>,
    progress: &'a mut dyn Progress,
}

impl<'a> Results<'a> {
    pub fn new(folder: &'a Folder, tasks: &[Task], progress: &'a mut dyn Progress) -> Self {
        progress.began(tasks.len());
        let awaited = tasks.iter().map(|task| (task.job.path.clone(), version(folder, task)));
        Self { folder, awaited: awaited.collect(), lost: HashMap::new(), progress }
    }

    /// Whether the task has its result by now.
    pub fn collect(&mut self, task: &Task) -> bool {
        let now = version(self.folder, task);
        let is_new = now.is_some() && self.awaited.get(&task.job.path) != Some(&now);
        if is_new {
            self.finish(task, None);
        }
        is_new
    }

    /// Stops waiting for a task. `lost` is why it has no result.
    pub fn finish(&mut self, task: &Task, lost: Option<String>) {
        if self.awaited.remove(&task.job.path).is_some() {
            self.lost.extend(lost.map(|why| (task.job.path.clone(), why)));
            self.progress.finished_one();
        }
    }

    /// Why each task that left no result did not.
    pub fn into_lost(self) -> HashMap<OsText, String> {
        self.lost
    }
}

fn version(folder: &Folder, task: &Task) -> Version {
    let file = fs::metadata(folder.result_of(&task.job.path)).ok()?;
    Some((file.ino(), file.mtime(), file.mtime_nsec()))
}
