//! Does one task, on a node of the cluster.

use std::path::Path;

use hrr_pipe_host::{PipelineName, Protected};
use hrr_pipe_runner::files::WorkDir;
use hrr_pipe_runner::{Error, Installation, Observer, Session};
use hrr_pipe_sdk::Input;

use super::array::Array;
use super::task::{NodeConfig, Task};
use crate::folder::Folder;
use crate::triage;

/// The task that a job was started for, with its pipeline.
pub struct NodeTask {
    task: Task,
    folder: Folder,
    session: Session,
}

impl NodeTask {
    /// From the three arguments that a job adds to [`Cluster::command`](super::Cluster::command).
    /// It refuses a pipeline whose findings could differ from those of the submitter's.
    pub fn load(
        installation: Installation,
        config: &str,
        array: &Path,
        index: usize,
    ) -> Result<Self, Error> {
        let config: NodeConfig = serde_json::from_str(config).map_err(|error| {
            Error::Failed(format!("this command is for hrr-pipe itself: {error}"))
        })?;
        let tasks = Array::at(array).tasks().map_err(|error| error.to_string());
        let task = tasks.and_then(|all| all.into_iter().nth(index).ok_or("there is none".into()));
        let task = task.map_err(|why| {
            Error::Failed(format!("cannot read task {index} of {}: {why}", array.display()))
        })?;
        let folder = Folder::open(&config.out)?;
        let (name, input) =
            (PipelineName::Typed(config.pipeline.to_path_buf()), Input::new(&task.job.path));
        let session = Session::load(installation, name, config.overrides, Some(&input))?;
        if session.digest() != task.pipeline {
            return Err(Error::Failed(
                "the pipeline differs from the one that was submitted; every node needs the same \
                 pipeline files, plugins and release"
                    .into(),
            ));
        }
        Ok(Self { task, folder, session })
    }

    /// The trees of its input.
    pub fn protected(&self) -> &Protected {
        self.session.protected()
    }

    /// Triages the input. A task that is run again reuses the replays that it finished.
    pub fn run(mut self, work_dir: &WorkDir, observer: &dyn Observer) -> Result<(), Error> {
        let Task { job, no_replay, .. } = &self.task;
        triage::triage(&self.folder, &mut self.session, job, *no_replay, work_dir, observer)
    }
}
