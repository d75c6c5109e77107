//! The work directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use hrr_pipe_host::{Protected, resolve};

use super::basic::{fresh_folder, make_private, may_write, refuse_inside, stamp};
use crate::error::Error;

/// Where replays run and runs are stored. It is made when first needed.
#[derive(Debug)]
pub struct WorkDir {
    location: Location,
    made: OnceLock<PathBuf>,
    /// A log that the user gave is copied into its run only up to this many bytes.
    pub copy_limit: u64,
    /// The most bytes that one packed input may unpack to.
    pub unpack_limit: u64,
}

#[derive(Debug)]
enum Location {
    Given(PathBuf),
    /// `<parent>/<name>-<uid>`, if nobody else can have prepared it.
    Temporary {
        parent: Option<PathBuf>,
        name: String,
    },
}

impl WorkDir {
    /// The folder that the user named in `variable`.
    pub fn given(path: &Path, variable: &str, protected: &Protected) -> Result<Self, Error> {
        refuse_inside(protected, path, &format!("set {variable} to another folder"))?;
        Ok(Self::new(Location::Given(resolve(path))))
    }

    /// A private folder under the system's temporary one.
    pub fn temporary(name: &str, protected: &Protected) -> Self {
        let parents = [std::env::temp_dir(), PathBuf::from("/tmp")];
        let usable = |dir: &&PathBuf| dir.is_dir() && protected.holding(dir).is_none();
        let parent = parents.iter().find(usable).map(|dir| resolve(dir));
        Self::new(Location::Temporary { parent, name: name.to_owned() })
    }

    fn new(location: Location) -> Self {
        Self { location, made: OnceLock::new(), copy_limit: 16 << 20, unpack_limit: 64 << 30 }
    }

    /// The folder, which exists from now on.
    pub fn path(&self) -> Result<&Path, String> {
        if let Some(path) = self.made.get() {
            return Ok(path);
        }
        let (made, at) = match &self.location {
            Location::Given(path) => (make_private(path).map(|()| path.clone()), path),
            Location::Temporary { parent: Some(parent), name } => (make_own(parent, name), parent),
            Location::Temporary { parent: None, .. } => {
                return Err(
                    "the temporary folder is inside the archive; set TMPDIR to another".into()
                );
            }
        };
        let path = made.map_err(|error| {
            format!("cannot make a work directory at {}: {error}; choose another", at.display())
        })?;
        Ok(self.made.get_or_init(|| path))
    }

    /// A new folder for one run's logs.
    pub(crate) fn new_run(&self) -> Result<PathBuf, String> {
        self.new_folder(&format!("run-{}-", stamp()))
    }

    pub(crate) fn new_folder(&self, prefix: &str) -> Result<PathBuf, String> {
        let parent = self.path()?;
        fresh_folder(parent, prefix).map_err(|error| {
            format!(
                "cannot write in the work directory {}: {error}; choose another",
                parent.display()
            )
        })
    }
}

fn make_own(parent: &Path, name: &str) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let path = parent.join(format!("{name}-{user}"));
    let ours = make_private(&path).and_then(|()| may_write(&path)).is_ok()
        && fs::symlink_metadata(&path).is_ok_and(|found| found.is_dir() && found.uid() == user);
    if ours { Ok(path) } else { fresh_folder(parent, &format!("{name}-")) }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_planted_link_is_not_used_as_the_work_directory() {
        let parent = tempfile::tempdir().unwrap();
        let usual = make_own(parent.path(), "work").unwrap();
        assert_eq!(fs::metadata(&usual).unwrap().mode() & 0o777, 0o700);
        fs::remove_dir(&usual).unwrap();
        symlink(parent.path(), &usual).unwrap();
        assert_ne!(make_own(parent.path(), "work").unwrap(), usual);
    }
}
