//! The log of a replay, as it is written.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use hrr_pipe_sdk::{Ending, Lines};

use super::abridge::{Abridger, Remainder};
use crate::files;

/// The kind of the fact, and the word in our own line, that casts doubt on a log. It rules out a
/// pass.
pub(crate) const UNRELIABLE: &str = "unreliable";

/// A replay's output on its way to the disk. The parsers get exactly the bytes that are written.
pub(crate) struct LiveLog<'a> {
    path: &'a Path,
    /// After a failed write the replay goes on, for the parsers alone.
    file: io::Result<File>,
    abridger: Abridger,
    lines: Lines,
    last_line: u64,
    is_mid_line: bool,
}

pub(crate) struct ClosedLog {
    /// The bytes that the parsers have yet to see.
    pub rest: Vec<u8>,
    pub marker_line: u64,
    pub unreliable: bool,
    /// Why the log on disk is not whole.
    pub write_error: Option<String>,
}

impl<'a> LiveLog<'a> {
    pub fn create(path: &'a Path, abridger: Abridger) -> Result<Self, String> {
        let file = Ok(files::create_private(path).map_err(|error| cannot_write(path, &error))?);
        Ok(Self { path, file, abridger, lines: Lines::default(), last_line: 0, is_mid_line: false })
    }

    /// Returns the part of `chunk` that was written now.
    pub fn append<'c>(&mut self, chunk: &'c [u8]) -> &'c [u8] {
        let kept = self.abridger.feed(chunk);
        self.write(kept);
        kept
    }

    fn write(&mut self, bytes: &[u8]) {
        let Some(last) = bytes.last() else { return };
        if let Ok(Err(error)) = self.file.as_mut().map(|file| file.write_all(bytes)) {
            self.file = Err(error);
        }
        self.lines.feed(bytes, |number, _| self.last_line = number);
        self.is_mid_line = !matches!(last, b'\r' | b'\n');
    }

    /// Ends the log with our own lines, so that the saved log gives the same verdict.
    pub fn close(mut self, ending: Ending, remarks: &[String], input_changed: bool) -> ClosedLog {
        let Remainder { bytes: mut rest, lost } = self.abridger.finish();
        self.write(&rest);
        let doubts = [
            (lost > 0).then_some("the log outgrew its cap, and a line left out may hold a fault"),
            input_changed
                .then_some("the input changed during the run, and may still be being written"),
        ];
        let mut ours = String::from(if self.is_mid_line { "\n" } else { "" });
        for remark in remarks {
            ours += &format!("[hrr-pipe] {}\n", hrr_pipe_sdk::text::escape(remark));
        }
        for reason in doubts.iter().flatten() {
            ours += &format!("[hrr-pipe] {UNRELIABLE}: {reason}\n");
        }
        ours += &format!("{}\n", ending.marker());
        self.write(ours.as_bytes());
        rest.extend(ours.bytes());
        let synced = self.file.and_then(|file| file.sync_data());
        ClosedLog {
            rest,
            marker_line: self.last_line,
            unreliable: doubts.iter().any(Option::is_some),
            write_error: synced.err().map(|error| cannot_write(self.path, &error)),
        }
    }
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}; make room, or choose another work directory", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marker_has_a_line_of_its_own_wherever_the_output_is_cut() {
        let (output, folder) = (b"a\r\nb\rc\n\nd", tempfile::tempdir().unwrap());
        for cut in 0..=output.len() {
            let path = folder.path().join(cut.to_string());
            let mut log = LiveLog::create(&path, Abridger::new(None, None).unwrap()).unwrap();
            log.append(&output[..cut]);
            log.append(&output[cut..]);
            assert_eq!(log.close(Ending::Exited { status: 0 }, &[], false).marker_line, 6, "{cut}");
        }
    }
}
