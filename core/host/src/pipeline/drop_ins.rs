//! Finds the files with which installed plugins join a pipeline.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use hrr_pipe_sdk::Problem;

use super::places::Places;

/// The TOML files in the folders `<name>.d` of the standard places, in the order of their names. Of
/// two with one name, the first place's counts.
pub(super) fn find(name: &str, places: &Places) -> Result<Vec<PathBuf>, Problem> {
    let mut files = BTreeMap::new();
    for folder in places.pipeline_dirs.iter().map(|dir| dir.join(format!("{name}.d"))) {
        // A place that cannot be entered offers no pipelines either.
        if !folder.is_dir() {
            continue;
        }
        let entries = folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.map_err(|error| {
            Problem::at(folder.display().to_string(), format!("cannot be listed: {error}"))
        })?;
        for entry in entries {
            let (name, path) = (entry.file_name(), entry.path());
            let is_hidden = name.as_encoded_bytes().starts_with(b".");
            if path.extension().is_some_and(|ending| ending == "toml") && !is_hidden {
                files.entry(name).or_insert(path);
            }
        }
    }
    Ok(files.into_values().collect())
}
