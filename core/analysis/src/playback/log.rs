//! What a replay's log says of how far it got, and of where it put the recorded memory.

use hrr_pipe_sdk::{Address, Attribution, Fact, Finding, Log};

use super::Playback;
use crate::explain::{NEAR_NULL, Question};
use crate::{Error, Lookup, kinds};

/// The log of a replay, as of one of its lines.
#[derive(Clone, Copy, Debug)]
pub struct ReplayLog<'a> {
    /// Its facts.
    pub log: &'a Log,
    /// The line that reports the failure.
    pub line: u64,
}

impl<'a> ReplayLog<'a> {
    /// Whether the replay tool printed it, whatever it was given as.
    pub fn is_replay(log: &Log) -> bool {
        let own = [kinds::ARCHIVE_TOTALS, kinds::SYNC_BEGIN, kinds::HEARTBEAT, kinds::LAUNCH];
        log.facts.iter().any(|fact| own.contains(&&*fact.kind))
    }

    /// Its facts of one kind, those after the failure too.
    pub fn facts(&self, kind: &'static str) -> impl DoubleEndedIterator<Item = &'a Fact> + use<'a> {
        self.log.facts.iter().filter(move |fact| fact.kind == kind)
    }

    /// Its facts of one kind, up to the failure.
    pub fn earlier(
        &self,
        kind: &'static str,
    ) -> impl DoubleEndedIterator<Item = &'a Fact> + use<'a> {
        let line = self.line;
        self.facts(kind).filter(move |fact| fact.line <= line)
    }

    /// Whether it has a fact of this kind.
    pub fn has(&self, kind: &'static str) -> bool {
        self.facts(kind).next().is_some()
    }

    /// The playback that printed it, for an archive of this format.
    pub fn playback(&self, format: Option<u32>) -> Playback {
        Playback::of(format)
            .skipping(self.earlier(kinds::NOT_REPLAYED).filter_map(|it| it.field("api")))
    }

    /// How far the replay had got at the GPU fault that the finding describes.
    pub fn when(&self, lookup: &Lookup, finding: &Finding) -> Result<Question, Error> {
        let mut when = Question { kernel: finding.kernel_name.clone(), ..Question::default() };
        let last = |kind, key| self.earlier(kind).next_back()?.parse::<u64>(key);
        // With several threads, an index counts within one of them, and they overtake each other.
        let in_order = !self.has(kinds::MULTI_THREADED);
        let indexed = last(kinds::EVENT, "index").or(self.fatal_index()).filter(|_| in_order);
        when.finished = last(kinds::SYNC_DONE, "seq").filter(|_| in_order);
        let started = last(kinds::SYNC_BEGIN, "seq").max(last(kinds::LAUNCH, "seq"));
        when.at = finding
            .failing_event_seq
            .or(started.filter(|&seq| Some(seq) > when.finished).max(indexed));
        match (when.at, when.finished) {
            (Some(seq), _)
                if finding.kernel_attribution == Some(Attribution::Observed)
                    && finding.failing_event_seq.is_some() =>
            {
                when.finished = seq.checked_sub(1);
            }
            (Some(_), _) => {}
            // Only launches are traced, so it failed somewhere before the next.
            (None, Some(seq)) => {
                when.at = lookup.after(seq)?.next_launch.map(|next| next.saturating_sub(1));
                when.any_time = true;
            }
            (None, None) => when.any_time = true,
        }
        Ok(when)
    }

    /// The event whose error ended the replay.
    pub fn fatal_index(&self) -> Option<u64> {
        self.facts(kinds::FATAL)
            .filter(|fact| fact.line >= self.line)
            .find_map(|it| it.parse("index"))
    }

    /// The first check that failed. Later ones may only have inherited its wrong data.
    pub fn first_failed_check(&self) -> Option<u64> {
        let checks = self.facts(kinds::D2H_MISMATCH).chain(self.facts(kinds::DIVERGED));
        checks.filter_map(|check| check.parse("seq")).min()
    }

    /// Each line that gives a pointer's `(recorded, live)` values, oldest first. A live 0 is null.
    pub fn pointer_lines(&self) -> impl DoubleEndedIterator<Item = (&'a Fact, (u64, u64))> {
        self.earlier(kinds::POINTER).filter_map(|fact| {
            let [recorded, live] = ["recorded", "live"].map(|key| fact.parse::<Address>(key));
            Some((fact, (recorded?.0, live?.0)))
        })
    }

    /// The `(recorded, live)` values of the pointers that the replay could map, oldest first.
    pub fn mapping(&self) -> Vec<(u64, u64)> {
        self.pointer_lines().map(|(_, pair)| pair).filter(|&(_, live)| live >= NEAR_NULL).collect()
    }

    /// Whether all memory lay at its recorded address. One allocation that went elsewhere could be
    /// anywhere, the fault address included.
    pub fn placed_everything(&self) -> bool {
        let none = |kind, key| self.facts(kind).all(|fact| fact.parse::<u64>(key) == Some(0));
        self.has(kinds::PLACEMENT)
            && none(kinds::PLACEMENT, "unreserved")
            && none(kinds::PLACEMENT_SUMMARY, "fell_back")
            && !self.has(kinds::PLACEMENT_FALLBACK)
            && !self.has(kinds::PLACEMENT_COLLISION)
    }
}
