//! The processes of a job, as its logs show them.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnosis::open_set;

open_set! {
    /// A rank's part in a job's failure.
    RankState {
        /// It failed first.
        FIRST = "first",
        /// It has a failure of its own, which is not known to be the first.
        FAILED = "failed",
        /// It only lost or waited for another rank, or was ended by the launcher.
        FOLLOWED = "followed",
        /// Its lines show no failure.
        QUIET = "quiet",
    }
}

/// One rank, or one process whose rank the logs do not give.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct RankRow {
    /// Within the whole job.
    pub rank: Option<u32>,
    /// Among the ranks of its node.
    pub local_rank: Option<u32>,
    /// Its host.
    pub host: Option<String>,
    /// Its process id.
    pub pid: Option<u32>,
    /// Its part in the failure.
    pub state: RankState,
    /// The log that shows its state.
    pub source: Option<String>,
    /// The line of that log.
    pub line: Option<u64>,
}
