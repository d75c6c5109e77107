//! The standard streams. Stdout holds the result and nothing else. Stderr gets progress and
//! diagnostics, escaped, since they may quote an archive or a log.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hrr_pipe_sdk::text;
use indicatif::ProgressBar;

use crate::exit::{Error, Status};

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn bar() -> MutexGuard<'static, Option<ProgressBar>> {
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows a bar that [`say`] keeps below its lines, or with none removes it.
pub fn show_bar(new: Option<ProgressBar>) {
    std::mem::replace(&mut *bar(), new).inspect(|old| old.finish_and_clear());
}

/// One line on stderr. With stderr closed, there is nobody to tell of that.
pub fn say(line: &str) {
    let write = || drop(io::stderr().write_all((text::escape(line) + "\n").as_bytes()));
    match &*bar() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Moves the bar, which `new` makes if none is shown.
pub fn move_bar(position: u64, new: impl FnOnce() -> ProgressBar) {
    bar().get_or_insert_with(new).set_position(position);
}

/// Prints the causes of an error, and returns its status.
pub fn report(error: Error) -> Status {
    error.lines.iter().for_each(|line| say(&format!("error: {line}")));
    error.status
}

/// Writes to stdout.
pub fn print(text: &str) -> io::Result<()> {
    if hrr_pipe_supervise::stdout_was_closed() {
        return Err(io::Error::other("it is closed"));
    }
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}

/// `--format`, for a command that lists things.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Listing {
    /// For people
    #[default]
    Text,
    /// For scripts
    Json,
}

/// Prints a listing, of which a reader such as `head` may want only the start.
pub fn print_listing(text: &str) -> Result<Status, Error> {
    match print(text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(Status::OK),
    }
}

/// A listing as JSON.
pub fn json(listing: &impl serde::Serialize) -> String {
    text::escape_json(&format!("{:#}\n", serde_json::json!(listing)))
}

pub fn is_terminal() -> bool {
    io::stdout().is_terminal()
}

pub fn wants_colour() -> bool {
    let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    is_terminal() && !refused && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal()
}
