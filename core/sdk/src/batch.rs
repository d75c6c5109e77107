//! Many findings, and the groups of their failures.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DiagnosisKind, FaultClass, Finding, Outcome, Owner, SchemaVersion};

/// The result of a batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Batch {
    /// Always 1: keys may be added, never removed or retyped.
    pub schema_version: SchemaVersion,
    /// How many archives the baseline has. Null without a baseline.
    pub baseline_archives: Option<u64>,
    /// The failures, most frequent first, and then those that only the baseline has.
    pub groups: Vec<Group>,
    /// What is in doubt about the batch as a whole, such as a log that fits several captures.
    pub warnings: Vec<String>,
    /// One for each job.
    pub findings: Vec<BatchEntry>,
}

/// One job of a batch. In JSON it is a finding with three more keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct BatchEntry {
    /// The archive's path. For a job with no archive, that of its log or its folder of logs.
    pub archive: String,
    /// Why the archive could not be triaged, or not to the end. Null if it was.
    pub error: Option<String>,
    /// Its own report, as a path relative to the batch's folder.
    pub page: Option<String>,
    /// Its finding. If an error left it without one, this is empty and its outcome is `UNKNOWN`.
    #[serde(flatten)]
    pub finding: Finding,
}

impl BatchEntry {
    /// An archive with its finding.
    pub fn new(archive: impl Into<String>, finding: Finding) -> Self {
        Self { archive: archive.into(), error: None, page: None, finding }
    }

    /// An archive that has no finding, because of `error`.
    pub fn failed(archive: impl Into<String>, error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..Self::new(archive, Finding::default()) }
    }
}

/// Failures that are taken to be one bug. A failure with no kernel is a group of its own.
///
/// It holds no address, pid or time, so the same archives give the same groups in every run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Group {
    /// What the failures share. Groups with no kernel may share it with each other.
    pub signature: String,
    /// The archives that failed in this way: 0 if only the baseline has any.
    pub count: u64,
    /// How it compares with the baseline. Null without one.
    pub status: Option<GroupStatus>,
    /// The baseline's failures with this signature. Null without a baseline.
    pub baseline_count: Option<u64>,
    /// The outcome of the example.
    pub outcome: Outcome,
    /// The class of the example.
    pub fault_class: FaultClass,
    /// The kernel of the example.
    pub kernel_name: Option<String>,
    /// The readable name of that kernel.
    pub kernel_demangled: Option<String>,
    /// Whose problem the example is.
    pub owner: Owner,
    /// The archive to look at first. Of a group that was not seen, it is one of the baseline's.
    pub example: String,
    /// The paths of the archives, in the order of `findings`.
    pub archives: Vec<String>,
    /// The kinds of diagnosis that its failures have, most frequent first.
    pub diagnoses: Vec<DiagnosisKind>,
    /// Where they happened, as far as the jobs' logs say, most frequent first.
    pub locations: Vec<Location>,
    /// For a new group, a kernel of the baseline that may be the same one with another number.
    pub related_kernel: Option<String>,
}

/// A host or a GPU, and how many failures it had.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Location {
    /// The host.
    pub host: Option<String>,
    /// The GPU, as the failing process numbers them.
    pub gpu_index: Option<u32>,
    /// The GPU as the runtime's topology node, where there is no index.
    pub gpu_node: Option<String>,
    /// The failures there.
    pub count: u64,
}

/// How a group compares with a baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupStatus {
    /// The baseline has no failure with its signature.
    New,
    /// Both have it.
    StillThere,
    /// Only the baseline has it. That does not mean fixed: this batch may not have run that code.
    NotSeen,
}
