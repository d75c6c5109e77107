//! One layer of the address space: what is live, and what was last freed where nothing is.

use std::ops::Range;

use hrr_pipe_archive::Memory;
use rangemap::RangeMap;

use crate::by_address::ByAddress;

/// Past this many freed ranges, the older half is forgotten.
const MAX_FREED: usize = 1 << 16;

/// An allocation or a block, with its lifetime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub base: u64,
    pub size: u64,
    pub memory: Memory,
    pub device: u32,
    pub allocated_seq: u64,
    pub freed_seq: Option<u64>,
    /// It was made while a stream was being captured, so it belongs to a graph's own pool.
    pub of_graph: bool,
}

impl Span {
    pub fn end(&self) -> u64 {
        self.base.saturating_add(self.size)
    }

    /// One of unknown size still owns its first byte.
    pub fn range(&self) -> Range<u64> {
        self.base..self.base.saturating_add(self.size.max(1))
    }

    /// Whether the archive says where it ends. It does not for an import or a looked-up variable.
    pub fn has_size(&self) -> bool {
        self.size > 0
    }

    pub fn is_freed_at(&self, seq: u64) -> bool {
        self.freed_seq.is_some_and(|freed_seq| freed_seq <= seq)
    }

    /// Whether both are the same allocation, perhaps seen at different times.
    pub fn is(&self, other: &Self) -> bool {
        (self.base, self.allocated_seq, self.memory)
            == (other.base, other.allocated_seq, other.memory)
    }
}

/// A live [`Span`] without its key, since there can be millions.
#[derive(Clone, Copy)]
struct Live {
    size: u64,
    allocated_seq: u64,
    device: u32,
    memory: Memory,
    of_graph: bool,
}

fn expand((base, live): (u64, Live)) -> Span {
    let Live { size, allocated_seq, device, memory, of_graph } = live;
    Span { base, size, memory, device, allocated_seq, freed_seq: None, of_graph }
}

/// No two of its ranges overlap.
#[derive(Default)]
pub struct Spans {
    live: ByAddress<Live>,
    /// The parts of freed spans that nothing has taken since.
    freed: RangeMap<u64, Span>,
    /// From the lowest address that was ever freed to the highest, which spares most searches.
    ever_freed: Range<u64>,
    /// Freed memory here is never forgotten.
    pub watched: Range<u64>,
    /// Whether any has been.
    pub forgot: bool,
}

impl Spans {
    /// Takes over the span's addresses. Anything live there was freed unseen, and goes to `lost`.
    pub fn insert(&mut self, span: Span, lost: impl FnMut(Span)) {
        self.remove(span.range(), lost);
        self.reuse(span.range());
        let Span { base, size, allocated_seq, device, memory, of_graph, .. } = span;
        self.live.insert(base, Live { size, allocated_seq, device, memory, of_graph });
    }

    /// Drops the live spans that overlap a range, and leaves no trace of them.
    pub fn remove(&mut self, range: Range<u64>, mut lost: impl FnMut(Span)) {
        while let Some(span) = self.last_live_in(&range) {
            self.live.remove(span.base);
            lost(span);
        }
    }

    /// Ends the span that starts at `base`.
    pub fn free(&mut self, base: u64, seq: u64) -> Option<Span> {
        let span = Span { freed_seq: Some(seq), ..expand((base, self.live.remove(base)?)) };
        let end = span.range().end;
        let low = if self.ever_freed.is_empty() { base } else { base.min(self.ever_freed.start) };
        self.ever_freed = low..end.max(self.ever_freed.end);
        if base < end {
            self.freed.insert(base..end, span);
        }
        self.bound();
        Some(span)
    }

    /// These addresses are in use again, or may be.
    pub fn reuse(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.freed.remove(range);
            self.bound();
        }
    }

    fn bound(&mut self) {
        if self.freed.len() > MAX_FREED {
            let mut deaths: Vec<_> = self.freed.iter().map(|(_, span)| span.freed_seq).collect();
            let median = *deaths.select_nth_unstable(MAX_FREED / 2).1;
            let Range { start: low, end: high } = self.watched;
            let is_kept = |(part, span): &(Range<u64>, Span)| {
                span.freed_seq > median || (part.start < high && part.end > low)
            };
            self.freed = std::mem::take(&mut self.freed).into_iter().filter(is_kept).collect();
            self.forgot = true;
        }
    }

    #[inline]
    pub fn has_freed(&self) -> bool {
        !self.freed.is_empty()
    }

    #[inline]
    pub fn live_at(&self, address: u64) -> Option<Span> {
        self.last_live_in(&(address..address.checked_add(1)?))
    }

    #[inline]
    pub fn freed_at(&self, address: u64) -> Option<Span> {
        if !self.ever_freed.contains(&address) {
            return None;
        }
        self.freed.get(&address).copied()
    }

    pub fn at(&self, address: u64) -> Option<Span> {
        self.live_at(address).or_else(|| self.freed_at(address))
    }

    pub fn last_live_in(&self, range: &Range<u64>) -> Option<Span> {
        self.live_below(range.end).next().filter(|span| span.range().end > range.start)
    }

    /// The freed spans that still own part of a range, from its end down.
    pub fn freed_in(&self, range: &Range<u64>) -> impl Iterator<Item = Span> {
        self.freed.overlapping(range.clone()).rev().map(|(_, span)| *span)
    }

    /// Those that start below an address, nearest first.
    pub fn live_below(&self, address: u64) -> impl Iterator<Item = Span> {
        self.live.below(address).map(expand)
    }

    /// Those that start at or above it, nearest first.
    pub fn live_above(&self, address: u64) -> impl Iterator<Item = Span> {
        self.live.from(address).map(expand)
    }

    pub fn freed_below(&self, address: u64) -> impl Iterator<Item = Span> {
        self.freed.overlapping(0..address).rev().map(|(_, span)| *span)
    }

    pub fn freed_above(&self, address: u64) -> impl Iterator<Item = Span> {
        let parts = self.freed.overlapping(address..u64::MAX);
        parts.filter(move |(part, _)| part.start >= address).map(|(_, span)| *span)
    }
}
