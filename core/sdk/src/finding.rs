//! The finding: what went wrong, in which kernel, on what evidence, and what to try next.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Address, Attribution, Device, Diagnosis, Ending, Fact, FaultClass, Hazard, Origin, Outcome,
    Owner, RankRow, Step, Suspect,
};

/// The result of a triage. The keys up to `notes` are those of AMD's analyser, in its order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Finding {
    /// How the run ended. Each class has one outcome.
    pub outcome: Outcome,
    /// The kind of failure.
    pub fault_class: FaultClass,
    /// The page that faulted, in the address space of the run that printed it.
    pub fault_address: Option<Address>,
    /// The runtime's own words for the fault.
    pub fault_reason: Option<String>,
    /// The sequence id of the event that failed. Never that of a heartbeat.
    pub failing_event_seq: Option<u64>,
    /// The index of the event that noticed the failure.
    pub failing_call_index: Option<u64>,
    /// The recorded thread of that event.
    pub failing_thread: Option<u64>,
    /// The API of that event.
    pub failing_api: Option<String>,
    /// The kernel, as the evidence spells it, completed from the archive if cut short.
    pub kernel_name: Option<String>,
    /// Where the kernel comes from, such as `pytorch_kernel`.
    pub kernel_family: Option<String>,
    /// The argument buffer of the dispatch that failed.
    pub kernarg_address: Option<Address>,
    /// That dispatch's grid in work-items, such as `256, 1, 1`.
    pub grid: Option<String>,
    /// That dispatch's workgroup.
    pub workgroup: Option<String>,
    /// The runtime's topology node. CPUs count, so it is no HIP ordinal.
    pub gpu_node: Option<String>,
    /// The signal that ended the replay.
    pub replay_signal: Option<i32>,
    /// The kernel of the last heartbeat: how far the replay got, not what failed.
    pub last_progress_kernel: Option<String>,
    /// The last kernel seen to be launched, which need not be what failed.
    pub last_event_kernel: Option<String>,
    /// Launches that the replay made.
    pub kernels_launched: Option<u64>,
    /// Device-to-host checks that passed.
    pub d2h_pass: Option<u64>,
    /// Device-to-host checks that failed.
    pub d2h_fail: Option<u64>,
    /// Device-to-host checks attempted.
    pub d2h_attempted: Option<u64>,
    /// Events in the archive.
    pub archive_events: Option<u64>,
    /// Launches in the archive.
    pub archive_kernels: Option<u64>,
    /// Distinct whole kernel names, in order of first launch.
    pub archive_kernel_names: Vec<String>,
    /// Whether the capture ended cleanly: `yes` or `no`.
    #[serde(with = "yes_no")]
    #[schemars(with = "Option<String>")]
    pub archive_complete: Option<bool>,
    /// The archive's format.
    pub archive_format_version: Option<u32>,
    /// The format that the replay tool reads, where it differs.
    pub reader_format_version: Option<u32>,
    /// The HIP library that made the capture.
    pub capture_hip_so: Option<String>,
    /// The HIP version at capture.
    pub capture_hip_runtime_version: Option<String>,
    /// The comgr version at capture.
    pub capture_comgr_version: Option<String>,
    /// GPUs visible at capture.
    pub capture_device_count: Option<u32>,
    /// The first GPU's architecture at capture, with its features.
    pub capture_gcn_arch: Option<String>,
    /// The files that were read.
    pub sources: Vec<String>,
    /// Whatever weakens or explains the verdict.
    pub notes: Vec<String>,

    /// Always 1: keys and classes may be added, never removed or retyped.
    pub schema_version: SchemaVersion,
    /// The verdict in one sentence.
    pub summary: Option<String>,
    /// How the kernel came to be named. Null when there is no kernel.
    pub kernel_attribution: Option<Attribution>,
    /// The readable name of the kernel.
    pub kernel_demangled: Option<String>,
    /// The log lines that the verdict rests on.
    pub evidence: Vec<Evidence>,
    /// The id of the stage that gave the verdict.
    pub decided_by: Option<String>,
    /// Whose problem it is.
    pub owner: Owner,
    /// What to try next.
    pub next_steps: Vec<String>,
    /// Equal for the same failure in another run.
    pub signature: Option<String>,
    /// The process that this finding describes.
    pub pid: Option<u32>,
    /// Every process in the archive.
    pub processes: Vec<ProcessRow>,
    /// The GPUs that the replay ran on, in the order of its ordinals.
    pub devices: Vec<Device>,
    /// Every replay that was started for this process.
    pub attempts: Vec<AttemptRecord>,
    /// How often the failure came back, after repeated replays.
    pub reproduction: Option<Reproduction>,
    /// With a replay and a workload log: whether both show the same failure.
    pub matches_workload: Option<bool>,
    /// What the archive says about the fault address.
    pub diagnosis: Option<Diagnosis>,
    /// Further named values, such as the source line that a log gives, or those of a site's stages.
    pub details: BTreeMap<String, Value>,
    /// Launches that may have caused the failure, likeliest first. None was observed to.
    pub suspects: Vec<Suspect>,
    /// Risky calls found in the archive alone.
    pub hazards: Vec<Hazard>,
    /// The last launches, copies, syncs and frees on each stream before a failure. Oldest first.
    pub timeline: Vec<Step>,
    /// The log lines around those of `evidence`, clipped. The verdict does not rest on them.
    pub evidence_context: Vec<Evidence>,
    /// Whether the replay ran on an emulator, where a pass proves little.
    pub emulated: bool,
    /// The file that described the emulated GPUs.
    pub emulator_config: Option<String>,
    /// The rank that failed first, if the logs show which.
    pub rank: Option<u32>,
    /// The host of that failure.
    pub host: Option<String>,
    /// Its GPU, as the failing process numbers them.
    pub gpu_index: Option<u32>,
    /// Its time, as the log spells it.
    pub failure_time: Option<String>,
    /// Each rank that the logs show, in order.
    pub ranks: Vec<RankRow>,

    /// What classifiers looked up in the input, under keys of their own choosing. It is stored with
    /// the run and is in no report. See [`Attempt::input_gone`](crate::Attempt::input_gone).
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub looked_up: BTreeMap<String, Value>,

    /// Keys of a later release, kept so that an old plugin hands them back.
    #[serde(flatten)]
    #[schemars(skip)]
    later: BTreeMap<String, Value>,
}

