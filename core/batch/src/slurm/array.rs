//! The folder of one job array: its tasks, its script and its tasks' logs.
//!
//! The folder's name is the job's name, and it is written before the job is submitted. So whenever
//! a submitter dies, the next one can ask Slurm what became of it.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use hrr_pipe_runner::{Error, files};

use super::task::Task;

const PREFIX: &str = "hrr-pipe-";
const TASKS: &str = "tasks.json";
const SCRIPT_FILE: &str = "job.sh";
/// How much of a log's end is read to explain a failure.
const TAIL: u64 = 4096;

/// Every path reaches it as an argument, so there is nothing to quote. It opens the log itself
/// because `--output` would read a `%` or `\` in the path as a pattern.
const SCRIPT: &str = r#"#!/bin/sh
# Arguments: the folder to work in, the array's folder, and the command that does a task.
umask 077
work=$1 array=$2
shift 2
exec >>"$array/$SLURM_ARRAY_TASK_ID.log" 2>&1
cd "$work" && exec "$@" "$array" "$SLURM_ARRAY_TASK_ID"
"#;

#[derive(Debug)]
pub(super) struct Array {
    folder: PathBuf,
}

impl Array {
    /// A new array under `parent`, which is absolute.
    pub fn create(parent: &Path, tasks: &[Task]) -> Result<Self, Error> {
        let create = || {
            files::make_private(parent)?;
            let folder = files::fresh_folder(parent, &format!("{PREFIX}{}-", files::stamp()))?;
            files::replace(&folder.join(SCRIPT_FILE), SCRIPT.as_bytes(), true)?;
            files::replace(&folder.join(TASKS), &serde_json::to_vec(tasks)?, true)?;
            Ok(Self { folder })
        };
        create().map_err(|error: io::Error| {
            Error::Failed(format!(
                "cannot write in {}: {error}; make room, and run this again",
                parent.display()
            ))
        })
    }

    /// The arrays under `parent` that may still have jobs, oldest first.
    pub fn earlier(parent: &Path) -> Vec<Self> {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let arrays = entries.map(|entry| Self { folder: entry.path() });
        let mut open: Vec<_> = arrays
            .filter(|array| array.name().starts_with(PREFIX) && array.folder.join(TASKS).exists())
            .collect();
        open.sort_by(|a, b| a.folder.cmp(&b.folder));
        open
    }

    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub fn name(&self) -> &str {
        self.folder.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn tasks(&self) -> io::Result<Vec<Task>> {
        Ok(serde_json::from_slice(&fs::read(self.folder.join(TASKS))?)?)
    }

    /// The last arguments of `sbatch`: the script, and what it needs to run `command` in `work`.
    pub fn invocation(&self, work: &Path, command: &[OsString]) -> Vec<OsString> {
        let paths = [self.folder.join(SCRIPT_FILE), work.to_owned(), self.folder.clone()];
        paths.into_iter().map(OsString::from).chain(command.iter().cloned()).collect()
    }

    pub fn log(&self, index: usize) -> PathBuf {
        self.folder.join(format!("{index}.log"))
    }

    /// The last line that a task printed. None if it has no log.
    pub fn last_output_line(&self, index: usize) -> Option<String> {
        let (mut log, mut tail) = (fs::File::open(self.log(index)).ok()?, Vec::new());
        log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(TAIL))).ok()?;
        log.take(TAIL).read_to_end(&mut tail).ok()?;
        Some(String::from_utf8_lossy(&tail).lines().last().unwrap_or_default().to_owned())
    }

    /// None of its tasks will run any more. Their logs stay, and a folder with none goes.
    pub fn close(self) {
        // A file that is left only costs the next submitter a question to Slurm.
        for file in [TASKS, SCRIPT_FILE] {
            let _ = fs::remove_file(self.folder.join(file));
        }
        let _ = fs::remove_dir(&self.folder);
    }
}
