//! Prepares and replays cases, on GPUs that it keeps.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hrr_pipe_host::Pipeline;
use hrr_pipe_sdk::{Case, Ending, Input, Log, Plan};
use hrr_pipe_supervise::interrupt;

use super::child;
use super::halt::Halt;
use super::lease::Lease;
use super::prepare::Preparation;
use super::watch::Watch;
use crate::error::{Error, check_interrupt};
use crate::files::WorkDir;
use crate::input::{self, OpenInput};
use crate::logs::abridge::Abridger;
use crate::logs::live::{self, ClosedLog, LiveLog};
use crate::logs::parsers::Parsers;
use crate::observer::Observer;
use crate::troubles::Troubles;

/// Chunks on their way to the parsers. When it is full the replay waits, so memory stays flat.
const CHANNEL_CHUNKS: usize = 32;

/// Replays any number of cases, of any number of inputs.
///
/// It locks GPUs for the first case, and holds them until it is dropped or a selector no longer
/// offers them. So no other run can come between two of its replays.
pub struct Replayer<'a> {
    work_dir: &'a WorkDir,
    observer: &'a dyn Observer,
    lease: Lease,
}

/// Why there is no replay to judge. It says nothing about whether a failure reproduces: a replay
/// that runs and passes is a [`Replay`].
#[derive(Debug)]
pub enum CouldNotRun {
    /// These stages skipped, blocked or failed. There are none if the pipeline plans no replay.
    Halted(Vec<Halt>),
    /// The plan could not be carried out, as when its command is missing.
    Failed(String),
    /// A signal arrived or the user declined, and no more should be tried.
    Aborted(Error),
}

impl From<Error> for CouldNotRun {
    fn from(error: Error) -> Self {
        Self::Aborted(error)
    }
}

/// A case that can be replayed.
pub struct Ready<'a> {
    /// The case, with its slots filled.
    pub case: &'a Case,
    /// How to replay it.
    pub plan: Plan,
    identified: Option<(Input, String)>,
}

/// A replay that has ended, and whose log the parsers have yet to finish.
pub struct Replay<'a> {
    /// How it went.
    pub end: ReplayEnd,
    /// Why the log on disk is not whole. The parsers saw all of it.
    pub write_error: Option<String>,
    unreliable: bool,
    parsers: Parsers<'a>,
}

/// How a replay went.
#[derive(Clone, Debug)]
pub struct ReplayEnd {
    /// Its log.
    pub log: PathBuf,
    /// The size of that log.
    pub log_bytes: u64,
    /// How its process ended.
    pub ending: Ending,
    /// The line of the log that has the ending's marker.
    pub marker_line: u64,
    /// Its wall time.
    pub duration: Duration,
    /// Its log asked for a fresh process, and that was allowed.
    pub wants_relaunch: bool,
}

impl<'a> Replayer<'a> {
    /// It holds no GPU yet. Replays run in `work_dir`.
    pub fn new(work_dir: &'a WorkDir, observer: &'a dyn Observer) -> Self {
        Self { work_dir, observer, lease: Lease::default() }
    }

