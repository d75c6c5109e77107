//! Finds old runs and unpacked inputs in the work directory. Only what has one of our own names is
//! ever removed.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hrr_pipe_sdk::Unpack;
use regex::Regex;
use walkdir::WalkDir;

use crate::{files, journal, unpacked};

const RUN: &str = r"^run-\d{8}T\d{6}Z-[[:alnum:]]{6}$";
const IN_RUN: &str = r"^(journal|(replay-.*|saved|workload)-\d+\.log)$";

/// A run's folder, an unpacked input, or a loose file, that may go.
#[derive(Debug)]
pub struct Removable {
    /// The folder or the file.
    pub path: PathBuf,
    /// The size of its files.
    pub bytes: u64,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    File,
    Run {
        /// With the journal last, so that a folder that was half removed is still known as a run.
        files: Vec<PathBuf>,
        /// Open and locked, so that the run is known to be over.
        journal: File,
    },
    Unpacked,
}

impl Removable {
    /// Removes it. A run's folder in which somebody has put other files stays, with those.
    pub fn remove(self) -> io::Result<()> {
        match self.kind {
            Kind::File => fs::remove_file(&self.path),
            Kind::Unpacked => fs::remove_dir_all(&self.path),
            Kind::Run { files, journal } => {
                // On NFS, a file that is removed while open would keep its folder from going.
                drop(journal);
                files.iter().try_for_each(fs::remove_file)?;
                match fs::remove_dir(&self.path) {
                    Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
                    removed => removed,
                }
            }
        }
    }
}

/// What was last written before `limit` and is not in use, in the order of the names. `loose`
/// is a pattern for the names of the files that the caller puts in the work directory itself.
pub fn older_than(
    work_dir: &Path,
    loose: &str,
    limit: SystemTime,
) -> io::Result<impl Iterator<Item = Removable> + use<>> {
    let compile = |pattern: &str| Regex::new(pattern).map_err(io::Error::other);
    let (run, in_run, loose) = (compile(RUN)?, compile(IN_RUN)?, compile(loose)?);
    let of_pack = compile(&format!("^{}[[:alnum:]]{{6}}$", Unpack::FOLDER_PREFIX))?;
    let is_old = move |found: &Metadata| found.modified().is_ok_and(|time| time <= limit);
    Ok(list(work_dir)?.into_iter().filter_map(move |(path, found)| {
        if found.is_file() && is_named(&path, &loose) && is_old(&found) {
            return Some(Removable { path, bytes: found.len(), kind: Kind::File });
        }
        if found.is_dir() && is_named(&path, &of_pack) && is_old(&found) {
            // One that was half removed has no lock.
            let lock = files::open_regular(&path.join(unpacked::LOCK));
            let is_in_use = lock.is_ok_and(|lock| lock.try_lock_shared().is_err());
            return (!is_in_use).then(|| Removable {
                bytes: size(&path),
                path,
                kind: Kind::Unpacked,
            });
        }
        if !found.is_dir() || !is_named(&path, &run) {
            return None;
        }
        let mut ours = list(&path).ok()?;
        ours.retain(|(file, found)| found.is_file() && is_named(file, &in_run));
        ours.reverse();
        let (name, _) = ours.last().filter(|(file, _)| file.ends_with(journal::FILE))?;
        let journal = files::open_regular(name).ok().filter(journal::is_journal)?;
        if !ours.iter().all(|(_, found)| is_old(found)) || journal.try_lock_shared().is_err() {
            return None;
        }
        let bytes = ours.iter().map(|(_, found)| found.len()).sum();
        let files = ours.into_iter().map(|(file, _)| file).collect();
        Some(Removable { path, bytes, kind: Kind::Run { files, journal } })
    }))
}

fn size(folder: &Path) -> u64 {
    let found = WalkDir::new(folder).into_iter().flatten().filter_map(|it| it.metadata().ok());
    found.filter(|found| !found.is_dir()).map(|found| found.len()).sum()
}

fn is_named(path: &Path, pattern: &Regex) -> bool {
    pattern.is_match(&path.file_name().unwrap_or_default().to_string_lossy())
}

/// Sorted, and with no link followed.
fn list(folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let entries = folder.read_dir()?.flatten();
    let mut all: Vec<_> = entries.filter_map(|e| Some((e.path(), e.metadata().ok()?))).collect();
    all.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(all)
}
