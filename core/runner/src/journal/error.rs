//! Why a journal cannot be read or written.

use std::io;
use std::path::{Path, PathBuf};

use super::record::VERSION;

#[derive(Debug, thiserror::Error)]
#[error("{}: {flaw}", path.display())]
pub(crate) struct Error {
    path: PathBuf,
    pub(super) flaw: Flaw,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Flaw {
    #[error("{0}; check the path, its permissions and the room on its disk")]
    Io(#[from] io::Error),
    #[error("not a journal of hrr-pipe; name the folder of a run or of a batch")]
    Foreign,
    #[error(
        "the journal has format version {0}, which is newer than this release's version {ours}; \
         upgrade hrr-pipe",
        ours = VERSION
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
    pub fn at(self, path: &Path) -> Error {
        Error { path: path.to_owned(), flaw: self }
    }
}

impl From<Error> for crate::error::Error {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}
