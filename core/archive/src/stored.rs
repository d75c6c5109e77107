//! The files that records name by hash: code objects, and blobs of data or fat binaries.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::layout::{self, BLOBS, CODE_OBJECTS};
use crate::{Error, Hash, Process};

/// A stored file that has not been read yet.
#[derive(Clone, Debug)]
pub struct Stored {
    /// Its name in the records.
    pub hash: Hash,
    /// Where it lies.
    pub path: PathBuf,
    process: Process,
}

impl Stored {
    /// The code object with this hash, or else the blob. `None` if neither was stored.
    pub fn find(process: &Process, hash: Hash) -> Option<Self> {
        let mut paths = [layout::code_object, layout::blob]
            .into_iter()
            .map(|place| process.path().join(place(hash)));
        let path = paths.find(|path| path.symlink_metadata().is_ok())?;
        Some(Self { hash, path, process: process.clone() })
    }

    /// A process's code objects, by hash.
    pub fn code_objects(process: &Process) -> Result<Vec<Self>, Error> {
        Self::all_in(process, &process.path().join(CODE_OBJECTS), layout::code_object)
    }

    /// Those of a process's blobs that `wanted` accepts, by hash.
    pub fn blobs(
        process: &Process,
        mut wanted: impl FnMut(&Self) -> bool,
    ) -> Result<Vec<Self>, Error> {
        let mut found = Vec::new();
        for shard in entries(process, &process.path().join(BLOBS))? {
            found.extend(
                Self::all_in(process, &shard, layout::blob)?.into_iter().filter(&mut wanted),
            );
        }
        Ok(found)
    }

    /// Its bytes.
    pub fn open(&self) -> Result<File, Error> {
        self.process.member(&self.path)
    }

    /// The files of a folder that lie where their hash says that they should.
    fn all_in(
        process: &Process,
        folder: &Path,
        place: fn(Hash) -> PathBuf,
    ) -> Result<Vec<Self>, Error> {
        let stored = |path: PathBuf| {
            let hash = Hash::parse(path.file_stem()?.to_str()?)?;
            path.ends_with(place(hash)).then(|| Self { hash, path, process: process.clone() })
        };
        Ok(entries(process, folder)?.into_iter().filter_map(stored).collect())
    }
}

/// A folder that is missing has none.
fn entries(process: &Process, folder: &Path) -> Result<Vec<PathBuf>, Error> {
    if folder.is_dir() { process.members(folder) } else { Ok(Vec::new()) }
}
