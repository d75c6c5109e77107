//! What a container must see of an archive.

use std::path::{Path, PathBuf};

use hrr_pipe_archive::layout::{is_named_capture, pid_in_name};
use hrr_pipe_sdk::Mount;
use walkdir::WalkDir;

/// The mounts for one process's folder, and that folder's path inside the container.
pub fn for_process(folder: &Path) -> (Vec<Mount>, PathBuf) {
    if !holds_link(folder) {
        let name = folder.file_name().filter(|_| is_process(folder));
        let inside = Path::new("/arch").join(name.unwrap_or("capture".as_ref()));
        return (vec![Mount::new(folder, &inside)], inside);
    }
    // Tools that remove duplicates link a blob to a sibling's, by a relative or an absolute path.
    // Both kinds resolve if every folder keeps the path that it has here.
    let mounts = link_targets(folder).iter().map(|path| Mount::new(path, path)).collect();
    (mounts, folder.to_owned())
}

/// The folders into which the archive's reader lets a link lead. A parent that is not named like an
/// archive may be a home directory, so only the processes in it count.
fn link_targets(folder: &Path) -> Vec<PathBuf> {
    match folder.parent().filter(|_| is_process(folder)) {
        None => vec![folder.to_owned()],
        Some(root) if is_named_capture(root) => vec![root.into()],
        Some(root) => {
            let entries = root.read_dir().into_iter().flatten().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            let processes = folders.map(|entry| entry.path()).filter(|path| is_process(path));
            processes.filter(|path| path != folder).chain([folder.to_owned()]).collect()
        }
    }
}

fn is_process(folder: &Path) -> bool {
    pid_in_name(folder).is_some()
}

fn holds_link(folder: &Path) -> bool {
    let mut entries = WalkDir::new(folder).min_depth(1).into_iter().flatten();
    entries.any(|entry| entry.path_is_symlink())
}
