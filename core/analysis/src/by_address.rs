//! An ordered map for millions of allocations.
//!
//! Allocators hand out addresses in order, which leaves each node of a `BTreeMap` half empty. Here
//! the tree holds only sorted runs, each with little more room than it uses.

use std::collections::BTreeMap;

/// Longer runs take more time to shift, and shorter ones a deeper tree.
const LONGEST_RUN: usize = 64;
/// The room by which a run grows.
const STEP: usize = 8;

type Run<T> = Vec<(u64, T)>;

pub struct ByAddress<T> {
    /// Each run holds the entries from its key up to the next run's. None is empty.
    runs: BTreeMap<u64, Run<T>>,
}

impl<T> Default for ByAddress<T> {
    fn default() -> Self {
        Self { runs: BTreeMap::new() }
    }
}

impl<T: Copy> ByAddress<T> {
    /// Returns the value that it replaces.
    pub fn insert(&mut self, address: u64, value: T) -> Option<T> {
        let run = match self.runs.range_mut(..=address).next_back() {
            Some((_, run)) => run,
            None => self.runs.entry(0).or_default(),
        };
        let at = match run.binary_search_by_key(&address, |&(known, _)| known) {
            Ok(at) => return Some(std::mem::replace(&mut run[at].1, value)),
            Err(at) => at,
        };
        if run.len() == run.capacity() {
            run.reserve_exact(STEP);
        }
        run.insert(at, (address, value));
        if run.len() == LONGEST_RUN {
            let (lower, upper) = run.split_at(LONGEST_RUN / 2);
            let upper = upper.to_vec();
            *run = lower.to_vec();
            self.runs.insert(upper[0].0, upper);
        }
        None
    }

    pub fn remove(&mut self, address: u64) -> Option<T> {
        let (&key, run) = self.runs.range_mut(..=address).next_back()?;
        let (_, value) = run.remove(run.binary_search_by_key(&address, |&(known, _)| known).ok()?);
        if run.is_empty() {
            self.runs.remove(&key);
        } else if run.capacity() > run.len() + 2 * STEP {
            run.shrink_to_fit();
        }
        Some(value)
    }

    /// The entries below an address, nearest first.
    #[inline]
    pub fn below(&self, address: u64) -> impl Iterator<Item = (u64, T)> {
        self.runs.range(..address).rev().flat_map(move |(_, run)| {
            run[..run.partition_point(|&(known, _)| known < address)].iter().rev().copied()
        })
    }

    /// The entries at or above an address, nearest first.
    pub fn from(&self, address: u64) -> impl Iterator<Item = (u64, T)> {
        let first = self.runs.range(..=address).next_back().map_or(0, |(&key, _)| key);
        self.runs.range(first..).flat_map(move |(_, run)| {
            run[run.partition_point(|&(known, _)| known < address)..].iter().copied()
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_answers_as_a_plain_ordered_map_does(
            changes in prop::collection::vec((0..400_u64, 0..4_u8), 0..1500),
            swept in 0..400_u64,
            asked in 0..401_u64,
        ) {
            let (mut ours, mut plain) = (ByAddress::default(), BTreeMap::new());
            let (early, late) = changes.split_at(changes.len() * 9 / 10);
            let sweep: Vec<_> = (0..swept).map(|address| (address, 0)).collect();
            for (address, value) in [early, &sweep, late].concat() {
                match value {
                    0 => prop_assert_eq!(ours.remove(address), plain.remove(&address)),
                    _ => prop_assert_eq!(ours.insert(address, value), plain.insert(address, value)),
                }
            }
            let entry = |(&address, &value)| (address, value);
            prop_assert!(ours.below(asked).eq(plain.range(..asked).rev().map(entry)));
            prop_assert!(ours.from(asked).eq(plain.range(asked..).map(entry)));
        }
    }

    #[test]
    fn addresses_in_either_order_leave_little_room_unused() {
        for order in [|n| n, |n| u64::MAX - n] {
            let mut map = ByAddress::default();
            (0..10_000).for_each(|n| _ = map.insert(order(n), ()));
            assert!(map.runs.values().map(Vec::capacity).sum::<usize>() < 10_100);
        }
    }
}
