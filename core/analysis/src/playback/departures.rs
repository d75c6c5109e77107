//! Where a replay departs from its capture: the pointers that it cannot map, and the calls that it
//! skips.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use foldhash::HashMap;
use hrr_pipe_archive::{Event, Memory};
use hrr_pipe_gpu_code::function_of;
use hrr_pipe_sdk::text;

use super::{Handling, Loss, Playback};
use crate::explain::{Question, wording};
use crate::ledger::{Call, Graph, Ledger, MemoryMap, Role, Sidecars, Span, Use, WorkState, uses};
use crate::{Error, Lookup, Queue};

/// How many unmapped pointers are kept of work that ran, and of how many nodes of graphs.
const MAX_POINTERS: usize = 4096;
const MAX_NODES: usize = 1 << 16;
/// How many of them are spelled out before a replay.
const LISTED: usize = 3;

/// Why playback has no live address for a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// The program itself passed null.
    Null,
    Freed(Span),
    /// It skipped the call that gave this memory.
    Skipped(&'static str),
    /// Past the first row of a pitched allocation.
    LaterRow(Span),
    /// One past the end of an allocation, as in a `begin, end` pair.
    End(Span),
    /// In no recorded allocation. It may come from this call, whose result is not recorded.
    Unrecorded(Option<&'static str>),
}

/// A pointer that playback cannot map. A declared one becomes null, and one inside a struct is left
/// as it was recorded.
#[derive(Clone, Debug)]
pub(super) struct Unmapped {
    /// The event that set the work running.
    pub seq: u64,
    queue: Option<Queue>,
    /// The kernel's symbol, or else the API.
    pub name: Arc<[u8]>,
    pub used: Use,
    pub cause: Cause,
}

impl Unmapped {
    pub fn is_nulled(&self) -> bool {
        self.used.role <= Role::Declared
    }

    /// Whether the program did nothing wrong in passing it, as far as the archive shows.
    pub fn is_artefact(&self) -> bool {
        !matches!(self.cause, Cause::Null | Cause::Freed(_))
    }

    /// What playback does with it, and why.
    pub fn describe(&self) -> String {
        let Use { address, argument, field, .. } = self.used;
        let name = text::clip(&function_of(&String::from_utf8_lossy(&self.name)), 80);
        let work = format!("`{name}` at event {}", self.seq);
        let action = match self.used.role {
            Role::Declared => format!("passes null for argument {argument} of {work}"),
            Role::Destination => format!("cannot map the destination of {work}"),
            Role::Source => format!("cannot map the source of {work}"),
            _ => format!("leaves the word at +{field} of argument {argument} of {work} unmapped"),
        };
        let reason = match self.cause {
            Cause::Null => "is null".to_owned(),
            Cause::Freed(span) => format!("is {}", wording::place(address, &span)),
            Cause::Skipped(api) => format!("comes from `{api}`, which playback skips"),
            Cause::LaterRow(span) => {
                format!("is past the first row of {}, and only that is mapped", wording::the(&span))
            }
            Cause::End(span) => {
                format!("is {}, as an `end` pointer is", wording::place(address, &span))
            }
            Cause::Unrecorded(Some(api)) => {
                format!("is in no recorded allocation, and may come from `{api}`, which is skipped")
            }
            Cause::Unrecorded(None) => {
                "is in no recorded allocation: capture missed the call that \
                gave it, as it misses a process's first, or it is memory that HIP does not know"
                    .to_owned()
            }
        };
        format!("Playback {action}, since {address:#x} {reason}.")
    }
}

/// What one pass over a capture finds.
pub(super) struct Departures {
    pub ledger: Ledger,
    /// Of the work that may have been running, the latest of each argument. Oldest first.
    pub pointers: Vec<Unmapped>,
    /// The first thing that leaves a replay with other data than the program had.
    pub lost_data: Option<String>,
    /// The first mapping that playback skips. Only the ledger can tell those from the rest.
    skipped_map: Option<String>,
}

struct Finder<'a> {
    playback: &'a Playback,
    when: &'a Question,
    /// The handling of each API that is not replayed.
    handling: HashMap<&'static str, Handling>,
    /// Allocations that playback does not map whole, by address.
    partial: HashMap<u64, Partial>,
    /// The last skipped call that gave memory.
    last_skipped: Option<&'static str>,
    pointers: HashMap<Place, Unmapped>,
    /// Playback maps a node's pointers when it is captured. By the offset of its record.
    nodes: HashMap<u64, Vec<Unmapped>>,
    /// The last launch of each executable graph.
    graphs: HashMap<u64, (u64, Option<Queue>, Arc<Graph>)>,
    lost_data: Option<String>,
    skipped_map: Option<String>,
}

