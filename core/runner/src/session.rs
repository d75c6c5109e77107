//! A pipeline that is loaded once, and the runs that it can make.

use std::cell::OnceCell;
use std::path::Path;

use hrr_pipe_host::{Host, Override, Pipeline, PipelineName, Protected, RunningStage};
use hrr_pipe_sdk::{Case, Input, Opened};

use crate::error::Error;
use crate::files::WorkDir;
use crate::identity::Identity;
use crate::input::{self, OpenInput};
use crate::installation::Installation;
use crate::journal::{Recorder, StoredRun};
use crate::listener::Listener;
use crate::logs::kept::KeptLog;
use crate::observer::Observer;
use crate::run::keeper::LogKeeper;
use crate::run::state::{Replays, Run};
use crate::run::{Completed, Request, given, replays, stored};

/// A loaded pipeline, with the trees that it must leave alone.
pub struct Session {
    installation: Installation,
    name: PipelineName,
    overrides: Vec<Override>,
    pipeline: Pipeline,
    protected: Protected,
    /// It takes reading every plugin, so it is made only when needed.
    identity: OnceCell<Identity>,
}

/// Loading.
impl Session {
    /// Loads a pipeline, of which no part may lie inside `input`.
    pub fn load(
        installation: Installation,
        name: PipelineName,
        overrides: Vec<Override>,
        input: Option<&Input>,
    ) -> Result<Self, Error> {
        let (host, mut protected) = (installation.host()?, Protected::default());
        if let Some(input) = input
            && let Some(mut open) = host.start_with_defaults(installation.trusted_open)
        {
            protected.extend(open.protected(input).unwrap_or_default());
        }
        let mut session = Self::start(host, installation, name, overrides, protected)?;
        if let (Some(input), Ok(open)) = (input, session.open_stage()) {
            let trees = open.protected(input).map_err(|stop| Error::cannot_open(open, &stop))?;
            session.protect(trees)?;
        }
        Ok(session)
    }

    /// Loads a pipeline, of which no part may lie in these trees.
    pub fn load_outside(
        installation: Installation,
        name: PipelineName,
        overrides: Vec<Override>,
        protected: Protected,
    ) -> Result<Self, Error> {
        Self::start(installation.host()?, installation, name, overrides, protected)
    }

    fn start(
        mut host: Host,
        installation: Installation,
        name: PipelineName,
        overrides: Vec<Override>,
        protected: Protected,
    ) -> Result<Self, Error> {
        let pipeline =
            Pipeline::load(&name, &overrides, &installation.places, &mut host, &protected)?;
        Ok(Self { installation, name, overrides, pipeline, protected, identity: OnceCell::new() })
    }

    /// A function that loads the same session again. A stage serves one thread, so each needs its
    /// own.
    pub fn loader(&self) -> impl Fn() -> Result<Self, Error> + Sync + use<> {
        let (installation, name) = (self.installation.clone(), self.name.clone());
        let (overrides, protected) = (self.overrides.clone(), self.protected.clone());
        move || {
            Self::load_outside(
                installation.clone(),
                name.clone(),
                overrides.clone(),
                protected.clone(),
            )
        }
    }

    /// Adds trees to leave alone. It is an error if a part of the pipeline lies in one.
    pub fn protect(
        &mut self,
        trees: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<(), Error> {
        self.protected.extend(trees);
        Ok(self.pipeline.refuse_inside(&self.protected)?)
    }

    /// Logs a warning for each library or optional stage that is missing from the pipeline.
    pub fn warn_of_unloaded_plugins(&self) {
        for problem in self.pipeline.warnings.iter().chain(&self.pipeline.left_out) {
            tracing::warn!("{problem}");
        }
    }
}

/// What was loaded.
impl Session {
    /// The pipeline, as it was asked for.
    pub fn name(&self) -> &PipelineName {
        &self.name
    }

    /// The settings from the command line.
    pub fn overrides(&self) -> &[Override] {
        &self.overrides
    }

    /// The running stages.
    pub fn pipeline(&mut self) -> &mut Pipeline {
        &mut self.pipeline
    }

    /// The pipeline's open stage, which any use of an input needs.
    pub fn open_stage(&mut self) -> Result<&mut RunningStage, Error> {
        input::open_stage(&mut self.pipeline)
    }

    /// The trees of the inputs.
    pub fn protected(&self) -> &Protected {
        &self.protected
    }

    /// A digest of all in the pipeline and this release that shapes a finding.
    pub fn digest(&self) -> &str {
        &self.identity().finding
    }

