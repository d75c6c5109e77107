//! The work that a replay with `--sync-after-launch` has started and not waited for.
//!
//! When in doubt, work stays pending: that costs a kernel's name, where the opposite mistake would
//! blame the wrong kernel.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use hrr_pipe_archive::{Direction, Event, Launch, Record, Transfer};

use crate::context::UNKNOWN_STREAM;
use crate::{Context, Queue};

/// How many graph launches are kept, and how many others.
const KEPT: usize = 16;

/// Work that may still be running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    /// Its sequence id.
    pub seq: u64,
    /// Its API.
    pub api: &'static str,
    /// A graph launch. Otherwise an asynchronous copy or memset or, rarely, a launch after which
    /// the replay does not sync.
    pub graph: bool,
}

/// A stream's work. Graph launches are kept apart, so that a run of copies cannot hide one.
type Lanes = [VecDeque<Pending>; 2];

#[derive(Default)]
pub(super) struct Unwaited {
    context: Context,
    devices: BTreeMap<u32, BTreeMap<Queue, Lanes>>,
    /// Where and when each event was last recorded.
    events: HashMap<u64, (Queue, u64)>,
}

impl Unwaited {
    pub fn follow(&mut self, record: Record<'_>, api: &'static str, event: &Event<'_>) {
        let seq = record.seq;
        self.context.enter(record.thread);
        match *event {
            Event::Other => return,
            // Playback does not sync while any stream is being captured.
            Event::Launch(Launch { kernel: Some(_), .. }) if !self.context.is_capturing() => {
                self.sync_device();
            }
            Event::Launch(Launch { stream, .. })
            | Event::Transfer(Transfer { stream, asynchronous: true, .. }) => {
                self.start(stream.unwrap_or(UNKNOWN_STREAM), Pending { seq, api, graph: false });
            }
            Event::LaunchGraph { stream, .. } => {
                self.start(stream, Pending { seq, api, graph: true })
            }
            Event::SyncDevice => self.sync_device(),
            // Playback repeats a query until it succeeds. Of copies, only the host's make it wait.
            Event::SyncStream { stream }
            | Event::QueryStream { stream }
            | Event::Transfer(Transfer {
                stream: Some(stream),
                direction: Some(Direction::HostToDevice | Direction::DeviceToHost),
                ..
            }) => self.finish(self.context.queue(stream), seq),
            Event::RecordEvent { event, stream } => {
                let queue = self.context.queue(stream);
                match self.context.capture_of(queue) {
                    None => self.events.insert(event, (queue, seq)),
                    Some(_) => self.events.remove(&event),
                };
            }
            Event::SyncEvent { event } | Event::QueryEvent { event } => {
                if let Some(&(queue, recorded)) = self.events.get(&event) {
                    self.finish(queue, recorded);
                }
            }
            Event::DestroyEvent { event } => drop(self.events.remove(&event)),
            _ => {}
        }
        self.context.follow(event);
    }

    fn start(&mut self, stream: u64, work: Pending) {
        let queue = self.context.queue(stream);
        if self.context.capture_of(queue).is_none() {
            let [others, graphs] =
                self.devices.entry(queue.device).or_default().entry(queue).or_default();
            let lane = if work.graph { graphs } else { others };
            if lane.len() == KEPT {
                lane.pop_front();
            }
            lane.push_back(work);
        }
    }

    fn sync_device(&mut self) {
        self.devices.remove(&self.context.device());
    }

    fn finish(&mut self, queue: Queue, before: u64) {
        if let Some(queues) = self.devices.get_mut(&queue.device)
            && let Some(lanes) = queues.get_mut(&queue)
        {
            lanes.iter_mut().for_each(|lane| lane.retain(|work| work.seq > before));
            if lanes.iter().all(VecDeque::is_empty) {
                queues.remove(&queue);
            }
        }
    }

    pub fn into_list(self) -> Vec<Pending> {
        let lanes = self.devices.into_values().flat_map(BTreeMap::into_values).flatten();
        let mut all: Vec<_> = lanes.flatten().collect();
        all.sort_by_key(|work| work.seq);
        let latest = |graph| all.iter().rev().filter(move |work| work.graph == graph).take(KEPT);
        let mut list: Vec<_> = latest(true).chain(latest(false)).copied().collect();
        list.sort_by_key(|work| work.seq);
        list
    }
}
