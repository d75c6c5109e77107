//! What goes into a run, and what comes out.

use std::path::PathBuf;

use hrr_pipe_sdk::{FaultClass, Finding, Input, Role};

/// What to triage.
#[derive(Debug, Default)]
pub struct Request {
    /// The archive, if there is one.
    pub input: Option<Input>,
    /// Saved logs, in place of a replay. `-` is stdin.
    pub logs: Vec<PathBuf>,
    /// What the captured run itself printed.
    pub workload_logs: Vec<PathBuf>,
    /// Notes for the finding, on how these inputs were chosen.
    pub notes: Vec<String>,
    /// Replay nothing, even with no saved log.
    pub no_replay: bool,
    /// A log that cannot be opened is a note, as long as something else can be read.
    pub allow_missing_logs: bool,
    /// Logs that are all empty give no verdict, and no error.
    pub allow_empty_logs: bool,
}

impl Request {
    /// Whether it calls for a replay.
    pub fn replays(&self) -> bool {
        self.input.is_some() && self.logs.is_empty() && !self.no_replay
    }
}

/// A run that ended in a finding.
#[derive(Debug)]
pub struct Completed {
    /// The finding.
    pub finding: Finding,
    /// A line for each required stage that failed.
    pub failures: Vec<String>,
    /// Each stage that skipped, with its reason.
    pub skipped: Vec<(Role, String)>,
    /// Each block of a replay, with its reason.
    pub blocks: Vec<(FaultClass, String)>,
    /// A replay failed for a reason of the machine's, so another may do better.
    pub machine_failed: bool,
    /// The folder in which the run is stored, if it is.
    pub stored: Option<PathBuf>,
}

impl Completed {
    /// Whether a replay was skipped for lack of a GPU.
    pub fn had_no_gpu(&self) -> bool {
        self.skipped.iter().any(|(role, _)| *role == Role::Select)
    }
}

impl From<Finding> for Completed {
    fn from(finding: Finding) -> Self {
        Self {
            finding,
            failures: Vec::new(),
            skipped: Vec::new(),
            blocks: Vec::new(),
            machine_failed: false,
            stored: None,
        }
    }
}
