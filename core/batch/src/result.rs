//! The file that says what came of one job.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hrr_pipe_runner::Session;
use hrr_pipe_sdk::{BatchEntry, Finding, Input, OsText, digest, fingerprint};
use serde::{Deserialize, Serialize};

use crate::job::Job;

/// `F` is another type where the finding need not be read.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "F: Default + Deserialize<'de>"))]
pub(crate) struct StoredResult<F = Finding> {
    pub basis: Basis,
    /// Nothing was lacking and nothing failed, so the same basis would give the same finding.
    pub settled: bool,
    /// A replay was skipped for lack of a GPU.
    pub no_gpu: bool,
    pub error: Option<String>,
    pub finding: Option<F>,
}

impl StoredResult {
    pub fn failed(why: String) -> Self {
        Self { error: Some(why), ..Self::default() }
    }

    pub fn into_entry(self, input: &Path) -> BatchEntry {
        let mut entry =
            BatchEntry::new(input.display().to_string(), self.finding.unwrap_or_default());
        entry.error = self.error;
        entry
    }
}

/// What a result was made from.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Basis {
    /// The input's identity. None if there is no input, or it could not be read.
    pub input: Option<String>,
    /// That of the logs, if there are any.
    logs: Option<String>,
    pipeline: String,
    no_replay: bool,
}

impl Basis {
    pub fn now(session: &mut Session, job: &Job, no_replay: bool) -> Self {
        let input = job.input().and_then(|input| session.identify(&Input::new(input)));
        let of_log = |log: &OsText| {
            [log.as_os_str().as_bytes().to_vec(), fingerprint(log).unwrap_or_default().into()]
        };
        let logs = job.logs.iter().flat_map(of_log).chain(job.doubt.clone().map(Vec::from));
        Self {
            input,
            logs: (!job.logs.is_empty()).then(|| digest(logs)),
            pipeline: session.digest().to_owned(),
            no_replay: no_replay && !job.logs_only,
        }
    }
}
