//! Lets a language model question a capture, and nothing more than question it.
//!
//! The caller makes the findings, and hands each over as a [`Case`]. A [`Toolbox`] holds the cases
//! and the read-only tools over them, each defined once. Two front ends share it: [`mcp`] serves
//! the tools to another program's model, and [`chat`] runs the tool loop against an endpoint. What
//! no tool answers, a [`sql`] script may.
//!
//! No tool takes a path, starts a program, reads a blob or changes a finding. Text from an archive,
//! a log or a model is data, which the caller escapes before it shows it.

mod bounded;
mod case;
pub mod chat;
pub mod mcp;
pub mod sql;
mod tools;
mod values;

use std::fmt;

pub use case::{Case, Log, Opener, Unpacker};
pub use tools::{Scripts, Toolbox};

/// Why there is no result, in words that name the fix. It is for a model or a person to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(pub String);

impl Failure {
    fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Failure {}

impl From<hrr_pipe_analysis::Error> for Failure {
    fn from(error: hrr_pipe_analysis::Error) -> Self {
        Self::new(error)
    }
}

type Result<T, E = Failure> = std::result::Result<T, E>;

/// Returns a [`Failure`] with this formatted message.
macro_rules! fail {
    ($($message:tt)+) => { return Err($crate::Failure(format!($($message)+)).into()) };
}
use fail;
