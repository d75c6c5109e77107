//! A log that can be read again after its run.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hrr_pipe_sdk::{Fact, Origin};

use super::saved::SavedLog;

/// A log that a run judged.
#[derive(Debug)]
pub struct KeptLog {
    /// Its name in the finding's evidence. A replay's is its path when the run was made.
    pub source: String,
    /// Which run printed it. Only the finding tells whether a replay was given up for a fresh one.
    pub origin: Origin,
    /// What the pipeline's parsers made of it. None if they did not get through it.
    pub facts: Option<Vec<Fact>>,
    /// None if it is gone or has changed.
    pub text: Option<LogText>,
}

/// Where the text of a log is.
#[derive(Clone, Debug)]
pub enum LogText {
    /// A file in the run's folder, with the very bytes that the parsers got.
    Stored(PathBuf),
    /// The same bytes in a file with no name, for a run that is not stored.
    Temporary(Arc<File>),
    /// The user's own file, which was too long to copy. It may be packed, or in UTF-16.
    Original(PathBuf),
}

impl LogText {
    /// The bytes as the parsers got them.
    pub fn open(&self) -> Result<Box<dyn Read>, String> {
        Ok(self.reader()?.text)
    }

    pub(crate) fn reader(&self) -> Result<SavedLog, String> {
        match self {
            Self::Stored(path) => SavedLog::raw(path),
            Self::Original(path) => SavedLog::open(path),
            Self::Temporary(file) => {
                let text = Box::new(SharedReader { file: file.clone(), offset: 0 });
                Ok(SavedLog { source: String::new(), text })
            }
        }
    }
}

/// Has its own offset, since several threads may read one open file.
struct SharedReader {
    file: Arc<File>,
    offset: u64,
}

impl Read for SharedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// A copy of a user's log, as it is read. It is given up when it outgrows its limit, or the disk.
///
/// A hard link would cost nothing, but the next `> job.log` would change it too.
#[derive(Debug, Default)]
pub(crate) struct LogCopy {
    file: Option<File>,
    room: u64,
}

impl LogCopy {
    /// `create` is not called if `original` is known to be longer than `limit`.
    pub fn begin(original: &Path, limit: u64, create: impl FnOnce() -> Option<File>) -> Self {
        let fits = !fs::metadata(original).is_ok_and(|file| file.len() > limit);
        Self { file: fits.then(create).flatten(), room: limit }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        let Some(file) = &mut self.file else { return };
        match self.room.checked_sub(chunk.len() as u64) {
            Some(room) if file.write_all(chunk).is_ok() => self.room = room,
            _ => {
                // The journal may need the room on the disk.
                let _ = file.set_len(0);
                self.file = None;
            }
        }
    }

    /// The file, if it holds the whole log.
    pub fn finish(&mut self) -> Option<File> {
        self.file.take()
    }
}

/// The path by which a user's log can be opened again. Stdin and a pipe have none.
pub(crate) fn reopenable(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|real| real.is_file() && path != Path::new("-"))
}
