//! The names of the roles.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The job of a stage. Roles run in this order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each is the trait of the same name")]
#[non_exhaustive]
pub enum Role {
    Open,
    Discover,
    Select,
    Preflight,
    Replay,
    Parse,
    Classify,
    Diagnose,
    Merge,
    Report,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