/// Where work holds a pointer. Only the latest in each place is kept.
#[derive(PartialEq, Eq, Hash)]
struct Place {
    name: Arc<[u8]>,
    argument: u16,
    field: u16,
    is_null: bool,
}

struct Partial {
    allocated_seq: u64,
    api: &'static str,
    mapped_bytes: u64,
}

impl Departures {
    pub fn find(lookup: &Lookup, playback: &Playback, when: &Question) -> Result<Self, Error> {
        let apis = lookup.numbering.apis().iter().map(|api| api.name());
        let handling: HashMap<_, _> = (apis.map(|api| (api, playback.handling(api))))
            .filter(|(_, handling)| *handling != Handling::Replayed)
            .collect();
        let mut ledger =
            Ledger { also_shown: handling.keys().copied().collect(), ..Ledger::default() };
        let (partial, pointers, nodes, graphs) = Default::default();
        let mut finder = Finder {
            playback,
            when,
            handling,
            partial,
            last_skipped: None,
            pointers,
            nodes,
            graphs,
            lost_data: None,
            skipped_map: None,
        };
        ledger.play(lookup, &Sidecars::find(lookup)?, when.at, |ledger, call| {
            finder.see(ledger, call);
            Continue(())
        })?;

        let Finder { pointers, nodes, graphs, lost_data, skipped_map, .. } = finder;
        let mut pointers: Vec<_> = pointers.into_values().collect();
        for (seq, queue, graph) in graphs.into_values() {
            let kept = graph.nodes.iter().filter_map(|node| nodes.get(&node.offset)).flatten();
            pointers.extend(kept.map(|pointer| Unmapped { seq, queue, ..pointer.clone() }));
        }
        pointers.retain(|pointer| {
            let is_done = |queue| ledger.waits.state(queue, pointer.seq) == WorkState::Done;
            when.any_time || !pointer.queue.is_some_and(is_done)
        });
        pointers.sort_by_key(|it| (it.seq, it.name.clone(), it.used.argument, it.used.field));
        Ok(Self { ledger, pointers, lost_data, skipped_map })
    }
}

