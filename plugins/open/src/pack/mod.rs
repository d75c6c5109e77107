//! Captures that arrive as one file: tar, plain or under gzip or zstd, and zip.
//!
//! [`packing`] tells the kind by content. [`tar`] and [`zip`] walk the entries, [`name`] says what
//! each is to a capture, and [`unpack`] writes those that are needed, within the [`quota`] allowed.

mod entry;
mod error;
mod name;
mod packing;
mod quota;
mod tar;
#[cfg(test)]
mod tests;
mod unpack;
mod zip;

use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use hrr_pipe_archive::layout::{EVENTS, Part};
use hrr_pipe_sdk::Result;

use self::entry::{Content, Entry, Visit};
use self::error::{At, PackError};
use self::name::Name;
use self::packing::Packing;

/// How far [`Pack::may_hold_capture`] looks before it gives up.
const PEEK_BYTES: u64 = 64 << 20;

const ENDINGS: [&str; 13] = [
    ".tar",
    ".tar.gz",
    ".tgz",
    ".tar.zst",
    ".tar.zstd",
    ".tzst",
    ".zip",
    ".tar.xz",
    ".txz",
    ".tar.bz2",
    ".tbz2",
    ".7z",
    ".rar",
];

/// A packed file that can be read.
#[derive(Debug)]
pub struct Pack {
    path: PathBuf,
    packing: Packing,
}

impl Pack {
    /// The pack at `given`, which may go on inside it, as `a.zip/pid-7` does. `None` for a folder
    /// or a file of another kind, and an error for a packing that is known and cannot be read.
    pub fn at(given: &Path) -> Result<Option<Self>> {
        let Some(path) = file_on(given).filter(|file| !file.ends_with(EVENTS)) else {
            return Ok(None);
        };
        let file = File::open(&path).map_err(|error| hrr_pipe_archive::Error::io(&path, error))?;
        let packing = match Packing::of(file).at(&path)? {
            None if Self::is_named(&path) => return Err(PackError::Misnamed).at(&path),
            packing => packing,
        };
        Ok(packing.map(|packing| Self { path, packing }))
    }

    /// The file, with links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the name is that of a pack, of a kind that can be read or not.
    pub fn is_named(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        ENDINGS.iter().any(|ending| name.ends_with(ending))
    }

    /// Whether the first entries show a part of a capture. `None` if it would take long to tell, if
    /// they cannot be read, or if they show only another pack.
    pub fn may_hold_capture(&self) -> Option<bool> {
        let (mut answer, mut passed) = (Some(false), 0_u64);
        let walked = self.walk(&mut |Entry { name, content }| {
            if let (Content::File { declared, .. }, Packing::Tar(_)) = (content, self.packing) {
                passed = passed.saturating_add(declared).saturating_add(512);
            }
            let name = Name::new(name)?;
            answer = match name.part() {
                Some(Part::Events | Part::Code | Part::Blob) => Some(true),
                _ if passed > PEEK_BYTES => None,
                _ => {
                    answer = answer.filter(|_| !Self::is_named(name.path()));
                    return Ok(ControlFlow::Continue(()));
                }
            };
            Ok(ControlFlow::Break(()))
        });
        walked.ok().and(answer)
    }

    /// Unless `visit` breaks off, success means that the pack is whole.
    fn walk(&self, visit: Visit<'_>) -> Result<(), PackError> {
        let file = File::open(&self.path)?;
        match self.packing {
            Packing::Tar(compression) => tar::walk(file, compression, visit),
            Packing::Zip => zip::walk(file, visit),
        }
    }
}

/// The regular file that a path ends at or runs through, with links resolved.
pub(crate) fn file_on(path: &Path) -> Option<PathBuf> {
    let (file, found) = path.ancestors().find_map(|it| Some((it, it.metadata().ok()?)))?;
    found.is_file().then(|| file.canonicalize().ok())?
}
