//! The progress of a run or a batch, on stderr.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use hrr_pipe_batch::Progress;
use hrr_pipe_runner::Observer;
use hrr_pipe_sdk::text;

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
