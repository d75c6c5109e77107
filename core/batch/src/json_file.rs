//! The JSON files of a batch's folder, each with a version.

use std::path::Path;
use std::{fs, io};

use hrr_pipe_runner::{Error, files};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Of the JSON files. Keys may be added without changing it.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// Why a file of the folder gave nothing.
pub(crate) enum ReadError {
    Newer(String),
    Damaged(String),
}

impl ReadError {
    /// Takes a damaged file for a missing one.
    pub fn unless_newer<T>(self) -> Result<Option<T>, Error> {
        if matches!(self, Self::Newer(_)) { Err(self.into()) } else { Ok(None) }
    }
}

impl From<ReadError> for Error {
    fn from((ReadError::Newer(message) | ReadError::Damaged(message)): ReadError) -> Self {
        Self::Failed(message)
    }
}

/// None if there is no such file.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, ReadError> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let shown = path.display();
    let damaged = |error: &dyn std::fmt::Display| {
        ReadError::Damaged(format!("cannot read {shown}: {error}; run the batch again"))
    };
    let bytes =
        match path.metadata().and_then(|it| it.is_file().then(|| fs::read(path)).transpose()) {
            Ok(Some(bytes)) => bytes,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(ReadError::Damaged(format!(
                    "cannot read {shown}: {error}; its owner can run the batch with --share GROUP"
                )));
            }
            Err(error) if path.is_file() => return Err(damaged(&error)),
            _ => return Ok(None),
        };
    match serde_json::from_slice(&bytes).map_err(|error| damaged(&error))? {
        Head { version: ..=VERSION } => serde_json::from_slice(&bytes).map_err(|e| damaged(&e)),
        Head { version } => Err(ReadError::Newer(format!(
            "{shown} has format version {version}, which is newer than this release's version \
             {VERSION}; upgrade hrr-pipe"
        ))),
    }
}

pub(crate) fn write(path: &Path, content: impl Serialize) -> Result<(), Error> {
    let bytes = serde_json::to_vec(&Versioned { version: VERSION, content });
    let written = bytes.map_err(io::Error::from).and_then(|b| files::replace(path, &b, true));
    written.map_err(|error| cannot_write(path, &error))
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::Failed(format!(
        "cannot write {}: {error}; make room there or choose another --out, and run the same \
         command again: finished results are kept",
        path.display()
    ))
}
