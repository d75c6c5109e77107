//! Makes one finding of all the processes and attempts of an input.
//!
//! Within a process, [`replays`] picks the worst replay and counts the rest, and [`workload`] sets
//! that against what the captured run itself printed. A log of several processes counts for those
//! that it [`fit`]s best. The worst process then leads, and among equals the first to stop, since
//! the others may only have followed it down.

mod fit;
mod replays;
mod workload;

use std::cmp::Reverse;

use hrr_pipe_sdk::{
    Capture, FaultClass, Finding, Judged, JudgedCase, Merge, NoSettings, Origin, Outcome, Owner,
    ProcessRow, Result, Results, Stage, Stop, register,
};

use crate::fit::Fit;

struct Worst;

impl Stage for Worst {
    const NAME: &str = "hrr/merge";
    const ABOUT: &str =
        "Leads with the worst finding, and sets the replay against the workload's log";
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }
}

register!(Worst as merge);

/// One process's finding.
struct Process {
    finding: Finding,
    /// What is known of this process alone, which a log of several processes is not.
    own: ProcessRow,
    /// The finding rests on logs that may be of another process.
    shared: bool,
    /// Its own replay shows a failure of the workload, which outranks a verdict borrowed from a log.
    reproduced: bool,
    /// Of the failure in a log that was given.
    fit: Fit,
    capture: Capture,
}

impl Merge for Worst {
    fn merge(&mut self, results: Results) -> Result<Finding> {
        let is_empty = |row: &&ProcessRow| row.triaged && row.events == Some(0);
        let empty: Vec<_> = results.processes.iter().filter(is_empty).map(|row| row.pid).collect();
        let empty = if results.processes.len() > 1 { empty } else { Vec::new() };
        // Any rank may have run the kernel, and an empty one may have had any memory.
        let least = if empty.is_empty() { Fit::Kernel } else { Fit::MisusedMemory };
        let best = results.cases.iter().map(fit_of).max().filter(|&best| best >= least);

        let process = |case| Process::new(case, best, !empty.is_empty());
        let mut processes = results.cases.into_iter().map(process).collect::<Result<Vec<_>>>()?;
        processes.sort_by_key(|process| process.rank(best));
        let lead = processes.first().ok_or_else(|| Stop::fail("there is no case to merge"))?;
        let mut finding = lead.finding.clone();

        // The rows of the others may rest on an emulator, even if the lead was not replayed.
        if let Some(other) = processes.iter().map(|p| &p.finding).find(|it| it.emulated) {
            finding.emulated = true;
            finding.emulator_config = other.emulator_config.clone();
        }
        finding.processes = results.processes;
        for row in finding.processes.iter_mut().filter(|row| row.triaged) {
            if let Some(Process { own, finding, .. }) =
                processes.iter().find(|p| p.finding.pid == row.pid)
            {
                row.logs = finding.attempts.iter().map(|attempt| attempt.log.clone()).collect();
                (row.outcome, row.fault_class) = (own.outcome, own.fault_class.clone());
                row.kernel_name.clone_from(&own.kernel_name);
            }
        }
        if lead.shared {
            explain_shared_logs(&processes, best, &empty, &mut finding);
        }
        withhold_pass(&processes, &mut finding);
        Ok(finding)
    }
}

/// A pass of some processes must not speak for one that may be the very one that crashed.
fn withhold_pass(processes: &[Process], finding: &mut Finding) {
    let passed = |row: &ProcessRow| {
        processes.iter().any(|p| p.finding.pid == row.pid && p.finding.outcome == Outcome::Pass)
    };
    let left_out = finding.processes.iter().find(|row| row.triaged && !passed(row));
    let Some(row) = left_out.filter(|_| finding.outcome == Outcome::Pass) else { return };
    let pid = row.pid.map_or("another".to_owned(), |pid| format!("pid {pid}"));
    let (summary, step) = match row {
        ProcessRow { error: Some(_), .. } => (
            "Every process that could be read passed, but another could not be read.".to_owned(),
            "Make that process readable, or name the ones that matter with `--pid`.",
        ),
        ProcessRow { events: Some(0), .. } => (
            format!(
                "The replay passed, but the capture of {pid} is empty, so its work is unchecked."
            ),
            "Capture again, and end a process with `kill -ABRT`, which keeps its last calls. Or \
             name the processes that matter with `--pid`.",
        ),
        _ => (
            format!("The replay of this process passed, but that of {pid} did not."),
            "See what became of that process with `--pid`.",
        ),
    };
    finding.decide(FaultClass::UNKNOWN, Outcome::Unknown, Owner::Unknown);
    finding.summary = Some(summary);
    finding.next_step(step);
}

fn is_given(attempt: &Judged) -> bool {
    matches!(attempt.origin, Origin::Workload | Origin::Saved)
}

fn fit_of(case: &JudgedCase) -> Fit {
    let given = case.attempts.iter().filter(|attempt| is_given(attempt));
    given.map(|attempt| Fit::of(&attempt.finding)).max().unwrap_or_default()
}

