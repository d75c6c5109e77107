//! The standard streams. Stdout holds the result and nothing else. Stderr gets progress and
//! diagnostics, escaped, since they may quote an archive or a log.

use std::io::{self, IsTerminal, Write};

use hrr_pipe_sdk::text;

use crate::exit::{Error, Status};
use crate::stderr;

/// One line on stderr.
pub fn say(line: &str) {
    stderr::write(text::escape(line) + "\n");
}

/// Prints the causes of an error, and returns its status.
pub fn report(error: Error) -> Status {
    error.lines.iter().for_each(|line| say(&format!("error: {line}")));
    error.status
}

/// Writes to stdout.
pub fn print(text: &str) -> io::Result<()> {
    print_with(|stdout| stdout.write_all(text.as_bytes()))
}

pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    if hrr_pipe_supervise::stdout_was_closed() {
        return Err(io::Error::other("it is closed"));
    }
    let mut stdout = io::stdout().lock();
    write(&mut stdout).and_then(|()| stdout.flush())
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
