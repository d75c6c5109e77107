//! Finds the processes that a log shows, even those that print nothing of interest.
//!
//! Labelling every line would cost more than all the rest. So lines are labelled for as long as new
//! processes keep turning up, and after that only one now and then.

use foldhash::HashMap;
use hrr_pipe_analysis::{kinds, labels as names};
use hrr_pipe_sdk::Fact;

use crate::blocks::Block;
use crate::labels::{self, Keys, Prefix};

/// The bytes that are labelled after each new process, and the distance between later samples.
const STRETCH: u64 = 64 << 10;
/// So much more for each process that is known.
const PER_PROCESS: u64 = 1 << 10;
pub(crate) const MAX_PROCESSES: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Census {
    /// Where the block in hand starts in the log.
    offset: u64,
    /// Where the last new process was found.
    found_at: u64,
    /// No line that starts before this is labelled.
    next: u64,
    /// Each key, and whether it has its fact.
    seen: HashMap<Vec<u8>, bool>,
    pub facts: Vec<Fact>,
}

impl Census {
    pub fn block(&mut self, prefixes: &[Prefix], keys: &mut Keys, block: &mut Block<'_>) {
        let end = self.offset + block.bytes.len() as u64;
        while self.next < end && self.seen.len() < MAX_PROCESSES {
            let at = self.next.saturating_sub(self.offset) as usize;
            let line = block.line_around(at);
            let after = self.offset + line.end as u64 + 1;
            if line.start < at {
                self.next = after;
                continue;
            }
            let text = block.get(line.clone());
            if let Some(mut fact) = self.count(prefixes, keys.of(prefixes, text), text) {
                fact.line = block.line_number(line.start);
                self.facts.push(fact);
                self.found_at = after;
            }
            let is_close = after - self.found_at < STRETCH + PER_PROCESS * self.facts.len() as u64;
            self.next = if is_close { after } else { after.next_multiple_of(STRETCH) };
        }
        self.offset = end;
    }

    fn count(&mut self, prefixes: &[Prefix], key: &[u8], line: &[u8]) -> Option<Fact> {
        let known = self.seen.get(key).copied();
        if key.is_empty() || known == Some(true) {
            return None;
        }
        let mut fact = Fact::new(kinds::PROCESS, 0, "");
        labels::label(prefixes, line, &mut fact);
        fact.fields.retain(|name, _| names::OF_A_PROCESS.contains(&name.as_str()));
        // The frames of a backtrace are numbered as Slurm's tasks are, but each only once.
        let counts = known.is_some() || fact.fields.keys().any(|name| name != names::TASK);
        self.seen.insert(key.to_vec(), counts);
        counts.then_some(fact)
    }
}