impl Process {
    /// `best` is the best fit of the given logs to any process.
    fn new(mut case: JudgedCase, best: Option<Fit>, has_empty_sibling: bool) -> Result<Self> {
        let (capture, fit) = (case.slots.get::<Capture>()?.unwrap_or_default(), fit_of(&case));
        for attempt in &mut case.attempts {
            attempt.shared |= has_empty_sibling && attempt.origin == Origin::Workload;
            if attempt.shared && best.is_none() && attempt.origin == Origin::Workload {
                fit::suspect_nobody(&mut attempt.finding);
            }
        }
        let (workload, replays): (Vec<_>, Vec<_>) =
            case.attempts.into_iter().partition(|attempt| attempt.origin == Origin::Workload);
        let replay = replays::lead(replays).ok_or_else(|| Stop::fail("a case has no attempt"))?;
        let own_replay =
            Some(&replay).filter(|replay| !replay.shared).map(|replay| row(&replay.finding));
        let shared = replay.shared || workload.iter().any(|attempt| attempt.shared);
        let reproduced =
            replay.finding.outcome.is_failure() && workload::judges_workload(&replay.finding);
        let finding = match workload.into_iter().next() {
            Some(workload) => workload::compare(replay, workload.finding),
            None if replay.origin == Origin::Nothing => ask_for_a_log(replay.finding),
            None => replay.finding,
        };
        let own = if shared { own_replay.unwrap_or_default() } else { row(&finding) };
        Ok(Self { finding, own, shared, reproduced, fit, capture })
    }

    /// The least leads.
    fn rank(&self, best: Option<Fit>) -> impl Ord + use<> {
        let Self { finding, capture, .. } = self;
        let fits = Some(self.fit) == best;
        let has_hazards = !finding.hazards.is_empty();
        // With a failure in the log, a killed process is likelier to have followed another down.
        let was_killed = capture.tail_lost && fits;
        let ending = (was_killed, capture.exited_cleanly, capture.stopped_ns.unwrap_or(u64::MAX));
        (!self.reproduced, !fits, Reverse(gravity(finding)), !has_hazards, ending)
    }
}

fn ask_for_a_log(mut finding: Finding) -> Finding {
    let no_verdict = "Nothing was replayed and no log was given, so there is no verdict.";
    finding.summary.get_or_insert_with(|| no_verdict.to_owned());
    finding.next_step(
        "Pass what the crashed run printed with `--workload-log FILE`, which needs no GPU.",
    );
    finding
}

fn row(finding: &Finding) -> ProcessRow {
    let mut row = ProcessRow::default();
    (row.outcome, row.fault_class) = (finding.outcome, finding.fault_class.clone());
    row.kernel_name.clone_from(&finding.kernel_name);
    row
}

/// Greater is worse. A GPU fault outranks the hangs of the peers that waited for it, and no verdict
/// outranks a pass, which would otherwise speak for a process that nobody checked.
fn gravity(finding: &Finding) -> u8 {
    match finding.outcome {
        _ if finding.fault_class == FaultClass::HARDWARE_ERROR => 7,
        Outcome::Maf => 6,
        Outcome::Abort if finding.is_gpu_fault() => 5,
        Outcome::Hang => 4,
        Outcome::Fail => 3,
        Outcome::Abort => 2,
        Outcome::Unknown => 1,
        Outcome::Pass => 0,
    }
}

fn explain_shared_logs(
    processes: &[Process],
    best: Option<Fit>,
    empty: &[Option<u32>],
    finding: &mut Finding,
) {
    let list = |pids: &mut dyn Iterator<Item = Option<u32>>| {
        let pids: std::collections::BTreeSet<_> = pids.flatten().collect();
        pids.iter().map(u32::to_string).collect::<Vec<_>>().join(", ")
    };
    let fitting: Vec<_> = processes.iter().filter(|process| Some(process.fit) == best).collect();
    let all = list(&mut processes.iter().map(|p| p.finding.pid).chain(empty.iter().copied()));
    finding
        .note(format!("The logs do not say which process printed them: it may be any of {all}."));
    let pids = list(&mut fitting.iter().map(|process| process.finding.pid));
    let tie = if fitting.len() > 1 { " equally, which is a tie" } else { "" };
    match best {
        Some(Fit::Kernel) => finding.note(format!("The kernel was in flight in pid {pids}{tie}.")),
        Some(_) => {
            finding.note(format!("The fault address fits the recorded memory of pid {pids}{tie}."));
        }
        None if finding.is_gpu_fault() && finding.suspects.is_empty() => {
            finding.note("The failure fits no process's capture, so no launch is suspected.");
            // Its own replay, or its death by a signal, still points to a process.
            let is_marked = |lead: &Process| {
                lead.reproduced || !(lead.capture.exited_cleanly || lead.capture.tail_lost)
            };
            finding.pid = finding.pid.filter(|_| processes.first().is_some_and(is_marked));
        }
        None => {}
    }
    if !empty.is_empty() && best.is_none() {
        finding.note(format!(
            "The capture of pid {} is empty, as when a process is killed, and the failure may be \
             its own.",
            list(&mut empty.iter().copied())
        ));
    }
    if fitting.len() != 1 {
        finding.next_step("Name the process that a log belongs to with `--pid`.");
    }
}
