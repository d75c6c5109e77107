//! Which work the captured program had waited for. When in doubt, work is still in flight.

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};
use hrr_pipe_archive::{Direction, Event, Memory, NULL_STREAM};

use super::{Call, MemoryMap};
use crate::{Context, Queue};

/// How many of a stream's waits for other streams are kept.
const DEPENDENCIES: usize = 64;
/// Past this many streams, all that is known of them is dropped.
const MAX_QUEUES: usize = 1 << 16;

/// Whether work can still have been running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkState {
    Running,
    /// No call waited for it in so many words, but this later one should have done so in passing:
    /// a blocking free, or a wait for the null stream.
    Implied(u64),
    Done,
}

#[derive(Default)]
struct StreamProgress {
    /// Its work up to this event is done.
    done: Option<u64>,
    /// From each of these events on, it waits for a point in another stream.
    after: VecDeque<(u64, Point)>,
}

type Point = (Queue, u64);

impl StreamProgress {
    fn wait_for(&mut self, point: Point, since: u64) {
        if self.after.back().is_none_or(|&(_, last)| last != point) {
            if self.after.len() == DEPENDENCIES {
                self.after.pop_front();
            }
            self.after.push_back((since, point));
        }
    }
}

/// The last event of each kind on a device.
#[derive(Clone, Copy, Default)]
struct Device {
    synced: Option<u64>,
    freed: Option<u64>,
    null_stream_done: Option<u64>,
    null_stream_used: Option<u64>,
}

#[derive(Default)]
pub struct Waits {
    devices: BTreeMap<u32, Device>,
    lanes: BTreeMap<Queue, StreamProgress>,
    events: HashMap<u64, Point>,
    non_blocking: HashSet<u64>,
}

impl Waits {
    pub(super) fn follow(&mut self, call: &Call<'_>, context: &Context, memory: &MemoryMap) {
        let seq = call.record.seq;
        if self.lanes.len() > MAX_QUEUES {
            self.lanes.clear();
        }
        match call.event {
            Event::SyncDevice | Event::ResetDevice => {
                self.device(context.device()).synced = Some(seq)
            }
            Event::SyncStream { stream } | Event::QueryStream { stream } => {
                self.finish((context.queue(stream), seq));
            }
            Event::Transfer(transfer) => {
                let waits = match transfer.direction {
                    // Capture waits for the stream, to store what the program received.
                    Some(Direction::DeviceToHost) if transfer.blob.is_some() => true,
                    Some(Direction::HostToDevice | Direction::DeviceToHost) => {
                        !transfer.asynchronous
                    }
                    _ => false,
                };
                if let Some(stream) = transfer.stream.filter(|_| waits) {
                    self.finish((context.queue(stream), seq));
                }
            }
            Event::Free { stream: None, .. } | Event::Unmap { .. } => {
                // A pool takes its memory back without waiting.
                let blocks = |span: &&super::Span| {
                    !matches!(span.memory, Memory::Pool | Memory::Reserved | Memory::Imported)
                };
                if let Some(span) = memory.changes.last().filter(blocks) {
                    self.device(span.device).freed = Some(seq);
                }
            }
            Event::RecordEvent { event, stream } => {
                let queue = context.queue(stream);
                match context.capture_of(queue) {
                    None => self.events.insert(event, (queue, seq)),
                    Some(_) => self.events.remove(&event),
                };
            }
            Event::WaitEvent { stream, event } => {
                let queue = context.queue(stream);
                if let (Some(&point), None) = (self.events.get(&event), context.capture_of(queue)) {
                    self.lanes.entry(queue).or_default().wait_for(point, seq);
                }
            }
            Event::SyncEvent { event } | Event::QueryEvent { event } => {
                if let Some(&point) = self.events.get(&event) {
                    self.finish(point);
                }
            }
            Event::DestroyEvent { event } => drop(self.events.remove(&event)),
            Event::CreateStream { stream, non_blocking: true } => {
                self.non_blocking.insert(stream);
            }
            Event::DestroyStream { stream } => drop(self.non_blocking.remove(&stream)),
            _ => {}
        }
    }

    /// Work was sent to a stream. On a blocking one it waits for the null stream's earlier work.
    #[inline]
    pub(super) fn send(&mut self, queue: Queue, seq: u64, context: &Context) {
        let device = self.devices.entry(queue.device).or_default();
        if queue.stream == NULL_STREAM {
            device.null_stream_used = Some(seq);
        } else if let Some(used) = device.null_stream_used
            && Some(used) > device.synced.max(device.null_stream_done)
            && context.saw_creation_of(queue.stream)
            && !self.non_blocking.contains(&queue.stream)
        {
            let point = (Queue { stream: NULL_STREAM, ..queue }, used);
            self.lanes.entry(queue).or_default().wait_for(point, seq);
        }
    }

    fn device(&mut self, ordinal: u32) -> &mut Device {
        self.devices.entry(ordinal).or_default()
    }

    /// A stream has passed this point, and so have those that it had waited for by then.
    fn finish(&mut self, point: Point) {
        let (mut next, mut passed) = (Some(point), Vec::new());
        while let Some((queue, seq)) = next {
            let lane = self.lanes.entry(queue).or_default();
            lane.done = lane.done.max(Some(seq));
            let reached = lane.after.partition_point(|&(since, _)| since <= seq);
            passed.extend(lane.after.drain(..reached).map(|(_, point)| point));
            if queue.stream == NULL_STREAM {
                self.devices.entry(queue.device).or_default().null_stream_done = lane.done;
            }
            next = passed.pop();
        }
    }

    /// For each stream, how far it must have got before this point is passed.
    pub fn ahead_of(&self, point: Point) -> HashMap<Queue, u64> {
        let (mut ahead, mut open) = (HashMap::default(), vec![point]);
        while let Some((queue, seq)) = open.pop() {
            if ahead.get(&queue) < Some(&seq) {
                ahead.insert(queue, seq);
                let waits = self.lanes.get(&queue).into_iter().flat_map(|lane| &lane.after);
                open.extend(waits.filter(|(since, _)| *since <= seq).map(|(_, point)| *point));
            }
        }
        ahead
    }

    /// The state of the work that event `seq` sent to a stream.
    pub fn state(&self, queue: Queue, seq: u64) -> WorkState {
        let device = self.devices.get(&queue.device).copied().unwrap_or_default();
        let done = self.lanes.get(&queue).and_then(|lane| lane.done);
        if done.max(device.synced) >= Some(seq) {
            return WorkState::Done;
        }
        let null = device.null_stream_done.filter(|_| !self.non_blocking.contains(&queue.stream));
        device.freed.max(null).filter(|&by| by > seq).map_or(WorkState::Running, WorkState::Implied)
    }
}
