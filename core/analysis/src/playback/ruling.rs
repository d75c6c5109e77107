//! Whether playback made a replay's failure.

use std::ops::Range;

use hrr_pipe_gpu_code::LoggedName;
use hrr_pipe_sdk::Finding;
use serde::{Deserialize, Serialize};

use super::ReplayLog;
use super::departures::{Cause, Departures, Unmapped};
use crate::explain::readings::{FAR_NULL, REACH};
use crate::explain::{NEAR_NULL, Question, page_or_byte, readings, wording};
use crate::ledger::Role;
use crate::{Error, Lookup};

/// Null minus an offset wraps round, and a GPU keeps 48 bits of that.
const BELOW_NULL: u64 = (1 << 48) - FAR_NULL;

/// How a replay failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// A memory fault at this address of the replay.
    Access(u64),
    /// A trap, a hang, or a memory fault with no address.
    Fault,
    /// Data that was read back differs from the recording.
    WrongData,
    /// A call returned an error.
    Error,
}

/// Who made a replay's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Culprit {
    /// The program.
    Workload,
    /// Playback, or a gap in the capture.
    Playback,
    /// The replay departed from the capture in a way that may or may not have caused it.
    Either,
}

/// What the model of playback says of a failure. It is stored with a run, so its shape must stay
/// readable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    /// Who made it.
    pub culprit: Culprit,
    /// What playback did that bears on it, a sentence each.
    pub reasons: Vec<String>,
    /// The pointer that led to the fault, if that was to freed memory.
    pub freed: Option<FreedPointer>,
}

/// A use after free, as a replay met it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FreedPointer {
    /// The event that set the work running.
    pub seq: u64,
    /// The pointer, as recorded.
    pub address: u64,
    /// What the program would have touched through it.
    pub bytes: Range<u64>,
    /// Playback passed null for it. Otherwise it left it as recorded.
    pub nulled: bool,
}

impl Ruling {
    /// Of the failure in a replay's log, for an archive of this format. The finding says which
    /// launch the log shows, if any. It reads the events once.
    pub fn new(
        lookup: &Lookup,
        format: Option<u32>,
        log: &ReplayLog<'_>,
        finding: &Finding,
        symptom: Symptom,
    ) -> Result<Self, Error> {
        let at = |at| Question { at, ..Question::default() };
        let when = match symptom {
            Symptom::Access(_) | Symptom::Fault => log.when(lookup, finding)?,
            Symptom::WrongData => at(log.first_failed_check()),
            Symptom::Error => at(log.fatal_index()),
        };
        let mut found = Departures::find(lookup, &log.playback(format), &when)?;
        if let Some(mut named) = when.kernel.as_deref().map(LoggedName::new) {
            let is_copy = when.names_a_transfer();
            found
                .pointers
                .retain(|it| named.matches(&it.name) || (is_copy && it.used.is_transfer()));
        }
        // Where the log shows that playback mapped a pointer after all, it is right.
        found.pointers.retain(|pointer| {
            let is_its = |(_, (recorded, _)): &(_, (u64, u64))| *recorded == pointer.used.address;
            let live = log.pointer_lines().rfind(is_its).map(|(_, (_, live))| live);
            Some(pointer.seq) != when.at || !pointer.is_nulled() || live.is_none_or(|it| it == 0)
        });
        let ruling = match symptom {
            Symptom::Access(address) => {
                let bytes = page_or_byte(address);
                through_null(&found, &bytes).or_else(|| at_recorded_address(&found, &bytes, log))
            }
            Symptom::Fault => None,
            Symptom::WrongData => {
                found.lost_data.clone().map(|lost| Self::of(Culprit::Playback, [lost]))
            }
            Symptom::Error => {
                let failed = |it: &&Unmapped| Some(it.seq) == when.at && it.used.is_transfer();
                let gap = found.pointers.iter().filter(failed).find(|it| it.is_artefact());
                let gap = gap.map(|gap| Self::of(Culprit::Playback, [gap.describe()]));
                return Ok(gap.unwrap_or(Self::of(Culprit::Workload, [])));
            }
        };
        Ok(ruling.unwrap_or_else(|| in_doubt(&found, symptom)))
    }

    fn of(culprit: Culprit, reasons: impl IntoIterator<Item = String>) -> Self {
        Self { culprit, reasons: reasons.into_iter().collect(), freed: None }
    }
}

