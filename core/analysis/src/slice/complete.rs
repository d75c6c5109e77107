//! What a replay of some calls cannot do without.

use foldhash::HashSet;

use super::{CallId, Kind, Outline};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Dropped,
    Chosen,
    Needed,
    /// Kept, with what it needs marked.
    Kept,
}

impl Outline {
    /// These calls and, up to the last of them, all that make what they use, what follows those, and
    /// every unknown call. A node counts only if its graph is kept.
    ///
    /// So dropping a call never leaves another without its allocation, or a freed buffer alive.
    pub fn complete(&self, chosen: impl Iterator<Item = CallId> + Clone) -> Vec<CallId> {
        let end = chosen.clone().max().map_or(0, |last| last.0 + 1);
        let mut marks = vec![Mark::Dropped; end as usize];
        chosen.for_each(|call| marks[call.index()] = Mark::Chosen);
        let mut kernels = HashSet::default();
        // Needs lie before a call and followers after it, so each round can call for another.
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for call in (0..end).rev().map(CallId) {
                if !self.is_due(call, &marks) {
                    continue;
                }
                (marks[call.index()], has_grown) = (Mark::Kept, true);
                let shape = self.shape(call);
                let first_launch = shape.kernel.filter(|&kernel| kernels.insert(kernel));
                let modules = first_launch.and_then(|kernel| self.modules.get(&kernel));
                let followed = self.parent(call).filter(|_| shape.kind == Kind::Follower);
                let needs = shape.needs.iter().map(|(maker, _)| maker);
                for maker in needs.chain(modules.into_iter().flatten()).chain(&followed) {
                    if let Some(mark) = marks.get_mut(maker.index()) {
                        *mark = Mark::Needed.max(*mark);
                    }
                }
            }
        }
        let kept = self.calls().zip(marks).filter(|&(_, mark)| mark == Mark::Kept);
        kept.map(|(call, _)| call).collect()
    }

    fn is_due(&self, call: CallId, marks: &[Mark]) -> bool {
        let stays = |parent: CallId| marks[parent.index()] >= Mark::Needed;
        match marks[call.index()] {
            Mark::Kept => false,
            Mark::Needed => true,
            Mark::Chosen => self.graph_holding(call).is_none_or(stays),
            Mark::Dropped => match self.kind(call) {
                Kind::Unknown => true,
                Kind::Follower => self.parent(call).is_some_and(stays),
                _ => false,
            },
        }
    }
}
