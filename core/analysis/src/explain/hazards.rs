//! Risky calls, found with no log at all. Only what the archive shows to be wrong is raised: a
//! pointer that it knows nothing of, or a word that merely looks like one, is no hazard.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use hrr_pipe_archive::{Event, Memory};
use hrr_pipe_sdk::{Hazard, HazardKind};

use super::arguments::{CallReader, declared_count};
use super::wording;
use crate::ledger::{Call, Graph, Ledger, MemoryMap, Node, Role, Span, Use, uses};

/// Distinct hazards that are listed.
const MAX_HAZARDS: usize = 100;
/// Stale pointers that are followed in one graph.
const MAX_STALE: usize = 16;
/// A copy over more mappings than this is taken to fit.
const MAX_MAPPINGS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Risk {
    Freed,
    Overrun,
    DeadBlock,
}

/// The first time that a kernel's argument, or one side of an API, ran a risk.
struct Found {
    risk: Risk,
    /// Of the launch's record, which for a graph is older than `seq`.
    offset: u64,
    seq: u64,
    used: Use,
    span: Span,
    count: u64,
    last_seq: u64,
}

/// What is known of an executable graph since its last launch.
struct Checked {
    instantiated: u64,
    frees: u64,
    stale: Vec<(Use, Node)>,
}

#[derive(Default)]
pub struct Hazards {
    /// By the kernel's symbol or the API.
    found: HashMap<Box<[u8]>, Vec<Found>>,
    listed: usize,
    unlisted: u64,
    graphs: HashMap<u64, Checked>,
}

impl Hazards {
    #[inline]
    pub fn see(&mut self, ledger: &Ledger, call: &Call<'_>) {
        let memory = &ledger.memory;
        match call.event {
            _ if call.captured => self.check_extents(memory, call),
            Event::Launch(_) if memory.allocations.has_freed() || memory.blocks.has_freed() => {
                self.check_pointers(memory, call);
            }
            Event::Transfer(_) => {
                self.check_pointers(memory, call);
                self.check_extents(memory, call);
            }
            Event::LaunchGraph { executable, .. } => {
                if let Some(graph) = ledger.graphs.executable(executable) {
                    self.check_graph(memory, executable, graph, call.record.seq);
                }
            }
            Event::ForgetGraph { handle: Some(handle) } => drop(self.graphs.remove(&handle)),
            _ => {}
        }
    }

    fn check_pointers(&mut self, memory: &MemoryMap, call: &Call<'_>) {
        let mut previous = 0;
        uses(&call.event, false, |used| {
            if let Some(span) = stale(memory, &used)
                && !memory.is_end_of_range(previous, &used)
            {
                self.add(call.name(), call.record.offset, call.record.seq, used, span);
            }
            previous = used.address;
        });
    }

    fn check_extents(&mut self, memory: &MemoryMap, call: &Call<'_>) {
        if let Event::Transfer(_) = call.event {
            uses(&call.event, false, |used| {
                if let Some(span) = overrun(memory, &used, call.record.seq) {
                    self.add(call.name(), call.record.offset, call.record.seq, used, span);
                }
            });
        }
    }

    /// A graph may be launched millions of times, so only what was freed since is looked at again.
    fn check_graph(&mut self, memory: &MemoryMap, handle: u64, graph: &Arc<Graph>, seq: u64) {
        let known = match self.graphs.entry(handle) {
            Entry::Occupied(known) => Some(known.remove()),
            Entry::Vacant(_) => None,
        };
        let known = known.filter(|known| known.instantiated == graph.instantiated);
        let news = known.as_ref().and_then(|known| memory.freed_since(known.frees));
        let ranges: Vec<_> = match news.filter(|news| news.len() <= graph.use_count()) {
            Some(news) => news.cloned().collect(),
            None => std::iter::once(0..u64::MAX).collect(),
        };
        // The allocator hands a graph's own blocks out again and again, and keeps them for it.
        let judge = |used: &Use| stale(memory, used).filter(|span| !span.of_graph);
        let mut stale = known.map(|known| known.stale).unwrap_or_default();
        stale.retain(|(used, _)| judge(used).is_some());
        for (used, node) in ranges.into_iter().flat_map(|range| graph.uses_in(range)) {
            let is_same = |(other, known): &(Use, Node)| {
                (other.argument, other.role, &known.name) == (used.argument, used.role, &node.name)
            };
            if stale.len() < MAX_STALE && judge(&used).is_some() && !stale.iter().any(is_same) {
                stale.push((used, node.clone()));
            }
        }
        for (used, node) in &stale {
            if let Some(span) = judge(used) {
                self.add(&node.name, node.offset, seq, *used, span);
            }
        }
        let checked = Checked { instantiated: graph.instantiated, frees: memory.frees, stale };
        self.graphs.insert(handle, checked);
    }

