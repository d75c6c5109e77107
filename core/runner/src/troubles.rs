//! What went wrong in a run itself, as opposed to the workload.

use hrr_pipe_host::RunningStage;
use hrr_pipe_sdk::{FaultClass, Role, Stop};

/// The failures, skips and blocks of a run's stages. The run goes on after each.
#[derive(Debug, Default)]
pub struct Troubles {
    /// A line for each required stage that failed.
    pub failures: Vec<String>,
    /// Notes for the finding.
    pub notes: Vec<String>,
    /// Each stage that skipped, with its reason.
    pub skipped: Vec<(Role, String)>,
    /// Each block of a replay, with its reason.
    pub blocks: Vec<(FaultClass, String)>,
}

impl Troubles {
    pub(crate) fn stage_failed(&mut self, stage: &RunningStage, stop: &Stop) {
        if stage.optional {
            self.notes.push(format!("The optional {} failed: {stop}", stage.title()));
        } else {
            self.fail(format!("{} failed: {stop}", stage.title()));
        }
    }

    pub(crate) fn fail(&mut self, message: String) {
        if !self.failures.contains(&message) {
            self.notes.push(format!("This finding is incomplete, because the {message}"));
            self.failures.push(message);
        }
    }
}
