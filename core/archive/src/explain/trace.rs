//! The second pass over the events, which knows how things ended and gathers what led there.

use std::collections::VecDeque;
use std::ops::Range;

use hrr_pipe_sdk::{Address, AddressSource, Alternative, Diagnosis, Step};

use super::arguments::Reader;
use super::lineup::Lineup;
use super::readings::{self, Reading, Support};
use super::suspects::{Lead, Work};
use super::timeline::{Deed, Lanes, Mark, keep};
use super::{Explanation, Question, Subject, Survey, overlap, words};
use crate::ledger::{Call, Flight, Ledger, Span, Waits, uses};
use crate::{Event, Memory, Spelling};

const MAX_LEADS: usize = 16;
const MAX_ALTERNATIVES: usize = 3;
/// How many allocations and frees at the address its history shows.
const CHANGES: usize = 8;
/// How many of a graph's pointers are weighed on each side of the address.
const GRAPH_USES: usize = 32;

pub struct Trace<'a> {
    question: &'a Question,
    /// As they stood at the failure.
    waits: Waits,
    bytes: Range<u64>,
    leads: Vec<Lead>,
    changes: VecDeque<Mark>,
    timeline: Lanes,
    /// Launches in flight, and apart from them the transfers, which could crowd them out.
    in_flight: [Lanes; 2],
    running: u64,
    /// The kernel that a log ties to the failure, and its latest launch that is not known to be done.
    named: Option<Spelling>,
    named_launch: Option<Mark>,
}

impl<'a> Trace<'a> {
    pub fn new(question: &'a Question, survey: Survey) -> Self {
        let memory = &survey.ledger.memory;
        let (bytes, leads) = match (&question.subject, survey.source) {
            (Subject::Access(bytes, _), _) => {
                let readings = match question.anchor {
                    Some(anchor) => Vec::from_iter(readings::anchored(memory, bytes, anchor)),
                    None => readings::readings(memory, bytes),
                }
                .into_iter();
                (bytes.clone(), readings.map(|it| Lead::new(it, bytes.clone(), memory)).collect())
            }
            (Subject::WrongData, Some(source)) => {
                let bytes = source.address..source.address.saturating_add(source.size);
                let block = memory.blocks.live_at(bytes.start).filter(|it| it.end() >= bytes.end);
                let buffer = block.or(memory.allocations.live_at(bytes.start));
                (0..0, Vec::from_iter(buffer.map(|it| Lead::of_wrong_data(it, bytes, memory))))
            }
            _ => (0..0, Vec::new()),
        };
        let (changes, timeline, in_flight) = Default::default();
        Self {
            question,
            waits: survey.ledger.waits,
            bytes,
            leads,
            changes,
            timeline,
            in_flight,
            running: 0,
            named: question.kernel.as_deref().map(Spelling::new),
            named_launch: None,
        }
    }

    fn flight(&self, mark: &Mark) -> Flight {
        match mark.queue {
            _ if Some(mark.seq) <= self.question.finished => Flight::Done,
            Some(_) if self.question.any_time => Flight::Running,
            Some(queue) => self.waits.flight(queue, mark.seq),
            None => Flight::Done,
        }
    }

    #[inline]
    pub fn see(&mut self, now: &Ledger, call: &Call<'_>) {
        for span in &now.memory.changes {
            self.see_change(now, Mark::of_change(now, call, span), span);
        }
        let Some(mark) = Mark::of_call(now, call) else { return };
        self.timeline.add(mark);
        if !mark.is_work() {
            return;
        }
        let flight = if self.question.subject == Subject::WrongData {
            Flight::Running
        } else {
            self.flight(&mark)
        };
        if flight != Flight::Done {
            self.see_in_flight(now, call, mark);
            self.running += u64::from(flight == Flight::Running);
        }
        let known = self.leads.len();
        let is_open = !self.bytes.is_empty() && self.question.anchor.is_none();
        if flight == Flight::Running && is_open && known < MAX_LEADS {
            self.try_freed_now(now);
        }
        if !self.leads.is_empty() {
            self.weigh(now, call, mark, flight);
        }
        if self.leads.get(known).is_some_and(|new| new.support(false) < Support::StalePointer) {
            self.leads.pop();
        }
    }

