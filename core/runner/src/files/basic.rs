//! File operations that are private to the user, and safe against a crash.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hrr_pipe_host::Protected;
use hrr_pipe_supervise::interrupt;
use rustix::fs::Access;

use crate::error::Error;

/// Refuses to write to a path inside an input. `fix` ends the message.
pub fn refuse_inside(protected: &Protected, path: &Path, fix: &str) -> Result<(), Error> {
    protected.holding(path).map_or(Ok(()), |tree| {
        let (path, tree) = (path.display(), tree.display());
        Err(Error::Failed(format!(
            "{path} is inside the archive {tree}, which is never written to; {fix}"
        )))
    })
}

/// A device or a pipe, which must be written to and not replaced.
pub(super) fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| !file.is_file() && !file.is_dir())
}

pub(super) fn may_write(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(folder.join("."), Access::WRITE_OK | Access::EXEC_OK)?)
}

/// Writes a file whole or not at all. With `sync`, it also survives a power cut.
pub fn replace(path: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    replace_with(path, sync, |file| file.write_all(bytes))
}

/// As [`replace`], with a function that writes the content.
pub fn replace_with(
    path: &Path,
    sync: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let _no_draft_left_behind = interrupt::defer();
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    write(draft.as_file_mut())?;
    if sync {
        draft.as_file().sync_data()?;
    }
    draft.persist(path)?;
    Ok(())
}

/// A new file that only its owner can read.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// Opens a file to read, unless it is a pipe or a device, which might never answer.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    if is_special(path) { Err(io::Error::other("not a regular file")) } else { File::open(path) }
}

/// Locks a file for as long as it is open. False if another process has it.
pub fn lock(file: &File) -> io::Result<bool> {
    // A holder that was just killed may need a moment to die.
    for _ in 0..20 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(25)),
            Err(TryLockError::Error(error)) if error.kind() != io::ErrorKind::Unsupported => {
                return Err(error);
            }
            // Some clusters' file systems have no locks, and must be usable all the same.
            _ => return Ok(true),
        }
    }
    Ok(false)
}

/// The start of a name, with nothing in it that a shell or a link would need quoted.
pub fn plain_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    name.chars().take(100).map(plain).collect()
}

/// The time, as it stands in the names of runs: `20260131T235959Z`.
pub fn stamp() -> String {
    jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string()
}

/// Makes a folder and its parents, for their owner alone.
pub fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a private folder whose name is `prefix` and six random characters.
pub fn fresh_folder(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    let private = fs::Permissions::from_mode(0o700);
    Ok(tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(parent)?.keep())
}
