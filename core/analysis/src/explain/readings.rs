//! The ways to read an address, and how likely each is.

use std::ops::Range;

use hrr_pipe_archive::Memory;
use hrr_pipe_sdk::{Allocation, DiagnosisKind};

use super::{PAGE, overlap, wording};
use crate::ledger::{MemoryMap, NEAR_NULL, Span};

/// How far from an allocation an access still counts as its overrun. With a pointer to it in flight
/// that is its own size, if more.
pub const REACH: u64 = 2 << 20;
/// The same with no such pointer, when the address may be another process's.
const CLOSE_REACH: u64 = 64 << 10;
/// With a null pointer in flight, an address below this may be null plus an offset.
pub const FAR_NULL: u64 = 1 << 32;
/// Small allocations share a page, and this many of them are weighed.
const PER_PAGE: usize = 3;
const NEIGHBOURS: usize = 3;

// What a reading costs; the cheapest leads. An overrun costs 1 for each doubling of its distance in
// pages, so a pointer in flight outweighs a sixteenfold distance.
const FREED_AND_PASSED: i32 = -10;
/// The valid bytes of a last page cannot explain a fault, and those after them can.
const LAST_PAGE: i32 = -8;
const COPIED_PAST: i32 = -8;
const LIVE: i32 = -6;
const FREED_WHILE_IN_USE: i32 = -5;
const POINTER_IN_FLIGHT: i32 = -4;
const FREED: i32 = -1;
const BEFORE_THE_START: i32 = 1;
const NULL: i32 = UNKNOWN - 1;
const UNKNOWN: i32 = i32::MAX;
/// A reading that costs this much more than the best is not worth a reader's time.
pub const FAR_BEHIND: i32 = 10;

/// What the work in flight says for a reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    None,
    /// Some of it has a pointer to the memory.
    Pointer,
    /// A copy or memset starts in the memory and reaches the address.
    Reach,
    /// Some was given that pointer after the memory was freed.
    StalePointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Null,
    Live(Span),
    Freed(Span),
    /// Past its end or before its start.
    Outside(Span),
    /// In no memory, though perhaps in a reservation.
    Unknown(Option<Span>),
}

/// Every reading that the memory around these bytes allows.
pub fn readings(memory: &MemoryMap, bytes: &Range<u64>) -> Vec<Reading> {
    let spans = &memory.allocations;
    let live = spans.live_below(bytes.end).take_while(|span| span.range().end > bytes.start);
    let mut all: Vec<_> = live.take(PER_PAGE).map(Reading::Live).collect();
    let is_mapped = !all.is_empty();
    let mut freed: Vec<_> = spans.freed_in(bytes).collect();
    freed.sort_by_key(|span| (std::cmp::Reverse(span.freed_seq), span.base));
    freed.dedup();
    all.extend(freed.iter().take(PER_PAGE).copied().map(Reading::Freed));
    if all.is_empty() && bytes.start < NEAR_NULL {
        return vec![Reading::Null];
    }
    if all.is_empty() && bytes.start < FAR_NULL {
        all.push(Reading::Null);
    }
    let below = spans.live_below(bytes.end).next().filter(|span| span.end() < bytes.end);
    let mut near = vec![below];
    if !is_mapped {
        // A stream-ordered free is often recorded before the work ahead of it has failed.
        let freed = spans.freed_below(bytes.start).next().filter(|span| span.end() <= bytes.start);
        near.push(freed.filter(|span| below.is_none_or(|below| below.end() < span.end())));
        near.push(spans.live_above(bytes.end).next());
        all.push(Reading::Unknown(memory.reservations.last_live_in(bytes)));
    }
    let sized = near.into_iter().flatten().filter(Span::has_size);
    let fits = |span: &Span| is_near(span, bytes) || Some(*span) == below;
    all.extend(sized.filter(fits).map(Reading::Outside));
    all
}

