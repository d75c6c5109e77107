//! The second pass over the events, which knows how things ended and gathers what led there.

use std::collections::VecDeque;
use std::ops::Range;

use hrr_pipe_archive::{Event, Extent, Memory};
use hrr_pipe_gpu_code::LoggedName;
use hrr_pipe_sdk::{Address, AddressSource, Alternative, Diagnosis, Step};

use super::arguments::CallReader;
use super::ranking::Ranking;
use super::readings::{self, Reading, Support};
use super::suspects::{Hypothesis, Work};
use super::timeline::{CallKind, CallRef, RecentCalls, keep};
use super::{Explanation, Question, Subject, overlap, wording};
use crate::ledger::{Call, Ledger, Span, Waits, WorkState, uses};

const MAX_HYPOTHESES: usize = 16;
const MAX_ALTERNATIVES: usize = 3;
/// How many allocations and frees at the address its history shows.
const CHANGES: usize = 8;
/// How many of a graph's pointers are weighed on each side of the address.
const GRAPH_USES: usize = 32;

/// The ledger as it stood at an event.
pub struct Survey {
    pub ledger: Ledger,
    pub at: Option<u64>,
    /// What that event read, if it was a copy.
    pub source: Option<Extent>,
}

pub struct SecondPass<'a> {
    question: &'a Question,
    /// As they stood at the failure.
    waits: Waits,
    bytes: Range<u64>,
    hypotheses: Vec<Hypothesis>,
    changes: VecDeque<CallRef>,
    timeline: RecentCalls,
    /// Launches in flight, and apart from them the transfers, which could crowd them out.
    in_flight: [RecentCalls; 2],
    running: u64,
    /// The kernel that a log ties to the failure, and its latest launch that is not known to be done.
    named: Option<LoggedName>,
    named_launch: Option<CallRef>,
}

impl<'a> SecondPass<'a> {
    pub fn new(question: &'a Question, survey: Survey) -> Self {
        let memory = &survey.ledger.memory;
        let (bytes, hypotheses) = match (&question.subject, survey.source) {
            (Subject::Access(bytes, _), _) => {
                let readings = match question.anchor {
                    Some(anchor) => Vec::from_iter(readings::anchored(memory, bytes, anchor)),
                    None => readings::readings(memory, bytes),
                }
                .into_iter();
                (
                    bytes.clone(),
                    readings.map(|it| Hypothesis::new(it, bytes.clone(), memory)).collect(),
                )
            }
            (Subject::WrongData, Some(source)) => {
                let bytes = source.address..source.address.saturating_add(source.size);
                let block = memory.blocks.live_at(bytes.start).filter(|it| it.end() >= bytes.end);
                let buffer = block.or(memory.allocations.live_at(bytes.start));
                (
                    0..0,
                    Vec::from_iter(buffer.map(|it| Hypothesis::of_wrong_data(it, bytes, memory))),
                )
            }
            _ => (0..0, Vec::new()),
        };
        let (changes, timeline, in_flight) = Default::default();
        Self {
            question,
            waits: survey.ledger.waits,
            bytes,
            hypotheses,
            changes,
            timeline,
            in_flight,
            running: 0,
            named: question.kernel.as_deref().map(LoggedName::new),
            named_launch: None,
        }
    }

    fn state(&self, call_ref: &CallRef) -> WorkState {
        match call_ref.queue {
            _ if Some(call_ref.seq) <= self.question.finished => WorkState::Done,
            Some(_) if self.question.any_time => WorkState::Running,
            Some(queue) => self.waits.state(queue, call_ref.seq),
            None => WorkState::Done,
        }
    }

    #[inline]
    pub fn see(&mut self, now: &Ledger, call: &Call<'_>) {
        for span in &now.memory.changes {
            self.see_change(now, CallRef::of_change(now, call, span), span);
        }
        let Some(call_ref) = CallRef::of_call(now, call) else { return };
        self.timeline.add(call_ref);
        if !call_ref.is_work() {
            return;
        }
        let state = if self.question.subject == Subject::WrongData {
            WorkState::Running
        } else {
            self.state(&call_ref)
        };
        if state != WorkState::Done {
            self.see_in_flight(now, call, call_ref);
            self.running += u64::from(state == WorkState::Running);
        }
        let known = self.hypotheses.len();
        let is_open = !self.bytes.is_empty() && self.question.anchor.is_none();
        if state == WorkState::Running && is_open && known < MAX_HYPOTHESES {
            self.try_freed_now(now);
        }
        if !self.hypotheses.is_empty() {
            self.see_uses(now, call, call_ref, state);
        }
        if self.hypotheses.get(known).is_some_and(|new| new.support(false) < Support::StalePointer)
        {
            self.hypotheses.pop();
        }
    }

