//! One input, from its path to its finding.
//!
//! [`prepare`] runs the stages before a replay and takes the GPU [`locks`]. [`replay`] carries out
//! the plan, while [`watch`] tells progress from mere output. [`judge`] has each attempt
//! classified, and checks the claims. The [`recorder`] stores it all, so that [`again`] can judge
//! it anew, with [`recall`] in place of an input that is gone. A [`packed`] input is unpacked
//! for as long as the run lasts.

mod again;
mod batch_report;
mod judge;
mod locks;
mod packed;
mod prepare;
mod recall;
mod recorder;
mod replay;
mod report;
mod saved;
mod turn;
mod watch;

use std::path::PathBuf;

use hrr_pipe_sdk::{
    Attempt, Case, FaultClass, Finding, Input, Judged, JudgedCase, Log, Opened, Origin, OsText,
    Outcome, Results, Role, Stop, wire,
};

use self::packed::Packed;
use self::prepare::Halt;
use self::recall::Recall;
pub(crate) use self::recorder::Recorder;
use self::saved::Given;
use crate::files::{Protected, WorkDir};
use crate::host::Running;
use crate::journal::record::{Began, Json, Record};
use crate::journal::stored::{Pass, StoredReplay};
use crate::logs::Cited;
use crate::pipeline::{Pipeline, identity};
use crate::{Error, check_interrupt};

/// What to triage.
#[derive(Debug, Default)]
pub struct Request {
    /// The archive, if there is one.
    pub input: Option<Input>,
    /// Saved logs, in place of a replay. `-` is stdin.
    pub logs: Vec<PathBuf>,
    /// What the captured run itself printed.
    pub workload_logs: Vec<PathBuf>,
    /// Replay nothing, even with no saved log.
    pub no_replay: bool,
    /// A log that cannot be opened is a note, as long as something else can be read.
    pub forgive_missing_logs: bool,
}

impl Request {
    fn replays(&self) -> bool {
        self.input.is_some() && self.logs.is_empty() && !self.no_replay
    }
}

/// The person, or the batch, that a run reports to while it works.
pub trait Observer {
    /// One line on what is happening.
    fn status(&self, _line: &str) {}

    /// A replay has begun.
    fn replay_began(&self) {}

    /// A replay has done `done` of `total` steps.
    fn progress(&self, _done: u64, _total: u64) {}

    /// A replay has ended.
    fn replay_ended(&self) {}

    /// Whether the user accepts `reason` and wants to go on.
    fn confirm(&self, _reason: &str) -> bool {
        false
    }
}

/// An observer that is told nothing, and accepts nothing.
pub struct Silent;

impl Observer for Silent {}

/// A run that ended in a finding.
#[derive(Debug)]
pub struct Completed {
    /// The finding.
    pub finding: Finding,
    /// A line for each required stage that failed.
    pub failures: Vec<String>,
    /// Each stage that skipped, with its reason.
    pub skipped: Vec<(Role, String)>,
    /// Each block of a replay, with its reason.
    pub blocks: Vec<(FaultClass, String)>,
    /// The folder in which the run is stored, if it is.
    pub stored: Option<PathBuf>,
}

impl From<Finding> for Completed {
    fn from(finding: Finding) -> Self {
        Self {
            finding,
            failures: Vec::new(),
            skipped: Vec::new(),
            blocks: Vec::new(),
            stored: None,
        }
    }
}

/// What went wrong in the run itself, as opposed to the workload.
#[derive(Debug, Default)]
pub(crate) struct Troubles {
    failures: Vec<String>,
    notes: Vec<String>,
    skipped: Vec<(Role, String)>,
    blocks: Vec<(FaultClass, String)>,
}

impl Troubles {
    pub fn stage_failed(&mut self, stage: &Running, stop: &Stop) {
        if stage.optional {
            self.notes.push(format!("The optional {} failed: {stop}", stage.title()));
        } else {
            self.fail(format!("{} failed: {stop}", stage.title()));
        }
    }

    fn fail(&mut self, message: String) {
        if !self.failures.contains(&message) {
            self.notes.push(format!("This finding is incomplete, because the {message}"));
            self.failures.push(message);
        }
    }
}

struct Run<'a> {
    pipeline: &'a mut Pipeline,
    observer: &'a dyn Observer,
    recorder: &'a mut Recorder,
    /// Only when a stored run's input is gone.
    recall: Option<Recall>,
    /// The input, with its identity when the run began.
    identified: Option<(Input, String)>,
    /// The position of the case in hand.
    case: u32,
    troubles: Troubles,
    cited: Cited,
    packed: Packed,
}

impl Pipeline {
    /// Adds the trees that this pipeline's `open` stage counts as part of the input.
    pub fn protect(&mut self, input: &Input, protected: &mut Protected) -> Result<(), Error> {
        if let Some(open) = self.of_role(Role::Open).next() {
            let trees = open.call::<Vec<OsText>>(wire::PROTECTED, input);
            protected.extend(trees.map_err(|stop| cannot_open(open, &stop))?);
        }
        self.refuse_inside(protected)
    }

