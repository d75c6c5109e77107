//! What the replays have shown so far. It is saved after each, so that a later run can go on.

use std::collections::{BTreeMap, BTreeSet};

use hrr_pipe_analysis::slice::CallId;
use serde::{Deserialize, Serialize};

use crate::{Failure, OtherFailure, Rate};

/// The chance that may remain of taking a cut that fails now and then for one that does not.
const MISS: f64 = 0.03;
const FEWEST_REPEATS: u32 = 3;
const MOST_REPEATS: u32 = 30;

/// The calls that a search has chosen to keep. A cut adds what they need.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Choice {
    pub calls: BTreeSet<CallId>,
    pub zeroed: BTreeSet<CallId>,
}

impl Choice {
    pub fn of(calls: impl IntoIterator<Item = CallId>) -> Self {
        Self { calls: calls.into_iter().collect(), zeroed: BTreeSet::new() }
    }
}

/// What a search was started on. Its results hold for nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub input: Option<String>,
    pub pids: Vec<u32>,
    /// The pipeline's digest. `None` with no replay.
    pub settings: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct State {
    pub origin: Origin,
    /// The name of the process that fails.
    pub case: String,
    pub failure: Failure,
    /// The events of the original that the failure was blamed on.
    pub blamed: Vec<u64>,
    pub emulated: bool,
    pub notes: Vec<String>,
    /// The smallest choice that has shown the failure.
    pub best: Option<Choice>,
    pub history: History,
}

/// Every replay.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub replays: u32,
    pub inconclusive: u32,
    pub original: Rate,
    /// By the hash of a cut.
    pub cuts: BTreeMap<u64, Rate>,
    pub other_failures: Vec<OtherFailure>,
}

impl History {
    pub fn rate(&self, cut: u64) -> Rate {
        self.cuts.get(&cut).copied().unwrap_or_default()
    }

    /// How many replays without the failure show that a cut lacks it. It goes by the rate of all
    /// captures that are known to have it, so it rises as soon as one of them passes.
    pub fn repeats(&self) -> u32 {
        let failing = self.cuts.values().chain([&self.original]).filter(|it| it.failures > 0);
        let (runs, failures) = failing.fold((0.0, 0.0), |(runs, failures), rate| {
            (runs + f64::from(rate.runs), failures + f64::from(rate.failures))
        });
        if failures >= runs {
            return 1;
        }
        let needed = (MISS.ln() / (1.0 - failures / runs).ln()).ceil();
        (needed as u32).clamp(FEWEST_REPEATS, MOST_REPEATS)
    }

    /// Returns whether it is the first of its kind.
    pub fn add_other(&mut self, failure: Failure, log: String) -> bool {
        let failure = Failure { difference: None, ..failure };
        let known = self.other_failures.iter_mut().find(|other| other.failure == failure);
        let is_new = known.map(|other| other.count += 1).is_none();
        self.other_failures.extend(is_new.then_some(OtherFailure { failure, count: 1, log }));
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rarer_failure_takes_more_repeats_and_cuts_without_it_do_not_count() {
        let repeats = |failures, runs| {
            let cuts = [(1, Rate { runs: 50, failures: 0 })].into();
            History { original: Rate { runs, failures }, cuts, ..History::default() }.repeats()
        };
        let all = [repeats(5, 5), repeats(9, 10), repeats(5, 10), repeats(1, 100)];
        assert_eq!(all, [1, 3, 6, 30]);
    }
}
