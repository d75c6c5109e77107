//! Carries out a plan: its repeats and relaunches, each with a raw log on disk.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use hrr_pipe_sdk::{Attempt, Case, Ending, Judged, Log, Origin, Plan};
use hrr_pipe_supervise::interrupt::{self, SIGINT, SIGKILL, SIGTERM};
use hrr_pipe_supervise::{Event, Options, Stream};

use super::prepare::{Halt, Ready};
use super::recorder::Recorder;
use super::watch::Watch;
use super::{Observer, Run};
use crate::files::WorkDir;
use crate::journal::record::{Json, LogFile, Prepared, Record, Replayed};
use crate::journal::stored::StoredReplay;
use crate::logs::{self, Abridger, LineCount, Parsers};
use crate::{Error, check_interrupt, files};

/// Chunks on their way to the parsers. When it is full the replay waits, so memory stays flat.
const CHANNEL_CHUNKS: usize = 32;

/// A longer gap between two looks at the child means that we were suspended or held up, and the
/// child with us. That time is not counted against it.
const LONGEST_TICK: Duration = Duration::from_secs(1);

/// A scheduler signals a job's processes one by one, and may reach the child first.
const OUR_SIGNAL_MAY_LAG: Duration = Duration::from_secs(3);

impl Run<'_> {
    /// The case's replays: those of `paid`, and as many more as its plan asks for. The halts say
    /// why no more could be made.
    pub(super) fn replays(
        &mut self,
        case: &mut Case,
        paid: &[StoredReplay],
        work_dir: &WorkDir,
    ) -> Result<(Vec<Judged>, Vec<Halt>), Error> {
        let folder = self.recorder.folder().map(Path::to_owned).unwrap_or_default();
        let mut attempts = self.judge_again(&folder, paid)?;
        if let Some(last) = paid.last() {
            let then: Case = last.prepared.state.read()?;
            if then.slots.need().is_ok_and(|plan| is_complete(&attempts, &plan)) {
                *case = then;
                self.packed.relocate(case);
                return Ok((attempts, Vec::new()));
            }
        }

        let known = self.troubles.notes.len();
        let ready = self.prepare(case)?;
        let notes = self.troubles.notes.split_off(known);
        self.note(notes);
        let halts = ready.as_ref().err().map_or(&[][..], Vec::as_slice);
        self.recorder.append(|| {
            let (state, halts) = (Json::of(case), Json::of(&halts));
            Record::Prepared(Prepared { case: self.case, state, halts })
        });
        let Ready { plan, locks: _held } = match ready {
            Ok(ready) => ready,
            Err(halts) => return Ok((attempts, halts)),
        };
        while !is_complete(&attempts, &plan) {
            let relaunches = attempts.iter().rev().take_while(|a| !counts(a)).count();
            let made = self.attempt(case, &plan, relaunches < plan.relaunches as usize, work_dir);
            check_interrupt()?;
            match made {
                Ok(judged) => attempts.push(judged),
                Err(why) => {
                    self.troubles.fail(format!("replay failed: {why}"));
                    let note = self.troubles.notes.last().cloned();
                    self.recorder.append(|| Record::Noted(Vec::from_iter(note)));
                    break;
                }
            }
        }
        Ok((attempts, Vec::new()))
    }

    fn attempt(
        &mut self,
        case: &Case,
        plan: &Plan,
        may_relaunch: bool,
        work_dir: &WorkDir,
    ) -> Result<Judged, String> {
        let mut watch =
            Watch::new(plan, may_relaunch).map_err(|error| format!("bad pattern: {error}"))?;
        let abridger = plan.routine.as_deref().map(Abridger::new).transpose();
        let abridger = abridger.map_err(|error| format!("bad pattern: {error}"))?;
        let (path, work_dir) = (self.log_path(case, work_dir)?, work_dir.path()?);
        let source = path.display().to_string();
        self.recorder.sync();
        if self.recorder.essential && self.recorder.trouble.is_some() {
            return Err("it was not begun, since it could not have been stored".to_owned());
        }
        self.observer.status(&announcement(case, &source));

        // However the child ends, its end is recorded before we go.
        let until_recorded = interrupt::defer();
        let mut parsers = Parsers::begin(self.pipeline, &source, &case.quoted);
        let (sender, receiver) = crossbeam_channel::bounded::<Vec<u8>>(CHANNEL_CHUNKS);
        let mut log = LiveLog::create(&path, abridger)?;
        let start = Instant::now();
        self.observer.replay_began();
        let ended = std::thread::scope(|scope| {
            scope.spawn(|| receiver.into_iter().for_each(|chunk| parsers.feed(&chunk)));
            let log = &mut log;
            let output = move |chunk: &[u8]| match log.append(chunk) {
                [] => Ok(()),
                kept => sender.send(kept.to_vec()).map_err(|_| "the parsers have stopped".into()),
            };
            follow(plan, work_dir, output, &mut watch, self.observer)
        });
        let took = start.elapsed();
        self.observer.replay_ended();
        let ending = ended?;
        let changed = self.identified.as_ref().filter(|_| interrupt::pending().is_none());
        let changed = changed.is_some_and(|(input, before)| {
            parsers.pipeline.identify(input).as_ref() != Some(before)
        });
        let Ended { rest, marker_line, unreliable, unwritten } = log.close(ending, changed);
        parsers.feed(&rest);
        self.observer.status(&format!("the replay took {:.1} s: {ending}", took.as_secs_f64()));

        let replayed = Replayed {
            case: self.case,
            log: LogFile::at(&path).map_err(|error| cannot_write(&path, &error))?,
            ending: Json::of(&ending),
            marker_line,
            microseconds: took.as_micros() as u64,
            wants_relaunch: watch.wants_relaunch,
        };
        match unwritten {
            // What was read still gives a verdict, but half a log must not be judged again later.
            Some(why) => self.troubles.fail(format!("replay's log was lost: {why}")),
            None => self.recorder.append(|| Record::Replayed(replayed.clone())),
        }
        self.recorder.sync();
        drop(until_recorded);
        if interrupt::pending().is_some() {
            return Err(ending.to_string());
        }
        let mut log = parsers.finish(Some((ending, marker_line)), &mut self.troubles);
        // Another vendor's parser does not read our lines.
        log.partial = unreliable;
        Ok(self.judge_replay(case, log, &replayed))
    }

    pub(super) fn judge_replay(&mut self, case: &Case, log: Log, replayed: &Replayed) -> Judged {
        self.recorder.append(|| Record::Parsed(Json::of(&log)));
        let (source, ending) = (log.source.clone(), replayed.ending.read().ok());
        let mut attempt = Attempt::default();
        (attempt.origin, attempt.logs) = (Origin::Replay, vec![log]);
        let mut judged = self.judge(case, attempt, case.finding.clone());
        (judged.log, judged.ending) = (Some(source), ending);
        judged.seconds = Some(replayed.microseconds as f64 / 1e6);
        // Retrying a fault or a hang would hide the very thing under triage.
        let own_end = matches!(ending, Some(Ending::Relaunched | Ending::Exited { .. }));
        if replayed.wants_relaunch && own_end && !judged.finding.is_gpu_fault() {
            judged.origin = Origin::Relaunched;
        }
        judged
    }

    /// A run that is not stored gets a folder only now. Its journal tells `clean` that it is alive.
    fn log_path(&mut self, case: &Case, work_dir: &WorkDir) -> Result<PathBuf, String> {
        if self.recorder.folder().is_none() {
            *self.recorder = Recorder::create(work_dir)?;
        }
        Ok(self.recorder.next_log(&format!("replay-{}", case.name)).unwrap_or_default())
    }
}

