//! The `plan` slot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{OsText, Slot};

/// A program with its arguments.
pub type CommandLine = Vec<OsText>;

/// How to replay a case. The stage decides; the runner acts.
///
/// Patterns are regular expressions, tried on each line of the replay's output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Plan {
    /// What to run.
    pub command: CommandLine,
    /// Variables to set, or with `None` to remove.
    pub env: BTreeMap<String, Option<OsText>>,
    /// Run after every attempt, however it ends, and even if hrr-pipe is killed.
    pub clean_up: CommandLine,
    /// The command only relays the replay, so a status of 128 + n means that signal n killed it.
    pub relayed: bool,
    /// The core-size limit in bytes. None inherits ours.
    pub core_limit: Option<u64>,
    /// The wall bound in seconds.
    pub timeout: Option<u64>,
    /// The bound without progress, in seconds.
    pub stall: Option<u64>,
    /// The bound before the first progress, in seconds.
    pub start_up: Option<u64>,
    /// Its group `counter` is a number that must grow. Its group `done`, if any, counts to `total`.
    pub progress: Option<String>,
    /// Where `done` ends.
    pub total: Option<u64>,
    /// Its group `on` says what the replay is waiting on.
    pub waiting: Option<String>,
    /// A line that calls for a fresh process.
    pub relaunch: Option<String>,
    /// How many fresh processes at most. The last goes on regardless.
    pub relaunches: u32,
    /// A line that may be left out of the middle of a long log. The latest line for each text of
    /// the group `latest` stays. So does a line with the group `opens`, unless one with the same
    /// text in `closes` is left out too.
    pub routine: Option<String>,
    /// How many bytes at the start of the log are kept whole. By default 4 MiB, or 64 MiB with no
    /// `routine`. Of the rest, about 25 MiB are kept, the end among them.
    pub keep_whole: Option<u64>,
    /// Lines to add to the log, for what a verdict must know and the tool does not print. A saved
    /// log is then judged as the live one was.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// How many replays to make. 0 counts as 1.
    pub repeat: u32,
}

impl Slot for Plan {
    const NAME: &str = "plan";
}
