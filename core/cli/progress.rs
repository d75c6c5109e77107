//! The progress of a run or a batch, on stderr.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use hrr_pipe_batch::Progress;
use hrr_pipe_runner::Observer;
use hrr_pipe_sdk::text;
use indicatif::{ProgressBar, ProgressStyle};

use crate::console;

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
        let new = || new_bar(total, "launch {pos} of {len} {wide_bar} {elapsed}");
        console::move_bar(done.min(total), new);
    }

    fn replay_ended(&self) {
        console::show_bar(None);
    }

    fn confirm(&self, reason: &str) -> bool {
        if !console::can_ask() {
            return false;
        }
        console::say(reason);
        // Programs that drive AMD's script wait for its exact words.
        let about_versions = reason.starts_with("Version mismatch");
        let preamble = if about_versions { "Version mismatch detected. " } else { "" };
        let mut answer = String::new();
        let asked = write!(io::stderr(), "{preamble}Do you want to continue? [y/N] ");
        asked.and_then(|()| io::stdin().read_line(&mut answer)).is_ok()
            && answer.trim().eq_ignore_ascii_case("y")
    }
}

/// It draws nothing unless stderr is a terminal.
fn new_bar(total: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// A bar on a terminal, and elsewhere a line now and then. Dropping it removes the bar.
pub struct BatchProgress {
    bar: ProgressBar,
    last_line: Instant,
}

impl BatchProgress {
    pub fn new() -> Self {
        let bar = new_bar(0, "{pos} of {len} archives{msg} {wide_bar} {elapsed}");
        Self { bar, last_line: Instant::now() }
    }
}

impl Progress for BatchProgress {
    fn began(&mut self, total: usize) {
        self.bar.set_length(total as u64);
        if !self.bar.is_hidden() {
            self.bar.enable_steady_tick(Duration::from_secs(1));
        }
        console::show_bar(Some(self.bar.clone()));
    }

    fn finished_one(&mut self) {
        self.bar.inc(1);
        if self.last_line.elapsed() >= LINE_GAP && !io::stderr().is_terminal() {
            self.last_line = Instant::now();
            let total = self.bar.length().unwrap_or_default();
            REPORTER.status(&format!("{} of {total} done", self.bar.position()));
        }
    }

    fn replaying(&mut self, count: usize) {
        let replays = text::counted(count as u64, "replay", "replays");
        self.bar.set_message(if count == 0 {
            String::new()
        } else {
            format!(", {replays} running")
        });
    }
}

impl Drop for BatchProgress {
    fn drop(&mut self) {
        console::show_bar(None);
    }
}
