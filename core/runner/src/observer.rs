//! The progress of a run, as its caller sees it.

/// The person, or the batch, that a run reports to while it works.
pub trait Observer {
    /// One line on what is happening.
    fn status(&self, _line: &str) {}

    /// One line on a wait for GPUs that other processes hold.
    fn blocked(&self, line: &str) {
        self.status(line);
    }

    /// A replay has begun.
    fn replay_began(&self) {}

    /// A replay has done `done` of `total` steps.
    fn progress(&self, _done: u64, _total: u64) {}

    /// A replay has ended.
    fn replay_ended(&self) {}

    /// Whether the user accepts `reason` and wants to go on.
    fn confirm(&self, _reason: &str) -> bool {
        false
    }
}

/// An observer that is told nothing, and accepts nothing.
pub struct Silent;

impl Observer for Silent {}