/// The one reading of bytes that are known only in relation to the allocation at `anchor`.
pub fn anchored(memory: &MemoryMap, bytes: &Range<u64>, anchor: u64) -> Option<Reading> {
    let span = memory.allocations.at(anchor)?;
    Some(match span.freed_seq {
        _ if !overlap(&span.range(), bytes) => Reading::Outside(span),
        Some(_) => Reading::Freed(span),
        None if span.base < bytes.start && span.end() < bytes.end => Reading::Outside(span),
        None => Reading::Live(span),
    })
}

/// A replay moves each allocation as a whole, so one pointer into it places all of it.
pub fn translations(
    memory: &MemoryMap,
    bytes: &Range<u64>,
    pointers: &[(u64, u64)],
) -> Vec<(Range<u64>, u64)> {
    let (mut placed, mut found) = (Vec::new(), Vec::new());
    for &(recorded, live) in pointers.iter().rev() {
        let span = memory.allocations.at(recorded).filter(|span| !placed.contains(span));
        placed.extend(span);
        let moved = |address: u64| address.checked_add(recorded)?.checked_sub(live);
        if let (Some(span), Some(start), Some(end)) = (span, moved(bytes.start), moved(bytes.end))
            && let distance = gap(&span, &(start..end))
            && distance <= REACH.max(span.size)
        {
            let outside = !overlap(&span.range(), &(start..end));
            found.push(((outside, distance, span.base >= end), start..end, recorded));
        }
    }
    found.sort_by_key(|(rank, ..)| *rank);
    let is_inside = found.first().is_some_and(|((outside, ..), ..)| !outside);
    found.truncate(if is_inside { 1 } else { 2 });
    found.into_iter().map(|(_, bytes, anchor)| (bytes, anchor)).collect()
}

pub fn is_near(span: &Span, bytes: &Range<u64>) -> bool {
    gap(span, bytes) <= REACH.max(span.size)
}

fn gap(span: &Span, bytes: &Range<u64>) -> u64 {
    bytes.start.saturating_sub(span.end()).max(span.base.saturating_sub(bytes.end))
}

impl Reading {
    pub fn span(&self) -> Option<Span> {
        match *self {
            Self::Null => None,
            Self::Live(span) | Self::Freed(span) | Self::Outside(span) => Some(span),
            Self::Unknown(reservation) => reservation,
        }
    }

    pub fn kind(&self) -> DiagnosisKind {
        match self {
            Self::Null => DiagnosisKind::NULL_POINTER,
            Self::Live(_) => DiagnosisKind::LIVE_ALLOCATION,
            Self::Freed(_) => DiagnosisKind::USE_AFTER_FREE,
            Self::Outside(_) => DiagnosisKind::OUT_OF_BOUNDS,
            Self::Unknown(_) => DiagnosisKind::UNKNOWN_ADDRESS,
        }
    }

    /// `None` if it is far-fetched.
    pub fn cost(&self, bytes: &Range<u64>, support: Support, close_fit: bool) -> Option<i32> {
        let supported = support > Support::None;
        Some(match self {
            Self::Null if bytes.start >= NEAR_NULL && !supported => return None,
            Self::Null => NULL,
            Self::Unknown(_) => UNKNOWN,
            Self::Live(_) => LIVE - i32::from(supported),
            Self::Freed(_) => match support {
                Support::StalePointer => FREED_AND_PASSED,
                Support::Pointer | Support::Reach => FREED_WHILE_IN_USE,
                Support::None => FREED,
            },
            Self::Outside(span) if span.base < bytes.start && bytes.start < span.end() => LAST_PAGE,
            Self::Outside(_) if support == Support::Reach => COPIED_PAST,
            Self::Outside(span) => {
                let (gap, reach) = (gap(span, bytes), if close_fit { CLOSE_REACH } else { REACH });
                if !supported && (gap > reach || span.freed_seq.is_some()) {
                    return None;
                }
                (gap / PAGE + 1).ilog2().cast_signed()
                    + if span.base >= bytes.end { BEFORE_THE_START } else { 0 }
                    + if supported { POINTER_IN_FLIGHT } else { 0 }
            }
        })
    }