impl Finding {
    /// Gives a verdict. Cite the facts that it rests on with [`cite`](Self::cite).
    ///
    /// `outcome` counts only for a class of your own: a standard class has its outcome already.
    pub fn decide(&mut self, class: FaultClass, outcome: Outcome, owner: Owner) {
        self.outcome = class.outcome().unwrap_or(outcome);
        self.fault_class = class;
        self.owner = owner;
    }

    /// Whether the GPU itself faulted or hung, under whichever class. Such a replay is never retried.
    pub fn is_gpu_fault(&self) -> bool {
        (matches!(self.outcome, Outcome::Maf | Outcome::Hang)
            && self.fault_class != FaultClass::COLLECTIVE_TIMEOUT)
            || [FaultClass::REPLAY_ABORTED, FaultClass::HARDWARE_ERROR].contains(&self.fault_class)
    }

    /// Whether the replay passed although the captured run failed: its log says so, or its capture
    /// breaks off.
    pub fn is_not_reproduced(&self) -> bool {
        let broke_off = |row: &ProcessRow| row.triaged && row.complete == Some(false);
        self.outcome == Outcome::Pass
            && (self.matches_workload == Some(false) || self.processes.iter().any(broke_off))
    }

    /// The kernel's name for people: demangled, or else as the evidence spells it.
    pub fn readable_kernel(&self) -> Option<&str> {
        self.kernel_demangled.as_deref().or(self.kernel_name.as_deref())
    }

