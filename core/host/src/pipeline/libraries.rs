//! Finds plugin libraries.

use std::cmp::Reverse;
use std::io;
use std::path::{Path, PathBuf};

use hrr_pipe_sdk::Problem;

use super::places::Places;

/// The libraries in a pipeline's own folders and then in the standard ones, each once.
pub(super) fn find(
    own: &[(String, PathBuf)],
    places: &Places,
    warnings: &mut Vec<Problem>,
) -> Vec<PathBuf> {
    let own = own.iter().map(|(place, dir)| (Some(place), dir));
    let (mut found, mut seen) = (Vec::new(), Vec::new());
    for (place, dir) in own.chain(places.plugin_dirs.iter().map(|dir| (None, dir))) {
        match list(dir) {
            Ok(files) => found.extend(files.into_iter().filter(|file| {
                let real = file.canonicalize().ok();
                let new = !seen.contains(&real);
                seen.push(real);
                new
            })),
            // A standard folder need not exist.
            Err(error) if place.is_none() && error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => warnings.push(Problem::at(
                place.map_or("plugin path", String::as_str),
                format!("cannot list the plugins in {}: {error}", dir.display()),
            )),
        }
    }
    found
}

fn list(dir: &Path) -> io::Result<Vec<PathBuf>> {
    if let Some(parent) = dir.parent().filter(|_| dir.ends_with("*")) {
        return newest_builds(parent);
    }
    let mut files = entries(dir)?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "so") && file.is_file());
    Ok(files)
}

/// Of the libraries with one name in the folders of `parent`, the one that was written last.
fn newest_builds(parent: &Path) -> io::Result<Vec<PathBuf>> {
    let mut builds = Vec::new();
    for folder in entries(parent)?.iter().filter(|it| it.is_dir() && !it.ends_with("*")) {
        builds.extend(list(folder)?);
    }
    builds.sort_by_cached_key(|file| {
        let written = file.metadata().and_then(|file| file.modified()).ok();
        (file.file_name().map(ToOwned::to_owned), Reverse(written))
    });
    builds.dedup_by(|older, newer| older.file_name() == newer.file_name());
    Ok(builds)
}

fn entries(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = std::path::absolute(dir)?.read_dir()?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