    /// Runs the stages before a replay on a case of `input`, and waits for GPUs if it needs to.
    pub fn prepare<'c>(
        &mut self,
        pipeline: &mut Pipeline,
        input: &mut OpenInput,
        case: &'c mut Case,
        troubles: &mut Troubles,
    ) -> Result<Ready<'c>, CouldNotRun> {
        let mut stages = Preparation { pipeline, observer: self.observer, troubles, halts: vec![] };
        let Some(plan) = stages.plan(input, case, &mut self.lease)? else {
            if !stages.halts.is_empty() {
                case.finding.devices.clear();
            }
            return Err(CouldNotRun::Halted(stages.halts));
        };
        self.lease.wait_if_unlocked();
        check_interrupt()?;
        Ok(Ready { case, plan, identified: input.identified() })
    }

    /// Replays once, and writes the output to the new file `log`. With `may_relaunch`, the replay
    /// is stopped if it prints the plan's call for a fresh process.
    pub fn replay<'p>(
        &self,
        pipeline: &'p mut Pipeline,
        ready: &Ready,
        log: &Path,
        may_relaunch: bool,
    ) -> Result<Replay<'p>, CouldNotRun> {
        self.carry_out(pipeline, ready, log, may_relaunch).map_err(|why| match check_interrupt() {
            Ok(()) => CouldNotRun::Failed(why),
            Err(interrupted) => interrupted.into(),
        })
    }

    fn carry_out<'p>(
        &self,
        pipeline: &'p mut Pipeline,
        Ready { case, plan, identified }: &Ready,
        path: &Path,
        may_relaunch: bool,
    ) -> Result<Replay<'p>, String> {
        let bad_pattern = |error: regex::Error| format!("bad pattern: {error}");
        let mut watch = Watch::new(plan, may_relaunch).map_err(bad_pattern)?;
        let abridger = Abridger::new(plan.routine.as_deref(), plan.keep_whole);
        let abridger = abridger.map_err(bad_pattern)?;
        let (work_dir, source) = (self.work_dir.path()?, path.display().to_string());
        self.observer.status(&announcement(case, &source));

        let _until_the_log_is_closed = interrupt::defer();
        let mut parsers = Parsers::begin(pipeline, &source, &case.quoted);
        let (sender, receiver) = crossbeam_channel::bounded::<Vec<u8>>(CHANNEL_CHUNKS);
        let mut log = LiveLog::create(path, abridger)?;
        let start = Instant::now();
        self.observer.replay_began();
        let ended = std::thread::scope(|scope| {
            scope.spawn(|| receiver.into_iter().for_each(|chunk| parsers.feed(&chunk)));
            let log = &mut log;
            let output = move |chunk: &[u8]| match log.append(chunk) {
                [] => Ok(()),
                kept => sender.send(kept.to_vec()).map_err(|_| "the parsers have stopped".into()),
            };
            child::run(plan, work_dir, output, &mut watch, self.observer)
        });
        let duration = start.elapsed();
        self.observer.replay_ended();
        let ending = ended?;

        let input_changed = interrupt::pending().is_none()
            && identified.as_ref().is_some_and(|(input, before)| {
                input::identify(parsers.pipeline, input).as_ref() != Some(before)
            });
        let ClosedLog { rest, marker_line, unreliable, write_error } =
            log.close(ending, &plan.remarks, input_changed);
        parsers.feed(&rest);
        self.observer.status(&format!("the replay took {:.1} s: {ending}", duration.as_secs_f64()));
        let end = ReplayEnd {
            log: path.to_owned(),
            log_bytes: path.metadata().map_err(|error| live::cannot_write(path, &error))?.len(),
            ending,
            marker_line,
            duration,
            wants_relaunch: watch.wants_relaunch,
        };
        Ok(Replay { end, write_error, unreliable, parsers })
    }
}

impl Replay<'_> {
    /// The facts of its log, for a [`Judge`](crate::Judge). An interrupted replay has none.
    pub fn finish(self, troubles: &mut Troubles) -> Result<(Log, ReplayEnd), Error> {
        check_interrupt()?;
        if let Some(why) = self.write_error {
            troubles.fail(format!("replay's log was lost: {why}"));
        }
        let mut log = self.parsers.finish(Some((self.end.ending, self.end.marker_line)), troubles);
        // Another vendor's parser does not read our lines.
        log.partial = self.unreliable;
        Ok((log, self.end))
    }
}

fn announcement(case: &Case, log: &str) -> String {
    let names: Vec<_> = case.finding.devices.iter().map(|device| device.name.as_str()).collect();
    let place =
        if names.is_empty() { String::new() } else { format!(" on GPU {}", names.join(", ")) };
    format!("replaying {}{place}; the log is {log}", case.name)
}
