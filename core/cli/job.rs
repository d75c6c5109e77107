//! The steps that `run`, `triage` and `analyze` share: check everything, run, deliver the report.

use std::path::{Path, PathBuf};

use hrr_pipe_host::{Override, PipelineName};
use hrr_pipe_runner::files::WorkDir;
use hrr_pipe_runner::{Completed, Observer, Request, Session};

use crate::exit::{Error, Status};
use crate::output::{Output, OutputFlags};
use crate::setup;

/// A run whose flags and inputs have been validated.
pub struct Job {
    session: Session,
    request: Request,
    work_dir: WorkDir,
    output: Output,
}

impl Job {
    pub fn prepare(
        pipeline: PipelineName,
        overrides: Vec<Override>,
        request: Request,
        output: OutputFlags,
    ) -> Result<Self, Error> {
        let logs = || request.logs.iter().chain(&request.workload_logs);
        if logs().filter(|log| *log == Path::new("-")).count() > 1 {
            return Err(Error::new(
                Status::USAGE,
                "stdin can be read only once; save the other logs to files",
            ));
        }
        let mut session = setup::session(pipeline, overrides, request.input.as_ref())?;
        if request.replays() {
            session.pipeline().check_for_replay()?;
        }
        let output = Output::check::<Completed>(output, &mut session)?;
        let files =
            logs().map(|log| if log == Path::new("-") { Path::new("/dev/stdin") } else { log });
        output.refuse_to_replace("the log", files)?;
        let work_dir = setup::work_dir(session.protected())?;
        Ok(Self { session, request, work_dir, output })
    }

    /// Has the report written to a file of this name in the work directory as well.
    pub fn save_in_work_dir(&mut self, name: &str) -> Result<PathBuf, Error> {
        let path = self.work_dir.path().map_err(Error::failed)?.join(name);
        self.output.add_file(&path, None, self.session.protected())?;
        Ok(path)
    }

    /// Runs, and delivers the report. A stage that failed is an error, after the report is out.
    pub fn finish(mut self, observer: &dyn Observer) -> Result<Completed, Error> {
        let mut run = self.session.run_and_store(&self.request, &self.work_dir, observer)?;
        self.output.deliver(&mut self.session, &mut run)?;
        if let Some(folder) = &run.stored {
            observer.status(&format!("the run is stored in {}", folder.display()));
        }
        Ok(run)
    }
}
