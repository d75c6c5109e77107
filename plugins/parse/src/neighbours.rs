//! The lines around those that give facts, so that a report can show a fact in its context.
//!
//! A stream cannot be read again, so they are copied while their block is in hand: those around
//! each line that may give a fact, and those at the block's two ends, which may border on one.

use std::collections::BTreeSet;
use std::ops::Range;

use hrr_pipe_sdk::{Fact, text};
use memchr::memchr;

use crate::blocks::Block;

/// On each side.
const REACH: u64 = 3;
const WIDTH: usize = 200;
/// Lines that may gather before those of no use are dropped.
const SLACK: usize = 1024;

#[derive(Default)]
pub(crate) struct Neighbours {
    /// The start of each line, one after another.
    text: Vec<u8>,
    /// The number of each, ascending, and its place in `text`.
    lines: Vec<(u64, Range<usize>)>,
    needed_last_time: usize,
}

impl Neighbours {
    /// `numbers` are those of the block's first line, and of the line that follows its last end.
    pub fn copy(&mut self, block: &Block<'_>, numbers: [u64; 2]) {
        let [first, next] = numbers;
        match block.bytes {
            [] => return,
            piece if first == next => return self.keep(first, piece),
            _ => {}
        }
        let last = block.line_around(block.bytes.len());
        let mut centres = [&[(0, first), (last.start, next)], &block.noted[..]].concat();
        centres.sort_unstable();
        // The first line that is not yet copied or passed over.
        let (mut at, mut number) = (0, first);
        for (start, centre) in centres {
            if number + REACH < centre {
                let before = |at: usize| block.line_around(at.saturating_sub(1)).start;
                at = (0..REACH).fold(start, |at, _| before(at));
                number = centre - REACH;
            }
            while number <= centre + REACH && at < block.bytes.len() {
                let rest = block.get(at..block.bytes.len());
                let (line, _) = rest.split_at(memchr(b'\n', rest).unwrap_or(rest.len()));
                self.keep(number, line);
                at = at + line.len() + 1;
                number += 1;
            }
        }
    }

    /// Of a line that comes in pieces, the first piece counts.
    fn keep(&mut self, number: u64, line: &[u8]) {
        if self.lines.last().is_none_or(|&(last, _)| last < number) {
            let start = self.text.len();
            self.text.extend_from_slice(line.get(..=WIDTH * char::MAX_LEN_UTF8).unwrap_or(line));
            self.lines.push((number, start..self.text.len()));
        }
    }

    /// The lines within reach of one, itself included.
    fn near(&self, line: u64) -> impl Iterator<Item = (u64, &[u8])> {
        let first = self.lines.partition_point(|&(number, _)| number + REACH < line);
        let near =
            self.lines[first..].iter().take_while(move |&&(number, _)| number <= line + REACH);
        near.map(|(number, place)| (*number, &self.text[place.clone()]))
    }

    /// Now and then, drops the lines that are near none of `wanted`.
    pub fn prune(&mut self, wanted: impl Iterator<Item = u64>) {
        if self.lines.len() > 2 * self.needed_last_time + SLACK {
            let mut needed = Self::default();
            for line in BTreeSet::from_iter(wanted) {
                self.near(line).for_each(|(number, text)| needed.keep(number, text));
            }
            *self = Self { needed_last_time: needed.lines.len(), ..needed };
        }
    }

    pub fn attach(&self, fact: &mut Fact) {
        let shown = |bytes: &[u8]| text::clip(String::from_utf8_lossy(bytes).trim_end(), WIDTH);
        let others = self.near(fact.line).filter(|&(number, _)| number != fact.line);
        fact.context = others.map(|(number, bytes)| (number, shown(bytes))).collect();
        // The parser ends the last line itself, and so may have added an empty one.
        while fact.context.pop_if(|(number, text)| *number > fact.line && text.is_empty()).is_some()
        {
        }
    }
}