    #[cold]
    fn add(&mut self, name: &[u8], offset: u64, seq: u64, used: Use, span: Span) {
        let risk = match (span.freed_seq, span.memory) {
            (None, _) => Risk::Overrun,
            (Some(_), Memory::Block) => Risk::DeadBlock,
            (Some(_), _) => Risk::Freed,
        };
        let is_same = |found: &&mut Found| {
            (found.risk, found.used.argument, found.used.role) == (risk, used.argument, used.role)
        };
        if let Some(found) = self.found.get_mut(name).and_then(|all| all.iter_mut().find(is_same)) {
            found.count += u64::from(found.last_seq != seq);
            found.last_seq = seq;
        // A flood of weak hazards must leave room for sure ones.
        } else if self.listed < MAX_HAZARDS / if risk == Risk::DeadBlock { 2 } else { 1 } {
            self.listed += 1;
            let found = Found { risk, offset, seq, used, span, count: 1, last_seq: seq };
            self.found.entry(name.into()).or_default().push(found);
        } else {
            self.unlisted += 1;
        }
    }

    pub fn note(&self) -> Option<String> {
        (self.unlisted > 0).then(|| {
            format!("The list of hazards is full, and leaves out {} risky uses.", self.unlisted)
        })
    }

    pub fn list(&self, reader: &mut CallReader) -> Vec<Hazard> {
        let mut found: Vec<_> = self.found.values().flatten().collect();
        found.sort_by_key(|found| {
            let Found { risk, seq, offset, used, .. } = found;
            (*risk == Risk::DeadBlock, *seq, *offset, used.argument, used.role, *risk)
        });
        found.into_iter().filter_map(|found| found.describe(reader)).collect()
    }
}

/// The host's side of a copy needs no allocation, and the host reuses addresses unseen.
#[inline]
fn stale(memory: &MemoryMap, used: &Use) -> Option<Span> {
    memory.stale_at(used.address).filter(|_| !used.host && used.role != Role::Guessed)
}

/// The block or allocation in which a transfer starts and does not end.
fn overrun(memory: &MemoryMap, used: &Use, seq: u64) -> Option<Span> {
    let end = used.range().end;
    let mut span = memory.allocations.live_at(used.address)?;
    for _ in 0..MAX_MAPPINGS {
        match memory.allocations.live_at(span.end()) {
            Some(next) if span.end() < end && [span.memory, next.memory] == [Memory::Mapped; 2] => {
                span = next;
            }
            // These are larger than the archive says, or may be.
            _ if matches!(span.memory, Memory::Pitched | Memory::Registered) => return None,
            _ if !span.has_size() => return None,
            _ if span.end() < end => return Some(span),
            _ => break,
        }
    }
    let block = memory.blocks.live_at(used.address).filter(|_| memory.knows_blocks_at(seq));
    block.filter(|block| block.end() < end)
}

impl Found {
    fn describe(&self, reader: &mut CallReader) -> Option<Hazard> {
        let Self { risk, seq, used, span, .. } = self;
        let mut hazard = Hazard::default();
        hazard.kind = match risk {
            Risk::Freed => HazardKind::FREED_POINTER,
            Risk::Overrun => HazardKind::OVERRUN,
            Risk::DeadBlock => HazardKind::DEAD_BLOCK,
        };
        hazard.seq = *seq;
        hazard.last_seq = Some(self.last_seq);
        hazard.count = self.count;
        hazard.argument = used.argument();
        hazard.allocation = Some(wording::allocation(*span));
        reader.record(self.offset, |reader, recorded, api, kernel| {
            let signature = kernel.map(|kernel| reader.signature(&kernel)).unwrap_or_default();
            let count = kernel.as_ref().map_or(0, declared_count);
            let subject = wording::subject(used, signature.type_of(used.argument, count));
            let subject =
                subject.replacen("it ", &format!("`{}` ", api.name()), used.is_transfer().into());
            hazard.reason = format!("{subject} {}", wording::place(used.address, span));
            if *risk == Risk::Overrun {
                let excess = wording::amount(used.range().end - span.end());
                hazard.reason += &format!(", and so runs {excess} past its end");
            }
            if recorded != *seq {
                hazard.reason += &format!("; a graph has kept that pointer since event {recorded}");
            }
            hazard.kernel = kernel.map(|kernel| kernel.name().into_owned());
            hazard.kernel_demangled.clone_from(&signature.demangled);
            hazard
        })
    }
}