    fn see_change(&mut self, now: &Ledger, mark: Mark, span: &Span) {
        if span.died.is_some() {
            self.timeline.add(mark);
        }
        if overlap(&span.range(), &self.bytes) {
            keep(&mut self.changes, CHANGES, mark);
        }
        for lead in &mut self.leads {
            if lead.reading.span().is_some_and(|own| own.is(span)) {
                lead.changes.push(mark);
                if let (Deed::Free, Some(queue)) = (mark.deed, mark.queue) {
                    lead.ahead_of_free = now.waits.ahead_of((queue, mark.seq));
                }
            }
        }
    }

    fn see_in_flight(&mut self, now: &Ledger, call: &Call<'_>, mut mark: Mark) {
        if let Some(named) = &mut self.named {
            let offset = match call.event {
                Event::LaunchGraph { executable, .. } => {
                    let nodes = now.graphs.executable(executable).map(|graph| &graph.nodes[..]);
                    let node = nodes.unwrap_or_default().iter().find(|node| named.fits(&node.name));
                    node.map(|node| node.offset)
                }
                _ => named.fits(call.name()).then_some(mark.offset),
            };
            self.named_launch = offset.map(|offset| mark.of_node(offset)).or(self.named_launch);
        }
        let [launches, transfers] = &mut self.in_flight;
        match call.event {
            Event::Transfer(_) => return transfers.add(mark),
            Event::LaunchGraph { executable, .. } => {
                match now.graphs.executable(executable).map(|graph| &graph.nodes[..]) {
                    Some([only]) => mark.offset = only.offset,
                    nodes => mark.size = nodes.map(|nodes| nodes.len() as u64),
                }
            }
            _ => {}
        }
        launches.add(mark);
    }

    /// The host runs ahead of the GPU, so memory that is freed now may be live again by the end.
    fn try_freed_now(&mut self, now: &Ledger) {
        let mut freed = now.memory.allocations.freed_in(&self.bytes);
        if let Some(span) = freed.next().or_else(|| now.memory.blocks.freed_in(&self.bytes).next())
            && !self.leads.iter().any(|lead| lead.reading == Reading::Freed(span))
        {
            self.leads.push(Lead::new(Reading::Freed(span), self.bytes.clone(), &now.memory));
        }
    }

    fn weigh(&mut self, now: &Ledger, call: &Call<'_>, mark: Mark, flight: Flight) {
        let mut spelling = self.named.as_mut().filter(|_| flight != Flight::Done);
        let mut work = |offset, name| {
            let named = spelling.as_mut().is_some_and(|spelling| spelling.fits(name));
            Work { mark, offset, name, flight, named }
        };
        let Event::LaunchGraph { executable, .. } = call.event else {
            let territories = self.leads.iter().map(|lead| lead.territory.clone());
            let all = territories.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            let all = all.unwrap_or_default();
            return uses(&call.event, flight != Flight::Done, |used| {
                if overlap(&used.range(), &all) {
                    let work = work(mark.offset, call.name());
                    self.leads.iter_mut().for_each(|lead| lead.see(&now.memory, &work, used));
                }
            });
        };
        let Some(graph) = now.graphs.executable(executable) else { return };
        for lead in &mut self.leads {
            let Range { start, end } = lead.territory;
            let middle = if self.bytes.is_empty() { end } else { self.bytes.end };
            let below = graph.uses_in(start..middle).rev().take(GRAPH_USES);
            for (used, node) in below.chain(graph.uses_in(middle..end).take(GRAPH_USES)) {
                lead.see(&now.memory, &work(node.offset, &node.name), used);
            }
        }
    }

    /// `end` is the ledger at the failure.
    pub fn conclude(mut self, end: &Ledger, reader: &mut Reader) -> Explanation {
        let mut answer = Explanation::default();
        let only_named = self.named_launch.is_some();
        let cost = |lead: &Lead| {
            lead.reading.cost(&self.bytes, lead.support(only_named), self.question.close_fit)
        };
        if let Subject::Access(_, source) = &self.question.subject {
            // A remote overrun needs a copy that reaches this far, unless it is only a second to
            // a use after free.
            let is_freed = self.leads.iter().any(|lead| matches!(lead.reading, Reading::Freed(_)));
            self.leads.retain(|lead| match &lead.reading {
                Reading::Outside(span) if !readings::is_near(span, &self.bytes) => {
                    is_freed || lead.support(only_named) == Support::Reach
                }
                _ => true,
            });
            let best = self.leads.iter().filter_map(cost).min().unwrap_or(0);
            let is_close = |cost: i32| cost.saturating_sub(best) < readings::FAR_BEHIND;
            self.leads.retain(|lead| cost(lead).is_some_and(is_close));
            self.leads.sort_by_key(cost);
            self.leads.iter_mut().for_each(Lead::settle);
            answer.diagnosis = self.diagnosis(source, end, reader);
        }
        let [launches, transfers] = std::mem::take(&mut self.in_flight).map(Lanes::latest_first);
        // A transfer's reach is recorded, so one that has to do with an address is listed already.
        let transfers =
            transfers.into_iter().filter(|it| self.bytes.is_empty() || it.size.is_none());
        let with_flight = |mark| (mark, self.flight(&mark));
        let lineup = Lineup {
            question: self.question,
            leads: &self.leads,
            named_launch: self.named_launch.map(with_flight),
            in_flight: launches.into_iter().chain(transfers).map(with_flight).collect(),
            running: self.running,
            memory: &end.memory,
        };
        lineup.present(reader, &mut answer);
        let mut marks = std::mem::take(&mut self.timeline).latest_first();
        marks.sort_by_key(|mark| mark.seq);
        answer.timeline = marks.iter().map(|mark| self.step(mark, reader)).collect();
        answer
    }