/// A fault near null, by the nulls that the running work was given.
fn through_null(found: &Departures, bytes: &Range<u64>) -> Option<Ruling> {
    let is_below = bytes.start >= BELOW_NULL;
    if bytes.start >= FAR_NULL && !is_below {
        return None;
    }
    let nulled = || found.pointers.iter().filter(|pointer| pointer.is_nulled());
    let artefact = nulled().find(|pointer| pointer.is_artefact());
    let was_null = found.pointers.iter().any(|pointer| pointer.cause == Cause::Null);
    // The offset from null is the offset from the pointer, so it tells among freed buffers.
    let mut freed: Vec<_> = (nulled().filter(|_| !is_below))
        .filter_map(|pointer| {
            let Cause::Freed(span) = pointer.cause else { return None };
            let address = pointer.used.address;
            let start = address.checked_add(bytes.start).filter(|&start| start < span.end());
            let touched = start.map(|start| start..start.saturating_add(bytes.end - bytes.start));
            Some((pointer, touched))
        })
        .collect();
    freed.sort_by_key(|(_, touched)| touched.is_none());

    let Some((pointer, touched)) = freed.first() else {
        return match artefact {
            // Forgotten frees look like allocations that were never recorded.
            Some(it)
                if matches!(it.cause, Cause::Unrecorded(_))
                    && found.ledger.memory.allocations.forgot =>
            {
                Some(Ruling::of(Culprit::Either, [it.describe()]))
            }
            Some(it) if matches!(it.cause, Cause::End(_)) && was_null && !is_below => {
                Some(Ruling::of(Culprit::Either, [it.describe()]))
            }
            Some(it) => Some(Ruling::of(Culprit::Playback, [it.describe()])),
            None => {
                (was_null && bytes.start < NEAR_NULL).then(|| Ruling::of(Culprit::Workload, []))
            }
        };
    };
    let rivals = freed.iter().skip(1).filter(|(other, others_bytes)| {
        other.used.address != pointer.used.address && others_bytes.is_some() == touched.is_some()
    });
    let tie = rivals.take(2).map(|(other, _)| format!("{} That is a tie.", other.describe()));
    let reasons =
        [pointer.describe()].into_iter().chain(tie).chain(artefact.map(Unmapped::describe));
    let (seq, address) = (pointer.seq, pointer.used.address);
    let bytes = touched.clone().unwrap_or(address..address.saturating_add(1));
    Some(Ruling {
        freed: Some(FreedPointer { seq, address, bytes, nulled: true }),
        ..Ruling::of(if artefact.is_some() { Culprit::Either } else { Culprit::Workload }, reasons)
    })
}

/// A fault at an address of the archive, which some pointer brought into the replay unmapped.
fn at_recorded_address(
    found: &Departures,
    bytes: &Range<u64>,
    log: &ReplayLog<'_>,
) -> Option<Ruling> {
    if log.placed_everything() {
        return None;
    }
    let (memory, mapping) = (&found.ledger.memory, log.mapping());
    let is_mapped = !readings::translations(memory, bytes, &mapping).is_empty();
    let held = memory.allocations.last_live_in(bytes).or(memory.allocations.freed_in(bytes).next());
    let leads_there = |pointer: &&Unmapped| match (pointer.cause, held) {
        _ if pointer.is_nulled() => false,
        (Cause::Freed(span), _) => span.base < bytes.end && bytes.start < span.end(),
        (_, Some(span)) => span.range().contains(&pointer.used.address),
        (_, None) => bytes.end.checked_sub(pointer.used.address).is_some_and(|gap| gap <= REACH),
    };
    if let Some(pointer) = found.pointers.iter().find(leads_there) {
        let (seq, address) = (pointer.seq, pointer.used.address);
        let freed = FreedPointer { seq, address, bytes: bytes.clone(), nulled: false };
        let freed = (!pointer.is_artefact()).then_some(freed);
        let culprit = match freed {
            Some(_) => Culprit::Workload,
            // A replay can get the addresses that the program had, and then both readings fit.
            None if held.is_none() && is_mapped && !bytes.contains(&address) => Culprit::Either,
            None => Culprit::Playback,
        };
        return Some(Ruling { freed, ..Ruling::of(culprit, [pointer.describe()]) });
    }
    let span = held.filter(|_| !is_mapped)?;
    let reason = format!(
        "The fault is at an address of the captured run, {}. Playback does not map a pointer that \
         is stored in device memory, as in a table.",
        wording::place(bytes.start.max(span.base), &span)
    );
    // With no mapping, the replay's own memory may happen to lie near there.
    let is_sure = span.freed_seq.is_none() && !mapping.is_empty();
    Some(Ruling::of(if is_sure { Culprit::Playback } else { Culprit::Either }, [reason]))
}

/// Nothing ties a departure to the failure, but the replay may have run on other values.
fn in_doubt(found: &Departures, symptom: Symptom) -> Ruling {
    let sure = || found.pointers.iter().filter(|pointer| pointer.used.role != Role::Guessed);
    let has_address = matches!(symptom, Symptom::Access(_));
    let pointer = sure().find(|pointer| pointer.is_artefact()).filter(|_| !has_address);
    match pointer.map(Unmapped::describe).or(found.lost_data.clone()) {
        Some(reason) => Ruling::of(Culprit::Either, [reason]),
        None => Ruling::of(Culprit::Workload, []),
    }
}