    /// Adds a log line to the evidence, once.
    pub fn cite(&mut self, fact: &Fact) {
        if !self.evidence.iter().any(|line| line.is(fact)) {
            self.evidence.push(Evidence::from(fact));
        }
    }

    /// Adds a note, once.
    pub fn note(&mut self, text: impl Into<String>) {
        push_new(&mut self.notes, text.into());
    }

    /// Adds a next step, once.
    pub fn next_step(&mut self, text: impl Into<String>) {
        push_new(&mut self.next_steps, text.into());
    }

    /// Adds a source, once.
    pub fn source(&mut self, name: impl Into<String>) {
        push_new(&mut self.sources, name.into());
    }
}

fn push_new(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.push(item);
    }
}

/// The version of the finding's schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SchemaVersion(u32);

impl Default for SchemaVersion {
    fn default() -> Self {
        Self(1)
    }
}

/// A log line that a verdict rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Evidence {
    /// The log.
    pub source: String,
    /// Its line, counted from 1.
    pub line: u64,
    /// The line's text, or the part around the match if the line is very long.
    pub text: String,
}

impl Evidence {
    /// Whether this is the line that `fact` came from.
    pub fn is(&self, fact: &Fact) -> bool {
        self.line == fact.line && self.source == fact.source
    }
}

impl From<&Fact> for Evidence {
    fn from(fact: &Fact) -> Self {
        Self { source: fact.source.clone(), line: fact.line, text: fact.text.clone() }
    }
}

/// One process of an archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ProcessRow {
    /// Null in the flat layout, which records none.
    pub pid: Option<u32>,
    /// `UNKNOWN` unless a replay or a log is known to be of this process.
    pub outcome: Outcome,
    /// The class of its own verdict.
    pub fault_class: FaultClass,
    /// The kernel of its own verdict.
    pub kernel_name: Option<String>,
    /// The logs of its replays.
    pub logs: Vec<String>,
    /// Whether it was chosen for triage.
    pub triaged: bool,
    /// Whether its capture ended cleanly.
    pub complete: Option<bool>,
    /// Events in its capture.
    pub events: Option<u64>,
    /// Launches in its capture.
    pub launches: Option<u64>,
    /// Why its capture could not be read.
    pub error: Option<String>,
}

/// One replay that was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct AttemptRecord {
    /// Why it counts, or does not.
    pub origin: Origin,
    /// Its raw log.
    pub log: String,
    /// How it ended.
    pub ending: Option<Ending>,
    /// Its wall time.
    pub seconds: Option<f64>,
    /// The outcome of its own verdict.
    pub outcome: Outcome,
    /// The class of its own verdict.
    pub fault_class: FaultClass,
}

/// The result of repeated replays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Reproduction {
    /// Replays that counted.
    pub runs: u32,
    /// Those that failed.
    pub failures: u32,
    /// Each distinct failure, most frequent first.
    pub signatures: Vec<SignatureCount>,
    /// The median wall time of the passing runs, leaving out the first, cold run.
    pub warm_median_seconds: Option<f64>,
}

/// How often one failure occurred.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SignatureCount {
    /// The failure.
    pub signature: String,
    /// The runs that ended in it.
    pub count: u32,
}

mod yes_no {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &Option<bool>, to: S) -> Result<S::Ok, S::Error> {
        value.map(|yes| if yes { "yes" } else { "no" }).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<bool>, D::Error> {
        Ok(Option::<String>::deserialize(from)?.map(|word| word.eq_ignore_ascii_case("yes")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_of_a_later_release_survive_a_round_trip() {
        let later = json!({ "fault_class": "new_class", "new_key": [1, 2] });
        let finding: Finding = serde_json::from_value(later).unwrap();
        let again = serde_json::to_value(finding).unwrap();
        assert_eq!(again["new_key"], json!([1, 2]));
        assert_eq!(again["fault_class"], "new_class");
    }
}