    fn step(&self, mark: &Mark, reader: &mut Reader) -> Step {
        mark.step(reader, mark.is_work() && self.flight(mark) == Flight::Running)
    }

    fn diagnosis(
        &self,
        source: &AddressSource,
        end: &Ledger,
        reader: &mut Reader,
    ) -> Option<Diagnosis> {
        let (lead, others) = self.leads.split_first()?;
        let (memory, bytes, span) = (&end.memory, &self.bytes, lead.reading.span());
        let mut diagnosis = Diagnosis::default();
        (diagnosis.kind, diagnosis.summary) = (lead.reading.kind(), lead.reading.summary(bytes));
        (diagnosis.address, diagnosis.address_source) = (Address(bytes.start), source.clone());
        diagnosis.allocation = span.map(words::allocation);
        diagnosis.offset = span.map(|span| bytes.start.wrapping_sub(span.base).cast_signed());
        diagnosis.as_of_seq = end.last_seq;

        let block = span.and_then(|span| readings::block(memory, bytes, &span));
        diagnosis.block = block.map(words::allocation);
        if let Some(block) = block.filter(|_| span.is_some_and(|it| it.memory != Memory::Block)) {
            diagnosis.summary += &format!(" It is {}.", words::place(bytes.start, &block));
            if end.last_seq.is_some_and(|last| !memory.knows_blocks_at(last)) {
                diagnosis.caveats.push(
                    "The region sidecar ends before the failure, so the tensor blocks may have \
                     changed since."
                        .to_owned(),
                );
            }
        }
        if lead.reading != Reading::Null && self.question.anchor.is_none() {
            diagnosis.neighbours = readings::neighbours(memory, bytes.start, span);
        }
        diagnosis.caveats.extend(readings::doubts(memory, bytes, &lead.reading));

        let others = others.iter().filter(|it| !matches!(it.reading, Reading::Unknown(_)));
        let others = others.map(|other| alternative(other.reading, other.reading.summary(bytes)));
        diagnosis.alternatives =
            self.pending_free(lead).into_iter().chain(others).take(MAX_ALTERNATIVES).collect();

        let changes = self.changes.iter().chain(&lead.changes);
        let mut history: Vec<_> = changes.chain(&lead.first_stale_use).chain(&lead.uses).collect();
        history.sort_by_key(|mark| (mark.seq, mark.deed != Deed::Free, mark.address));
        history.dedup_by_key(|mark| (mark.seq, mark.deed, mark.address));
        diagnosis.history = history.into_iter().map(|mark| self.step(mark, reader)).collect();
        Some(diagnosis)
    }

    /// A stream-ordered free takes effect only when its stream gets there.
    fn pending_free(&self, lead: &Lead) -> Option<Alternative> {
        let Reading::Freed(span) = lead.reading else { return None };
        let free = lead.ordered_free().filter(|free| self.flight(free) != Flight::Done)?;
        let summary = format!(
            "The free at event {} is stream-ordered and nothing had waited for it, so the memory \
             may still have been live.",
            free.seq
        );
        (lead.support(false) < Support::StalePointer)
            .then(|| alternative(Reading::Live(span), summary))
    }
}

fn alternative(reading: Reading, summary: String) -> Alternative {
    let mut alternative = Alternative::default();
    (alternative.kind, alternative.summary) = (reading.kind(), summary);
    alternative.allocation = reading.span().map(words::allocation);
    alternative
}
