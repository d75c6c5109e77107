//! Why an archive cannot be read.

use std::io;
use std::path::{Path, PathBuf};

/// How many of several captures a message names.
const LISTED: usize = 4;

/// Each message is one line: the path, the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("no such file or directory; give the path of a capture or of one of its pid-* folders")]
    Missing,
    #[error(
        "permission denied; a capture is private to the user who made it (often root, in a \
         container), so take it over with `sudo chown -R \"$USER\"` or read it as that user"
    )]
    Denied,
    #[error("cannot be read: {0}; check the path and the disk, or copy the capture again")]
    Io(io::Error),
    #[error(
        "not an HRR archive: there is no events.bin in it or in a pid-* folder of it; give the \
         folder that HIP_HRR_CAPTURE_OUTPUT named"
    )]
    NoEvents,
    #[error(
        "not an HRR archive itself, and with more than {0} folders too large to search for one; \
         give the folder that HIP_HRR_CAPTURE_OUTPUT named"
    )]
    TooManyFolders(usize),
    #[error("it holds {} captures; name one of them, or `batch` a folder: {}", .0.len(), listed(.0))]
    Several(Vec<PathBuf>),
    #[error(
        "a file, not an HRR archive; give the capture's folder, a tar or zip of it, or a log with \
         --log"
    )]
    NotFolder,
    #[error("a pipe or a device, which cannot be read twice; save the capture to a file first")]
    Stream,
    #[error("not an HRR event file (wrong magic number); copy the capture again, in binary mode")]
    Magic,
    #[error("format {0} is a prototype that cannot be read; capture again with format 3 or later")]
    Prototype(u16),
    #[error("not a regular file, so it is not read; put the real file in its place")]
    Irregular,
    #[error("a link that leads out of the archive, so it is not read; copy it with `cp -rL`")]
    Escapes,
    #[error("more than {0} processes; give one pid-* folder instead")]
    TooManyProcesses(usize),
    #[error("no process {0}; {1}")]
    UnknownPid(u32, String),
    #[error("larger than the limit of {0} MiB; move it away to go on without it")]
    Oversized(u64),
    #[error("cannot be written: {0}; make room on that disk, or choose another folder")]
    Unwritable(io::Error),
    #[error("it changed while it was being read; wait until the capture has ended")]
    Changed,
    #[error("not a JSON object ({0}); copy the capture again")]
    Json(serde_json::Error),
}

impl Error {
    pub(crate) fn new(path: &Path, cause: impl Into<Cause>) -> Self {
        Self { path: path.to_owned(), cause: cause.into() }
    }

    /// For a file of a capture, or a pack of one, that cannot be opened.
    pub fn io(path: &Path, error: io::Error) -> Self {
        Self::new(path, error)
    }

    /// The same error, for an archive that its user knows under other paths.
    #[must_use]
    pub fn map_paths(mut self, rename: impl Fn(&Path) -> PathBuf) -> Self {
        if let Cause::Several(paths) = &mut self.cause {
            paths.iter_mut().for_each(|path| *path = rename(path));
        }
        Self { path: rename(&self.path), ..self }
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(self.cause, Cause::Missing)
    }

    pub(crate) fn is_outside(&self) -> bool {
        matches!(self.cause, Cause::Escapes)
    }
}

fn listed(paths: &[PathBuf]) -> String {
    let shown = paths.iter().take(LISTED).map(|path| path.display().to_string());
    Vec::from_iter(shown.chain((paths.len() > LISTED).then(|| "…".into()))).join(", ")
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            io::ErrorKind::PermissionDenied => Self::Denied,
            _ => Self::Io(error),
        }
    }
}

/// Names the path in a failed result.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<Cause>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::new(path, cause))
    }
}