    /// What identifies the input now. None if it cannot be read.
    pub(crate) fn identify(&mut self, input: &Input) -> Option<String> {
        let said = self.open_stage().ok()?.try_call(wire::IDENTIFY, input).ok()?;
        said.or_else(|| hrr_pipe_sdk::fingerprint(&input.path).ok())
    }

    /// Triages one input. Once that is open, only an interrupt or a refusal prevents a finding.
    /// Nothing is stored but the logs of replays.
    pub fn run(
        &mut self,
        request: &Request,
        work_dir: &WorkDir,
        observer: &dyn Observer,
    ) -> Result<Completed, Error> {
        let identity = request.input.as_ref().filter(|_| request.replays());
        let identity = identity.and_then(|input| self.identify(input));
        self.record(request, identity, (&mut Recorder::default(), &[]), work_dir, observer)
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
        let unmade = created.as_ref().err().cloned();
        let mut recorder = created.unwrap_or_default();
        let completed = self.record(request, identity, (&mut recorder, &[]), work_dir, observer);
        match (&completed, unmade.or(recorder.trouble.take()), recorder.folder()) {
            // The input was refused, before any replay.
            (Err(Error::Failed(_)), _, Some(folder)) => drop(std::fs::remove_dir_all(folder)),
            (Ok(_), Some(why), _) => tracing::warn!("this run is not stored: {why}"),
            _ => {}
        }
        completed
    }

    /// Adds a pass to a journal. The replays of its `earlier` passes are used where they hold.
    pub(crate) fn record(
        &mut self,
        request: &Request,
        input_identity: Option<String>,
        (recorder, earlier): (&mut Recorder, &[Pass]),
        work_dir: &WorkDir,
        observer: &dyn Observer,
    ) -> Result<Completed, Error> {
        let mut holding = Vec::new();
        recorder.append(|| {
            let began = self.beginning(request.input.clone(), input_identity.clone());
            holding.extend(earlier.iter().filter(|pass| pass.began.replays_as(&began)));
            Record::Began(began)
        });
        let mut run = Run::new(self, observer, recorder);
        run.identified = request.input.clone().zip(input_identity);
        let mut opened = run.open(request.input.clone(), work_dir)?;
        run.packed.adopt(&mut opened.cases);
        run.recorder.append(|| Record::Opened(Json::of(&opened)));
        let given = run.read_saved(request, &opened.cases, work_dir.copy_limit)?;
        run.conclude(opened, &given, |run, case| match request.replays() {
            true => run.replays(case, paid_for(&holding, run.case, &case.name), work_dir),
            false => Ok(Default::default()),
        })
    }

    fn beginning(&self, mut input: Option<Input>, input_identity: Option<String>) -> Began {
        if let Some(input) = &mut input {
            input.path = OsText::new(crate::files::resolve(&input.path));
        }
        Began {
            time: jiff::Timestamp::now().as_second(),
            release: identity::RELEASE.to_owned(),
            input: input.as_ref().map(Json::of),
            input_identity,
            replay_identity: self.identity().replay.clone(),
            stages: self.identity().stages.clone(),
        }
    }
}

impl Began {
    /// Whether a replay of one pass is as good as a replay of the other.
    fn replays_as(&self, other: &Self) -> bool {
        self.input_identity.is_some()
            && self.input_identity == other.input_identity
            && self.replay_identity == other.replay_identity
    }
}

/// The longest series that any pass has for a case.
fn paid_for<'a>(passes: &[&'a Pass], case: u32, name: &str) -> &'a [StoredReplay] {
    let series = passes.iter().filter_map(|pass| Some(pass.cases.get(&case)?.replays.as_slice()));
    let is_of_case = |replay: &StoredReplay| {
        replay.prepared.state.read::<Case>().is_ok_and(|stored| stored.name == name)
    };
    let longest = series.max_by_key(|replays| replays.len());
    longest.filter(|replays| replays.first().is_some_and(is_of_case)).unwrap_or_default()
}

impl<'a> Run<'a> {
    fn new(
        pipeline: &'a mut Pipeline,
        observer: &'a dyn Observer,
        recorder: &'a mut Recorder,
    ) -> Self {
        Self {
            pipeline,
            observer,
            recorder,
            recall: None,
            identified: None,
            case: 0,
            cited: Cited::default(),
            packed: Packed::default(),
            troubles: Troubles::default(),
        }
    }

    /// Notes that judging the run again could not find out.
    fn note(&mut self, notes: Vec<String>) {
        if !notes.is_empty() {
            self.recorder.append(|| Record::Noted(notes.clone()));
            self.troubles.notes.extend(notes);
        }
    }

