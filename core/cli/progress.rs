//! The progress of a run, a batch or a shrink, on stderr.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use hrr_pipe_batch::Progress;
use hrr_pipe_runner::Observer;
use hrr_pipe_sdk::text;
use hrr_pipe_shrink::Size;

use crate::console;
use crate::stderr::{self, Bar};

/// The least time between two lines of a batch's progress in a log.
const LINE_GAP: Duration = Duration::from_secs(10);

/// Reports a run on stderr, with each line behind this prefix.
pub struct Reporter(pub &'static str);

pub const REPORTER: Reporter = Reporter("hrr-pipe: ");

impl Observer for Reporter {
    fn status(&self, line: &str) {
        console::say(&format!("{}{line}", self.0));
    }

    fn progress(&self, done: u64, total: u64) {
        let template = "launch {pos} of {len} {wide_bar} {elapsed}";
        stderr::show_bar(Some(Bar { template, done: done.min(total), total, ..Bar::default() }));
    }

    fn replay_ended(&self) {
        stderr::show_bar(None);
    }

    fn confirm(&self, reason: &str) -> bool {
        if !console::can_ask() {
            return false;
        }
        console::say(reason);
        stderr::flush();
        // Programs that drive AMD's script wait for its exact words.
        let about_versions = reason.starts_with("Version mismatch");
        let preamble = if about_versions { "Version mismatch detected. " } else { "" };
        let mut answer = String::new();
        let asked = write!(io::stderr(), "{preamble}Do you want to continue? [y/N] ");
        asked.and_then(|()| io::stdin().read_line(&mut answer)).is_ok()
            && answer.trim().eq_ignore_ascii_case("y")
    }
}

/// A bar on a terminal, and elsewhere a line now and then. Dropping it removes the bar.
pub struct BatchProgress {
    bar: Bar,
    last_line: Instant,
}

impl BatchProgress {
    pub fn new() -> Self {
        let bar =
            Bar { template: "{pos} of {len} jobs{msg} {wide_bar} {elapsed}", ..Bar::default() };
        Self { bar, last_line: Instant::now() }
    }

    fn show(&self) {
        stderr::show_bar(Some(self.bar.clone()));
    }
}

impl Progress for BatchProgress {
    fn began(&mut self, total: usize) {
        self.bar.total += total as u64;
        self.show();
    }

    fn finished_one(&mut self) {
        self.bar.done += 1;
        self.show();
        if self.last_line.elapsed() >= LINE_GAP && !io::stderr().is_terminal() {
            self.last_line = Instant::now();
            REPORTER.status(&format!("{} of {} done", self.bar.done, self.bar.total));
        }
    }

    fn replaying(&mut self, count: usize) {
        let replays = text::counted(count as u64, "replay", "replays");
        self.bar.message = if count == 0 { String::new() } else { format!(", {replays} running") };
        self.show();
    }
}

impl Drop for BatchProgress {
    fn drop(&mut self) {
        stderr::show_bar(None);
    }
}

/// Reports the first replays as a run does. For the many after them it has one bar, and a line for
/// each better result.
#[derive(Default)]
pub struct ShrinkProgress {
    /// The number of the replay in hand, once cuts are being tried.
    replay: Cell<Option<u32>>,
    /// Each replay would ask again.
    has_confirmed: Cell<bool>,
}

impl Observer for ShrinkProgress {
    fn status(&self, line: &str) {
        match self.replay.get() {
            Some(_) => tracing::info!("{line}"),
            None => REPORTER.status(line),
        }
    }

    fn blocked(&self, line: &str) {
        REPORTER.status(line);
    }

    fn progress(&self, done: u64, total: u64) {
        let Some(replay) = self.replay.get() else { return REPORTER.progress(done, total) };
        let template = "{msg}: launch {pos} of {len} {wide_bar} {elapsed}";
        let message = format!("replay {replay}");
        stderr::show_bar(Some(Bar { template, done: done.min(total), total, message }));
    }

    fn replay_ended(&self) {
        if self.replay.get().is_none() {
            REPORTER.replay_ended();
        }
    }

    fn confirm(&self, reason: &str) -> bool {
        self.has_confirmed.set(self.has_confirmed.get() || REPORTER.confirm(reason));
        self.has_confirmed.get()
    }
}

impl hrr_pipe_shrink::Progress for ShrinkProgress {
    fn trying(&self, replay: u32, launches: u64) {
        self.replay.set(Some(replay));
        self.progress(0, launches);
    }

    fn improved(&self, size: Size) {
        let launches = text::counted(size.launches, "launch", "launches");
        let (events, bytes) = (size.events, text::bytes(size.bytes));
        REPORTER.status(&format!("it still fails with {launches}, {events} events and {bytes}"));
    }
}

impl Drop for ShrinkProgress {
    fn drop(&mut self) {
        stderr::show_bar(None);
    }
}
