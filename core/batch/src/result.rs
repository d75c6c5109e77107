//! The file that says what came of one input.

use std::path::Path;

use hrr_pipe_runner::Session;
use hrr_pipe_sdk::{BatchEntry, Finding, Input};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredResult {
    pub basis: Basis,
    /// Nothing was lacking and nothing failed, so the same basis would give the same finding.
    pub settled: bool,
    pub error: Option<String>,
    pub finding: Option<Finding>,
}

impl StoredResult {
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
    /// The input's identity. None if it could not be read.
    pub input: Option<String>,
    pipeline: String,
    no_replay: bool,
}

impl Basis {
    pub fn now(session: &mut Session, input: &Path, no_replay: bool) -> Self {
        let input = session.identify(&Input::new(input));
        Self { input, pipeline: session.digest().to_owned(), no_replay }
    }
}
