//! The work that a failure can depend on, as far as the records show.

use foldhash::{HashMap, HashSet};
use hrr_pipe_archive::NULL_STREAM;

use super::{Access, CallId, Kind, Outline, Shape};
use crate::Queue;

impl Outline {
    /// The calls that fail, the earlier work that writes what they or such work can read, and the
    /// waits that order it. A dependence that no argument shows, as on a device global, is missed.
    pub fn slice(&self, failing: &[CallId]) -> Vec<CallId> {
        let end = failing.iter().max().map_or(0, |last| last.index() + 1);
        let mut chosen = vec![false; end];
        failing.iter().for_each(|call| chosen[call.index()] = true);
        self.choose_writers(&mut chosen, failing);
        self.choose_waits(&mut chosen);
        self.calls().zip(chosen).filter_map(|(call, chosen)| chosen.then_some(call)).collect()
    }

    /// Goes backwards, with the buffers whose contents matter at each point.
    fn choose_writers(&self, chosen: &mut [bool], failing: &[CallId]) {
        let mut relevant = Relevant::default();
        // A graph may run a million times. Its answer stands while no buffer's relevance changes.
        let mut answers = HashMap::<CallId, (u64, bool)>::default();
        for call in (0..chosen.len() as u32).rev().map(CallId) {
            let (shape, fails) = (self.shape(call), chosen[call.index()]);
            if let (Kind::GraphLaunch, Some(graph)) = (shape.kind, self.parent(call)) {
                let nodes = self.nodes.get(&graph).map_or(&[][..], Vec::as_slice);
                let nodes = &nodes[..nodes.partition_point(|&node| node < call)];
                let any_may_fail = fails && !nodes.iter().any(|node| failing.contains(node));
                let before = relevant.changes;
                let known = answers.get(&graph).filter(|known| known.0 == before && !fails);
                let matters = known.map(|known| known.1).unwrap_or_else(|| {
                    nodes.iter().rev().fold(false, |matters, node| {
                        let fails = any_may_fail || (fails && failing.contains(node));
                        let is_taken = relevant.take(self.shape(*node), fails);
                        chosen[node.index()] |= is_taken;
                        matters || is_taken
                    })
                });
                answers.insert(graph, (before, matters));
                chosen[call.index()] |= matters;
            } else if shape.kind == Kind::Unknown {
                relevant.take(shape, true);
            } else if shape.kind.is_work() && self.graph_holding(call).is_none() {
                chosen[call.index()] = relevant.take(shape, fails);
            }
        }
    }

    /// Goes forwards, with the streams that have chosen work in flight.
    fn choose_waits(&self, chosen: &mut [bool]) {
        let (mut busy, mut marks) = (HashSet::<Queue>::default(), HashSet::<CallId>::default());
        for (call, chosen) in self.calls().zip(chosen) {
            let Shape { kind, queue, needs, .. } = self.shape(call);
            // The null stream waits for most others.
            let is_behind_work = |queue: &Queue| {
                busy.contains(queue) || (queue.stream == NULL_STREAM && !busy.is_empty())
            };
            match (kind, queue) {
                (Kind::EventRecord, Some(queue)) if is_behind_work(queue) => _ = marks.insert(call),
                (Kind::EventWait, Some(queue)) if needs.iter().any(|it| marks.contains(&it.0)) => {
                    busy.insert(*queue);
                    *chosen = true;
                }
                (Kind::EventWait, None) => *chosen |= needs.iter().any(|it| marks.remove(&it.0)),
                (Kind::StreamWait, Some(queue)) if is_behind_work(queue) => {
                    busy.remove(queue);
                    *chosen = true;
                }
                (Kind::DeviceWait, Some(queue)) => {
                    *chosen |= busy.extract_if(|it| it.device == queue.device).count() > 0;
                }
                (_, Some(queue)) if *chosen && self.graph_holding(call).is_none() => {
                    busy.insert(*queue);
                }
                _ => {}
            }
        }
    }
}

/// The buffers, by their makers, that later work in the slice can read.
#[derive(Default)]
struct Relevant {
    buffers: HashSet<CallId>,
    changes: u64,
}

impl Relevant {
    /// Whether work belongs in the slice. If so, what it reads is relevant before it.
    fn take(&mut self, work: &Shape, is_wanted: bool) -> bool {
        let writes = |(buffer, access): &(CallId, Access)| {
            matches!(access, Access::Write | Access::Overwrite) && self.buffers.contains(buffer)
        };
        if !is_wanted && !work.is_opaque && !work.needs.iter().any(writes) {
            return false;
        }
        // A copy's destination comes before its source, which may be the same buffer.
        for &(buffer, access) in &work.needs {
            self.changes += u64::from(match access {
                Access::Name => false,
                Access::Overwrite => self.buffers.remove(&buffer),
                Access::Read | Access::Write => self.buffers.insert(buffer),
            });
        }
        true
    }
}