    /// Judges each case, with the attempts that `replays` gives for it, and merges them.
    fn conclude(
        mut self,
        opened: Opened,
        given: &Given,
        mut replays: impl FnMut(&mut Self, &mut Case) -> Result<(Vec<Judged>, Vec<Halt>), Error>,
    ) -> Result<Completed, Error> {
        let shared = opened.cases.len() > 1;
        let mut results = Results::default();
        results.processes = opened.processes;
        for (position, mut case) in (0..).zip(opened.cases) {
            self.case = position;
            let (mut attempts, halts) = replays(&mut self, &mut case)?;
            if !given.logs.is_empty() {
                attempts.push(self.judge_saved(&case, Origin::Saved, &given.logs, shared));
            } else if !attempts.iter().any(replay::counts) {
                attempts.push(self.judge_nothing(&case, &halts));
            } else if !halts.is_empty() {
                let note = format!("The remaining replays of {} could not be made.", case.name);
                self.troubles.notes.push(note);
            }
            if !given.workload.is_empty() {
                attempts.push(self.judge_saved(&case, Origin::Workload, &given.workload, shared));
            }
            let mut judged = JudgedCase::default();
            (judged.attempts, judged.slots) = (attempts, case.slots);
            results.cases.push(judged);
            check_interrupt()?;
        }
        Ok(self.merge(results))
    }

    fn open(&mut self, input: Option<Input>, work_dir: &WorkDir) -> Result<Opened, Error> {
        let Some(mut input) = input else {
            let mut logs_alone = Opened::default();
            logs_alone.cases.push(Case::default());
            return Ok(logs_alone);
        };
        if let Some(unpacked) = self.unpack(&input.path, work_dir)? {
            input.path = OsText::new(unpacked);
        }
        let open = self.pipeline.open_stage()?;
        let opened = open.call(wire::OPEN, &input).and_then(|opened: Opened| {
            if opened.cases.is_empty() {
                Err(Stop::fail("it found nothing to triage"))
            } else {
                Ok(opened)
            }
        });
        opened.map_err(|stop| cannot_open(open, &stop))
    }

    fn judge_saved(&mut self, case: &Case, origin: Origin, logs: &[Log], shared: bool) -> Judged {
        let mut attempt = Attempt::default();
        attempt.origin = origin;
        attempt.logs = logs.to_vec();
        attempt.shared = shared;
        self.judge(case, attempt, case.finding.clone())
    }

    fn judge_nothing(&mut self, case: &Case, halts: &[Halt]) -> Judged {
        let mut finding = case.finding.clone();
        halts.iter().for_each(|halt| halt.explain(&mut finding));
        let summary = finding.summary.clone();
        let mut judged = self.judge(case, Attempt::default(), finding);
        // A classifier that sees no log cannot know why there is none.
        judged.finding.summary = summary.or(judged.finding.summary);
        judged
    }

    fn merge(mut self, results: Results) -> Completed {
        let merged = self.pipeline.of_role(Role::Merge).next().and_then(|merge| {
            let merged = merge.call::<Finding>(wire::MERGE, &results);
            merged.inspect_err(|stop| self.troubles.stage_failed(merge, stop)).ok()
        });
        let mut finding = merged.unwrap_or_else(|| {
            let attempts = results.cases.into_iter().flat_map(|case| case.attempts);
            let counted = attempts.filter(|attempt| attempt.origin != Origin::Relaunched);
            let worst = counted.min_by_key(|Judged { finding, .. }| {
                (
                    !finding.is_gpu_fault(),
                    !finding.outcome.is_failure(),
                    finding.outcome == Outcome::Pass,
                )
            });
            let mut finding = worst.map(|attempt| attempt.finding).unwrap_or_default();
            finding.processes = results.processes;
            finding
        });
        finding.evidence_context = self.cited.context_of(&finding.evidence);
        let Troubles { failures, notes, skipped, blocks } = self.troubles;
        let left_out = self
            .pipeline
            .left_out
            .iter()
            .map(|why| format!("An optional stage was left out: {why}"));
        let strays = self.pipeline.stages.iter().filter_map(Running::stray_output);
        notes.into_iter().chain(left_out).chain(strays).for_each(|note| finding.note(note));
        let finding = self.packed.name_originals(finding);
        self.recorder.append(|| Record::Concluded(Json::of(&finding)));
        self.recorder.sync();
        let stored = self.recorder.folder().filter(|_| self.recorder.trouble.is_none());
        Completed { finding, failures, skipped, blocks, stored: stored.map(PathBuf::from) }
    }
}

/// The built-in stage's message is about the input, and needs no preamble.
pub(crate) fn cannot_open(open: &Running, stop: &Stop) -> Error {
    Error::Failed(if open.is_built_in() {
        stop.to_string()
    } else {
        format!("{} failed: {stop}", open.title())
    })
}
