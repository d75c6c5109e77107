//! The ways in which a stage does not finish.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{FaultClass, Owner};

/// What a stage's methods return. `?` turns any error into [`Stop::Fail`].
pub type Result<T, E = Stop> = std::result::Result<T, E>;

/// Why a stage did not finish.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stop", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// It has nothing to work with, as when there is no GPU. The run goes on without a replay.
    Skip {
        /// What is lacking.
        reason: String,
        /// How to supply it.
        #[serde(default)]
        fix: String,
    },
    /// A replay would be pointless or misleading. That is itself the verdict.
    Block {
        /// The verdict's class. Its outcome is `ABORT`.
        class: FaultClass,
        /// Whose problem it is.
        owner: Owner,
        /// What stands in the way.
        reason: String,
        /// How to remove it.
        #[serde(default)]
        fix: String,
    },
    /// The replay may go on only if the user says so.
    Confirm {
        /// What the user must accept.
        reason: String,
    },
    /// It could not do its job. The run ends with status 1, unless the stage is optional.
    Fail {
        /// The cause and the fix, in one line.
        message: String,
    },
    /// Its settings, or files that they name, are wrong. The run ends with status 2.
    Invalid {
        /// Every mistake found.
        problems: Vec<Problem>,
    },
}

impl Stop {
    /// See [`Stop::Skip`].
    pub fn skip(reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Skip { reason: reason.into(), fix: fix.into() }
    }

    /// A [`Stop::Block`] whose owner is the environment.
    pub fn block(class: FaultClass, reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Block { class, owner: Owner::Environment, reason: reason.into(), fix: fix.into() }
    }

    /// See [`Stop::Fail`].
    pub fn fail(message: impl Into<String>) -> Self {
        Self::Fail { message: message.into() }
    }

    /// `Ok` if there are no problems, else [`Stop::Invalid`].
    pub fn unless_empty(problems: Vec<Problem>) -> Result<()> {
        if problems.is_empty() { Ok(()) } else { Err(Self::Invalid { problems }) }
    }
}

// `Stop` is no `std::error::Error`, because that would rule out this conversion.
impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::fail(error.to_string())
    }
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Invalid { problems: vec![problem] }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Skip { reason, fix } | Self::Block { reason, fix, .. } => {
                f.write_str(format!("{reason} {fix}").trim_end())
            }
            Self::Confirm { reason: message } | Self::Fail { message } => f.write_str(message),
            Self::Invalid { problems } => {
                let lines: Vec<_> = problems.iter().map(Problem::to_string).collect();
                f.write_str(&lines.join("; "))
            }
        }
    }
}

/// A mistake in a setting or a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Problem {
    /// Where it is: `file:line`, a variable or a flag.
    pub place: Option<String>,
    /// The setting at fault. The runner finds its place.
    pub setting: Option<String>,
    /// The cause and the fix.
    pub message: String,
}

impl Problem {
    /// A mistake at a known place.
    pub fn at(place: impl Into<String>, message: impl Into<String>) -> Self {
        Self { place: Some(place.into()), setting: None, message: message.into() }
    }

    /// A mistake in one of the stage's settings.
    pub fn in_setting(setting: impl Into<String>, message: impl Into<String>) -> Self {
        Self { place: None, setting: Some(setting.into()), message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        if let Some(setting) = &self.setting {
            write!(f, "`{setting}`: ")?;
        }
        f.write_str(&self.message)
    }
}
