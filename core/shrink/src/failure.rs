//! What makes two failures the same bug, and which calls a finding blames.

use std::fmt;

use hrr_pipe_gpu_code::instance_of;
use hrr_pipe_sdk::{Attribution, DiagnosisKind, FaultClass, Finding, Suspect};
use serde::{Deserialize, Serialize};

/// All that must stay equal while a capture shrinks. Addresses and events may change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// Its class.
    pub fault_class: FaultClass,
    /// The kernel, as a signature spells it.
    pub kernel: Option<String>,
    /// The argument concerned, counted from 0.
    pub argument: Option<u32>,
    /// How the fault address relates to the recorded memory.
    pub diagnosis: Option<DiagnosisKind>,
    /// For a failed check, how the result differs, in playback's words.
    pub difference: Option<String>,
}

impl Failure {
    pub(crate) fn of(finding: &Finding) -> Self {
        let suspect = culprit(finding);
        let of_suspect = || suspect?.kernel.as_deref().map(instance_of);
        Self {
            fault_class: finding.fault_class.clone(),
            kernel: observed_kernel(finding).or_else(of_suspect),
            argument: suspect.and_then(|suspect| suspect.argument),
            diagnosis: finding.diagnosis.as_ref().map(|diagnosis| diagnosis.kind.clone()),
            difference: difference(finding),
        }
    }

    /// Whether a replay's results differed from the recorded ones.
    pub(crate) fn is_failed_check(&self) -> bool {
        self.fault_class == FaultClass::NAN_INF_DIVERGENCE
    }

    /// Whether another failure is this one. With no `difference` here, any will do.
    pub(crate) fn is_shown_by(&self, other: &Self) -> bool {
        let difference = self.difference.as_ref().and(other.difference.clone());
        *self == Self { difference, ..other.clone() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.fault_class)?;
        self.diagnosis.iter().try_for_each(|kind| write!(f, " ({kind})"))?;
        let place = if self.is_failed_check() { "after" } else { "in" };
        self.kernel.iter().try_for_each(|kernel| write!(f, " {place} kernel {kernel}"))?;
        self.argument.iter().try_for_each(|argument| write!(f, ", argument {argument}"))
    }
}

/// The events to cut after and to slice from. With no one culprit, they are all the suspects.
pub(crate) fn blamed_events(finding: &Finding) -> Vec<u64> {
    let culprit = culprit(finding);
    let suspects = culprit.map_or(&finding.suspects[..], std::slice::from_ref);
    let mut events = Vec::from_iter(finding.failing_event_seq);
    events.extend(suspects.iter().flat_map(|it| [it.seq, it.captured_seq]).flatten());
    // In a race, the free comes after the launch.
    if let Some(diagnosis) = finding.diagnosis.as_ref().filter(|_| !events.is_empty())
        && diagnosis.kind == DiagnosisKind::USE_AFTER_FREE
    {
        let freed = diagnosis.allocation.as_ref().and_then(|allocation| allocation.freed_seq);
        events.extend(freed.filter(|freed| events.iter().all(|event| event < freed)));
    }
    events
}

/// A kernel that is only inferred would appear from nowhere once a cut has one launch left.
fn observed_kernel(finding: &Finding) -> Option<String> {
    let is_observed = finding.kernel_attribution == Some(Attribution::Observed);
    finding.kernel_name.as_deref().filter(|_| is_observed).map(instance_of)
}

/// The leading launch of the observed kernel, or else one whose argument leads to the failure.
fn culprit(finding: &Finding) -> Option<&Suspect> {
    match observed_kernel(finding) {
        None => finding.suspects.first().filter(|suspect| suspect.argument.is_some()),
        kernel => {
            finding.suspects.iter().find(|it| it.kernel.as_deref().map(instance_of) == kernel)
        }
    }
}

fn difference(finding: &Finding) -> Option<String> {
    let is_check = finding.fault_class == FaultClass::NAN_INF_DIVERGENCE;
    let event = format!("seq={}", finding.failing_event_seq.filter(|_| is_check)?);
    let (_, rest) = finding.evidence.iter().find_map(|line| line.text.split_once(&event))?;
    Some(rest.trim_start_matches([':', ' ']).to_owned())
}
