//! What a replay's log allows the archive to be asked.
//!
//! A replay's address meets the ledger only through a mapping that the same log printed, or through
//! what playback is known to do with a pointer that it cannot map. The ledger is taken as of the
//! event that failed: at the end of a capture, everything has been freed.

use hrr_pipe_analysis::explain::{
    Analysis, Explanation, NEAR_NULL, Question, Subject, page_or_byte,
};
use hrr_pipe_analysis::kinds;
use hrr_pipe_analysis::playback::{Culprit, FreedPointer, ReplayLog, Ruling, Symptom};
use hrr_pipe_analysis::{Error, Lookup};
use hrr_pipe_sdk::{
    Action, AddressSource, Attribution, Capture, DiagnosisKind, FaultClass, Finding, Owner,
    PointerState,
};

const GET_A_MAPPING: &str = "The fault address is the replay's, and this log does not map it to the \
    archive. Replay with `--verbose`, as `hrr-pipe run` does unless `replay.map-addresses` is off, or give \
    the captured run's own output with `--workload-log`.";
const NEAR_NO_ARGUMENT: &str = "The fault address is the replay's, and is near no buffer that a kernel \
    was given. Give the captured run's own output with `--workload-log`: its addresses are the \
    archive's.";

pub struct Replay<'a> {
    pub log: ReplayLog<'a>,
    pub capture: &'a Capture,
    /// It may be of another process, whose events and addresses are not this one's.
    pub shared: bool,
}

