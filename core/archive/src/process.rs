//! One process's folder. Every file of it is opened here.
//!
//! An archive comes from a stranger: a FIFO would block for ever, and a link could lead to any
//! file of the reader's.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{At, Cause};
use crate::layout::{self, EVENTS, MANIFEST, MEMBERS, REGIONS, is_named_capture, pid_in_name};
use crate::{Error, EventFile, Manifest};

/// One process's directory.
#[derive(Clone, Debug)]
pub struct Process {
    path: PathBuf,
    pid: Option<u32>,
}

impl Process {
    /// The process in this very folder. Nothing of it is checked yet.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Ok(Self::at(&folder.canonicalize().at(folder)?))
    }

    pub(crate) fn at(path: &Path) -> Self {
        let mut process = Self { path: path.to_owned(), pid: pid_in_name(path) };
        // A renamed directory still has the pid in its manifest.
        process.pid = process.pid.or_else(|| process.manifest().ok()??.pid);
        process
    }

    /// The directory, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The directory's name, such as `pid-4242`.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or(self.path.as_os_str()).to_string_lossy().into_owned()
    }

    /// `None` in the flat layout, which records none.
    pub fn pid(&self) -> Option<u32> {
        self.pid
    }

    /// Where its events are.
    pub fn events_path(&self) -> PathBuf {
        self.path.join(EVENTS)
    }

    /// Where its manifest would be.
    pub fn manifest_path(&self) -> PathBuf {
        self.path.join(MANIFEST)
    }

    /// Opens its events.
    pub fn events(&self) -> Result<EventFile, Error> {
        let path = self.events_path();
        EventFile::new(self.member(&path)?, path)
    }

    /// `None` if it left none, as a killed process does.
    pub fn manifest(&self) -> Result<Option<Manifest>, Error> {
        let path = self.manifest_path();
        match self.member(&path) {
            Err(error) if error.is_missing() => Ok(None),
            file => Manifest::read(file?).map(Some).at(&path),
        }
    }

    /// The paths of its region sidecars, sorted.
    pub fn sidecars(&self) -> Result<Vec<PathBuf>, Error> {
        match self.members(&self.path.join(REGIONS)) {
            Err(error) if error.is_missing() => Ok(Vec::new()),
            paths => Ok(paths?.into_iter().filter(|path| layout::is_sidecar(path)).collect()),
        }
    }

    /// Opens one of them. `None` if its header is not that of a sidecar.
    pub fn sidecar(&self, path: &Path) -> Result<Option<EventFile>, Error> {
        EventFile::sidecar(self.member(path)?, path.to_owned())
    }

    /// Refuses a process that has a FIFO, a device or a link out of the archive among its files. It
    /// is for those who hand the folder to another program, which would read them.
    pub fn check_members(&self) -> Result<(), Error> {
        let (mut paths, mut seen) =
            (Vec::from(MEMBERS.map(|name| self.path().join(name))), BTreeSet::new());
        while let Some(path) = paths.pop() {
            let real = match self.resolve(&path) {
                Err(error) if error.is_outside() => return Err(error),
                Err(_) => continue,
                Ok(real) => real,
            };
            if !real.is_dir() {
                regular(&path, &real)?;
            } else if seen.insert(real) {
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                let others = entries.filter(|it| !it.file_type().is_ok_and(|kind| kind.is_file()));
                paths.extend(others.map(|entry| entry.path()));
            }
        }
        Ok(())
    }

    pub(crate) fn member(&self, path: &Path) -> Result<File, Error> {
        let real = self.resolve(path)?;
        regular(path, &real)?;
        File::open(real).at(path)
    }

    /// The paths in one of its folders, sorted.
    pub(crate) fn members(&self, folder: &Path) -> Result<Vec<PathBuf>, Error> {
        let entries = fs::read_dir(self.resolve(folder)?).at(folder)?;
        let paths = entries.map(|entry| Ok(folder.join(entry.at(folder)?.file_name())));
        let mut paths = paths.collect::<Result<Vec<_>, Error>>()?;
        paths.sort();
        Ok(paths)
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Error> {
        let real = path.canonicalize().at(path)?;
        if self.reaches(&real) { Ok(real) } else { Err(Error::new(path, Cause::Escapes)) }
    }

    /// A `pid-N` folder may have been put down anywhere, such as in a home directory. So its parent
    /// counts as the archive only if it is named like one, and else only the other processes do.
    fn reaches(&self, real: &Path) -> bool {
        let root = self.path().parent().filter(|_| pid_in_name(self.path()).is_some());
        let in_root = root.is_some_and(|root| {
            let first = real.strip_prefix(root).ok().and_then(|rest| rest.iter().next());
            first.is_some_and(|first| {
                is_named_capture(root) || pid_in_name(first.as_ref()).is_some()
            })
        });
        in_root || real.starts_with(self.path())
    }
}

fn regular(path: &Path, real: &Path) -> Result<(), Error> {
    let is_file = real.metadata().at(path)?.is_file();
    if is_file { Ok(()) } else { Err(Error::new(path, Cause::Irregular)) }
}
