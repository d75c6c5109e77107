//! Finds the inputs of a batch.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hrr_pipe_host::{Override, PipelineName, Protected, RunningStage};
use hrr_pipe_runner::{Error, Installation, Session};
use hrr_pipe_sdk::{Input, OsText};

/// The inputs of a batch, and the pipeline that will triage them.
pub struct Found {
    /// It protects the trees of all the inputs.
    pub session: Session,
    /// Absolute paths, sorted, each once. There is at least one.
    pub(crate) inputs: Vec<OsText>,
    pub(crate) no_replay: bool,
}

impl Found {
    /// Loads a pipeline from outside the inputs, and has its open stage search these paths.
    pub fn search(
        installation: Installation,
        pipeline: PipelineName,
        overrides: Vec<Override>,
        paths: &[PathBuf],
        no_replay: bool,
    ) -> Result<Self, Error> {
        let mut protected = Protected::default();
        if let Some(mut open) = installation.start_trusted_open()? {
            // What it cannot read may be an input of the pipeline's own stage.
            for listed in paths.chunks(1).flat_map(|path| list(&mut open, path)) {
                protected.extend(listed.trees);
            }
        }
        let mut session = Session::load_outside(installation, pipeline, overrides, protected)?;
        session.warn_of_unloaded_plugins();
        if !no_replay {
            session.pipeline().check_for_replay()?;
        }

        let Listed { inputs, trees, warnings } = list(session.open_stage()?, paths)?;
        session.protect(trees)?;
        if inputs.is_empty() {
            let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            let causes: String = warnings.iter().map(|line| format!(" ({line})")).collect();
            return Err(Error::Failed(format!(
                "no archives found under {}{causes}; name a capture, or a folder of captures",
                paths.join(", ")
            )));
        }
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Self { session, inputs: inputs.into_iter().collect(), no_replay })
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
