//! What the program that links the stages brings to the runner.

use std::ffi::OsString;
use std::path::Path;

use hrr_pipe_host::{Host, Places, Protected, RunningStage};
use hrr_pipe_sdk::Input;

use crate::error::Error;

/// The program's worker command, its folders, and the built-in stages that it relies on.
#[derive(Clone, Debug, Default)]
pub struct Installation {
    /// See [`Host::built_in`].
    pub worker_command: Vec<OsString>,
    /// Where pipelines and plugins are looked for.
    pub places: Places,
    /// The open stage that finds an input's trees before any pipeline is loaded. A pipeline from
    /// inside the input could choose a stage that leaves its own folder out.
    pub trusted_open: &'static str,
    /// The merge stage that takes over when a pipeline's own has failed.
    pub fallback_merge: &'static str,
}

impl Installation {
    /// A host with the built-in stages.
    pub fn host(&self) -> Result<Host, Error> {
        Host::built_in(self.worker_command.clone()).map_err(|stop| Error::Failed(stop.to_string()))
    }

    /// Starts [`trusted_open`](Self::trusted_open). None if it is not linked.
    pub fn start_trusted_open(&self) -> Result<Option<RunningStage>, Error> {
        Ok(self.host()?.start_with_defaults(self.trusted_open))
    }

    /// The trees of these inputs, as far as the trusted stage can read them.
    pub fn protect(
        &self,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Protected, Error> {
        let mut protected = Protected::default();
        if let Some(mut open) = self.start_trusted_open()? {
            for path in inputs {
                protected.extend(open.protected(&Input::new(path.as_ref())).unwrap_or_default());
            }
        }
        Ok(protected)
    }
}
