//! What the submitter tells the nodes.

use hrr_pipe_host::Override;
use hrr_pipe_sdk::OsText;
use serde::{Deserialize, Serialize};

use crate::job::Job;

/// What one job of an array is to do.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Task {
    #[serde(flatten)]
    pub job: Job,
    pub no_replay: bool,
    /// The digest of the submitter's pipeline.
    pub pipeline: String,
}

/// What every node needs to load the submitter's pipeline, and where its result goes.
#[derive(Serialize, Deserialize)]
pub(super) struct NodeConfig {
    pub pipeline: OsText,
    pub overrides: Vec<Override>,
    pub out: OsText,
}
