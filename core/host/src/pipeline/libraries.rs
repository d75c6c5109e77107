//! Finds plugin libraries.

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
    let entries = std::path::absolute(dir)?.read_dir()?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "so") && file.is_file());
    files.sort();
    Ok(files)
}
