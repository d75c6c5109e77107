//! Finds the jobs of a batch.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hrr_pipe_host::{Override, PipelineName, Protected, RunningStage};
use hrr_pipe_runner::{Error, Installation, Session, files};
use hrr_pipe_sdk::{Input, OsText};

use crate::job::Job;
use crate::logs::{self, LogPattern};

/// The jobs of a batch, and the pipeline that will triage them.
pub struct Found {
    /// It protects the trees of all the inputs.
    pub session: Session,
    /// Sorted by their absolute paths, each once. There is at least one.
    pub(crate) jobs: Vec<Job>,
    pub(crate) no_replay: bool,
}

impl Found {
    /// Loads a pipeline from outside the inputs, and has its open stage search these paths. The files
    /// there that match a pattern are logs.
    pub fn search(
        installation: Installation,
        pipeline: PipelineName,
        overrides: Vec<Override>,
        paths: &[PathBuf],
        patterns: &[LogPattern],
        no_replay: bool,
    ) -> Result<Self, Error> {
        let is_log = |path: &&PathBuf| {
            patterns.iter().any(|pattern| pattern.matches(&files::resolve(path)))
                && path.is_file()
                && hrr_pipe_runner::is_text(path) == Ok(true)
        };
        let of_inputs: Vec<_> = paths.iter().filter(|path| !is_log(path)).cloned().collect();
        let mut protected = Protected::default();
        if let Some(mut open) = installation.start_trusted_open()? {
            // What it cannot read may be an input of the pipeline's own stage.
            for listed in of_inputs.chunks(1).flat_map(|path| list(&mut open, path)) {
                protected.extend(listed.trees);
            }
        }
        let mut session = Session::load_outside(installation, pipeline, overrides, protected)?;
        session.warn_of_unloaded_plugins();
        if !no_replay {
            session.pipeline().check_for_replay()?;
        }

        let Listed { inputs, trees, mut warnings } = list(session.open_stage()?, &of_inputs)?;
        session.protect(trees)?;
        let jobs: Vec<_> = if patterns.is_empty() {
            inputs.into_iter().map(Job::of_input).collect()
        } else {
            let mut found = logs::search(paths, patterns, &inputs);
            warnings.append(&mut found.warnings);
            if found.logs.is_empty() {
                warnings.push("no file under these paths matches --logs".to_owned());
            }
            logs::pair(&inputs, &found)
        };
        if jobs.is_empty() {
            let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            let causes: String = warnings.iter().map(|line| format!(" ({line})")).collect();
            return Err(Error::Failed(format!(
                "no archives found under {}{causes}; name a capture or a folder of captures, or \
                 find logs with a pattern such as --logs '*.out'",
                paths.join(", ")
            )));
        }
        let doubts = jobs.iter().filter_map(|job| job.doubt.as_ref());
        warnings.iter().chain(doubts).for_each(|warning| tracing::warn!("{warning}"));
        Ok(Self { session, jobs, no_replay })
    }
}

#[derive(Default)]
struct Listed {
    inputs: BTreeSet<OsText>,
    trees: Vec<OsText>,
    /// What was passed over.
    warnings: Vec<String>,
}

fn list(open: &mut RunningStage, paths: &[PathBuf]) -> Result<Listed, Error> {
    let mut listed = Listed::default();
    for path in paths {
        let listing = open.list(path).map_err(|stop| Error::cannot_open(open, &stop))?;
        listed.inputs.extend(listing.inputs);
        listed.warnings.extend(listing.warnings);
    }
    for path in &listed.inputs {
        let trees = open.protected(&Input::new(path));
        listed.trees.extend(trees.unwrap_or_else(|_| vec![path.clone()]));
    }
    Ok(listed)
}
