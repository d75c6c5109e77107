//! The rank that failed first may be the last to be heard. So a rule that has all the facts that it
//! keeps still takes one line of each process.

use foldhash::{HashMap, HashSet};

use crate::blocks::Block;
use crate::census::MAX_PROCESSES;
use crate::labels::{Keys, Prefix};

/// How many lines of a section a turn covers.
const ROWS: u64 = 16;

#[derive(Default)]
pub(crate) struct Turns {
    keys: Keys,
    /// For each rule whose lines have labels, the processes that have had their turn.
    taken: HashMap<usize, HashSet<Vec<u8>>>,
    /// The line of the last turn.
    line: Option<u64>,
}

impl Turns {
    /// A line of this rule has a label.
    pub fn open(&mut self, rule: usize) {
        self.taken.entry(rule).or_default();
    }

    /// Whether the line with a rule's literal at this place is of a process that has not had its turn.
    #[inline]
    pub fn is_due(
        &mut self,
        prefixes: &[Prefix],
        block: &Block<'_>,
        at: usize,
        rule: usize,
    ) -> bool {
        self.taken.get(&rule).is_some_and(|taken| {
            let key = self.keys.of(prefixes, block.get(block.line_around(at).start..at));
            !key.is_empty() && taken.len() < MAX_PROCESSES && !taken.contains(key)
        })
    }

    /// Gives that line its turn, if it is due.
    pub fn take(&mut self, prefixes: &[Prefix], block: &mut Block<'_>, at: usize, rule: usize) {
        if self.is_due(prefixes, block, at, rule) {
            let key = self.keys.of(prefixes, block.get(block.line_around(at).start..at));
            self.taken.entry(rule).or_default().insert(key.to_vec());
            self.line = Some(block.line_number(at));
        }
    }

    /// Whether a match on this line is kept, however many its rule has.
    pub fn covers(&self, line: u64, is_row: bool) -> bool {
        self.line.is_some_and(|turn| line == turn || (is_row && line <= turn + ROWS))
    }
}
