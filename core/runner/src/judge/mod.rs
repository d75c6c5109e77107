//! Has an attempt classified and diagnosed.
//!
//! Each stage's answer is held to the [`rules`]. When a stored run's input is gone, the [`earlier`]
//! verdict stands in for what the stages would have read there.

mod earlier;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

use hrr_pipe_host::{Pipeline, RunningStage};
use hrr_pipe_sdk::{
    Attempt, Capture, Case, Ending, Fact, Finding, Judged, Log, Origin, Role, Slot, Stop,
};
use serde_json::Value;

pub(crate) use self::earlier::EarlierVerdict;
use crate::logs::context::cited_facts;
use crate::replay::{Halt, ReplayEnd};
use crate::troubles::Troubles;

/// Gives the verdict on one attempt. A stage that fails, or claims too much, leaves the finding as
/// it was, and is listed in the troubles.
pub struct Judge<'a> {
    pipeline: &'a mut Pipeline,
    troubles: &'a mut Troubles,
    diagnoses: bool,
    earlier: Option<EarlierVerdict>,
}

/// What a [`Judge`] found.
pub struct Verdict {
    /// The attempt with its finding.
    pub judged: Judged,
    /// What the classifiers looked up in the input.
    pub(crate) looked_up: BTreeMap<String, Value>,
    /// Only the notes, steps, details and summary that came of reading the input.
    pub(crate) remarks: Finding,
    /// The cited facts, for the lines around them.
    pub(crate) cited: Vec<Fact>,
}

impl<'a> Judge<'a> {
    /// A judge that classifies and then diagnoses.
    pub fn new(pipeline: &'a mut Pipeline, troubles: &'a mut Troubles) -> Self {
        Self { pipeline, troubles, diagnoses: true, earlier: None }
    }

    /// Leaves out the diagnosis, which reads the whole input, and any classifier that follows it.
    #[must_use]
    pub fn without_diagnosis(self) -> Self {
        Self { diagnoses: false, ..self }
    }

    /// With an earlier verdict, no stage reads the input.
    pub(crate) fn in_place_of_input(self, earlier: Option<EarlierVerdict>) -> Self {
        Self { earlier, ..self }
    }

    /// Judges a replay of the case.
    pub fn replay(self, case: &Case, log: Log, end: &ReplayEnd) -> Verdict {
        let source = log.source.clone();
        let mut attempt = Attempt::default();
        attempt.origin = Origin::Replay;
        attempt.logs = vec![log];
        let mut verdict = self.judge(case, attempt, case.finding.clone());
        let judged = &mut verdict.judged;
        judged.log = Some(source);
        judged.ending = Some(end.ending);
        judged.seconds = Some(end.duration.as_micros() as f64 / 1e6);
        // Retrying a fault or a hang would hide the very thing under triage.
        let ended_itself = matches!(end.ending, Ending::Relaunched | Ending::Exited { .. });
        if end.wants_relaunch && ended_itself && !judged.finding.is_gpu_fault() {
            judged.origin = Origin::Relaunched;
        }
        verdict
    }

    /// Judges logs that the user gave. If `shared`, they may be of another case.
    pub(crate) fn logs(self, case: &Case, origin: Origin, logs: &[Log], shared: bool) -> Verdict {
        let mut attempt = Attempt::default();
        attempt.origin = origin;
        attempt.logs = logs.to_vec();
        attempt.shared = shared;
        self.judge(case, attempt, case.finding.clone())
    }

    /// Judges a case that has no log, for these reasons.
    pub(crate) fn no_log(self, case: &Case, halts: &[Halt]) -> Verdict {
        let mut finding = case.finding.clone();
        halts.iter().for_each(|halt| halt.explain(&mut finding));
        let summary = finding.summary.clone();
        let mut verdict = self.judge(case, Attempt::default(), finding);
        // A classifier that sees no log cannot know why there is none.
        verdict.judged.finding.summary = summary.or(verdict.judged.finding.summary);
        verdict
    }

    fn judge(mut self, case: &Case, mut attempt: Attempt, mut finding: Finding) -> Verdict {
        let earlier = self.earlier.take();
        attempt.slots = case.slots.clone();
        attempt.input_gone = earlier.is_some();
        // A job can have a log for each of thousands of ranks.
        let mut known: BTreeSet<_> = finding.sources.iter().cloned().collect();
        let sources = attempt.logs.iter().map(|log| log.source.clone());
        finding.sources.extend(sources.filter(|source| known.insert(source.clone())));
        finding.looked_up.extend(earlier.iter().flat_map(|old| old.finding.looked_up.clone()));

        let mut remarks = Finding::default();
        let mut advice = self.consult(Role::Classify, &attempt, &mut finding, &mut remarks);
        if let Some(earlier) = earlier {
            earlier.carry_over(&mut finding);
        }
        if self.diagnoses {
            advice.extend(self.consult(Role::Diagnose, &attempt, &mut finding, &mut remarks));
        }
        finding.next_steps.sort_by_key(|step| !advice.contains(step));

        let looked_up = std::mem::take(&mut finding.looked_up);
        let cited = cited_facts(&attempt, &finding);
        let mut judged = Judged::default();
        judged.origin = attempt.origin;
        judged.shared = attempt.shared;
        judged.finding = finding;
        Verdict { judged, looked_up, remarks, cited }
    }

    /// Calls the stages of one phase. `remarks` gains what they could say only by reading the input.
    /// Returns the next steps of a site's or a vendor's stages, which are the most specific.
    fn consult(
        &mut self,
        phase: Role,
        attempt: &Attempt,
        finding: &mut Finding,
        remarks: &mut Finding,
    ) -> Vec<String> {
        let mut advice = Vec::new();
        let stages = self.pipeline.stages_mut().iter_mut().filter(|stage| stage.phase == phase);
        for (position, stage) in stages.enumerate() {
            let role = stage.role();
            let has_slots = stage.info().needs.iter().all(|slot| attempt.slots.has(slot));
            let reads_input = role == Role::Diagnose && wants_capture(stage);
            if !has_slots || (reads_input && attempt.input_gone) {
                continue;
            }
            let answer = stage.judge(attempt, finding);
            match answer.and_then(|after| rules::accept(finding, after, attempt, role, stage.id()))
            {
                Ok(after) => {
                    if reads_input {
                        earlier::note_remarks(finding, &after, remarks);
                    }
                    if position > 0 || stage.library().is_some() {
                        let is_new = |step: &&String| !finding.next_steps.contains(step);
                        advice.extend(after.next_steps.iter().filter(is_new).cloned());
                    }
                    *finding = after;
                }
                Err(Stop::Skip { reason, .. }) => {
                    finding.note(format!("The {} was skipped. {reason}", stage.title()));
                }
                Err(stop) => self.troubles.stage_failed(stage, &stop),
            }
        }
        rules::allow_for_unread_text(attempt, finding);
        advice
    }
}

fn wants_capture(stage: &RunningStage) -> bool {
    stage.info().needs.iter().chain(&stage.info().uses).any(|slot| slot == Capture::NAME)
}
