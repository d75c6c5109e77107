//! The messages between the host and a plugin. The bytes are promised, and these Rust names are
//! not: plugin authors do not need this module.
//!
//! A call is a method name and JSON, except that [`FEED`] carries raw bytes. An error is a
//! [`Stop`] as JSON, or [`UNSUPPORTED`]. Old plugins and old hosts keep working by these rules:
//!
//! - A new field has a default, and an unknown field is ignored.
//! - A new method may be answered with [`UNSUPPORTED`], and the caller must cope.
//! - New data in a finding goes in new top-level keys, which an old plugin hands back untouched.
//!   It drops a new field anywhere else, so the host that adds one must put it back after a call.
//! - An enum with no catch-all, such as `Outcome`, `Owner` or `Attribution`, never gains a value.
//! - A variant of `Stop` or `Ending` never gains a field, since plugins spell those out.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Attempt, Batch, BatchEntry, Case, Finding, Result, Role, Stop};

/// The error for a method that the other side does not know.
pub const UNSUPPORTED: &str = "unsupported";

/// The `format` by which the host knows a [`SettingPath`](crate::SettingPath) in a schema.
pub const PATH_FORMAT: &str = "path";

/// Any stage: nothing to nothing.
pub const VALIDATE: &str = "validate";
/// Any stage: nothing to a list of checkups.
pub const DOCTOR: &str = "doctor";
/// Open: `Input` to `Opened`.
pub const OPEN: &str = "open";
/// Open: `Input` to a list of paths.
pub const PROTECTED: &str = "protected";
/// Open: a path to `Listing`.
pub const LIST: &str = "list";
/// Open: `Input` to a string.
pub const IDENTIFY: &str = "identify";
/// Open: `Input` to a boolean.
pub const IS_PACKED: &str = "is_packed";
/// Open: `Unpack` to nothing.
pub const UNPACK: &str = "unpack";
/// Discover, select, preflight and replay: `Case` to [`Prepared`].
pub const PREPARE: &str = "prepare";
/// Parse: `LogStart` to nothing.
pub const BEGIN: &str = "begin";
/// Parse: raw bytes to nothing.
pub const FEED: &str = "feed";
/// Parse: nothing to a list of facts.
pub const FINISH: &str = "finish";
/// Parse: nothing to `Vocabulary` or null.
pub const VOCABULARY: &str = "vocabulary";
/// Classify: `Vocabulary` to nothing.
pub const VALIDATE_FACTS: &str = "validate_facts";
/// Classify and diagnose: [`Judge`] to `Finding`.
pub const JUDGE: &str = "judge";
/// Merge: `Results` to `Finding`.
pub const MERGE: &str = "merge";
/// Merge: [`Grouping`] to a list of groups.
pub const GROUP: &str = "group";
/// Report: nothing to a list of names.
pub const FORMATS: &str = "formats";
/// Report: [`Render`] to a string.
pub const RENDER: &str = "render";
/// Report: nothing to a list of names.
pub const BATCH_FORMATS: &str = "batch_formats";
/// Report: [`RenderBatch`] to a string.
pub const RENDER_BATCH: &str = "render_batch";
/// The host: [`Event`] to nothing.
pub const LOG: &str = "log";
/// The host: nothing to the most detailed `tracing` level that it wants. Built-in stages log
/// directly, and get [`UNSUPPORTED`].
pub const LOG_LEVEL: &str = "log_level";

/// A stage, as its library describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageInfo {
    /// `plugin/stage`.
    pub name: String,
    /// Its role.
    pub role: Role,
    /// What it does.
    pub about: String,
    /// Slots that it needs.
    pub needs: Vec<String>,
    /// Slots that it may use.
    pub uses: Vec<String>,
    /// Slots that it gives.
    pub gives: Vec<String>,
    /// The setting that each variable overrides.
    pub env: BTreeMap<String, String>,
    /// A JSON Schema of its settings, with no references in it.
    pub settings: Value,
}

/// A case after a stage. It comes back even if the stage stopped, for the sake of its notes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Prepared {
    /// The case.
    pub case: Case,
    /// Why the stage did not finish.
    #[serde(default)]
    pub stop: Option<Stop>,
}

/// The request of [`JUDGE`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Judge<A = Attempt, F = Finding> {
    /// What to judge.
    pub attempt: A,
    /// The finding so far.
    pub finding: F,
}

/// The request of [`RENDER`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Render<F = Finding> {
    /// What to render.
    pub finding: F,
    /// One of the stage's formats.
    pub format: String,
}

/// The request of [`GROUP`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Grouping<E = Vec<BatchEntry>> {
    /// The archives of the batch.
    pub entries: E,
    /// Those of an earlier batch.
    pub baseline: Option<E>,
}

/// The request of [`RENDER_BATCH`].
#[derive(Debug, Serialize, Deserialize)]
pub struct RenderBatch<B = Batch> {
    /// What to render.
    pub batch: B,
    /// One of the stage's batch formats.
    pub format: String,
}

/// A `tracing` event of a plugin.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    /// `ERROR` to `TRACE`.
    pub level: String,
    /// The module that it came from.
    pub target: String,
    /// Its message and fields.
    pub message: String,
}

/// The bytes of a message.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(message)?)
}

/// The message in these bytes.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Stop::fail(format!("malformed message: {error}")))
}

/// A stop, as the error of a call.
pub fn encode_stop(stop: &Stop) -> String {
    serde_json::to_string(stop).unwrap_or_else(|_| stop.to_string())
}

/// The error of a call, as a stop. Text that is no stop of this release is a failure.
pub fn decode_stop(error: &str) -> Stop {
    serde_json::from_str(error).unwrap_or_else(|_| Stop::fail(error))
}
