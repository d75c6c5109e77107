//! Finds the logs under a batch's paths.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use glob::{MatchOptions, Pattern};
use hrr_pipe_runner::journal::StoredRun;
use hrr_pipe_sdk::OsText;
use walkdir::{DirEntry, WalkDir};

use crate::folder::Folder;

/// A shell's pattern for the name of a log, or with a `/` for the end of its path.
#[derive(Clone, Debug)]
pub struct LogPattern(Pattern);

impl FromStr for LogPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let start = if text.starts_with('/') { "" } else { "**/" };
        let pattern = Pattern::new(&format!("{start}{}", text.trim_start_matches("./")));
        pattern.map(Self).map_err(|error| format!("{}; write a pattern such as '*.out'", error.msg))
    }
}

impl LogPattern {
    pub(crate) fn matches(&self, path: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.0.matches_with(&path.to_string_lossy(), options)
    }
}

/// The links in the folders of these paths are resolved, as those of the inputs are.
#[derive(Default)]
pub(crate) struct Searched {
    /// The folders that were searched.
    pub tops: BTreeSet<PathBuf>,
    pub logs: BTreeSet<PathBuf>,
    /// Links to inputs, each with its input.
    pub links: BTreeMap<PathBuf, OsText>,
    /// What was passed over.
    pub warnings: Vec<String>,
}

pub(crate) fn search(
    paths: &[PathBuf],
    patterns: &[LogPattern],
    inputs: &BTreeSet<OsText>,
) -> Searched {
    let mut found = Searched::default();
    let mut aliases = Vec::new();
    let is_input = |path: &Path| inputs.contains(&OsText::new(path));
    for top in paths.iter().filter_map(|path| path.canonicalize().ok()) {
        let walk = WalkDir::new(&top).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_passed_over(entry)) {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    // The search for inputs has warned of bad links already.
                    let is_new = |path: &Path| !path.is_symlink() && !is_input(path);
                    if error.path().is_none_or(is_new) {
                        found.warnings.push(format!("a folder was not searched for logs: {error}"));
                    }
                    continue;
                }
            };
            let path = entry.path();
            let target = entry.path_is_symlink().then(|| path.canonicalize().ok()).flatten();
            if let Some(input) = target.as_ref().filter(|target| is_input(target)) {
                found.links.insert(resolve_folder(path), OsText::new(input));
            } else if entry.file_type().is_file() && patterns.iter().any(|it| it.matches(path)) {
                let path = resolve_folder(path);
                if is_input(&path) {
                    continue;
                }
                // One that cannot be read stays, so that its job tells why.
                if hrr_pipe_runner::is_text(&path) == Ok(false) {
                    found
                        .warnings
                        .push(format!("{} is no text, and was passed over", path.display()));
                } else {
                    aliases.extend(target.map(|target| (path.clone(), target)));
                    found.logs.insert(path);
                }
            }
        }
        found.tops.insert(top);
    }
    // A link such as `latest.out` is no second job.
    for (link, target) in aliases {
        if found.logs.contains(&target) {
            found.logs.remove(&link);
        }
    }
    found
}

/// Our own folders hold logs too.
fn is_passed_over(entry: &DirEntry) -> bool {
    let is_ours = || StoredRun::is_at(entry.path()) || Folder::is_claimed(entry.path());
    entry.file_name().as_encoded_bytes().starts_with(b".")
        || (entry.file_type().is_dir() && is_ours())
}

fn resolve_folder(path: &Path) -> PathBuf {
    let resolved = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    resolved().unwrap_or_else(|| path.to_owned())
}
