//! Goes through a log block by block, and keeps the facts.

use std::ops::Range;

use hrr_pipe_sdk::Fact;

use crate::blocks::Block;
use crate::deferred::Deferred;
use crate::fitting::Fitting;
use crate::grammar::{Grammar, Keep};
use crate::line::{Match, Reader};
use crate::neighbours::Neighbours;

/// The facts of a rule that keeps the first ones or counts.
#[derive(Clone, Default)]
struct Kept {
    facts: Vec<Fact>,
    count: u64,
}

pub(crate) struct Scan {
    /// The number of the line with which the next block starts.
    line: u64,
    /// The rule that started the section which the next line may belong to.
    header: Option<usize>,
    faulted: bool,
    /// By rule.
    kept: Vec<Kept>,
    deferred: Deferred,
    neighbours: Neighbours,
    fitting: Fitting,
}

impl Scan {
    pub fn new(grammar: &Grammar) -> Self {
        let kept = vec![Kept::default(); grammar.rules.len()];
        let (deferred, (neighbours, fitting)) = (Deferred::new(grammar), Default::default());
        Self { line: 1, header: None, faulted: false, kept, deferred, neighbours, fitting }
    }

    pub fn block(&mut self, grammar: &Grammar, bytes: &[u8]) {
        let mut urgent = Vec::new();
        self.fitting.sieve_for(grammar, bytes).find(bytes, |number, literal| {
            let rule = &grammar.rules[number];
            if rule.eager {
                urgent.push((literal.start, number));
            } else {
                self.deferred.note(number, rule, literal);
            }
        });
        urgent.sort_unstable();

        let mut block = Block::new(bytes, self.line);
        let mut fault_end = self.faulted.then_some(0);
        let mut urgent = urgent.into_iter();
        let mut unread = 0;
        while unread < bytes.len() {
            let next = self.header.map(|_| unread).or_else(|| {
                let wanted = urgent.find(|&(at, rule)| at >= unread && self.wants(grammar, rule));
                wanted.map(|(at, _)| at)
            });
            let Some(line) = next.map(|at| block.line_around(at)) else { break };
            unread = line.end + 1;
            if self.read(grammar, &mut block, line.clone()) {
                block.rows.push(line);
            }
            fault_end = fault_end.or(self.faulted.then_some(unread));
        }
        let first_line = std::mem::replace(&mut self.line, block.line_number(bytes.len()));
        self.deferred.follow_spans(grammar, &mut block, fault_end);
        self.deferred.keep_tails(grammar, &self.fitting.frequent, &mut block, fault_end);
        self.neighbours.copy(&block, [first_line, self.line]);
        let kept = self.kept.iter().flat_map(|kept| &kept.facts).map(|fact| fact.line);
        self.neighbours.prune(kept.chain(self.deferred.lines()).chain([self.line]));
    }

    /// A rule that has all that it keeps costs no more than its literal.
    fn wants(&self, grammar: &Grammar, rule: usize) -> bool {
        !matches!(grammar.rules[rule].keep, Some(Keep::First(n)) if self.kept[rule].facts.len() >= n)
    }

    /// Returns whether the line is a row of a section.
    fn read(&mut self, grammar: &Grammar, block: &mut Block<'_>, line: Range<usize>) -> bool {
        let (header, mut is_row) = (self.header.take(), false);
        let section = header.and_then(|rule| grammar.rules[rule].written.starts.as_deref());
        let reader = Reader { grammar, section, number: block.line_number(line.start) };
        for Match { rule: number, fact } in reader.read(block.get(line.clone())) {
            let (rule, wanted) = (&grammar.rules[number], self.wants(grammar, number));
            self.faulted |= rule.written.fault;
            if rule.written.starts.is_some() && wanted {
                self.header = Some(number);
            } else if rule.written.section.is_some() {
                self.header = self.header.or(header);
                is_row = true;
            }
            let kept = &mut self.kept[number];
            kept.count += 1;
            match rule.keep {
                Some(Keep::First(_)) if wanted => kept.facts.extend(fact),
                Some(Keep::Count) if kept.count == 1 => kept.facts.extend(fact),
                _ => continue,
            }
            block.noted.push((line.start, reader.number));
        }
        is_row
    }

    /// Every fact, in line order.
    pub fn facts(mut self, grammar: &Grammar) -> Vec<Fact> {
        // These are too many to be kept with their neighbours.
        let distinct = self.deferred.distinct_facts(grammar);
        let mut all = self.deferred.facts(grammar);
        for (rule, Kept { facts, count }) in grammar.rules.iter().zip(self.kept) {
            all.extend(facts.into_iter().map(|fact| match rule.keep {
                Some(Keep::Count) => fact.with("count", count.to_string()),
                _ => fact,
            }));
        }
        all.iter_mut().for_each(|fact| self.neighbours.attach(fact));
        all.extend(distinct);
        all.sort_by_key(|fact| fact.line);
        all
    }
}