    fn see_change(&mut self, now: &Ledger, call_ref: CallRef, span: &Span) {
        if span.freed_seq.is_some() {
            self.timeline.add(call_ref);
        }
        if overlap(&span.range(), &self.bytes) {
            keep(&mut self.changes, CHANGES, call_ref);
        }
        for hypothesis in &mut self.hypotheses {
            if hypothesis.reading.span().is_some_and(|own| own.is(span)) {
                hypothesis.changes.push(call_ref);
                if let (CallKind::Free, Some(queue)) = (call_ref.kind, call_ref.queue) {
                    hypothesis.ahead_of_free = now.waits.ahead_of((queue, call_ref.seq));
                }
            }
        }
    }

    fn see_in_flight(&mut self, now: &Ledger, call: &Call<'_>, mut call_ref: CallRef) {
        if let Some(named) = &mut self.named {
            let offset = match call.event {
                Event::LaunchGraph { executable, .. } => {
                    let nodes = now.graphs.executable(executable).map(|graph| &graph.nodes[..]);
                    let node =
                        nodes.unwrap_or_default().iter().find(|node| named.matches(&node.name));
                    node.map(|node| node.offset)
                }
                _ => named.matches(call.name()).then_some(call_ref.offset),
            };
            self.named_launch = offset.map(|offset| call_ref.of_node(offset)).or(self.named_launch);
        }
        let [launches, transfers] = &mut self.in_flight;
        match call.event {
            Event::Transfer(_) => return transfers.add(call_ref),
            Event::LaunchGraph { executable, .. } => {
                match now.graphs.executable(executable).map(|graph| &graph.nodes[..]) {
                    Some([only]) => call_ref.offset = only.offset,
                    nodes => call_ref.size = nodes.map(|nodes| nodes.len() as u64),
                }
            }
            _ => {}
        }
        launches.add(call_ref);
    }

    /// The host runs ahead of the GPU, so memory that is freed now may be live again by the end.
    fn try_freed_now(&mut self, now: &Ledger) {
        let mut freed = now.memory.allocations.freed_in(&self.bytes);
        if let Some(span) = freed.next().or_else(|| now.memory.blocks.freed_in(&self.bytes).next())
            && !self.hypotheses.iter().any(|hypothesis| hypothesis.reading == Reading::Freed(span))
        {
            self.hypotheses.push(Hypothesis::new(
                Reading::Freed(span),
                self.bytes.clone(),
                &now.memory,
            ));
        }
    }

    fn see_uses(&mut self, now: &Ledger, call: &Call<'_>, call_ref: CallRef, state: WorkState) {
        let mut spelling = self.named.as_mut().filter(|_| state != WorkState::Done);
        let mut work = |offset, name| {
            let named = spelling.as_mut().is_some_and(|spelling| spelling.matches(name));
            Work { call_ref, offset, name, state, named }
        };
        let Event::LaunchGraph { executable, .. } = call.event else {
            let ranges = self.hypotheses.iter().map(|hypothesis| hypothesis.relevant.clone());
            let all = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            let all = all.unwrap_or_default();
            return uses(&call.event, state != WorkState::Done, |used| {
                if overlap(&used.range(), &all) {
                    let work = work(call_ref.offset, call.name());
                    self.hypotheses
                        .iter_mut()
                        .for_each(|hypothesis| hypothesis.see(&now.memory, &work, used));
                }
            });
        };
        let Some(graph) = now.graphs.executable(executable) else { return };
        for hypothesis in &mut self.hypotheses {
            let Range { start, end } = hypothesis.relevant;
            let middle = if self.bytes.is_empty() { end } else { self.bytes.end };
            let below = graph.uses_in(start..middle).rev().take(GRAPH_USES);
            for (used, node) in below.chain(graph.uses_in(middle..end).take(GRAPH_USES)) {
                hypothesis.see(&now.memory, &work(node.offset, &node.name), used);
            }
        }
    }

