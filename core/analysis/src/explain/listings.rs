//! The ledger's lists: allocations with their lifetimes, and launches with their arguments.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::RangeInclusive;

use foldhash::HashMap;
use hrr_pipe_archive::{Event, Launch, Memory};
use hrr_pipe_sdk::{Address, Allocation, Argument};
use serde::Serialize;

use super::arguments::PointInTime;
use super::{Analysis, wording};
use crate::Error;
use crate::ledger::Ledger;

/// Some of the allocations of a process, and the totals of them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Allocations {
    /// All that it made.
    pub total: u64,
    /// Those that it never freed.
    pub live_at_end: u64,
    /// The most device memory that it held at once, on all devices together.
    pub peak_bytes: u64,
    /// The first event at which it held that much.
    pub peak_seq: Option<u64>,
    /// Those that were asked for, oldest first.
    pub allocations: Vec<Allocation>,
}

/// A launch, with what its pointers pointed to at the time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Launched {
    /// Its event.
    pub seq: u64,
    /// Its API.
    pub api: &'static str,
    /// `None` for the few APIs that are recorded with no name or arguments.
    pub kernel: Option<String>,
    /// The readable name of the kernel.
    pub kernel_demangled: Option<String>,
    /// The calling thread.
    pub thread: u64,
    /// Its device.
    pub device: u32,
    /// Its stream. `0x0` is the null stream.
    pub stream: Option<Address>,
    /// It went into a graph, and runs at each launch of that.
    pub captured: bool,
    /// Its grid, in blocks.
    pub grid: Option<[u32; 3]>,
    /// Work-items in a block.
    pub workgroup: Option<[u32; 3]>,
    /// Dynamic shared memory.
    pub shared_bytes: Option<u32>,
    /// The kernel's use of registers and scratch memory, in words.
    pub resources: Option<String>,
    /// Its arguments. Of a very long list, the first ones.
    pub arguments: Vec<Argument>,
}

impl Analysis {
    /// The first `limit` allocations that `wanted` accepts. It sees each as it is made, and so
    /// before its `freed_seq` is known.
    pub fn allocations(
        &self,
        limit: usize,
        mut wanted: impl FnMut(&Allocation) -> bool,
    ) -> Result<Allocations, Error> {
        let (mut all, mut held) = (Allocations::default(), 0_u64);
        let mut listed = HashMap::default();
        Ledger::default().play(&self.lookup, &self.sidecars, None, |ledger, _| {
            for &span in &ledger.memory.changes {
                use Memory::{Device, Mapped, Pitched, Pool, Segment};
                let on_device = matches!(span.memory, Device | Mapped | Pitched | Pool | Segment);
                let bytes = if on_device { span.size } else { 0 };
                let (key, allocation) =
                    ((span.base, span.memory == Memory::Reserved), wording::allocation(span));
                if span.freed_seq.is_some() {
                    all.live_at_end = all.live_at_end.saturating_sub(1);
                    held = held.saturating_sub(bytes);
                    if let Some(row) =
                        listed.remove(&key).and_then(|at| all.allocations.get_mut(at))
                    {
                        *row = allocation;
                    }
                    continue;
                }
                all.total += 1;
                all.live_at_end += 1;
                held = held.saturating_add(bytes);
                if held > all.peak_bytes {
                    all.peak_bytes = held;
                    all.peak_seq = Some(span.allocated_seq);
                }
                if all.allocations.len() < limit && wanted(&allocation) {
                    listed.insert(key, all.allocations.len());
                    all.allocations.push(allocation);
                }
            }
            Continue(())
        })?;
        Ok(all)
    }

    /// Shows `visit` each launch among these events whose mangled name `wanted` accepts, until it
    /// breaks. Only those are decoded.
    pub fn launches(
        &mut self,
        events: RangeInclusive<u64>,
        mut wanted: impl FnMut(&str) -> bool,
        mut visit: impl FnMut(Launched) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        Ledger::default().play(&self.lookup, &self.sidecars, None, |ledger, call| {
            let seq = call.record.seq;
            let (kernel, stream) = match call.event {
                _ if seq > *events.end() => return Break(()),
                Event::Launch(Launch { kernel, stream }) if seq >= *events.start() => {
                    (kernel, stream)
                }
                _ => return Continue(()),
            };
            let name = kernel.map(|kernel| kernel.name());
            if !wanted(name.as_deref().unwrap_or_default()) {
                return Continue(());
            }
            let mut launched = Launched {
                seq,
                api: call.api.name(),
                kernel: name.map(Into::into),
                thread: call.record.thread,
                device: ledger.context.device_of(stream),
                stream: stream.map(Address),
                captured: call.captured,
                ..Launched::default()
            };
            if let Some(kernel) = kernel {
                let when =
                    PointInTime { memory: &ledger.memory, seq, in_graph: false, freed: None };
                launched.kernel_demangled.clone_from(&self.reader.signature(&kernel).demangled);
                launched.grid = Some(call.api.blocks(&kernel));
                launched.workgroup = Some(kernel.block());
                launched.shared_bytes = Some(kernel.shared_bytes());
                launched.resources = self.reader.resources(&kernel);
                launched.arguments = self.reader.arguments(&kernel, when, None);
            }
            visit(launched)
        })
    }
}
