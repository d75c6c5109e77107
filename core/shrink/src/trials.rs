//! Replays captures with the pipeline's own stages, on GPUs that are held throughout.

use std::fs;
use std::path::{Path, PathBuf};

use hrr_pipe_analysis::slice::is_of_the_program;
use hrr_pipe_runner::files::{WorkDir, fresh_folder};
use hrr_pipe_runner::{
    CouldNotRun, Error, Judge, Observer, OpenInput, Replayer, Session, Troubles,
};
use hrr_pipe_sdk::{Capture, Case, Finding, Input, Origin, Outcome};

use crate::{Failure, failed};

/// What a replay says about the program.
pub(crate) enum Verdict {
    Passed,
    Failed(Failure),
    /// Playback or the machine failed, or time ran out.
    Inconclusive,
}

/// One replay.
pub(crate) struct Trial {
    pub verdict: Verdict,
    pub finding: Finding,
    pub log: PathBuf,
    /// How many replays the pipeline asks for.
    pub repeat: u32,
}

impl Trial {
    /// Most logs are of no use, and there can be hundreds.
    pub fn discard_log(&self) {
        let _ = fs::remove_file(&self.log);
    }
}

pub(crate) struct Trials<'a> {
    session: &'a mut Session,
    work_dir: &'a WorkDir,
    replayer: Replayer<'a>,
    /// Not in the output folder, since a log shows calls that the user may not want to send.
    pub logs: PathBuf,
    /// The processes started, which name the logs.
    started: u32,
}

impl<'a> Trials<'a> {
    pub fn new(
        session: &'a mut Session,
        work_dir: &'a WorkDir,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        let parent = work_dir.path().map_err(Error::Failed)?;
        let logs = fresh_folder(parent, "shrink-").map_err(|error| {
            let parent = parent.display();
            failed(format!("cannot write in the work directory {parent}: {error}; choose another"))
        })?;
        Ok(Self {
            session,
            work_dir,
            replayer: Replayer::new(work_dir, observer),
            logs,
            started: 0,
        })
    }

    /// Replays a capture of one process. No path may be used for two, as stages cache by it.
    ///
    /// The original's `architecture` may be known only from code that the cut has dropped.
    pub fn replay_cut(&mut self, path: &Path, architecture: Option<&str>) -> Result<Trial, Error> {
        let (mut input, mut opened) = self.session.open(&Input::new(path), self.work_dir)?;
        let case = &mut opened.cases[0];
        let mut capture: Capture = case.slots.need().map_err(failed)?;
        capture.architecture = capture.architecture.or(architecture.map(str::to_owned));
        case.slots.put(&capture).map_err(failed)?;
        self.replay(&mut input, case)
    }

    pub fn replay(&mut self, input: &mut OpenInput, case: &Case) -> Result<Trial, Error> {
        let mut troubles = Troubles::default();
        let trial = self.attempt(input, &mut case.clone(), &mut troubles).map_err(explain)?;
        troubles.failures.first().map_or(Ok(trial), |why| Err(failed(format!("the {why}"))))
    }

    fn attempt(
        &mut self,
        input: &mut OpenInput,
        case: &mut Case,
        troubles: &mut Troubles,
    ) -> Result<Trial, CouldNotRun> {
        let pipeline = self.session.pipeline();
        let ready = self.replayer.prepare(pipeline, input, case, troubles)?;
        let mut relaunches = ready.plan.relaunches;
        loop {
            self.started += 1;
            let path = self.logs.join(format!("replay-{}.log", self.started));
            let replay = self.replayer.replay(pipeline, &ready, &path, relaunches > 0)?;
            let (log, end) = replay.finish(troubles)?;
            let judged = Judge::new(pipeline, troubles).replay(ready.case, log, &end).judged;
            let finding = judged.finding;
            let verdict = match finding.outcome {
                Outcome::Pass => Verdict::Passed,
                _ if is_of_the_program(&finding) => Verdict::Failed(Failure::of(&finding)),
                _ => Verdict::Inconclusive,
            };
            let trial = Trial { verdict, finding, log: path, repeat: ready.plan.repeat };
            if judged.origin != Origin::Relaunched || relaunches == 0 {
                return Ok(trial);
            }
            trial.discard_log();
            relaunches -= 1;
        }
    }
}

impl Drop for Trials<'_> {
    /// The folder stays only if it has logs.
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.logs);
    }
}

fn explain(why: CouldNotRun) -> Error {
    const OFFLINE: &str = "For an unverified cut, pass `--no-replay --workload-log FILE`.";
    match why {
        CouldNotRun::Aborted(error) => error,
        CouldNotRun::Failed(why) => failed(format!("the replay failed: {why}")),
        CouldNotRun::Halted(halts) if halts.is_empty() => {
            failed(format!("this pipeline plans no replay; use default.toml. {OFFLINE}"))
        }
        CouldNotRun::Halted(halts) => {
            let reasons = Vec::from_iter(halts.iter().map(|halt| halt.stop.to_string()));
            failed(format!("it cannot be replayed. {} {OFFLINE}", reasons.join(" ")))
        }
    }
}
