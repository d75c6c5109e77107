//! Whether the sequence ids count up with none missing or repeated.

use std::collections::BTreeSet;

/// Playback sorts the records, so one that is merely out of place is no gap. This is how far out
/// of place one may be.
pub(crate) const REORDER_WINDOW: u64 = 1024;

/// A flaw in the sequence ids, at which playback would wait for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// No record has this id.
    Missing(u64),
    /// Two records have this id.
    Repeated(u64),
}

impl Gap {
    /// The id.
    pub fn seq(self) -> u64 {
        let (Self::Missing(seq) | Self::Repeated(seq)) = self;
        seq
    }
}

#[derive(Default)]
pub(super) struct Sequence {
    next: u64,
    early: BTreeSet<u64>,
    gap: Option<Gap>,
}

impl Sequence {
    /// Whether `seq` is in its place.
    #[inline]
    pub fn is_next(&self, seq: u64) -> bool {
        seq == self.next && self.early.is_empty()
    }

    #[inline]
    pub fn see(&mut self, seq: u64) {
        if self.is_next(seq) {
            self.next = seq.wrapping_add(1);
        } else {
            self.see_out_of_place(seq);
        }
    }

    #[cold]
    fn see_out_of_place(&mut self, seq: u64) {
        if seq < self.next || !self.early.insert(seq) {
            self.settle();
            self.gap.get_or_insert(Gap::Repeated(seq));
        }
        self.catch_up();
        if self.early.len() as u64 > REORDER_WINDOW {
            self.settle();
        }
        if self.gap.is_some() {
            self.early.clear();
            self.next = seq.wrapping_add(1);
        }
    }

    fn catch_up(&mut self) {
        while self.early.remove(&self.next) {
            self.next = self.next.wrapping_add(1);
        }
    }

    /// Stops waiting for the ids that are still due.
    fn settle(&mut self) {
        // Playback starts from the lowest id, which need not be 0.
        if self.next == 0 {
            self.next = self.early.first().copied().unwrap_or(0);
            self.catch_up();
        }
        if !self.early.is_empty() {
            self.gap.get_or_insert(Gap::Missing(self.next));
        }
    }

    pub fn gap(mut self) -> Option<Gap> {
        self.settle();
        self.gap
    }
}