impl Replay<'_> {
    pub fn explain(
        &self,
        analysis: &mut Analysis,
        lookup: &Lookup,
        finding: &mut Finding,
    ) -> Result<Option<Explanation>, Error> {
        if finding.fault_class == FaultClass::NAN_INF_DIVERGENCE && !self.shared {
            let question = |seq| Question {
                subject: Subject::WrongData,
                at: Some(seq),
                ..Question::default()
            };
            return self
                .log
                .first_failed_check()
                .map(|it| analysis.explain(&question(it)))
                .transpose();
        }
        // Nothing in the program is suspect of a fault that playback made.
        if !finding.is_gpu_fault() || finding.owner == Owner::Replay {
            return Ok(None);
        }
        let when = match self.shared {
            true => Question {
                kernel: finding.kernel_name.clone(),
                any_time: true,
                ..Question::default()
            },
            false => self.log.when(lookup, finding)?,
        };
        let is_bounded = !when.any_time || when.finished.is_some();
        let mut answer = match finding.fault_address {
            Some(address) => self.of_address(address.0, &when, (analysis, lookup), finding)?,
            None => Explanation::default(),
        };
        if answer.suspects.is_empty() && is_bounded {
            answer = Explanation { diagnosis: answer.diagnosis, ..analysis.explain(&when)? };
        }
        if !is_bounded {
            answer.timeline.clear();
        }
        if let ([only], Some(Attribution::Observed)) =
            (&mut answer.suspects[..], finding.kernel_attribution)
            && only.seq == finding.failing_event_seq
            && only.argument.is_none()
        {
            only.reason = "the log ties this launch to the failure".to_owned();
        }
        Ok(Some(answer))
    }

    fn of_address(
        &self,
        address: u64,
        when: &Question,
        (analysis, lookup): (&mut Analysis, &Lookup),
        finding: &mut Finding,
    ) -> Result<Explanation, Error> {
        let (format, symptom) = (self.capture.format_version, Symptom::Access(address));
        let rule = || Ruling::new(lookup, format, &self.log, finding, symptom);
        let ruling = (!self.shared).then(rule).transpose()?;
        if let Some(freed) = ruling.as_ref().and_then(|ruling| ruling.freed.as_ref()) {
            return analysis.explain(&of_freed(freed, when));
        }
        let bytes = page_or_byte(address);
        let ask =
            |bytes, source| Question { subject: Subject::Access(bytes, source), ..when.clone() };
        if address < NEAR_NULL {
            let mut answer = analysis.explain(&ask(bytes, AddressSource::NEAR_NULL))?;
            // Many launches have a null argument, and one that the replay made is not in the archive.
            if when.any_time || ruling.is_none_or(|it| it.culprit != Culprit::Workload) {
                answer.suspects.clear();
            }
            return Ok(answer);
        }
        let answer = if self.shared {
            None
        } else if self.log.placed_everything() {
            Some(analysis.explain(&ask(bytes, AddressSource::PLACEMENT))?)
        } else {
            self.through_pointers(address, when, analysis)?
        };
        let Some(mut answer) = answer.filter(|answer| answer.diagnosis.is_some()) else {
            // With several processes, the step is to name one, and merge gives it.
            if !self.shared {
                finding.next_step(if self.log.has(kinds::POINTER) || self.log.has(kinds::EVENT) {
                    NEAR_NO_ARGUMENT
                } else {
                    GET_A_MAPPING
                });
            }
            return Ok(Explanation::default());
        };
        if when.any_time && may_be_freed_later(&answer, when) {
            finding.note(
                "The memory at the fault address is freed at some point, and the log does not say \
                 whether the replay had got that far.",
            );
            return Ok(Explanation::default());
        }
        if let Some(diagnosis) = answer.diagnosis.as_mut().filter(|_| when.at.is_none()) {
            let end = if self.capture.exited_cleanly { "end" } else { "crash" };
            diagnosis.caveats.push(format!(
                "The log does not say at which event the replay failed, so memory is shown as it \
                 stood at the capture's {end}."
            ));
        }
        Ok(answer)
    }

    fn through_pointers(
        &self,
        address: u64,
        when: &Question,
        analysis: &mut Analysis,
    ) -> Result<Option<Explanation>, Error> {
        let pointers = self.log.mapping();
        if pointers.is_empty() {
            return Ok(None);
        }
        let ways = analysis.translate(&page_or_byte(address), &pointers, when.at)?;
        let Some(((bytes, anchor), others)) = ways.split_first() else { return Ok(None) };
        let subject = Subject::Access(bytes.clone(), AddressSource::POINTER_LINE);
        let mut answer =
            analysis.explain(&Question { subject, anchor: Some(*anchor), ..when.clone() })?;
        let Some(diagnosis) = &mut answer.diagnosis else { return Ok(None) };

        // A line from before the last event may be of an earlier allocation at the same address.
        let starts = self.log.earlier(kinds::EVENT).chain(self.log.earlier(kinds::LAUNCH));
        let current = starts.map(|fact| fact.line).max();
        let is_current = self.log.pointer_lines().any(|(fact, (recorded, live))| {
            current.is_some_and(|start| fact.line > start) && recorded == *anchor && live != 0
        });
        let allocations = diagnosis.history.iter().filter(|step| step.action == Action::ALLOCATE);
        if !is_current && allocations.count() > 1 {
            return Ok(None);
        }
        diagnosis.caveats.extend(others.iter().map(|(_, other)| {
            format!(
                "In the replay, the fault also lies near the allocation that holds the recorded \
                 pointer {other:#x}."
            )
        }));
        Ok(Some(answer))
    }
}

/// Of the launch that was given a freed pointer, as the program would have run it.
fn of_freed(freed: &FreedPointer, when: &Question) -> Question {
    let source =
        if freed.nulled { AddressSource::NULLED_POINTER } else { AddressSource::RECORDED_POINTER };
    Question {
        subject: Subject::Access(freed.bytes.clone(), source),
        at: Some(freed.seq),
        finished: freed.seq.checked_sub(1),
        kernel: when.kernel.clone(),
        anchor: Some(freed.address),
        ..Question::default()
    }
}

/// Whether a use after free rests only on a free that the replay may never have reached.
fn may_be_freed_later(answer: &Explanation, when: &Question) -> bool {
    let Some(diagnosis) = &answer.diagnosis else { return false };
    let freed = diagnosis.allocation.as_ref().and_then(|allocation| allocation.freed_seq);
    let arguments = answer.suspects.first().into_iter().flat_map(|suspect| &suspect.arguments);
    let was_passed = arguments.flat_map(|argument| &argument.pointers).any(|pointer| {
        pointer.state != PointerState::LIVE && pointer.allocation == diagnosis.allocation
    });
    diagnosis.kind == DiagnosisKind::USE_AFTER_FREE && freed > when.finished && !was_passed
}
