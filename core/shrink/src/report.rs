//! What a result is, and how much of that was shown.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Failure;

/// The result in the output folder. Its paths are relative to that folder.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// How much is known of the cut capture.
    pub status: Status,
    /// Whether it failed in the same way in a replay.
    pub verified: bool,
    /// The failure that was kept.
    pub failure: Failure,
    /// The process that was cut.
    pub pid: Option<u32>,
    /// That process's capture.
    pub before: Size,
    /// The cut capture.
    pub after: Size,
    /// The replays so far, those of earlier runs into this folder included.
    pub replays: u32,
    /// Those of them that said nothing about the program.
    pub inconclusive_replays: u32,
    /// How often the cut capture showed the failure.
    pub reproduction: Rate,
    /// Whether the replays ran on an emulator.
    pub emulated: bool,
    /// What other replays ended in. A cut may have made these.
    pub other_failures: Vec<OtherFailure>,
    /// The program's data that the cut capture still holds.
    pub data: Vec<Data>,
    /// The cut capture.
    pub capture: PathBuf,
    /// The standalone program. Null if the cut is too long for one.
    pub program: Option<Program>,
    /// Whatever weakens or explains the result.
    pub notes: Vec<String>,
}

/// How much is known of a cut capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// No replay has shown that it fails.
    Unverified,
    /// It failed in the same way.
    Verified,
    /// It did, and without any one of its launches, copies or waits it did not.
    Minimal,
}

/// The size of a capture.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Size {
    /// Its calls.
    pub events: u64,
    /// Its kernel launches, those in graphs counted once.
    pub launches: u64,
    /// Its events, data and code.
    pub bytes: u64,
}

/// How often replays of one capture showed the failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    /// Those that gave a verdict on the program.
    pub runs: u32,
    /// Those that showed it.
    pub failures: u32,
}

/// A failure that is not the one being kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OtherFailure {
    /// What it was.
    pub failure: Failure,
    /// The replays that ended in it.
    pub count: u32,
    /// The log of the first, in the work directory.
    pub log: String,
}

/// A file of the program's data.
#[derive(Clone, Debug, Serialize)]
pub struct Data {
    /// The first event of the cut capture that uses it.
    pub event: u64,
    /// Its size.
    pub bytes: u64,
    /// Whether it holds only zeros.
    pub zeros: bool,
    /// Where it is.
    pub file: PathBuf,
}

/// The standalone program. hrr-pipe neither builds nor runs it.
#[derive(Clone, Debug, Serialize)]
pub struct Program {
    /// Its source.
    pub source: PathBuf,
    /// The command that builds and runs it, in the output folder.
    pub build: &'static str,
    /// What the cut capture has and the program lacks.
    pub not_expressed: Vec<String>,
}
