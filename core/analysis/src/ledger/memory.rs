//! The address space of a process, in three layers: reservations, allocations and tensor blocks.
//!
//! Where the archive leaves doubt, memory is not called freed: a missed hazard costs less than a
//! false one.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;
use hrr_pipe_archive::{Event, Memory, Record, Region};

use super::spans::{Span, Spans};
use super::{Call, Use};
use crate::Context;

/// How many of the latest frees are kept for graphs to catch up on.
const RECENT: usize = 1024;
/// How many frees may be awaited from other threads.
const MAX_PENDING_FREES: usize = 4096;

#[derive(Default)]
pub struct MemoryMap {
    pub reservations: Spans,
    pub allocations: Spans,
    pub blocks: Spans,
    /// The allocations that the current event made or freed, in order.
    pub changes: Vec<Span>,
    /// The last event that allocated at an address which the archive does not hold.
    pub unseen_allocation: Option<u64>,
    /// When the sidecars were last written, and the last event before that.
    pub blocks_known_until: u64,
    pub blocks_known_through: Option<u64>,
    /// Frees of allocations and blocks so far, and the ranges of the latest.
    pub frees: u64,
    recent: VecDeque<Range<u64>>,
    /// Addresses that were allocated while still live, and the thread that did so.
    pending_frees: HashMap<u64, u64>,
    /// The device's address for pinned memory, where it is not the host's.
    aliases: HashMap<u64, u64>,
    seq: u64,
}

impl MemoryMap {
    #[inline]
    pub(super) fn begin(&mut self, record: Record<'_>) {
        self.seq = record.seq;
        self.changes.clear();
        if record.time_ns <= self.blocks_known_until {
            self.blocks_known_through = Some(record.seq);
        }
    }

    pub(super) fn follow(&mut self, call: &Call<'_>, context: &Context) {
        let (allocated_seq, thread) = (self.seq, call.record.thread);
        let new = |base, size, memory, stream| {
            let device = context.device_of(stream);
            Span { base, size, memory, device, allocated_seq, freed_seq: None, of_graph: false }
        };
        match call.event {
            Event::Allocate { address: 0, .. } | Event::Allocate { size: 0, .. } => {}
            Event::Allocate { address, size, memory, stream } => {
                self.allocate(new(address, size, memory, stream), thread);
            }
            Event::Map { address, size, .. } => {
                self.allocate(new(address, size, Memory::Mapped, None), thread);
            }
            Event::ImportIpc { address } => {
                self.allocate(new(address, 0, Memory::Imported, None), thread);
            }
            Event::AllocateUnseen => self.unseen_allocation = Some(allocated_seq),
            Event::Malformed if call.api.allocates() => {
                self.unseen_allocation = Some(allocated_seq);
            }
            // Its module was loaded unseen, into what had been freed.
            Event::LocateVariable { address } => {
                if let Some(freed) = self.allocations.freed_at(address) {
                    self.allocations.reuse(address..freed.end());
                }
                // `hipModuleGetGlobal` may record where it put its result, and not the result.
                if call.api.name() == "hipGetSymbolAddress"
                    && address != 0
                    && self.allocations.live_at(address).is_none()
                {
                    self.allocate(new(address, 0, Memory::Global, None), thread);
                }
            }
            Event::ResetDevice => self.reset(context.device()),
            Event::Alias { device_address, host_address } => {
                self.alias(device_address, host_address, thread);
            }
            // A captured free belongs to the graph, which allocates again at each launch.
            Event::Free { stream: Some(stream), .. }
                if context.capture_of(context.queue(stream)).is_some() => {}
            Event::Free { address, .. } if !self.take_pending_free(address, thread) => {
                self.free(address);
                self.reservations.remove(self.reservation_from(address), |reservation| {
                    self.changes.push(Span { freed_seq: Some(allocated_seq), ..reservation });
                });
                if let Some(alias) = self.aliases.remove(&address) {
                    self.free(alias);
                }
            }
            Event::Unmap { address, size } if !self.take_pending_free(address, thread) => {
                let range = address..address.saturating_add(size);
                while let Some(span) = self.allocations.last_live_in(&range) {
                    self.free(span.base);
                }
            }
            _ => {}
        }
    }

    fn reset(&mut self, device: u32) {
        use Memory::{Device, Managed, Pitched, Pool};
        let ends = |span: &Span| {
            span.device == device && matches!(span.memory, Device | Pitched | Pool | Managed)
        };
        let ended: Vec<_> = self.allocations.live_above(0).filter(ends).collect();
        ended.iter().for_each(|span| self.free(span.base));
    }

