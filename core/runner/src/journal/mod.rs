//! The append-only record that a run keeps beside its raw logs.
//!
//! [`record`] lists what is written, [`frame`] wraps it so that a crash or damage shows, and
//! [`stored`] puts the records of a run together again. `docs/internals/journal-format.md` has
//! the layout, which every later release must read.

mod frame;
pub(crate) mod record;
pub(crate) mod stored;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use self::frame::{Writer, is_journal};
pub use self::stored::{LogText, StoredLog, StoredRun};

/// The journal's name in the folder of a run.
pub const FILE: &str = "journal";

/// Why a journal cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {flaw}", path.display())]
pub(crate) struct Error {
    path: PathBuf,
    flaw: Flaw,
}

#[derive(Debug, thiserror::Error)]
enum Flaw {
    #[error("{0}; check the path, its permissions and the room on its disk")]
    Io(#[from] io::Error),
    #[error("not a journal of hrr-pipe; name the folder of a run or of a batch")]
    Foreign,
    #[error(
        "the journal has format version {0}, which is newer than this release's version {ours}; \
         upgrade hrr-pipe",
        ours = frame::VERSION
    )]
    Newer(u32),
    #[error(
        "the journal is damaged at byte offset {0}; restore it, or remove its folder to start \
         that run afresh (the logs beside it can still be given to `--log`)"
    )]
    Damaged(u64),
    #[error(
        "the record at byte offset {0} is over the limit of 64 MiB, so hrr-pipe did not write it; \
         restore the journal, or remove its folder to start that run afresh"
    )]
    Overlong(u64),
    #[error("a record is over the limit of 64 MiB, and cannot be stored")]
    Oversized,
    #[error("another process is writing this journal; wait for it to end")]
    Busy,
}

impl Flaw {
    fn at(self, path: &Path) -> Error {
        Error { path: path.to_owned(), flaw: self }
    }
}

impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}
