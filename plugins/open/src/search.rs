//! Finds the archives under a folder, packed or not.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use hrr_pipe_archive::Archive;
use hrr_pipe_archive::layout::{EVENTS, is_ignored, is_named_capture, is_store, pid_in_name};
use hrr_pipe_sdk::{Listing, OsText, Result, Stop, Unpack};

use crate::pack::Pack;

/// What looks like an archive and cannot be read is listed too, so that opening it tells why.
pub fn search(path: &Path) -> Result<Listing> {
    let root = path.canonicalize().map_err(|error| {
        let fix = match Pack::at(path) {
            Ok(Some(_)) => "a batch takes only whole packs, so unpack this one and give the folder",
            _ => "name a capture, or a folder of captures",
        };
        Stop::fail(format!("{}: {error}; {fix}", path.display()))
    })?;
    let mut search = Search::default();
    if root.is_dir() {
        search.folder(&root);
    } else if !matches!(Pack::at(&root), Ok(None)) {
        search.add(&root);
    } else {
        search.add(Archive::open(&root)?.path());
    }
    Ok(search.found)
}

#[derive(Default)]
struct Search {
    found: Listing,
    seen: BTreeSet<PathBuf>,
}

impl Search {
    fn add(&mut self, path: &Path) {
        self.found.inputs.push(OsText::new(path));
    }

    /// `path` has its links resolved.
    fn folder(&mut self, path: &Path) {
        if !self.seen.insert(path.to_owned()) {
            return;
        }
        let Ok(entries) = entries(path) else { return self.add(path) };
        let before = self.found.inputs.len();
        let paths = || entries.iter().map(|(entry, _)| entry);
        if paths().any(|entry| makes_a_capture(entry)) {
            self.add(path);
            if is_named_capture(path) {
                return;
            }
            // One process that was unpacked into a folder of captures must not hide the others.
            let own = paths().filter(|entry| makes_a_capture(entry) || is_store(entry));
            self.seen.extend(own.filter_map(|entry| entry.canonicalize().ok()));
        }
        for (entry, kind) in entries {
            if entry.file_name().is_some_and(is_ignored) || Unpack::folder_of(&entry).is_some() {
                continue;
            } else if kind.is_symlink() {
                self.link(&entry, path);
            } else if kind.is_dir() {
                self.folder(&entry);
            } else {
                self.file(&entry, Pack::is_named(&entry));
            }
        }
        if is_named_capture(path) && self.found.inputs.len() == before {
            self.add(path);
        }
    }

    /// Wheels, checkpoints and source code are packed too, so a file counts if it is seen to hold a
    /// capture, or is named like a pack and cannot be seen to hold none.
    fn file(&mut self, path: &Path, is_named: bool) {
        let holds_capture = match Pack::at(path) {
            Ok(Some(pack)) => pack.may_hold_capture(),
            Ok(None) => return,
            Err(_) => None,
        };
        if holds_capture.unwrap_or(is_named) {
            self.add(path);
        } else if is_named {
            let warning = format!("{} holds no capture, and was passed over", path.display());
            self.found.warnings.push(warning);
        }
    }

    fn link(&mut self, link: &Path, folder: &Path) {
        let why = match link.canonicalize() {
            Ok(target) if folder.starts_with(&target) => "it leads back up, in a loop".to_owned(),
            Ok(target) if target.is_dir() => return self.folder(&target),
            Ok(target) => return self.file(&target, Pack::is_named(link)),
            Err(_) if is_named_capture(link) || Pack::is_named(link) => return self.add(link),
            Err(error) => error.to_string(),
        };
        self.found.warnings.push(format!("the link {} was not followed: {why}", link.display()));
    }
}

fn entries(folder: &Path) -> io::Result<Vec<(PathBuf, std::fs::FileType)>> {
    let all = folder.read_dir()?.map(|entry| entry.and_then(|e| Ok((e.path(), e.file_type()?))));
    all.collect()
}

fn makes_a_capture(entry: &Path) -> bool {
    entry.ends_with(EVENTS) || (pid_in_name(entry).is_some() && entry.is_dir())
}
