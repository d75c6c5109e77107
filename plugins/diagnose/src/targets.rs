//! Explains an `arch_mismatch` by what the archive's code was built for.

use std::collections::BTreeSet;

use hrr_pipe_analysis::code;
use hrr_pipe_archive::Process;
use hrr_pipe_sdk::{Capture, Finding, text};

/// A framework registers thousands of bundles, all built alike.
const SAMPLE: usize = 64;

pub fn explain(capture: &Capture, finding: &mut Finding) {
    let stored = Process::open(&capture.path).ok().and_then(|process| code::list(&process).ok());
    let stored = stored.unwrap_or_default();
    let objects: Vec<_> = stored.iter().take(SAMPLE).filter_map(|it| code::read(it).ok()).collect();
    let targets: BTreeSet<_> = objects.iter().flat_map(|object| object.targets()).collect();
    if !targets.is_empty() {
        let targets: Vec<_> =
            targets.iter().map(|name| format!("`{}`", text::clip(name, 60))).collect();
        let scope = match objects.len() == stored.len() {
            true => String::new(),
            false => format!(" ({} of its {} code objects were read)", objects.len(), stored.len()),
        };
        finding.note(format!("The archive's code is built for {}{scope}.", targets.join(", ")));
    }
}
