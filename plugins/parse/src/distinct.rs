//! The latest of each distinct line of a rule, for lines that repeat by the million but may be
//! needed long after they were last printed.

use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use memchr::{memchr, memrchr};

use crate::blocks::Block;

/// How much of a line is kept on each side of its literal's start.
const REACH: usize = 256;

/// By the hash of a line's text from the literal on, since what precedes that may be a timestamp.
#[derive(Clone, Default)]
pub(crate) struct Distinct(HashMap<u64, (u64, Vec<u8>), FixedState>);

impl Distinct {
    /// Takes in the lines that hold these places, which ascend. At least `limit` are remembered.
    pub fn add(
        &mut self,
        block: &mut Block<'_>,
        places: impl Iterator<Item = usize>,
        limit: usize,
    ) {
        let mut end = 0;
        for at in places {
            if at < end || block.is_in_row(at) {
                continue;
            }
            let before = block.get(at.saturating_sub(REACH)..at);
            let after = block.get(at..block.bytes.len().min(at + REACH));
            let start = at - before.len() + memrchr(b'\n', before).map_or(0, |at| at + 1);
            end = at + memchr(b'\n', after).unwrap_or(after.len());
            let key = FixedState::default().hash_one(block.get(at..end));
            let (number, text) = self.0.entry(key).or_default();
            *number = block.line_number(at);
            block.get(start..end).clone_into(text);
            if self.0.len() > 2 * limit {
                self.keep_latest(limit);
            }
        }
    }

    fn keep_latest(&mut self, limit: usize) {
        let mut ages: Vec<_> = self.0.iter().map(|(&key, &(number, _))| (number, key)).collect();
        if let Some(excess) = ages.len().checked_sub(limit + 1) {
            let (_, &mut newest_dropped, _) = ages.select_nth_unstable(excess);
            self.0.retain(|&key, &mut (number, _)| (number, key) > newest_dropped);
        }
    }

    /// The latest `limit` lines, each with its number.
    pub fn lines(mut self, limit: usize) -> Vec<(u64, Vec<u8>)> {
        self.keep_latest(limit);
        let mut lines: Vec<_> = self.0.into_values().collect();
        lines.sort_unstable();
        lines
    }
}
