//! The records of format version 1.
//!
//! One derive gives each type's size, writer and reader. These types are frozen: a field cannot be
//! added, moved or retyped, and an id is never reused. The SDK's values do grow, so they are kept
//! as [`Json`].

use borsh::{BorshDeserialize, BorshSerialize};
use hrr_pipe_sdk::{Case, Ending, Finding, Input, Log, Opened, Origin};

use super::json::Json;
use crate::replay::Halt;

pub(super) const VERSION: u32 = 1;

/// The number is the type id, which is the first byte written. Rust refuses a duplicate.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum Record {
    Began(Began) = 1,
    Opened(Json<Opened>) = 2,
    Saved(Saved) = 3,
    Prepared(Prepared) = 4,
    Replayed(Replayed) = 5,
    /// What the parsers made of the last saved log or replay.
    Parsed(Json<Log>) = 6,
    Judged(Judged) = 7,
    /// Notes on what went wrong before the parsers, which judging again cannot find out.
    Noted(Vec<String>) = 8,
    Concluded(Json<Finding>) = 9,
}

/// Starts a pass over the input. A batch adds one each time that it takes the input up again.
#[derive(Clone, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Began {
    /// Seconds since 1970.
    pub time: i64,
    /// The version of hrr-pipe.
    pub release: String,
    /// With an absolute path. None for logs alone.
    pub input: Option<Json<Input>>,
    /// What the open stage said identifies it.
    pub input_identity: Option<String>,
    /// A digest of the stages that shape a replay.
    pub replay_identity: String,
    pub stages: Vec<Stage>,
}

/// A stage of the pipeline.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Stage {
    pub id: String,
    /// `plugin/stage`.
    pub name: String,
    /// None if it is built in.
    pub library: Option<String>,
    pub settings: Json<serde_json::Value>,
    /// Of all that makes it what it is: its settings, the files that they name, and its library.
    pub digest: String,
}

/// A log that the user gave.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Saved {
    /// The captured run printed it, and not a replay.
    pub workload: bool,
    /// Its name in evidence.
    pub source: String,
    pub copy: Option<LogFile>,
    /// Where a log that was too long to copy lay.
    pub original: Option<Original>,
}

/// A log in the run's folder.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct LogFile {
    pub name: String,
    pub length: u64,
}

/// A log outside the run's folder.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Original {
    /// An absolute path.
    pub path: Vec<u8>,
    pub fingerprint: String,
}

/// What the stages before a replay made of a case. It holds for the replays that follow it.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Prepared {
    /// The position of the case, from 0.
    pub case: u32,
    pub state: Json<Case>,
    /// Why there is no replay.
    pub halts: Json<Vec<Halt>>,
}

/// A replay that has ended. Its log is on the disk before this is.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Replayed {
    pub case: u32,
    pub log: LogFile,
    pub ending: Json<Ending>,
    /// The line of the log that has the ending's marker.
    pub marker_line: u64,
    /// Its wall time.
    pub microseconds: u64,
    /// Its log asked for a fresh process, and the plan allowed one.
    pub wants_relaunch: bool,
}

/// The verdict on one attempt.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Judged {
    pub case: u32,
    pub origin: Json<Origin>,
    /// With what was looked up in the input.
    pub finding: Json<Finding>,
    /// Only the notes, steps, details and summary that came of reading the input.
    pub remarks: Json<Finding>,
}
