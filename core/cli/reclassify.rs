//! `hrr-pipe reclassify`: new findings from a stored run or batch, which stays as it is.

use std::path::{Path, PathBuf};

use hrr_pipe_batch::{BatchReport, Folder, Job, reclassify};
use hrr_pipe_host::PipelineName;
use hrr_pipe_runner::journal::StoredRun;
use hrr_pipe_runner::{Completed, Observer, Session};

use crate::exit::{Error, Status};
use crate::flags::{BaselineFlag, SetFlags};
use crate::output::{Output, OutputFlags};
use crate::progress::{BatchProgress, REPORTER};
use crate::{paths, setup};

#[derive(clap::Args)]
pub struct Reclassify {
    /// A pipeline file, or a name such as default.toml or offline.toml
    pipeline: PathBuf,
    /// The folder of a run, or the --out of a batch
    #[arg(value_name = "DIR")]
    stored: PathBuf,
    #[command(flatten)]
    baseline: BaselineFlag,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    sets: SetFlags,
}

impl Reclassify {
    pub fn run(self) -> Result<Status, Error> {
        self.refuse_to_overwrite()?;
        if Folder::is_at(&self.stored) {
            self.batch()?;
        } else if StoredRun::is_at(&self.stored) {
            self.one_run()?;
        } else {
            paths::check_readable(&self.stored)?;
            return Err(Error::failed(format!(
                "{} holds no stored run or batch; name a run-* folder of the work directory, or \
                 the --out of a batch",
                self.stored.display()
            )));
        }
        Ok(Status::OK)
    }

    fn refuse_to_overwrite(&self) -> Result<(), Error> {
        let Ok(stored) = self.stored.canonicalize() else { return Ok(()) };
        let mut existing = self.output.output.iter().filter_map(|path| path.canonicalize().ok());
        existing.find(|file| file.starts_with(&stored)).map_or(Ok(()), |file| {
            let file = file.display();
            Err(Error::failed(format!(
                "the report would replace the stored file {file}; name another"
            )))
        })
    }

    fn one_run(self) -> Result<(), Error> {
        if self.baseline.baseline.is_some() {
            let mistake = "--baseline compares batches, and this is one run; leave it out";
            return Err(Error::new(Status::USAGE, mistake));
        }
        let stored = StoredRun::open(&self.stored)?;
        let input = stored
            .input()?
            .filter(|input| input.path.ancestors().any(Path::is_file) || input.path.exists());
        let pipeline = PipelineName::Typed(self.pipeline);
        let mut session = setup::session(pipeline, self.sets.all, input.as_ref())?;
        let output = Output::check::<Completed>(self.output, &mut session)?;
        let logs = stored.logs();
        output.refuse_to_replace("the log", logs.iter().map(|log| Path::new(&log.source)))?;
        let work_dir = setup::work_dir(session.protected())?;
        let mut run = session.reclassify(&stored, &work_dir)?;
        REPORTER.status(&match reclassify::change(stored.finding()?.as_ref(), &run.finding) {
            Some(change) => format!("the verdict changed: {change}"),
            None => "the verdict is the same".to_owned(),
        });
        output.deliver(&mut session, &mut run)
    }

    fn batch(self) -> Result<(), Error> {
        let (folder, installation) = (Folder::open(&self.stored)?, setup::installation());
        let protected = installation.protect(folder.jobs().iter().filter_map(Job::input))?;
        let pipeline = PipelineName::Typed(self.pipeline);
        let mut session = Session::load_outside(installation, pipeline, self.sets.all, protected)?;
        session.warn_of_unloaded_plugins();
        let output = Output::check::<BatchReport>(self.output, &mut session)?;
        output.refuse_to_replace("the log", folder.logs())?;
        let baseline = self.baseline.read(session.pipeline())?;
        let work_dir = setup::work_dir(session.protected())?;
        let mut report = reclassify::batch(
            &folder,
            &mut session,
            baseline,
            &work_dir,
            &REPORTER,
            &mut BatchProgress::new(),
        )?;
        output.deliver(&mut session, &mut report)
    }
}
