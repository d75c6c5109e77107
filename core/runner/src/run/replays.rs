//! The replays of one case: as many as its plan asks for, less those that an earlier pass made.

use std::path::Path;

use hrr_pipe_sdk::{Case, Judged, Origin, Plan};
use hrr_pipe_supervise::interrupt;

use super::retry::reusable_replays;
use super::state::{Replays, Run};
use super::stored;
use crate::error::{Error, check_interrupt};
use crate::files::WorkDir;
use crate::journal::Recorder;
use crate::journal::stored::Pass;
use crate::listener::Listener;
use crate::observer::Observer;
use crate::replay::{CouldNotRun, Ready, Replayer};

/// The GPUs are held until the case's last replay has been judged.
pub(crate) fn replay_case(
    run: &mut Run<Recorder>,
    case: &mut Case,
    earlier: &[Pass],
    work_dir: &WorkDir,
    observer: &dyn Observer,
) -> Result<Replays, Error> {
    let reusable = reusable_replays(earlier, run.position, &case.name);
    let folder = run.listener.folder().map(Path::to_owned).unwrap_or_default();
    let mut replays = stored::judge_replays(run, &folder, reusable.iter().copied())?;
    if let Some(last) = reusable.last() {
        let stored_case = last.prepared.state.read()?;
        if stored_case.slots.need().is_ok_and(|plan| is_complete(&replays, &plan)) {
            *case = stored_case;
            run.input.relocate(case);
            return Ok(replays);
        }
    }

    let mut replayer = Replayer::new(work_dir, observer);
    match add_replays(run, &mut replayer, case, &mut replays, work_dir) {
        Ok(()) => {}
        Err(CouldNotRun::Halted(halts)) => {
            run.listener.prepared(run.position, case, &halts);
            replays.halts = halts;
        }
        Err(CouldNotRun::Failed(why)) => {
            let known = run.troubles.notes.len();
            run.troubles.fail(format!("replay failed: {why}"));
            report_notes_since(run, known);
        }
        Err(CouldNotRun::Aborted(error)) => return Err(error),
    }
    Ok(replays)
}

fn add_replays(
    run: &mut Run<Recorder>,
    replayer: &mut Replayer,
    case: &mut Case,
    replays: &mut Replays,
    work_dir: &WorkDir,
) -> Result<(), CouldNotRun> {
    let known = run.troubles.notes.len();
    let ready = replayer.prepare(run.pipeline, &mut run.input, case, &mut run.troubles);
    report_notes_since(run, known);
    let ready = ready?;
    run.listener.prepared(run.position, ready.case, &[]);
    while !is_complete(replays, &ready.plan) {
        let is_relaunched = |attempt: &&Judged| attempt.origin == Origin::Relaunched;
        let relaunches = replays.attempts.iter().rev().take_while(is_relaunched).count();
        let may_relaunch = relaunches < ready.plan.relaunches as usize;
        let log =
            run.listener.next_replay_log(ready.case, work_dir).map_err(CouldNotRun::Failed)?;
        replays.attempts.push(replay_once(run, replayer, &ready, &log, may_relaunch)?);
        check_interrupt()?;
    }
    Ok(())
}

fn replay_once(
    run: &mut Run<Recorder>,
    replayer: &Replayer,
    ready: &Ready,
    log: &Path,
    may_relaunch: bool,
) -> Result<Judged, CouldNotRun> {
    // However the replay ends, the journal hears of it before a signal ends this process.
    let until_recorded = interrupt::defer();
    let replay = replayer.replay(run.pipeline, ready, log, may_relaunch)?;
    // What was read still gives a verdict, but half a log must not be judged again later.
    if replay.write_error.is_none() {
        run.listener.replayed(run.position, &replay.end);
    }
    drop(until_recorded);
    let (log, end) = replay.finish(&mut run.troubles)?;
    Ok(run.judge_replay(ready.case, log, &end))
}

/// Tells the listener of the notes after the first `known`.
fn report_notes_since(run: &mut Run<Recorder>, known: usize) {
    let notes = run.troubles.notes.split_off(known);
    run.note(notes);
}

fn is_complete(replays: &Replays, plan: &Plan) -> bool {
    replays.counted() >= plan.repeat.max(1) as usize
}
