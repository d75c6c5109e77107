//! The last calls on each stream.

use std::collections::VecDeque;

use hrr_pipe_archive::{Event, Memory};
use hrr_pipe_sdk::{Action, Address, Step, text};

use super::arguments::CallReader;
use crate::Queue;
use crate::context::UNKNOWN_STREAM;
use crate::ledger::{Call, Ledger, Span};

/// How many calls are kept of a stream, and of how many streams.
const CALLS: usize = 10;
const STREAMS: usize = 8;
const NAME_LIMIT: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Launch,
    GraphLaunch,
    Copy,
    Memset,
    Sync,
    Allocate,
    Free,
    /// An allocation or a free that only a region sidecar reports.
    Segment {
        freed: bool,
    },
}

/// Where a call is in the file, and the little that ranking needs. Few are ever read in full.
#[derive(Clone, Copy, Debug)]
pub struct CallRef {
    pub seq: u64,
    pub offset: u64,
    pub kind: CallKind,
    pub queue: Option<Queue>,
    pub address: Option<u64>,
    /// In bytes, or for a graph launch in nodes.
    pub size: Option<u64>,
    device: u32,
    time_ns: u64,
}

impl CallRef {
    #[inline]
    fn new(ledger: &Ledger, call: &Call<'_>, kind: CallKind, queue: Option<Queue>) -> Self {
        let (seq, offset, time_ns) = (call.record.seq, call.record.offset, call.record.time_ns);
        let device = queue.map_or(ledger.context.device(), |queue| queue.device);
        Self { seq, offset, kind, queue, address: None, size: None, device, time_ns }
    }

    /// Of work that ran, or of a wait.
    #[inline]
    pub fn of_call(ledger: &Ledger, call: &Call<'_>) -> Option<Self> {
        let call_ref = |kind, queue| Self::new(ledger, call, kind, queue);
        Some(match call.event {
            _ if call.captured => return None,
            Event::Launch(_) => call_ref(CallKind::Launch, call.queue),
            Event::LaunchGraph { .. } => call_ref(CallKind::GraphLaunch, call.queue),
            Event::Transfer(transfer) => {
                let fills = call.api.name().contains("Memset");
                let (address, size) = transfer.destination.map(|to| (to.address, to.size)).unzip();
                Self {
                    address,
                    size,
                    ..call_ref(if fills { CallKind::Memset } else { CallKind::Copy }, call.queue)
                }
            }
            Event::SyncStream { stream } | Event::QueryStream { stream } => {
                call_ref(CallKind::Sync, Some(ledger.context.queue(stream)))
            }
            Event::SyncDevice | Event::SyncEvent { .. } | Event::QueryEvent { .. } => {
                call_ref(CallKind::Sync, None)
            }
            _ => return None,
        })
    }

    /// Of an allocation or a free.
    pub fn of_change(ledger: &Ledger, call: &Call<'_>, span: &Span) -> Self {
        let kind = match (span.memory, span.freed_seq) {
            (Memory::Segment, freed_seq) => CallKind::Segment { freed: freed_seq.is_some() },
            (_, None) => CallKind::Allocate,
            (_, Some(_)) => CallKind::Free,
        };
        let queue = match call.event {
            Event::Allocate { stream, .. } | Event::Free { stream, .. } => stream,
            _ => None,
        };
        let call_ref =
            Self::new(ledger, call, kind, queue.map(|stream| ledger.context.queue(stream)));
        Self { address: Some(span.base), size: Some(span.size), device: span.device, ..call_ref }
    }

    /// The same call, standing for the launch whose record is at `offset`.
    pub fn of_node(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Whether it set something running on the GPU.
    pub fn is_work(&self) -> bool {
        matches!(
            self.kind,
            CallKind::Launch | CallKind::GraphLaunch | CallKind::Copy | CallKind::Memset
        )
    }

    pub fn stream(&self) -> Option<Address> {
        self.queue.map(|queue| queue.stream).filter(|&stream| stream != UNKNOWN_STREAM).map(Address)
    }

    pub fn step(&self, reader: &mut CallReader, in_flight: bool) -> Step {
        let mut step = Step::default();
        step.action = match self.kind {
            CallKind::Launch => Action::LAUNCH,
            CallKind::GraphLaunch => Action::GRAPH_LAUNCH,
            CallKind::Copy => Action::COPY,
            CallKind::Memset => Action::MEMSET,
            CallKind::Sync => Action::SYNC,
            CallKind::Allocate | CallKind::Segment { freed: false } => Action::ALLOCATE,
            CallKind::Free | CallKind::Segment { freed: true } => Action::FREE,
        };
        let name = reader.record(self.offset, |reader, _, api, kernel| match (self.kind, kernel) {
            (CallKind::Segment { .. }, _) => "region sidecar".to_owned(),
            (_, None) => api.name().to_owned(),
            (_, Some(kernel)) => match &reader.signature(&kernel).demangled {
                Some(name) => text::clip(name, NAME_LIMIT),
                None => text::clip(&kernel.name(), NAME_LIMIT),
            },
        });
        step.seq = self.seq;
        step.name = name.unwrap_or_default();
        step.time_ns = self.time_ns;
        step.device = self.device;
        step.stream = self.stream();
        step.in_flight = in_flight;
        step.address = self.address.map(Address);
        step.size = self.size;
        step
    }
}

/// Adds to a list that keeps only its latest items.
#[inline]
pub fn keep<T>(list: &mut VecDeque<T>, limit: usize, item: T) {
    if list.len() >= limit {
        list.pop_front();
    }
    list.push_back(item);
}

/// The latest calls of the streams that were used last.
#[derive(Default)]
pub struct RecentCalls(Vec<(Option<Queue>, VecDeque<CallRef>)>);

impl RecentCalls {
    #[inline]
    pub fn add(&mut self, call_ref: CallRef) {
        match self.0.iter_mut().find(|(queue, _)| *queue == call_ref.queue) {
            Some((_, lane)) => {
                // A program that polls would otherwise push out all that it waits for.
                lane.pop_back_if(|last| {
                    last.kind == CallKind::Sync && call_ref.kind == CallKind::Sync
                });
                keep(lane, CALLS, call_ref);
            }
            None => {
                if self.0.len() == STREAMS {
                    self.sort();
                    self.0.pop();
                }
                self.0.push((call_ref.queue, [call_ref].into()));
            }
        }
    }

    fn sort(&mut self) {
        self.0.sort_by_key(|(_, lane)| std::cmp::Reverse(lane.back().map(|call_ref| call_ref.seq)));
    }

    /// The latest call of each stream, then the one before it of each, and so on.
    pub fn latest_first(mut self) -> Vec<CallRef> {
        self.sort();
        let row = |back| self.0.iter().filter_map(move |(_, lane)| lane.iter().nth_back(back));
        (0..CALLS).flat_map(row).copied().collect()
    }
}
