//! The start of a shrink: which process fails and how, or else where an earlier run stopped.

use std::time::Instant;

use hrr_pipe_analysis::slice::is_of_the_program;
use hrr_pipe_runner::files::WorkDir;
use hrr_pipe_runner::{Error, OpenInput, Request, Session};
use hrr_pipe_sdk::{Case, Finding, Owner, text};

use crate::failure::blamed_events;
use crate::folder::Folder;
use crate::search::Search;
use crate::state::{Choice, History, Origin, State};
use crate::subject::Subject;
use crate::trials::{Trial, Trials, Verdict};
use crate::{Failure, Job, Progress, Rate, Report, Status, failed};

/// How often an original may pass before it is taken not to fail, unless the pipeline says.
const TRIES: u32 = 5;

/// Shrinks a capture into the job's folder. After an error, whatever result is there is whole.
pub fn shrink(
    session: &mut Session,
    job: Job,
    work_dir: &WorkDir,
    progress: &dyn Progress,
) -> Result<Report, Error> {
    let deadline = job.budget.and_then(|budget| Instant::now().checked_add(budget));
    let (replays, request) = (job.request.replays(), Request { no_replay: true, ..job.request });
    let input = request.input.as_ref().ok_or_else(|| failed("name a capture to shrink"))?;
    let folder = Folder::open(&job.out, session.protected())?;
    let (mut open_input, opened) = session.open(input, work_dir)?;
    let origin = Origin {
        input: session.identify(input),
        pids: input.pids.clone(),
        settings: replays.then(|| session.digest().to_owned()),
    };
    let earlier = folder.state_of(&origin)?;
    let has_logs = !request.logs.is_empty() || !request.workload_logs.is_empty();
    let logged = has_logs.then(|| session.run(&request, work_dir, progress)).transpose()?;
    if let Some(why) = logged.iter().flat_map(|run| &run.failures).next() {
        return Err(failed(format!("the {why}")));
    }
    let (logged, mut cases) = (logged.map(|run| run.finding), opened.cases);
    cases.sort_by_key(|case| logged.as_ref().is_some_and(|it| it.pid != case.finding.pid));
    open_input.unpack_for_replay(session.pipeline(), progress).map_err(failed)?;
    let subject = |state: &State| Subject::open(&cases, state, &folder, job.waits_after_launch);

    if !replays {
        let state = from_log(origin, &cases[0], logged.as_ref())?;
        let subject = subject(&state)?;
        if subject.blamed.is_empty() {
            return Err(failed(format!(
                "the log shows {}, but not which launch it was; shrink with a replay, which tells",
                state.failure
            )));
        }
        let slice = subject.cut(&Choice::of(subject.outline.slice(&subject.blamed)));
        folder.save(&state)?;
        return subject.publish(&slice, &state, Status::Unverified, Rate::default());
    }

    let mut trials = Trials::new(session, work_dir, progress)?;
    let state = match earlier {
        Some(state) => {
            let replays = text::counted(state.history.replays.into(), "replay", "replays");
            progress.status(&format!("going on from an earlier run, after {replays}"));
            state
        }
        None => {
            let mut state = from_replay(origin, &mut trials, &mut open_input, &cases)?;
            state.notes.extend(logged.and_then(|logged| disagreement(&logged, &state.failure)));
            folder.save(&state)?;
            state
        }
    };
    progress.status(&format!("shrinking {}: {}", state.case, state.failure));
    Search::new(&subject(&state)?, trials, state, deadline, progress).run()
}

fn new_state(origin: Origin, case: &Case, finding: &Finding, history: History) -> State {
    State {
        origin,
        case: case.name.clone(),
        failure: Failure::of(finding),
        blamed: blamed_events(finding),
        emulated: finding.emulated,
        notes: Vec::new(),
        best: None,
        history,
    }
}

fn from_log(origin: Origin, case: &Case, logged: Option<&Finding>) -> Result<State, Error> {
    let finding = logged.ok_or_else(|| {
        failed("with no replay, only a log can say what fails; give it with `--workload-log`")
    })?;
    if !is_of_the_program(finding) {
        return Err(nothing_to_shrink(
            finding,
            "Give a log in which the program's GPU work fails.",
        ));
    }
    Ok(new_state(origin, case, finding, History::default()))
}

/// Replays each process in turn until one fails. Those that pass get more tries.
fn from_replay(
    origin: Origin,
    trials: &mut Trials,
    input: &mut OpenInput,
    cases: &[Case],
) -> Result<State, Error> {
    let (mut history, mut obstacle) = (History::default(), None);
    let mut queue = std::collections::VecDeque::from_iter(cases.iter().map(|case| (case, 1)));
    while let Some((case, runs)) = queue.pop_front() {
        let trial = match trials.replay(input, case) {
            Err(error @ Error::Failed(_)) => {
                obstacle.get_or_insert(error);
                continue;
            }
            trial => trial?,
        };
        history.replays += 1;
        match trial.verdict {
            Verdict::Failed(_) => {
                history.original = Rate { runs, failures: 1 };
                let mut state = new_state(origin, case, &trial.finding, history);
                trial.discard_log();
                if state.failure.difference.is_some() {
                    check_the_difference(&mut state, &trials.replay(input, case)?);
                }
                return Ok(state);
            }
            Verdict::Passed => {
                let tries = if trial.repeat > 1 { trial.repeat } else { TRIES };
                queue.extend((runs < tries).then_some((case, runs + 1)));
                trial.discard_log();
            }
            Verdict::Inconclusive => {
                history.inconclusive += 1;
                let fix = format!("The replay's log is {}.", trial.log.display());
                obstacle.get_or_insert(nothing_to_shrink(&trial.finding, &fix));
            }
        }
    }
    Err(obstacle.unwrap_or_else(|| {
        failed(format!(
            "nothing fails in {}, so there is nothing to shrink; for a rare failure raise \
             `--repeat`, and for a race try `--no-sync`",
            text::counted(history.replays.into(), "replay", "replays")
        ))
    }))
}

/// A wrong result that changes from run to run cannot be required of a cut.
fn check_the_difference(state: &mut State, again: &Trial) {
    state.history.replays += 1;
    again.discard_log();
    if !matches!(&again.verdict, Verdict::Failed(failure) if *failure == state.failure) {
        state.failure.difference = None;
        state.notes.push(
            "The wrong result changes from run to run, so any difference in that check counts as \
             the same failure. One that the cut itself makes would count too."
                .to_owned(),
        );
    }
}

fn nothing_to_shrink(finding: &Finding, fix: &str) -> Error {
    let why = match finding.owner {
        Owner::Replay => "playback made this failure, and not the program",
        Owner::Environment | Owner::Hardware => "the machine failed, and not the program",
        _ => "no failure of the program's GPU work is shown",
    };
    let (class, summary) = (&finding.fault_class, finding.summary.as_deref().unwrap_or_default());
    failed(format!("there is nothing to shrink: {why} ({class}). {summary} {fix}"))
}

fn disagreement(logged: &Finding, replayed: &Failure) -> Option<String> {
    let failure = Failure::of(logged);
    let kernels = failure.kernel.as_ref().zip(replayed.kernel.as_ref());
    let differs =
        failure.fault_class != replayed.fault_class || kernels.is_some_and(|(a, b)| a != b);
    (logged.outcome.is_failure() && differs)
        .then(|| format!("This is the replay's failure. The given log shows another: {failure}."))
}
