//! Has the threads of this process queue for GPUs, so that the first to come is the first served.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use hrr_pipe_sdk::Device;

/// Each ticket, with the names of the GPUs that it is for.
type Queue = Vec<(u64, BTreeSet<String>)>;

static QUEUE: Mutex<Queue> = Mutex::new(Vec::new());
static MOVED: Condvar = Condvar::new();
static NEXT_TICKET: AtomicU64 = AtomicU64::new(0);

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Its holder is first among those that want the same GPUs, until it is dropped.
pub(super) struct Turn {
    ticket: u64,
    pub had_to_wait: bool,
}

impl Turn {
    pub fn wait(devices: &[Device]) -> Self {
        let ticket = NEXT_TICKET.fetch_add(1, Ordering::Relaxed);
        let names: BTreeSet<_> = devices.iter().map(|device| device.name.clone()).collect();
        let is_behind = |queue: &mut Queue| {
            queue.iter().find(|(_, wanted)| *wanted == names).is_some_and(|first| first.0 != ticket)
        };
        let mut queue = queue();
        queue.push((ticket, names.clone()));
        let had_to_wait = is_behind(&mut queue);
        drop(MOVED.wait_while(queue, is_behind));
        Self { ticket, had_to_wait }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        queue().retain(|(ticket, _)| *ticket != self.ticket);
        MOVED.notify_all();
    }
}
