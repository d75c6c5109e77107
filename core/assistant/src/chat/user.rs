//! The person in a conversation, and how a question can end without an answer.

use crate::Failure;

/// The person who asks.
pub trait User {
    /// Shows one line on what is happening. It may quote the model.
    fn tell(&self, line: &str);

    /// Shows a script in full, and asks whether it may run.
    fn approve(&self, script: &str) -> Approval;

    /// Whether they want the open question dropped.
    fn cancelled(&self) -> bool;
}

/// What a person said to a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approval {
    /// Run it.
    Yes,
    /// Do not.
    No,
    /// Nothing.
    Silence,
}

/// Why there is no answer.
pub enum Stopped {
    /// The user dropped the question.
    Cancelled,
    /// The endpoint or the model failed.
    Failed(Failure),
}

impl From<Failure> for Stopped {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}