    /// `end` is the ledger at the failure.
    pub fn conclude(mut self, end: &Ledger, reader: &mut CallReader) -> Explanation {
        let mut answer = Explanation { running: self.running, ..Explanation::default() };
        let only_named = self.named_launch.is_some();
        let cost = |hypothesis: &Hypothesis| {
            hypothesis.reading.cost(
                &self.bytes,
                hypothesis.support(only_named),
                self.question.close_fit,
            )
        };
        if let Subject::Access(_, source) = &self.question.subject {
            // A remote overrun needs a copy that reaches this far, unless it is only a second to
            // a use after free.
            let is_freed = self
                .hypotheses
                .iter()
                .any(|hypothesis| matches!(hypothesis.reading, Reading::Freed(_)));
            self.hypotheses.retain(|hypothesis| match &hypothesis.reading {
                Reading::Outside(span) if !readings::is_near(span, &self.bytes) => {
                    is_freed || hypothesis.support(only_named) == Support::Reach
                }
                _ => true,
            });
            let best = self.hypotheses.iter().filter_map(cost).min().unwrap_or(0);
            let is_close = |cost: i32| cost.saturating_sub(best) < readings::FAR_BEHIND;
            self.hypotheses.retain(|hypothesis| cost(hypothesis).is_some_and(is_close));
            self.hypotheses.sort_by_key(cost);
            self.hypotheses.iter_mut().for_each(Hypothesis::put_races_first);
            answer.diagnosis = self.diagnosis(source, end, reader);
        }
        let [launches, transfers] =
            std::mem::take(&mut self.in_flight).map(RecentCalls::latest_first);
        // A transfer's reach is recorded, so one that has to do with an address is listed already.
        let transfers =
            transfers.into_iter().filter(|it| self.bytes.is_empty() || it.size.is_none());
        let with_state = |call_ref| (call_ref, self.state(&call_ref));
        let ranking = Ranking {
            question: self.question,
            hypotheses: &self.hypotheses,
            named_launch: self.named_launch.map(with_state),
            in_flight: launches.into_iter().chain(transfers).map(with_state).collect(),
            running: self.running,
            memory: &end.memory,
        };
        ranking.present(reader, &mut answer);
        let mut call_refs = std::mem::take(&mut self.timeline).latest_first();
        call_refs.sort_by_key(|call_ref| call_ref.seq);
        answer.timeline = call_refs.iter().map(|call_ref| self.step(call_ref, reader)).collect();
        answer
    }

    fn step(&self, call_ref: &CallRef, reader: &mut CallReader) -> Step {
        call_ref.step(reader, call_ref.is_work() && self.state(call_ref) == WorkState::Running)
    }

    fn diagnosis(
        &self,
        source: &AddressSource,
        end: &Ledger,
        reader: &mut CallReader,
    ) -> Option<Diagnosis> {
        let (hypothesis, others) = self.hypotheses.split_first()?;
        let (memory, bytes, span) = (&end.memory, &self.bytes, hypothesis.reading.span());
        let mut diagnosis = Diagnosis::default();
        diagnosis.kind = hypothesis.reading.kind();
        diagnosis.summary = hypothesis.reading.summary(bytes);
        diagnosis.address = Address(bytes.start);
        diagnosis.address_source = source.clone();
        diagnosis.allocation = span.map(wording::allocation);
        diagnosis.offset = span.map(|span| bytes.start.wrapping_sub(span.base).cast_signed());
        diagnosis.as_of_seq = end.last_seq;

        let block = span.and_then(|span| readings::block(memory, bytes, &span));
        diagnosis.block = block.map(wording::allocation);
        if let Some(block) = block.filter(|_| span.is_some_and(|it| it.memory != Memory::Block)) {
            diagnosis.summary += &format!(" It is {}.", wording::place(bytes.start, &block));
            if end.last_seq.is_some_and(|last| !memory.knows_blocks_at(last)) {
                diagnosis.caveats.push(
                    "The region sidecar ends before the failure, so the tensor blocks may have \
                     changed since."
                        .to_owned(),
                );
            }
        }
        if hypothesis.reading != Reading::Null && self.question.anchor.is_none() {
            diagnosis.neighbours = readings::neighbours(memory, bytes.start, span);
        }
        diagnosis.caveats.extend(readings::caveats(memory, bytes, &hypothesis.reading));

        let others = others.iter().filter(|it| !matches!(it.reading, Reading::Unknown(_)));
        let others = others.map(|other| alternative(other.reading, other.reading.summary(bytes)));
        diagnosis.alternatives = self
            .pending_free(hypothesis)
            .into_iter()
            .chain(others)
            .take(MAX_ALTERNATIVES)
            .collect();

        let changes = self.changes.iter().chain(&hypothesis.changes);
        let mut history: Vec<_> =
            changes.chain(&hypothesis.first_stale_use).chain(&hypothesis.uses).collect();
        history.sort_by_key(|call_ref| {
            (call_ref.seq, call_ref.kind != CallKind::Free, call_ref.address)
        });
        history.dedup_by_key(|call_ref| (call_ref.seq, call_ref.kind, call_ref.address));
        diagnosis.history =
            history.into_iter().map(|call_ref| self.step(call_ref, reader)).collect();
        Some(diagnosis)
    }

    /// A stream-ordered free takes effect only when its stream gets there.
    fn pending_free(&self, hypothesis: &Hypothesis) -> Option<Alternative> {
        let Reading::Freed(span) = hypothesis.reading else { return None };
        let free = hypothesis.ordered_free().filter(|free| self.state(free) != WorkState::Done)?;
        let summary = format!(
            "The free at event {} is stream-ordered and nothing had waited for it, so the memory \
             may still have been live.",
            free.seq
        );
        (hypothesis.support(false) < Support::StalePointer)
            .then(|| alternative(Reading::Live(span), summary))
    }
}

fn alternative(reading: Reading, summary: String) -> Alternative {
    let mut alternative = Alternative::default();
    alternative.kind = reading.kind();
    alternative.summary = summary;
    alternative.allocation = reading.span().map(wording::allocation);
    alternative
}
