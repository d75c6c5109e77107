//! Lets a group of users read a batch's folder.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use hrr_pipe_runner::Error;
use hrr_pipe_supervise::Options;
use walkdir::WalkDir;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Gives the folder itself to the group. `chgrp` knows the groups of a site's directory service.
pub(crate) fn set_group(folder: &Path, group: &str) -> Result<(), Error> {
    let program = hrr_pipe_supervise::on_path("chgrp").into_iter().next();
    let mut chgrp = Command::new(program.unwrap_or("/bin/chgrp".into()));
    chgrp.args(["--", group]).arg(folder);
    let why = match hrr_pipe_supervise::output(chgrp, &[], TIME_LIMIT, &Options::default()) {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => output.complaint(),
        Err(error) => error.to_string(),
    };
    Err(Error::Failed(format!(
        "cannot share the batch: {why}; name one of the groups that `id` lists"
    )))
}

/// Lets the folder's group read these files and trees in it, and nothing else that is there.
pub(crate) fn open_up(folder: &Path, ours: impl Iterator<Item = PathBuf>) -> Result<(), Error> {
    let share = || {
        let group = folder.metadata()?.gid();
        for entry in ours
            .filter(|path| path.exists())
            .flat_map(|it| WalkDir::new(it).follow_root_links(false))
        {
            allow(entry?.path(), group)?;
        }
        allow(folder, group)
    };
    share().map_err(|error| {
        Error::Failed(format!(
            "cannot share {}: {error}; all of it must be yours",
            folder.display()
        ))
    })
}

fn allow(path: &Path, group: u32) -> io::Result<()> {
    let file = path.symlink_metadata()?;
    let wanted = if file.is_dir() { 0o050 } else { 0o040 };
    if file.is_symlink() || (file.gid() == group && file.mode() & wanted == wanted) {
        return Ok(());
    }
    lchown(path, None, Some(group))?;
    fs::set_permissions(path, Permissions::from_mode(file.mode() | wanted))
}
