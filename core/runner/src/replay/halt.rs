//! Why a case is not replayed.

use hrr_pipe_sdk::{Finding, Outcome, Stop};

/// A stage that stopped the way to a replay.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Halt {
    /// Its id in the pipeline.
    pub stage: String,
    /// What it said.
    pub stop: Stop,
}

impl Halt {
    /// Says so in the finding. A block is a verdict, and the first one stands.
    pub(crate) fn explain(&self, finding: &mut Finding) {
        let (reason, fix) = match &self.stop {
            Stop::Skip { reason, fix } | Stop::Block { reason, fix, .. } => (reason, fix),
            _ => {
                let summary = format!("Not replayed, because the stage `{}` failed.", self.stage);
                finding.summary.get_or_insert(summary);
                return;
            }
        };
        let sentence = format!("Not replayed. {reason}");
        if let (Stop::Block { class, owner, .. }, Outcome::Unknown) = (&self.stop, finding.outcome)
        {
            finding.decide(class.clone(), Outcome::Abort, *owner);
            finding.decided_by = Some(self.stage.clone());
            finding.signature = Some(class.to_string());
            finding.summary = None;
        }
        match &mut finding.summary {
            Some(earlier) => *earlier += &format!(" {reason}"),
            none => *none = Some(sentence.clone()),
        }
        finding.note(sentence);
        if !fix.is_empty() {
            finding.next_step(fix);
        }
    }
}
