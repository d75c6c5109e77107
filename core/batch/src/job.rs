//! One job of a batch: an input with its logs, or logs alone.

use hrr_pipe_runner::Request;
use hrr_pipe_sdk::{Input, OsText};
use serde::{Deserialize, Serialize};

/// What gets one finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// What names it: its input, or else its first log or its folder of logs.
    #[serde(rename = "input")]
    pub path: OsText,
    /// It has no input.
    pub(crate) logs_only: bool,
    /// What the job printed.
    pub(crate) logs: Vec<OsText>,
    /// Why its logs were paired with no input, although there is one beside them.
    pub(crate) doubt: Option<String>,
}

impl Job {
    pub(crate) fn of_input(path: OsText) -> Self {
        Self { path, ..Self::default() }
    }

    /// Its input, if it has one.
    pub fn input(&self) -> Option<&OsText> {
        (!self.logs_only).then_some(&self.path)
    }

    pub(crate) fn request(&self, no_replay: bool) -> Request {
        Request {
            input: self.input().map(|path| Input::new(path)),
            workload_logs: self.logs.iter().map(|log| log.to_path_buf()).collect(),
            notes: self.doubt.iter().cloned().collect(),
            no_replay,
            allow_empty_logs: true,
            ..Request::default()
        }
    }
}
