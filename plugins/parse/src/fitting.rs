//! Fits the search for literals to a long log. That changes its cost, and never what it finds.

use std::cmp::Reverse;

use memchr::memmem::Finder;

use crate::grammar::Grammar;
use crate::sieve::Sieve;

/// The first fitting comes after this many bytes, and another whenever the log has grown fourfold,
/// since a log's start is unlike its bulk.
const FIRST_FITTING: u64 = 1 << 20;
const SAMPLE: usize = 16 << 10;
/// A rule whose literals are this often in the sample is frequent.
const FREQUENT: usize = 8;
/// From the end, each literal takes a pass of its own, and `(?i)` makes hundreds of one.
const MAX_LITERALS: usize = 4;
/// How much is searched at a time, on the way back from a block's end.
const WINDOW: usize = 2 << 10;

#[derive(Default)]
pub(crate) struct Fitting {
    sieve: Option<Sieve>,
    /// The frequent rules that keep only their last lines. The sieve leaves them out, since those
    /// are found sooner from the end.
    pub frequent: Vec<Frequent>,
    bytes_read: u64,
    fitted_at: u64,
}

pub(crate) struct Frequent {
    pub rule: usize,
    literals: Vec<Finder<'static>>,
}

impl Fitting {
    /// Takes in the next block, and returns the sieve for it.
    pub fn sieve_for<'a>(&'a mut self, grammar: &'a Grammar, block: &[u8]) -> &'a Sieve {
        self.bytes_read += block.len() as u64;
        if self.bytes_read >= FIRST_FITTING.max(self.fitted_at.saturating_mul(4))
            && let Some(sample) = block.last_chunk::<SAMPLE>()
        {
            self.fit(grammar, sample);
        }
        self.sieve.as_ref().unwrap_or(grammar.triggers())
    }

    fn fit(&mut self, grammar: &Grammar, sample: &[u8]) {
        let mut counts = vec![0; grammar.rules.len()];
        grammar.triggers().find(sample, |rule, _| counts[rule] += 1);
        let is_frequent = |rule: usize| {
            let only_last = grammar.rules[rule].keeps_last() && grammar.rules[rule].edge.is_none();
            only_last
                && counts[rule] >= FREQUENT
                && grammar.rules[rule].literals.len() <= MAX_LITERALS
        };
        let frequent = |rule: usize| {
            let literals = grammar.rules[rule].literals.iter();
            Frequent {
                rule,
                literals: literals.map(|text| Finder::new(text).into_owned()).collect(),
            }
        };
        self.frequent = (0..counts.len()).filter(|&rule| is_frequent(rule)).map(frequent).collect();
        let others = grammar.trigger_literals().filter(|&(rule, _)| !is_frequent(rule));
        self.sieve = Some(Sieve::new(others, sample));
        self.fitted_at = self.bytes_read;
    }
}

impl Frequent {
    /// Where its literals start in a text, last first. It searches no further than it is asked to.
    pub fn backwards(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        (0..text.len()).step_by(WINDOW).rev().flat_map(move |start| {
            let places = self.literals.iter().flat_map(|literal| {
                let end = text.len().min(start + WINDOW + literal.needle().len() - 1);
                literal.find_iter(&text[start..end]).map(|at| start + at)
            });
            let mut places: Vec<_> = places.collect();
            places.sort_unstable_by_key(|&at| Reverse(at));
            places
        })
    }
}
