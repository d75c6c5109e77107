//! A run under way: it collects the verdicts on each case, and ends in a finding.

use std::collections::BTreeMap;

use hrr_pipe_host::{Pipeline, RunningStage};
use hrr_pipe_sdk::{Case, Fact, Judged, JudgedCase, Log, Opened, Origin, Results};

use super::merge::merge;
use super::request::Completed;
use super::retry::is_machine_failure;
use crate::error::{Error, check_interrupt};
use crate::input::OpenInput;
use crate::installation::Installation;
use crate::judge::{EarlierVerdict, Judge, Verdict};
use crate::listener::Listener;
use crate::logs::context::context_of;
use crate::replay::{Halt, ReplayEnd};
use crate::troubles::Troubles;

/// The logs that the user gave.
#[derive(Default)]
pub(crate) struct GivenLogs {
    /// In place of a replay.
    pub saved: Vec<Log>,
    pub workload: Vec<Log>,
}

/// The judged replays of one case.
#[derive(Default)]
pub(crate) struct Replays {
    pub attempts: Vec<Judged>,
    /// Why no more could be made.
    pub halts: Vec<Halt>,
}

impl Replays {
    /// How many were not given up for a fresh process.
    pub fn counted(&self) -> usize {
        self.attempts.iter().filter(|attempt| attempt.origin != Origin::Relaunched).count()
    }
}

/// The stored verdicts of each case, in order.
pub(super) type EarlierVerdicts = BTreeMap<u32, Vec<(Origin, EarlierVerdict)>>;

pub(crate) struct Run<'a, L> {
    pub(super) pipeline: &'a mut Pipeline,
    installation: &'a Installation,
    pub(super) listener: &'a mut L,
    pub(super) input: OpenInput,
    pub(super) troubles: Troubles,
    /// Only when a stored run's input is gone.
    pub(super) earlier: Option<EarlierVerdicts>,
    /// Of the current case.
    pub(super) position: u32,
    /// By any verdict, since the one that leads is known only after the merge.
    cited: Vec<Fact>,
    machine_failed: bool,
}

impl<'a, L: Listener> Run<'a, L> {
    pub fn new(
        pipeline: &'a mut Pipeline,
        installation: &'a Installation,
        listener: &'a mut L,
        input: OpenInput,
    ) -> Self {
        let (troubles, cited) = Default::default();
        Self {
            pipeline,
            installation,
            listener,
            input,
            troubles,
            earlier: None,
            position: 0,
            cited,
            machine_failed: false,
        }
    }

    /// Adds notes that judging the logs again would not give.
    pub(super) fn note(&mut self, notes: Vec<String>) {
        if !notes.is_empty() {
            self.listener.noted(&notes);
            self.troubles.notes.extend(notes);
        }
    }

    pub(super) fn judge_replay(&mut self, case: &Case, log: Log, end: &ReplayEnd) -> Judged {
        self.listener.parsed(&log);
        let judged = self.judge(Origin::Replay, |judge| judge.replay(case, log, end));
        self.machine_failed |=
            judged.origin == Origin::Replay && is_machine_failure(&judged.finding);
        judged
    }

    fn judge(&mut self, origin: Origin, ask: impl FnOnce(Judge) -> Verdict) -> Judged {
        let earlier = self.earlier.as_mut().map(|cases| {
            let verdicts = cases.entry(self.position).or_default();
            let next = verdicts.iter().position(|(stored, _)| *stored == origin);
            next.map(|at| verdicts.remove(at).1).unwrap_or_default()
        });
        let verdict = ask(Judge::new(self.pipeline, &mut self.troubles).in_place_of_input(earlier));
        self.listener.judged(self.position, &verdict);
        self.cited.extend(verdict.cited);
        verdict.judged
    }

    /// Judges each case, with the attempts that `replays` gives for it, and merges them.
    pub fn conclude(
        mut self,
        opened: Opened,
        given: &GivenLogs,
        mut replays: impl FnMut(&mut Self, &mut Case) -> Result<Replays, Error>,
    ) -> Result<Completed, Error> {
        let shared = opened.cases.len() > 1;
        let mut results = Results::default();
        results.processes = opened.processes;
        for (position, mut case) in (0..).zip(opened.cases) {
            self.position = position;
            let replays = replays(&mut self, &mut case)?;
            let mut judged = JudgedCase::default();
            judged.attempts = self.add_given_logs(&case, replays, given, shared);
            judged.slots = case.slots;
            results.cases.push(judged);
            check_interrupt()?;
        }
        Ok(self.complete(results))
    }

    /// All attempts of a case. At least one is not the workload's.
    fn add_given_logs(
        &mut self,
        case: &Case,
        replays: Replays,
        given: &GivenLogs,
        shared: bool,
    ) -> Vec<Judged> {
        let was_replayed = replays.counted() > 0;
        let Replays { mut attempts, halts } = replays;
        let of_logs = |run: &mut Self, origin, logs: &[Log]| {
            run.judge(origin, |judge| judge.logs(case, origin, logs, shared))
        };
        if !given.saved.is_empty() {
            attempts.push(of_logs(self, Origin::Saved, &given.saved));
        } else if !was_replayed {
            attempts.push(self.judge(Origin::Nothing, |judge| judge.no_log(case, &halts)));
        } else if !halts.is_empty() {
            let note = format!("The remaining replays of {} could not be made.", case.name);
            self.troubles.notes.push(note);
        }
        if !given.workload.is_empty() {
            attempts.push(of_logs(self, Origin::Workload, &given.workload));
        }
        attempts
    }

    fn complete(mut self, results: Results) -> Completed {
        let mut finding = merge(self.pipeline, self.installation, results, &mut self.troubles);
        finding.evidence_context = context_of(&finding.evidence, &self.cited);
        let Troubles { failures, notes, skipped, blocks } = self.troubles;
        let left_out = self.pipeline.left_out.iter();
        let left_out = left_out.map(|why| format!("An optional stage was left out: {why}"));
        let printed = self.pipeline.stages().iter().filter_map(RunningStage::stray_output);
        notes.into_iter().chain(left_out).chain(printed).for_each(|note| finding.note(note));
        self.input.restore_original_paths(&mut finding);
        self.listener.concluded(&finding);
        let machine_failed = self.machine_failed;
        Completed { finding, failures, skipped, blocks, machine_failed, stored: None }
    }
}