impl Finder<'_> {
    fn see(&mut self, ledger: &Ledger, call: &Call<'_>) {
        let (seq, api, memory) = (call.record.seq, call.api.name(), &ledger.memory);
        match (self.handling.get(api), call.event) {
            (_, Event::Failed { .. }) => {}
            (Some(Handling::Skipped(Loss::Pointer)), _) => {
                self.last_skipped = Some(api);
                self.map_partly(memory, api, 0);
            }
            (Some(Handling::Skipped(Loss::Data | Loss::Work)), _) => {
                self.lose(|| format!("Playback skips `{api}` at event {seq}."));
            }
            (Some(Handling::Skipped(_)), _) => {}
            (_, Event::Allocate { memory: Memory::Pitched, .. })
                if self.playback.maps_one_row() =>
            {
                self.map_partly(
                    memory,
                    api,
                    call.api.row_bytes(call.record.bytes).unwrap_or_default(),
                );
            }
            (_, Event::Map { address, .. }) if self.playback.maps_only_at_the_base() => {
                if memory.reservations.live_at(address).is_some_and(|it| it.base != address) {
                    let skipped = format!(
                        "Playback skips `{api}` at event {seq}, which is not at the start of its \
                         reservation."
                    );
                    self.lose(|| skipped.clone());
                    self.skipped_map.get_or_insert(skipped);
                }
            }
            (_, Event::Transfer(copy)) if copy.is_default_copy() => {
                // One to plain host memory changes nothing on the device.
                if copy
                    .destination
                    .is_some_and(|to| memory.allocations.live_at(to.address).is_some())
                {
                    self.lose(|| {
                        format!("Playback skips the `hipMemcpyDefault` copy at event {seq}.")
                    });
                }
            }
            (_, Event::LaunchGraph { executable, .. }) if Some(seq) > self.when.finished => {
                if let Some(graph) = ledger.graphs.executable(executable)
                    && self.graphs.len() < MAX_NODES
                {
                    self.graphs.insert(graph.instantiated, (seq, call.queue, Arc::clone(graph)));
                }
            }
            _ => self.see_pointers(memory, call),
        }
    }

    fn lose(&mut self, sentence: impl FnOnce() -> String) {
        self.lost_data.get_or_insert_with(sentence);
    }

    fn map_partly(&mut self, memory: &MemoryMap, api: &'static str, mapped_bytes: u64) {
        for span in memory.changes.iter().filter(|span| span.freed_seq.is_none()) {
            self.partial.insert(
                span.base,
                Partial { allocated_seq: span.allocated_seq, api, mapped_bytes },
            );
        }
    }

    fn see_pointers(&mut self, memory: &MemoryMap, call: &Call<'_>) {
        let seq = call.record.seq;
        let is_node = call.captured || matches!(call.event, Event::AddKernelNode { .. });
        let may_run = is_node || Some(seq) > self.when.finished;
        let mut previous = 0;
        uses(&call.event, may_run, |used| {
            let begin = std::mem::replace(&mut previous, used.address);
            let Some(cause) = self.cause(memory, &used) else { return };
            let unmapped =
                |cause| Unmapped { seq, queue: call.queue, name: call.name().into(), used, cause };
            // A kernel that finished did not touch its null, but it may have compared with it.
            let end = memory.allocations.live_at(begin).filter(|it| it.end() == used.address);
            match (cause, end) {
                (Cause::End(span), _) | (_, Some(span)) if used.role != Role::Guessed => {
                    self.lose(|| unmapped(Cause::End(span)).describe());
                }
                _ if used.is_transfer() && unmapped(cause).is_artefact() => {
                    self.lose(|| unmapped(cause).describe());
                }
                _ => {}
            }
            if is_node && self.nodes.len() < MAX_NODES {
                self.nodes.entry(call.record.offset).or_default().push(unmapped(cause));
            } else if may_run && !is_node {
                self.keep(unmapped(cause));
            }
        });
    }

    fn keep(&mut self, pointer: Unmapped) {
        if self.pointers.len() == MAX_POINTERS {
            let mut seqs: Vec<_> = self.pointers.values().map(|it| it.seq).collect();
            let median = *seqs.select_nth_unstable(MAX_POINTERS / 2).1;
            self.pointers.retain(|_, it| it.seq > median);
        }
        let Use { argument, field, .. } = pointer.used;
        let (name, is_null) = (Arc::clone(&pointer.name), pointer.cause == Cause::Null);
        self.pointers.insert(Place { name, argument, field, is_null }, pointer);
    }

    /// `None` if playback maps it, or if it is no pointer for playback to map.
    fn cause(&self, memory: &MemoryMap, used: &Use) -> Option<Cause> {
        let (address, spans) = (used.address, &memory.allocations);
        if used.host {
            return None;
        } else if address == 0 {
            return Some(Cause::Null);
        } else if let Some(span) = spans.live_at(address) {
            let partial =
                self.partial.get(&span.base).filter(|it| it.allocated_seq == span.allocated_seq)?;
            return match partial.mapped_bytes {
                0 => Some(Cause::Skipped(partial.api)),
                bytes => (address - span.base >= bytes).then_some(Cause::LaterRow(span)),
            };
        }
        match (spans.freed_at(address), spans.live_below(address).next()) {
            _ if memory.reservations.live_at(address).is_some() => None,
            (Some(freed), _) if freed.freed_seq > memory.unseen_allocation => {
                Some(Cause::Freed(freed))
            }
            (_, Some(below)) if below.end() == address => Some(Cause::End(below)),
            // Playback knows the extent of these, although the archive does not.
            (_, Some(below)) if below.memory == Memory::Imported => None,
            _ if memory.unseen_allocation.is_some() && self.last_skipped.is_none() => None,
            _ => Some(Cause::Unrecorded(self.last_skipped)),
        }
    }
}

impl Playback {
    /// The pointers of a capture that it cannot map although the program did no wrong, a sentence
    /// each. The calls that it skips are among the [caveats](crate::Summary::replay_caveats).
    pub fn unmapped_pointers(&self, lookup: &Lookup) -> Result<Vec<String>, Error> {
        let anywhere = Question { any_time: true, ..Question::default() };
        let Departures { pointers: mut found, skipped_map, .. } =
            Departures::find(lookup, self, &anywhere)?;
        found.retain(|pointer| pointer.is_artefact() && pointer.used.role != Role::Guessed);
        let more = found.len().checked_sub(LISTED).filter(|&more| more > 0);
        let more = more.map(|more| format!("Other pointers that playback cannot map: {more}."));
        Ok(found
            .iter()
            .take(LISTED)
            .map(Unmapped::describe)
            .chain(more)
            .chain(skipped_map)
            .collect())
    }
}
