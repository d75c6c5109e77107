//! The last calls on each stream.

use std::collections::VecDeque;

use hrr_pipe_sdk::{Action, Address, Step, text};

use super::arguments::Reader;
use crate::ledger::{Call, Ledger, Span, UNKNOWN_STREAM};
use crate::{Event, Memory, Queue};

/// How many calls are kept of a stream, and of how many streams.
const CALLS: usize = 10;
const STREAMS: usize = 8;
const NAME_LIMIT: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Launch,
    GraphLaunch,
    Copy,
    Memset,
    Sync,
    Allocate,
    Free,
    /// A sidecar's news, which has no record of its own.
    Segment {
        freed: bool,
    },
}

/// Enough of a call to make a [`Step`] of it later, which few ever are.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub seq: u64,
    pub offset: u64,
    pub deed: Deed,
    pub queue: Option<Queue>,
    pub address: Option<u64>,
    /// In bytes, or for a graph launch in nodes.
    pub size: Option<u64>,
    device: u32,
    time_ns: u64,
}

impl Mark {
    #[inline]
    fn new(ledger: &Ledger, call: &Call<'_>, deed: Deed, queue: Option<Queue>) -> Self {
        let (seq, offset, time_ns) = (call.record.seq, call.record.offset, call.record.time_ns);
        let device = queue.map_or(ledger.context.device(), |queue| queue.device);
        Self { seq, offset, deed, queue, address: None, size: None, device, time_ns }
    }

    /// Of work that ran, or of a wait.
    #[inline]
    pub fn of_call(ledger: &Ledger, call: &Call<'_>) -> Option<Self> {
        let mark = |deed, queue| Self::new(ledger, call, deed, queue);
        Some(match call.event {
            _ if call.captured => return None,
            Event::Launch(_) => mark(Deed::Launch, call.queue),
            Event::LaunchGraph { .. } => mark(Deed::GraphLaunch, call.queue),
            Event::Transfer(transfer) => {
                let fills = call.api.name().contains("Memset");
                let (address, size) = transfer.destination.map(|to| (to.address, to.size)).unzip();
                Self {
                    address,
                    size,
                    ..mark(if fills { Deed::Memset } else { Deed::Copy }, call.queue)
                }
            }
            Event::SyncStream { stream } | Event::QueryStream { stream } => {
                mark(Deed::Sync, Some(ledger.context.queue(stream)))
            }
            Event::SyncDevice | Event::SyncEvent { .. } | Event::QueryEvent { .. } => {
                mark(Deed::Sync, None)
            }
            _ => return None,
        })
    }

    /// Of an allocation or a free.
    pub fn of_change(ledger: &Ledger, call: &Call<'_>, span: &Span) -> Self {
        let deed = match (span.memory, span.died) {
            (Memory::Segment, died) => Deed::Segment { freed: died.is_some() },
            (_, None) => Deed::Allocate,
            (_, Some(_)) => Deed::Free,
        };
        let queue = match call.event {
            Event::Allocate { stream, .. } | Event::Free { stream, .. } => stream,
            _ => None,
        };
        let mark = Self::new(ledger, call, deed, queue.map(|stream| ledger.context.queue(stream)));
        Self { address: Some(span.base), size: Some(span.size), device: span.device, ..mark }
    }

    /// The same call, standing for the launch whose record is at `offset`.
    pub fn of_node(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Whether it set something running on the GPU.
    pub fn is_work(&self) -> bool {
        matches!(self.deed, Deed::Launch | Deed::GraphLaunch | Deed::Copy | Deed::Memset)
    }

    pub fn stream(&self) -> Option<Address> {
        self.queue.map(|queue| queue.stream).filter(|&stream| stream != UNKNOWN_STREAM).map(Address)
    }

    pub fn step(&self, reader: &mut Reader, in_flight: bool) -> Step {
        let mut step = Step::default();
        step.action = match self.deed {
            Deed::Launch => Action::LAUNCH,
            Deed::GraphLaunch => Action::GRAPH_LAUNCH,
            Deed::Copy => Action::COPY,
            Deed::Memset => Action::MEMSET,
            Deed::Sync => Action::SYNC,
            Deed::Allocate | Deed::Segment { freed: false } => Action::ALLOCATE,
            Deed::Free | Deed::Segment { freed: true } => Action::FREE,
        };
        let name = reader.record(self.offset, |reader, _, api, kernel| match (self.deed, kernel) {
            (Deed::Segment { .. }, _) => "region sidecar".to_owned(),
            (_, None) => api.name().to_owned(),
            (_, Some(kernel)) => match &reader.signature(&kernel).demangled {
                Some(name) => text::clip(name, NAME_LIMIT),
                None => text::clip(&kernel.name(), NAME_LIMIT),
            },
        });
        (step.seq, step.name, step.time_ns) = (self.seq, name.unwrap_or_default(), self.time_ns);
        (step.device, step.stream, step.in_flight) = (self.device, self.stream(), in_flight);
        (step.address, step.size) = (self.address.map(Address), self.size);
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
pub struct Lanes(Vec<(Option<Queue>, VecDeque<Mark>)>);

impl Lanes {
    #[inline]
    pub fn add(&mut self, mark: Mark) {
        match self.0.iter_mut().find(|(queue, _)| *queue == mark.queue) {
            Some((_, lane)) => {
                // A program that polls would otherwise push out all that it waits for.
                lane.pop_back_if(|last| last.deed == Deed::Sync && mark.deed == Deed::Sync);
                keep(lane, CALLS, mark);
            }
            None => {
                if self.0.len() == STREAMS {
                    self.sort();
                    self.0.pop();
                }
                self.0.push((mark.queue, [mark].into()));
            }
        }
    }

    fn sort(&mut self) {
        self.0.sort_by_key(|(_, lane)| std::cmp::Reverse(lane.back().map(|mark| mark.seq)));
    }

    /// The latest call of each stream, then the one before it of each, and so on.
    pub fn latest_first(mut self) -> Vec<Mark> {
        self.sort();
        let row = |back| self.0.iter().filter_map(move |(_, lane)| lane.iter().nth_back(back));
        (0..CALLS).flat_map(row).copied().collect()
    }
}
