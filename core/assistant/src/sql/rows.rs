//! The result of a script.

use serde::Serialize;
use serde_json::Value;

/// What a script returned.
#[derive(Debug, Default, Serialize)]
pub struct Rows {
    /// The process, if the script read the archive.
    pub pid: Option<u32>,
    /// The names of the columns.
    pub columns: Vec<String>,
    /// Ids, and integers that a reader could round, are text.
    pub rows: Vec<Vec<Value>>,
    /// Whether there were more rows than the limits allow.
    pub truncated: bool,
    /// What was left out, or should not be trusted.
    pub notes: Vec<String>,
}
