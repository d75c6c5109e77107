//! Finds the processes of an archive.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{At, Cause};
use crate::layout::{EVENTS, is_ignored, pid_in_name};
use crate::{Error, Process};

const MAX_PROCESSES: usize = 4096;
/// A folder with more folders than this under it is not searched for a capture.
const MAX_SEARCHED: usize = 20_000;

/// What a path given by the user holds.
#[derive(Clone, Debug)]
pub struct Archive {
    path: PathBuf,
    processes: Vec<Process>,
}

impl Archive {
    /// Lists a capture root, one `pid-N` directory, a flat archive, the directory of an
    /// `events.bin`, or the only capture under a folder. No event is read yet.
    pub fn open(given: &Path) -> Result<Self, Error> {
        let list = |path: PathBuf| {
            let is_process = has_events(&path).at(given)?;
            let processes = if is_process { vec![Process::at(&path)] } else { children(&path)? };
            Ok(Self { path, processes })
        };
        let archive = list(directory(given)?)?;
        if !archive.processes.is_empty() {
            return Ok(archive);
        }
        let inner = list(only_capture_under(&archive.path, given)?)?;
        Some(inner).filter(|it| !it.processes.is_empty()).ok_or(Cause::NoEvents).at(given)
    }

    /// The directory, absolute and with links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// At least one, by ascending pid.
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// The processes with these pids, or all if none is given.
    pub fn select(&self, pids: &[u32]) -> Result<Vec<&Process>, Error> {
        let known: Vec<_> = self.processes.iter().filter_map(Process::pid).collect();
        if let Some(&unknown) = pids.iter().find(|pid| !known.contains(pid)) {
            let known: Vec<_> = known.iter().map(u32::to_string).collect();
            let fix = match known.as_slice() {
                [] => "this archive records no pid, so leave --pid out".to_owned(),
                known => format!("choose among {}", known.join(", ")),
            };
            return Err(Error::new(&self.path, Cause::UnknownPid(unknown, fix)));
        }
        let wanted = |process: &&Process| process.pid().is_some_and(|pid| pids.contains(&pid));
        Ok(self.processes.iter().filter(|process| pids.is_empty() || wanted(process)).collect())
    }

    /// Every process of the same capture, also when only one of them was named.
    pub fn family(&self) -> Vec<Process> {
        children(owning_tree(&self.path)).unwrap_or_default()
    }
}

/// The tree that a path's capture occupies: for a `pid-N` directory, its parent. `None` if the path
/// leads to no folder.
pub fn tree_of(given: &Path) -> Option<PathBuf> {
    Some(owning_tree(&directory(given).ok()?).to_owned())
}

fn directory(given: &Path) -> Result<PathBuf, Error> {
    // The pipe of a shell's `<(...)` has no real path.
    if given.metadata().is_ok_and(|it| !it.is_dir() && !it.is_file()) && !given.ends_with(EVENTS) {
        return Err(Error::new(given, Cause::Stream));
    }
    let path = given.canonicalize().at(given)?;
    match path.parent() {
        _ if path.is_dir() => Ok(path),
        Some(parent) if path.ends_with(EVENTS) => Ok(parent.to_owned()),
        _ => Err(Error::new(given, Cause::NotFolder)),
    }
}

/// The one capture somewhere under a folder. Links are not followed.
fn only_capture_under(top: &Path, given: &Path) -> Result<PathBuf, Error> {
    let is_searched = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || (entry.file_type().is_dir() && !is_ignored(entry.file_name()))
    };
    let mut folders = WalkDir::new(top).into_iter().filter_entry(is_searched);
    let (mut found, mut searched) = (BTreeSet::new(), 0);
    while searched <= MAX_SEARCHED
        && let Some(entry) = folders.next()
    {
        let Ok(folder) = entry.map(walkdir::DirEntry::into_path) else { continue };
        searched += 1;
        // A process that cannot be entered counts, so that reading it tells why.
        if has_events(&folder).unwrap_or(pid_in_name(&folder).is_some()) {
            found.insert(owning_tree(&folder).to_owned());
            folders.skip_current_dir();
        }
    }
    if found.len() > 1 {
        return Err(Error::new(given, Cause::Several(found.into_iter().collect())));
    }
    if searched > MAX_SEARCHED {
        return Err(Error::new(given, Cause::TooManyFolders(MAX_SEARCHED)));
    }
    found.pop_first().ok_or(Cause::NoEvents).at(given)
}

fn owning_tree(path: &Path) -> &Path {
    pid_in_name(path).and(path.parent()).unwrap_or(path)
}

fn has_events(path: &Path) -> std::io::Result<bool> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    match path.join(EVENTS).symlink_metadata() {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(false),
        found => found.map(|_| true),
    }
}

/// The root manifest omits killed workers, so the directories are what counts.
fn children(root: &Path) -> Result<Vec<Process>, Error> {
    let mut processes = Vec::new();
    for entry in fs::read_dir(root).at(root)? {
        let path = entry.at(root)?.path();
        // One that cannot be entered is listed, so that reading it tells why.
        if pid_in_name(&path).is_some() && has_events(&path).unwrap_or(true) {
            processes.push(Process::at(&path));
        }
        if processes.len() > MAX_PROCESSES {
            return Err(Error::new(root, Cause::TooManyProcesses(MAX_PROCESSES)));
        }
    }
    processes.sort_by(|a, b| (a.pid(), a.path()).cmp(&(b.pid(), b.path())));
    Ok(processes)
}