pub(super) fn counts(attempt: &Judged) -> bool {
    attempt.origin != Origin::Relaunched
}

fn is_complete(attempts: &[Judged], plan: &Plan) -> bool {
    attempts.iter().filter(|attempt| counts(attempt)).count() >= plan.repeat.max(1) as usize
}

fn announcement(case: &Case, log: &str) -> String {
    let names: Vec<_> = case.finding.devices.iter().map(|device| device.name.as_str()).collect();
    let place =
        if names.is_empty() { String::new() } else { format!(" on GPU {}", names.join(", ")) };
    format!("replaying {}{place}; the log is {log}", case.name)
}

struct Ended {
    /// The bytes that the parsers have yet to see.
    rest: Vec<u8>,
    marker_line: u64,
    unreliable: bool,
    /// Why the log on disk is not whole.
    unwritten: Option<String>,
}

/// Runs the child to its end.
fn follow(
    plan: &Plan,
    work_dir: &Path,
    mut output: impl FnMut(&[u8]) -> Result<(), String>,
    watch: &mut Watch,
    observer: &dyn Observer,
) -> Result<Ending, String> {
    let mut child = spawn(plan, work_dir).map_err(|error| error.to_string())?;
    let (mut stopped_for, mut last_look) = (None, Instant::now());
    let status = loop {
        watch.pass(std::mem::replace(&mut last_look, Instant::now()).elapsed().min(LONGEST_TICK));
        match child.next().map_err(|error| format!("cannot read its output: {error}"))? {
            Event::Output(chunk) => {
                watch.read(chunk);
                output(chunk)?;
                if let Some((done, total)) = watch.done.zip(plan.total) {
                    observer.progress(done, total);
                }
            }
            Event::Quiet => {}
            Event::Ended(status) => break status,
        }
        if stopped_for.is_none() && !child.has_ended() {
            let relaunch = watch.wants_relaunch.then_some(Ending::Relaunched);
            stopped_for = interrupted().or(relaunch).or_else(|| watch.overdue());
            match (stopped_for, watch.reminder()) {
                (Some(_), _) => child.stop(),
                (None, Some(reminder)) => observer.status(&reminder),
                (None, None) => {}
            }
        }
    };
    if status.is_none() {
        tracing::warn!(
            "the replay survived SIGKILL, so it is stuck in a driver; the GPU may need a reset"
        );
    }
    // A scheduler signals the child along with us, and that is neither a crash nor a hang.
    let ending = conclude(stopped_for, status, plan.relayed);
    if matches!(ending, Ending::Signalled { signal: SIGTERM | SIGKILL | SIGINT }) {
        let since = Instant::now();
        while interrupted().is_none() && since.elapsed() < OUR_SIGNAL_MAY_LAG {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    Ok(interrupted().unwrap_or(ending))
}

fn interrupted() -> Option<Ending> {
    interrupt::pending().map(|signal| Ending::Interrupted { signal })
}

fn conclude(stopped_for: Option<Ending>, status: Option<ExitStatus>, relayed: bool) -> Ending {
    let own = status.and_then(|status| match (status.code(), status.signal()) {
        (Some(status @ 129..=192), _) if relayed => {
            Some(Ending::Signalled { signal: status - 128 })
        }
        (Some(status), _) => Some(Ending::Exited { status }),
        (None, signal) => signal.map(|signal| Ending::Signalled { signal }),
    });
    match (stopped_for, own) {
        // It crashed before our signal reached it.
        (Some(Ending::Relaunched), Some(crash @ Ending::Signalled { signal }))
            if !matches!(signal, SIGTERM | SIGKILL) =>
        {
            crash
        }
        _ => stopped_for.or(own).unwrap_or(Ending::Other),
    }
}

fn spawn(plan: &Plan, work_dir: &Path) -> Result<Stream, hrr_pipe_supervise::Error> {
    let mut command = hrr_pipe_supervise::command(&plan.command);
    command.current_dir(work_dir);
    for (name, value) in &plan.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    tracing::info!("running {command:?}");
    let clean_up = plan.clean_up.iter().map(|word| word.as_os_str().to_owned()).collect();
    Stream::spawn(command, &Options { clean_up, core_limit: plan.core_limit })
}

/// A replay's output on its way to the disk. The parsers get exactly the bytes that are written.
struct LiveLog<'a> {
    path: &'a Path,
    /// After a failed write the replay goes on, for the parsers alone.
    file: std::io::Result<File>,
    abridger: Option<Abridger>,
    lines: LineCount,
}

impl<'a> LiveLog<'a> {
    fn create(path: &'a Path, abridger: Option<Abridger>) -> Result<Self, String> {
        let file = files::create_private(path).map_err(|error| cannot_write(path, &error))?;
        Ok(Self { path, file: Ok(file), abridger, lines: LineCount::default() })
    }

    /// Returns the part of `chunk` that was written now.
    fn append<'c>(&mut self, chunk: &'c [u8]) -> &'c [u8] {
        let kept = self.abridger.as_mut().map_or(chunk, |abridger| abridger.feed(chunk));
        self.write(kept);
        kept
    }

    fn write(&mut self, bytes: &[u8]) {
        if let Ok(Err(error)) = self.file.as_mut().map(|file| file.write_all(bytes)) {
            self.file = Err(error);
        }
        self.lines.add(bytes);
    }

    /// Ends the log with our own lines, so that the saved log gives the same verdict.
    fn close(mut self, ending: Ending, input_changed: bool) -> Ended {
        let remainder = self.abridger.take().map(Abridger::finish);
        let (mut rest, lost) = remainder.map_or((Vec::new(), 0), |it| (it.bytes, it.lost));
        self.write(&rest);
        let mut ours = String::from(if self.lines.is_mid_line() { "\n" } else { "" });
        let doubts = [
            (lost > 0).then_some("the log outgrew its cap, and a line left out may hold a fault"),
            input_changed
                .then_some("the input changed during the run, and may still be being written"),
        ];
        let doubts: Vec<_> = doubts.into_iter().flatten().map(logs::unreliable).collect();
        let marker_line = self.lines.next_line() + doubts.len() as u64;
        ours += &format!("{}{}\n", doubts.concat(), ending.marker());
        self.write(ours.as_bytes());
        rest.extend(ours.bytes());
        let synced = self.file.and_then(|file| file.sync_data());
        let unwritten = synced.err().map(|error| cannot_write(self.path, &error));
        Ended { rest, marker_line, unreliable: !doubts.is_empty(), unwritten }
    }
}

fn cannot_write(path: &Path, error: &std::io::Error) -> String {
    format!("cannot write {}: {error}; make room, or choose another work directory", path.display())
}