    fn identity(&self) -> &Identity {
        self.identity.get_or_init(|| Identity::of(&self.pipeline))
    }
}

/// Running. Once the input is open, only an interrupt or a refusal prevents a finding.
impl Session {
    /// What identifies the input now. None if it cannot be read.
    pub fn identify(&mut self, input: &Input) -> Option<String> {
        input::identify(&mut self.pipeline, input)
    }

    /// The cases of an input, for a [`Replayer`](crate::Replayer).
    pub fn open(
        &mut self,
        input: &Input,
        work_dir: &WorkDir,
    ) -> Result<(OpenInput, Opened), Error> {
        let identity = self.identify(input);
        OpenInput::open(&mut self.pipeline, input, identity, work_dir)
    }

    /// Triages one input. Nothing is stored but the logs of replays.
    pub fn run(
        &mut self,
        request: &Request,
        work_dir: &WorkDir,
        observer: &dyn Observer,
    ) -> Result<Completed, Error> {
        let input = request.input.as_ref().filter(|_| request.replays());
        let identity = input.and_then(|input| self.identify(input));
        self.run_recorded(request, identity, &mut Recorder::default(), work_dir, observer)
    }

    /// As [`run`](Self::run), and stores the run in a new folder of the work directory. If that
    /// fails, there is a finding all the same.
    pub fn run_and_store(
        &mut self,
        request: &Request,
        work_dir: &WorkDir,
        observer: &dyn Observer,
    ) -> Result<Completed, Error> {
        let identity = request.input.as_ref().and_then(|input| self.identify(input));
        let created = Recorder::create(work_dir);
        let not_created = created.as_ref().err().cloned();
        let mut recorder = created.unwrap_or_default();
        let completed = self.run_recorded(request, identity, &mut recorder, work_dir, observer);
        match (&completed, not_created.as_deref().or(recorder.write_error()), recorder.folder()) {
            // The input was refused, before any replay.
            (Err(Error::Failed(_)), _, Some(folder)) => drop(std::fs::remove_dir_all(folder)),
            (Ok(_), Some(why), _) => tracing::warn!("this run is not stored: {why}"),
            _ => {}
        }
        completed
    }

    /// As [`run`](Self::run), and adds a pass to the recorder's journal. `input_identity` is what
    /// [`identify`](Self::identify) gave.
    pub fn run_recorded(
        &mut self,
        request: &Request,
        input_identity: Option<String>,
        recorder: &mut Recorder,
        work_dir: &WorkDir,
        observer: &dyn Observer,
    ) -> Result<Completed, Error> {
        let earlier = match recorder.folder() {
            Some(_) => {
                recorder.begin(request.input.clone(), input_identity.as_ref(), self.identity())
            }
            None => Vec::new(),
        };
        let mut completed =
            self.triage(request, input_identity, recorder, work_dir, |run, case| {
                match request.replays() {
                    true => replays::replay_case(run, case, &earlier, work_dir, observer),
                    false => Ok(Replays::default()),
                }
            })?;
        let folder = recorder.folder().filter(|_| recorder.write_error().is_none());
        completed.stored = folder.map(Path::to_owned);
        Ok(completed)
    }

    /// Triages one input with no replay and stores nothing. It returns the given logs too, as they
    /// were when it read them.
    pub fn run_keeping_logs(
        &mut self,
        request: &Request,
        work_dir: &WorkDir,
    ) -> Result<(Completed, Vec<KeptLog>), Error> {
        let mut keeper = LogKeeper::new(work_dir);
        let completed =
            self.triage(request, None, &mut keeper, work_dir, |_, _| Ok(Replays::default()))?;
        Ok((completed, keeper.logs))
    }

    /// A new finding from a stored run's logs. It replays nothing and keeps nothing: the work
    /// directory is only for unpacking the input.
    pub fn reclassify(&mut self, run: &StoredRun, work_dir: &WorkDir) -> Result<Completed, Error> {
        stored::reclassify(&mut self.pipeline, &self.installation, run, work_dir)
    }

    fn triage<L: Listener>(
        &mut self,
        request: &Request,
        input_identity: Option<String>,
        listener: &mut L,
        work_dir: &WorkDir,
        replays: impl FnMut(&mut Run<L>, &mut Case) -> Result<Replays, Error>,
    ) -> Result<Completed, Error> {
        let (input, opened) = match &request.input {
            Some(input) => OpenInput::open(&mut self.pipeline, input, input_identity, work_dir)?,
            None => {
                let mut logs_alone = Opened::default();
                logs_alone.cases.push(Case::default());
                (OpenInput::default(), logs_alone)
            }
        };
        listener.opened(&opened);
        let mut run = Run::new(&mut self.pipeline, &self.installation, listener, input);
        let given = given::read(&mut run, request, &opened.cases)?;
        run.conclude(opened, &given, replays)
    }
}
