//! The file that a report goes to.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hrr_pipe_host::{Protected, resolve};

use super::basic::{is_special, may_write, refuse_inside, replace_with};
use crate::error::Error;

/// A file that a report will go to, checked before any work is done.
#[derive(Debug)]
pub struct Destination(PathBuf);

impl Destination {
    /// Refuses a path in the archive, or one that could not be written.
    pub fn check(path: &Path, protected: &Protected) -> Result<Self, Error> {
        refuse_inside(protected, path, "write the report somewhere else")?;
        let destination = Self(if is_special(path) { path.to_owned() } else { resolve(path) });
        let writable = match destination.0.parent() {
            _ if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Some(folder) if !is_special(path) => may_write(folder),
            _ => Ok(()),
        };
        writable.map_err(|error| destination.failure(&error))?;
        Ok(destination)
    }

    /// Its path, with the links resolved.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether this is that file, which need not exist.
    pub fn is(&self, path: &Path) -> bool {
        self.0 == resolve(path)
    }

    /// Whether this is where stdout goes anyway, as `/dev/stdout` is.
    pub fn is_stdout(&self) -> bool {
        let ours = fs::metadata(&self.0).ok().zip(rustix::fs::fstat(io::stdout()).ok());
        ours.is_some_and(|(file, out)| (file.dev(), file.ino()) == (out.st_dev, out.st_ino))
    }

    /// Writes the file whole or not at all, readable by its owner alone.
    pub fn write(
        &self,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let written = if is_special(&self.0) {
            File::options().write(true).open(&self.0).and_then(|mut file| content(&mut file))
        } else {
            replace_with(&self.0, true, content)
        };
        written.map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &io::Error) -> Error {
        let path = self.0.display();
        Error::Failed(format!(
            "cannot write {path}: {error}; name a file in a writable folder with room"
        ))
    }
}
