//! The parts of a program, as they are gathered.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::Failure;

/// The folder of the program's code and data.
pub(crate) const FILES: &str = "files";

/// A part of the program that is there only if `main` uses it. One may need those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Helper {
    File,
    Launch,
    Struct,
    Compare,
}

impl Helper {
    pub fn source(self) -> &'static str {
        match self {
            Self::File => include_str!("cpp/file.cpp"),
            Self::Launch => include_str!("cpp/launch.cpp"),
            Self::Struct => include_str!("cpp/struct.cpp"),
            Self::Compare => include_str!("cpp/compare.cpp"),
        }
    }
}

/// What fails, and the event of its launch if that is known.
#[derive(Clone, Copy)]
pub(crate) struct Blame<'a> {
    pub failure: &'a Failure,
    pub launch: Option<u64>,
}

/// A program.
#[derive(Default)]
pub(crate) struct Source {
    pub text: String,
    /// The files that it reads, by name, each with its place in the capture.
    pub files: BTreeMap<String, PathBuf>,
    pub not_expressed: BTreeSet<String>,
    pub(super) helpers: BTreeSet<Helper>,
}
