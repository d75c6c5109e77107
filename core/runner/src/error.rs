//! Why a run has no finding.

use hrr_pipe_host::RunningStage;
use hrr_pipe_sdk::{Problem, Stop};

/// Why there is no finding.
#[derive(Debug)]
pub enum Error {
    /// The pipeline or a setting is wrong, or is refused.
    Invalid(Vec<Problem>),
    /// An input is missing or unreadable, or an output cannot be written.
    Failed(String),
    /// A stage asked the user to accept something, and got no yes.
    NotConfirmed(String),
    /// A signal arrived, and every child is gone.
    Interrupted(i32),
}

impl Error {
    /// An open stage could not read an input. A plugin is named, since the fault may be its own.
    pub fn cannot_open(open: &RunningStage, stop: &Stop) -> Self {
        Self::Failed(match open.library() {
            None => stop.to_string(),
            Some(_) => format!("{} failed: {stop}", open.title()),
        })
    }
}

impl From<Vec<Problem>> for Error {
    fn from(problems: Vec<Problem>) -> Self {
        Self::Invalid(problems)
    }
}

/// An error if a signal has arrived.
pub fn check_interrupt() -> Result<(), Error> {
    hrr_pipe_supervise::interrupt::pending()
        .map_or(Ok(()), |signal| Err(Error::Interrupted(signal)))
}
