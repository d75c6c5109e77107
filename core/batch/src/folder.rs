//! The folder of a batch: its lock, its list of jobs, and a folder for each one's run.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use hrr_pipe_runner::Error;
use hrr_pipe_runner::files::{self, Protected};
use hrr_pipe_runner::report::Rendered;
use hrr_pipe_sdk::{BatchEntry, OsText, digest};
use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::json_file::{ReadError, cannot_write, read, write};
use crate::result::StoredResult;

const INPUTS: &str = "inputs.json";
const LOCK: &str = "batch.lock";
const RUNS: &str = "runs";
const RESULT: &str = "result.json";
/// Where the job arrays are kept.
pub(crate) const ARRAYS: &str = "slurm";
const STATE: [&str; 4] = [INPUTS, LOCK, RUNS, ARRAYS];

/// The error of an input that has no result.
pub(crate) const UNFINISHED: &str = "the batch stopped before this was done; run the batch again";

/// A batch's folder. Any number of processes may have it open.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    jobs: Vec<Job>,
}

/// The right to run a batch in a folder. It dies with its holder.
#[derive(Debug)]
pub(crate) struct Claim {
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Inputs {
    /// The path of every job.
    inputs: Vec<OsText>,
    #[serde(default)]
    with_logs: Vec<Job>,
}

impl Inputs {
    fn of(jobs: &[Job]) -> Self {
        Self {
            inputs: jobs.iter().map(|job| job.path.clone()).collect(),
            with_logs: jobs.iter().filter(|job| !job.logs.is_empty()).cloned().collect(),
        }
    }

    fn into_jobs(self) -> Vec<Job> {
        let mut known: BTreeMap<_, _> =
            self.with_logs.into_iter().map(|job| (job.path.clone(), job)).collect();
        self.inputs
            .into_iter()
            .map(|path| known.remove(&path).unwrap_or(Job::of_input(path)))
            .collect()
    }
}

impl Folder {
    /// Makes the folder or resumes it, locks it, and stores the list of jobs. `reports`
    /// names the files that the caller will write there, which must not replace a stranger's.
    pub(crate) fn claim(
        path: &Path,
        jobs: Vec<Job>,
        reports: &[&str],
        protected: &Protected,
    ) -> Result<(Self, Claim), Error> {
        files::refuse_inside(protected, path, "name another folder with --out")?;
        let folder = Self { path: files::resolve(path), jobs };
        let (shown, has) = (path.display(), |name: &str| folder.path.join(name).exists());
        let mut ours = [INPUTS, RUNS].into_iter().chain(reports.iter().copied());
        if !has(LOCK)
            && Self::open(path).is_err()
            && let Some(name) = ours.find(|name| has(name))
        {
            return Err(Error::Failed(format!(
                "{shown} is no batch's folder, and a batch would replace its `{name}`; \
                 name another folder with --out"
            )));
        }
        let lock = || {
            files::make_private(&folder.path)?;
            let mut options = File::options();
            let file =
                options.append(true).create(true).mode(0o600).open(folder.path.join(LOCK))?;
            Ok(files::lock(&file)?.then_some(file))
        };
        let lock = lock().map_err(|error| cannot_write(path, &error))?.ok_or_else(|| {
            Error::Failed(format!(
                "{shown} is in use by another batch; wait for it, or name another folder with --out"
            ))
        })?;
        if has(INPUTS) {
            // A later release's folder is refused. A damaged list is simply written again.
            read::<Inputs>(&folder.path.join(INPUTS)).or_else(ReadError::unless_newer)?;
        }
        write(&folder.path.join(INPUTS), Inputs::of(&folder.jobs))?;
        Ok((folder, Claim { _lock: lock }))
    }

    /// Whether a batch was begun in this folder.
    pub fn is_at(path: &Path) -> bool {
        path.join(INPUTS).is_file()
    }

    /// The same, where a stranger's file of that name must not count.
    pub(crate) fn is_claimed(path: &Path) -> bool {
        Self::is_at(path) && path.join(LOCK).exists()
    }

    /// The files and folders in which it keeps its state.
    pub(crate) fn state(&self) -> impl Iterator<Item = PathBuf> {
        STATE.iter().map(|name| self.path.join(name))
    }

    /// Whether `path`, which need not exist, is where some batch keeps its own state.
    pub fn keeps(path: &Path) -> bool {
        let is_state = |part: &Path| {
            STATE.iter().any(|name| part.ends_with(name))
                && part.parent().is_some_and(Self::is_claimed)
        };
        files::resolve(path).ancestors().any(is_state)
    }

    /// Opens the folder of a batch that was begun, without its lock.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let list = read::<Inputs>(&path.join(INPUTS))?.ok_or_else(|| {
            let path = path.display();
            Error::Failed(format!("{path} holds no batch; name a folder that `batch --out` made"))
        })?;
        Ok(Self { path: files::resolve(path), jobs: list.into_jobs() })
    }

    /// The folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The jobs of the batch that was last begun here.
    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }

    /// The logs of all of them.
    pub fn logs(&self) -> impl Iterator<Item = &Path> {
        self.jobs.iter().flat_map(|job| &job.logs).map(|log| &**log)
    }

    /// The folder of an input's run, relative to the batch's. It needs no quoting anywhere.
    pub(crate) fn run_name(input: &Path) -> String {
        let name = files::plain_name(&input.file_name().unwrap_or_default().to_string_lossy());
        format!("{RUNS}/{name}-{}", digest([input.as_os_str().as_bytes()]))
    }

    /// The folder of an input's run, for [`StoredRun::open`](hrr_pipe_runner::journal::StoredRun::open).
    pub fn run_of(&self, input: &Path) -> PathBuf {
        self.path.join(Self::run_name(input))
    }

    pub(crate) fn result_of(&self, input: &Path) -> PathBuf {
        self.run_of(input).join(RESULT)
    }

    /// The job's latest result. None if it has none yet.
    pub(crate) fn result(&self, job: &Job) -> Option<StoredResult> {
        read(&self.result_of(&job.path)).unwrap_or_else(|error| {
            let (ReadError::Newer(why) | ReadError::Damaged(why)) = error;
            Some(StoredResult::failed(why))
        })
    }

    /// An entry for each job, read as it is asked for. One that has no result yet is an error.
    pub fn entries(&self) -> impl Iterator<Item = BatchEntry> {
        let result = |job| self.result(job).unwrap_or(StoredResult::failed(UNFINISHED.into()));
        self.jobs.iter().map(move |job| result(job).into_entry(&job.path))
    }

    /// Writes a report whole or not at all. It can be made again, so it is not synced.
    pub(crate) fn write_report(&self, name: &str, report: &Rendered) -> Result<(), Error> {
        let path = self.path.join(name);
        files::replace_with(&path, false, |file| report.write_to(file))
            .map_err(|error| cannot_write(&path, &error))
    }
}
