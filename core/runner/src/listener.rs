//! The events of a run, for whatever keeps a record of it.

use std::path::Path;

use hrr_pipe_sdk::{Case, Finding, Log, Opened, Origin};

use crate::judge::Verdict;
use crate::replay::{Halt, ReplayEnd};

/// Is told each step of a run, and cannot change it. `position` counts the cases from 0.
pub(crate) trait Listener {
    fn opened(&mut self, _opened: &Opened) {}

    /// A log that the user gave is about to be read. Its text follows, and then its end.
    fn given_log_began(&mut self, _path: &Path, _origin: Origin) {}

    fn given_log_text(&mut self, _chunk: &[u8]) {}

    fn given_log_ended(&mut self, _path: &Path, _origin: Origin, _log: &Log) {}

    /// Notes for the finding that judging the logs again would not give.
    fn noted(&mut self, _notes: &[String]) {}

    /// The stages before a replay have run.
    fn prepared(&mut self, _position: u32, _case: &Case, _halts: &[Halt]) {}

    /// A replay has ended, and its log is whole on the disk.
    fn replayed(&mut self, _position: u32, _end: &ReplayEnd) {}

    /// The log of the last replay has been parsed.
    fn parsed(&mut self, _log: &Log) {}

    fn judged(&mut self, _position: u32, _verdict: &Verdict) {}

    fn concluded(&mut self, _finding: &Finding) {}
}

/// Keeps nothing.
pub(crate) struct NoRecord;

impl Listener for NoRecord {}