    /// The reading as a sentence.
    pub fn summary(&self, bytes: &Range<u64>) -> String {
        let address = bytes.start;
        let page = format!("The page at {address:#x} holds");
        match self {
            Self::Null if address == 0 => {
                "The address is null, or null plus a small offset.".into()
            }
            Self::Null => format!("{address:#x} is null plus {}.", wording::amount(address)),
            Self::Live(span) | Self::Freed(span) if address < span.base => {
                format!("{page} the start of {} {}.", wording::the(span), wording::lifetime(span))
            }
            Self::Live(span) => {
                format!("{address:#x} is {}, which was still live.", wording::place(address, span))
            }
            Self::Outside(span) if span.range().contains(&address) => format!(
                "{page} the end of {} {}, and the {} after it.",
                wording::the(span),
                wording::lifetime(span),
                wording::amount(bytes.end - span.end())
            ),
            Self::Freed(span) => format!("{address:#x} is {}.", wording::place(address, span)),
            Self::Outside(span) => {
                format!(
                    "{address:#x} is {}.",
                    wording::place(address, &Span { freed_seq: None, ..*span })
                )
            }
            Self::Unknown(Some(span)) => {
                format!(
                    "{address:#x} is {}, where nothing was mapped.",
                    wording::place(address, span)
                )
            }
            Self::Unknown(None) => {
                format!("{address:#x} is in no recorded allocation, live or freed, and near none.")
            }
        }
    }
}

/// The tensor block that holds the first of these bytes, or else the last one before their end.
pub fn block(memory: &MemoryMap, bytes: &Range<u64>, within: &Span) -> Option<Span> {
    let nearest = || memory.blocks.live_below(bytes.end).next();
    let block = memory.blocks.at(bytes.start).or_else(nearest);
    block.filter(|block| within.range().contains(&block.base))
}

/// The nearest allocations on each side of an address, by address.
pub fn neighbours(memory: &MemoryMap, address: u64, except: Option<Span>) -> Vec<Allocation> {
    let spans = &memory.allocations;
    let nearest = |live: &mut dyn Iterator<Item = Span>, freed: &mut dyn Iterator<Item = Span>| {
        let mut all: Vec<_> = live.take(NEIGHBOURS + 1).chain(freed.take(NEIGHBOURS + 1)).collect();
        all.retain(|span| except.is_none_or(|except| !except.is(span)));
        all.sort_by_key(|span| (gap(span, &(address..address)), span.base, span.allocated_seq));
        all.dedup();
        all.into_iter().take(NEIGHBOURS)
    };
    let below = nearest(&mut spans.live_below(address), &mut spans.freed_below(address));
    let above = nearest(&mut spans.live_above(address), &mut spans.freed_above(address));
    let mut all: Vec<_> = below.chain(above).collect();
    all.sort_by_key(|span| (span.base, span.allocated_seq));
    all.dedup();
    all.into_iter().map(wording::allocation).collect()
}

/// What the archive cannot know about the memory at these bytes.
pub fn caveats(memory: &MemoryMap, bytes: &Range<u64>, reading: &Reading) -> Vec<String> {
    let mut caveats = Vec::new();
    if *reading == Reading::Null && bytes.start >= NEAR_NULL {
        caveats.push(
            "The offset is large, so the address may instead be a pointer that was cut to 32 bits."
                .to_owned(),
        );
    }
    if matches!(reading, Reading::Null | Reading::Live(_)) {
        return caveats;
    }
    if let Some(span) = memory.allocations.live_below(bytes.end).next()
        && (span.memory == Memory::Imported
            || ((span.memory == Memory::Pitched || !span.has_size()) && is_near(&span, bytes)))
    {
        caveats.push(format!(
            "The true size of {} at {:#x} is not recorded, so the address may lie inside it.",
            wording::the(&span),
            span.base
        ));
    }
    let freed = reading.span().and_then(|span| span.freed_seq);
    if let Some(seq) = memory.unseen_allocation.filter(|&seq| Some(seq) > freed) {
        caveats.push(format!(
            "Event {seq} allocated memory whose address is not recorded, so the address \
             may lie inside it."
        ));
    }
    caveats
}
