//! What a record leaves unsaid: on which device it ran, and whether it ran at all.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hrr_pipe_archive::{Event, LEGACY_STREAM, NULL_STREAM, PER_THREAD_STREAM};

/// Stands for the stream of a record whose layout is unknown. Only a device sync covers it.
pub(crate) const UNKNOWN_STREAM: u64 = u64::MAX;

/// A stream, told apart from the streams of other devices and threads that have the same handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Queue {
    /// The device ordinal.
    pub device: u32,
    /// The handle; 0 is the null stream.
    pub stream: u64,
    /// The owner of a per-thread stream.
    pub thread: Option<u64>,
}

/// Follows a process from its first record: call [`enter`](Self::enter) with each record's thread,
/// then [`follow`](Self::follow) with its event.
#[derive(Debug, Default)]
pub struct Context {
    thread: Option<u64>,
    device: u32,
    /// The device of every thread seen; stale for the current one.
    threads: HashMap<u64, u32>,
    /// Asked at every launch, and usually so short that a hash would take longer than the search.
    streams: BTreeMap<u64, u32>,
    /// The device of each context handle.
    contexts: HashMap<u64, u32>,
    /// Open captures, each by the stream that began it, with the streams that joined it.
    captures: BTreeMap<Queue, Vec<Queue>>,
    /// The capture that each of those streams is in, and which of its kind that capture is.
    capturing: HashMap<Queue, (Queue, u64)>,
    /// The same for events recorded during a capture.
    captured_events: HashMap<u64, (Queue, u64)>,
    captures_begun: u64,
}

impl Context {
    /// The next record is this thread's.
    #[inline]
    pub fn enter(&mut self, thread: u64) {
        if self.thread != Some(thread) {
            self.switch_to(thread);
        }
    }

    #[cold]
    fn switch_to(&mut self, thread: u64) {
        if let Some(previous) = self.thread.replace(thread) {
            self.threads.insert(previous, self.device);
        }
        self.device = *self.threads.entry(thread).or_default();
    }

    /// Takes in the next record's event.
    #[inline]
    pub fn follow(&mut self, event: &Event<'_>) {
        match *event {
            Event::SetDevice { device } => self.device = device,
            _ => self.follow_handles(event),
        }
    }

    fn follow_handles(&mut self, event: &Event<'_>) {
        match *event {
            Event::NameContext { context, device } => {
                self.contexts.insert(context, device.unwrap_or(self.device));
            }
            Event::SetContext { context } => {
                self.device = self.contexts.get(&context).copied().unwrap_or(self.device);
            }
            // HIP refuses these during a capture, so that has failed, which is not recorded.
            Event::SyncStream { stream } | Event::QueryStream { stream } => {
                if let Some(origin) = self.capture_of(self.queue(stream)) {
                    self.end_capture(origin);
                }
            }
            Event::CreateStream { stream, .. } => drop(self.streams.insert(stream, self.device)),
            Event::DestroyStream { stream } => {
                self.end_capture(self.queue(stream));
                self.streams.remove(&stream);
            }
            Event::BeginCapture { stream } => {
                let origin = self.queue(stream);
                self.end_capture(origin);
                self.captures_begun += 1;
                self.captures.insert(origin, vec![origin]);
                self.capturing.insert(origin, (origin, self.captures_begun));
            }
            Event::EndCapture { stream, .. } => self.end_capture(self.queue(stream)),
            Event::RecordEvent { event, stream } => match self.capturing.get(&self.queue(stream)) {
                Some(&capture) => drop(self.captured_events.insert(event, capture)),
                None => drop(self.captured_events.remove(&event)),
            },
            Event::DestroyEvent { event } => drop(self.captured_events.remove(&event)),
            Event::WaitEvent { stream, event } => self.join_capture(self.queue(stream), event),
            _ => {}
        }
    }

    /// A stream that waits for an event of an open capture becomes part of it.
    fn join_capture(&mut self, queue: Queue, event: u64) {
        if let Some(&capture @ (origin, _)) = self.captured_events.get(&event)
            && self.capturing.get(&origin) == Some(&capture)
            && !self.capturing.contains_key(&queue)
        {
            self.capturing.insert(queue, capture);
            self.captures.entry(origin).or_default().push(queue);
        }
    }

    fn end_capture(&mut self, origin: Queue) {
        for queue in self.captures.remove(&origin).unwrap_or_default() {
            self.capturing.remove(&queue);
        }
    }

    /// The current thread's device.
    pub fn device(&self) -> u32 {
        self.device
    }

    /// The threads seen so far.
    pub fn threads(&self) -> usize {
        self.threads.len()
    }

    /// What a handle means to the current thread. A stream stays on the device that it was made on.
    #[inline]
    pub fn queue(&self, stream: u64) -> Queue {
        Queue {
            device: self.streams.get(&stream).copied().unwrap_or(self.device),
            stream: if stream == LEGACY_STREAM { NULL_STREAM } else { stream },
            thread: self.thread.filter(|_| stream == PER_THREAD_STREAM),
        }
    }

    /// Whether the creation of this stream was recorded.
    pub fn saw_creation_of(&self, stream: u64) -> bool {
        self.streams.contains_key(&stream)
    }

    /// The device of a call that may name a stream.
    #[inline]
    pub fn device_of(&self, stream: Option<u64>) -> u32 {
        stream.map_or(self.device, |stream| self.queue(stream).device)
    }

    /// If work sent to this stream now goes into a graph: the stream that began the capture.
    pub fn capture_of(&self, queue: Queue) -> Option<Queue> {
        self.capturing.get(&queue).map(|&(origin, _)| origin)
    }

    /// Whether any stream is being captured.
    pub fn is_capturing(&self) -> bool {
        !self.captures.is_empty()
    }
}