    fn reservation_from(&self, base: u64) -> Range<u64> {
        let found = self.reservations.live_at(base).filter(|span| span.base == base);
        found.map_or(0..0, |span| span.range())
    }

    fn allocate(&mut self, span: Span, thread: u64) {
        if span.memory == Memory::Reserved {
            self.allocations.reuse(span.range());
            self.reservations.insert(span, drop);
        } else {
            if self.pending_frees.len() > MAX_PENDING_FREES {
                self.pending_frees.clear();
            }
            self.allocations.insert(span, |lost| {
                self.changes.push(Span { freed_seq: Some(span.allocated_seq), ..lost });
                if lost.memory != Memory::Segment {
                    self.pending_frees.insert(lost.base, thread);
                }
            });
            self.blocks.reuse(span.range());
        }
        // Its true size is unknown, so it may cover anything up to the next allocation.
        if matches!(span.memory, Memory::Imported | Memory::Pitched) {
            let next = self.allocations.live_above(span.range().end).next();
            self.allocations.reuse(span.base..next.map_or(u64::MAX, |next| next.base));
        }
        self.changes.push(span);
    }

    /// Calls are recorded as they return, so one thread's allocation of an address can come before
    /// another thread's free of its previous use. That free must not end the new allocation.
    fn take_pending_free(&mut self, address: u64, thread: u64) -> bool {
        self.pending_frees.remove(&address).is_some_and(|allocator| allocator != thread)
    }

    fn alias(&mut self, device_address: u64, host_address: u64, thread: u64) {
        if let Some(host) = self.allocations.live_at(host_address)
            && let Some(base @ 1..) = device_address.checked_sub(host_address - host.base)
            && self.allocations.live_at(base).is_none()
        {
            self.aliases.insert(host.base, base);
            self.allocate(Span { base, allocated_seq: self.seq, ..host }, thread);
        }
    }

    fn free(&mut self, base: u64) {
        if let Some(span) = self.allocations.free(base, self.seq) {
            self.blocks.remove(span.range(), drop);
            self.blocks.reuse(span.range());
            self.changes.push(span);
            self.note_free(span);
        }
    }

    fn note_free(&mut self, span: Span) {
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(span.range());
        self.frees += 1;
    }

    /// Takes in a sidecar's entry. What HIP itself recorded of a segment counts for more.
    pub(super) fn apply(&mut self, region: Region, of_graph: bool) {
        let Region { base, size, device, segment, delete, .. } = region;
        let memory = if segment { Memory::Segment } else { Memory::Block };
        let device = device.into();
        let span =
            Span { base, size, memory, device, allocated_seq: self.seq, freed_seq: None, of_graph };
        match (segment, delete) {
            (false, false) if size > 0 => self.blocks.insert(span, drop),
            (false, true) => {
                if let Some(block) = self.blocks.free(base, self.seq) {
                    self.note_free(block);
                }
            }
            (true, false)
                if self.allocations.last_live_in(&span.range()).is_none()
                    && self.reservations.last_live_in(&span.range()).is_none() =>
            {
                self.allocations.insert(span, drop);
                self.changes.push(span);
            }
            (true, true) if self.allocations.live_at(base).is_some_and(|s| s.memory == memory) => {
                self.free(base);
            }
            _ => {}
        }
    }

    /// The ranges freed since there had been `frees`. `None` if that is too long ago.
    pub fn freed_since(&self, frees: u64) -> Option<impl ExactSizeIterator<Item = &Range<u64>>> {
        let skipped = self.recent.len().checked_sub(usize::try_from(self.frees - frees).ok()?)?;
        Some(self.recent.range(skipped..))
    }

    /// Whether the sidecars were written after this event. They lag by up to a poll.
    #[inline]
    pub fn knows_blocks_at(&self, seq: u64) -> bool {
        self.blocks_known_through.is_some_and(|through| seq <= through)
    }

    /// Whether this is the `end` of a `begin, end` pair, which only happens to be where a freed
    /// neighbour began. Tensors lie back to back, so between blocks the same pattern proves nothing.
    pub fn is_end_of_range(&self, begin: u64, used: &Use) -> bool {
        !used.is_transfer()
            && self.allocations.freed_at(used.address).is_some()
            && self.allocations.live_at(begin).is_some_and(|span| span.end() == used.address)
    }

    /// The freed allocation or released block that an address is surely in now.
    #[inline]
    pub fn stale_at(&self, address: u64) -> Option<Span> {
        match self.allocations.freed_at(address) {
            Some(freed) => (freed.freed_seq > self.unseen_allocation).then_some(freed),
            None if self.knows_blocks_at(self.seq) => self.blocks.freed_at(address),
            None => None,
        }
    }
}
