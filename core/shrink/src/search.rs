//! Removes calls for as long as replays show the same failure.
//!
//! Replays are the whole cost, so the cheap guesses come first: the slice, then all launches of a
//! kernel at once, then halves, and only then single calls. No cut is replayed more than it must be.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Instant;

use hrr_pipe_analysis::slice::{CallId, Cut, Kind};
use hrr_pipe_runner::{Error, check_interrupt};

use crate::state::{Choice, State};
use crate::subject::Subject;
use crate::trials::{Trials, Verdict};
use crate::{Progress, Rate, Report, Status, failed};

/// Replays of a first cut before it is given up, and to tell whether its failure comes and goes.
const FIRST_RUNS: u32 = 3;
/// Replays of the result, and of any cut whose failure is known to come and go.
const LAST_RUNS: u32 = 5;
const UNSTEADY_RUNS: u32 = 10;
/// Inconclusive replays of one cut before it is given up.
const MOST_INCONCLUSIVE: u32 = 2;

/// Why a search ends early.
enum Stopped {
    OutOfTime,
    Error(Error),
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(crate) struct Search<'a> {
    subject: &'a Subject<'a>,
    trials: Trials<'a>,
    state: State,
    deadline: Option<Instant>,
    progress: &'a dyn Progress,
    /// By the hash of a cut. They are not saved, so that a later run tries again.
    inconclusive: BTreeMap<u64, u32>,
    /// Whether a cut of the latest round was given up with no verdict.
    is_in_doubt: bool,
    best: Choice,
}

impl<'a> Search<'a> {
    pub fn new(
        subject: &'a Subject<'a>,
        trials: Trials<'a>,
        state: State,
        deadline: Option<Instant>,
        progress: &'a dyn Progress,
    ) -> Self {
        let (inconclusive, best) = (BTreeMap::new(), Choice::default());
        Self { subject, trials, state, deadline, progress, inconclusive, is_in_doubt: false, best }
    }

    pub fn run(mut self) -> Result<Report, Error> {
        let (status, note) = match self.search() {
            Err(Stopped::Error(error)) => return Err(error),
            Err(Stopped::OutOfTime) => (
                if self.state.best.is_some() { Status::Verified } else { Status::Unverified },
                Some("The budget ran out. The same command goes on from here."),
            ),
            Ok(()) if self.is_in_doubt => (
                Status::Verified,
                Some("Some smaller cuts gave no verdict, so this one may not be minimal."),
            ),
            Ok(()) if self.state.failure.is_failed_check() => (
                Status::Verified,
                Some(
                    "All work that the compared buffer depends on was kept. Without it the check \
                     would fail even once the bug is fixed.",
                ),
            ),
            Ok(()) => (Status::Minimal, None),
        };
        self.state.notes.extend(note.map(str::to_owned));
        self.publish(status)
    }

    fn search(&mut self) -> Result<(), Stopped> {
        match self.state.best.clone() {
            Some(best) => {
                self.best = best;
                self.progress.improved(self.publish(Status::Verified)?.after);
            }
            None => self.find_a_start()?,
        }
        self.measure(FIRST_RUNS)?;
        loop {
            let repeats = self.state.history.repeats();
            self.reduce()?;
            self.measure(LAST_RUNS)?;
            // If the failure proved rarer than was thought, cuts were given up too soon.
            if self.state.history.repeats() <= repeats {
                return Ok(());
            }
        }
    }

    /// Tries the slice, then all work up to the failure, then every call.
    fn find_a_start(&mut self) -> Result<(), Stopped> {
        let Subject { outline, blamed, .. } = self.subject;
        // These come with whatever needs them, and half of a stream capture cannot be replayed.
        let is_implied = |call| matches!(outline.kind(call), Kind::Setup | Kind::Follower);
        let starts: [&dyn Fn() -> Choice; 3] = [
            &|| Choice::of(outline.slice(blamed)),
            &|| {
                let calls = outline.calls().take_while(|call| Some(call) <= blamed.last());
                Choice::of(calls.filter(|&call| !is_implied(call)).chain(blamed.iter().copied()))
            },
            &|| Choice::of(outline.calls()),
        ];
        for start in starts {
            self.best = start();
            let repeats = self.state.history.repeats().max(FIRST_RUNS);
            if self.try_choice(self.best.clone(), repeats)? {
                return Ok(());
            }
        }
        Err(Stopped::Error(failed(format!(
            "the capture failed with {}, but no copy of its calls failed in the same way; measure \
             how steady the failure is with `hrr-pipe run --repeat 10`. Logs of other endings are in {}",
            self.state.failure,
            self.trials.logs.display()
        ))))
    }

    /// Ends when no single call can go, and no single upload can be zeroed.
    fn reduce(&mut self) -> Result<(), Stopped> {
        let Subject { outline, blamed, .. } = self.subject;
        // A check compares with what the whole program computed, so all that feeds it must stay.
        let is_check = self.state.failure.is_failed_check();
        let fixed = match (is_check, blamed.is_empty()) {
            (false, _) => Vec::new(),
            (true, false) => outline.slice(blamed),
            (true, true) => return Ok(()),
        };
        let removable = |best: &Choice| -> Vec<CallId> {
            best.calls.iter().copied().filter(|call| fixed.binary_search(call).is_err()).collect()
        };

        let mut groups = BTreeMap::<_, Vec<CallId>>::new();
        for call in removable(&self.best).into_iter().filter(|call| !blamed.contains(call)) {
            groups.entry((outline.kind(call), outline.kernel(call))).or_default().push(call);
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|group| Reverse(group.len()));
        bisect(&groups, &mut |groups| self.try_without(&groups.concat()))?;
        // Each group that is left has been refused as a whole.
        groups.retain(|group| group.len() > 1 && self.best.calls.contains(&group[0]));
        for half in groups.iter().flat_map(|group| group.chunks(group.len().div_ceil(2))) {
            bisect(half, &mut |calls| self.try_without(calls))?;
        }
        loop {
            let before = self.best.clone();
            self.is_in_doubt = false;
            for call in removable(&before) {
                self.try_without(&[call])?;
            }
            let mut uploads = removable(&self.best);
            uploads.retain(|it| outline.kind(*it) == Kind::Upload && !before.zeroed.contains(it));
            bisect(&uploads, &mut |uploads| self.try_zeroed(uploads))?;
            if self.best == before {
                return Ok(());
            }
        }
    }

    fn try_without(&mut self, calls: &[CallId]) -> Result<bool, Stopped> {
        let mut choice = self.best.clone();
        for call in calls {
            choice.calls.remove(call);
            choice.zeroed.remove(call);
        }
        self.try_choice(choice, self.state.history.repeats())
    }

    fn try_zeroed(&mut self, uploads: &[CallId]) -> Result<bool, Stopped> {
        let mut choice = self.best.clone();
        choice.zeroed.extend(uploads);
        self.try_choice(choice, self.state.history.repeats())
    }

    /// Makes a choice the best if it shows the failure within so many replays.
    fn try_choice(&mut self, choice: Choice, repeats: u32) -> Result<bool, Stopped> {
        let cut = self.subject.cut(&choice);
        let lacks_the_kernel =
            self.state.failure.kernel.is_some() && self.subject.launches(&cut) == 0;
        if cut.calls.is_empty() || lacks_the_kernel {
            return Ok(false);
        }
        let rate = self.replay_until(&cut, |rate| rate.failures > 0 || rate.runs >= repeats)?;
        self.is_in_doubt |= rate.failures == 0 && rate.runs < repeats;
        if rate.failures > 0 {
            self.accept(choice)?;
        }
        Ok(rate.failures > 0)
    }

    /// Replays the best cut so many times in all, or more once it is seen to pass.
    fn measure(&mut self, runs: u32) -> Result<(), Stopped> {
        let runs = if self.state.history.repeats() > 1 { UNSTEADY_RUNS } else { runs };
        self.replay_until(&self.subject.cut(&self.best), |rate| {
            rate.runs >= if rate.failures < rate.runs { UNSTEADY_RUNS } else { runs }
        })?;
        Ok(())
    }

    /// Earlier replays of the same cut count. It stops short if they keep being inconclusive.
    fn replay_until(
        &mut self,
        cut: &Cut,
        is_enough: impl Fn(Rate) -> bool,
    ) -> Result<Rate, Stopped> {
        let (hash, mut draft) = (self.subject.hash(cut)?, None);
        while !is_enough(self.state.history.rate(hash))
            && self.inconclusive.get(&hash) < Some(&MOST_INCONCLUSIVE)
        {
            check_interrupt()?;
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Stopped::OutOfTime);
            }
            let draft = match &draft {
                Some(draft) => draft,
                None => draft.insert(self.subject.draft(cut)?),
            };
            self.progress.trying(self.state.history.replays + 1, self.subject.launches(cut));
            let trial =
                self.trials.replay_cut(draft.path(), self.subject.architecture.as_deref())?;
            let State { history, failure: wanted, .. } = &mut self.state;
            history.replays += 1;
            let rate = history.cuts.entry(hash).or_default();
            rate.runs += u32::from(!matches!(trial.verdict, Verdict::Inconclusive));
            let keeps_log = match &trial.verdict {
                Verdict::Passed => false,
                Verdict::Failed(failure) if wanted.is_shown_by(failure) => {
                    rate.failures += 1;
                    false
                }
                Verdict::Failed(other) => {
                    history.add_other(other.clone(), trial.log.display().to_string())
                }
                Verdict::Inconclusive => {
                    history.inconclusive += 1;
                    *self.inconclusive.entry(hash).or_default() += 1;
                    true
                }
            };
            if !keeps_log {
                trial.discard_log();
            }
            self.subject.folder.save(&self.state)?;
        }
        Ok(self.state.history.rate(hash))
    }

    fn accept(&mut self, choice: Choice) -> Result<(), Error> {
        let is_new = self
            .state
            .best
            .as_ref()
            .is_none_or(|best| self.subject.cut(best) != self.subject.cut(&choice));
        (self.state.best, self.best) = (Some(choice.clone()), choice);
        if is_new {
            self.progress.improved(self.publish(Status::Verified)?.after);
        }
        self.subject.folder.save(&self.state)
    }

    fn publish(&self, status: Status) -> Result<Report, Error> {
        let cut = self.subject.cut(&self.best);
        let rate = self.state.history.rate(self.subject.hash(&cut)?);
        self.subject.publish(&cut, &self.state, status, rate)
    }
}

/// Offers `try_all` the items together, and where it refuses, each half. For k items that must
/// stay among n, that is about 2k log(n/k) offers.
fn bisect<T, E>(items: &[T], try_all: &mut impl FnMut(&[T]) -> Result<bool, E>) -> Result<(), E> {
    if items.is_empty() || try_all(items)? || items.len() == 1 {
        return Ok(());
    }
    let (first, second) = items.split_at(items.len() / 2);
    bisect(first, try_all)?;
    bisect(second, try_all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bisection_leaves_what_must_stay_in_a_logarithmic_number_of_offers() {
        for length in [100_u32, 10_000, 1_000_000] {
            let needed = [7, length / 3, length - 1];
            let (mut offers, mut left) = (0, length as usize);
            let mut remove = |items: &[u32]| {
                let may_go = needed.iter().all(|item| items.binary_search(item).is_err());
                offers += 1;
                left -= if may_go { items.len() } else { 0 };
                Ok::<_, ()>(may_go)
            };
            bisect(&Vec::from_iter(0..length), &mut remove).unwrap();
            // The whole, and then two halves at each level for each item that must stay.
            let most = 1 + 2 * 3 * length.next_power_of_two().ilog2();
            assert!(left == 3 && offers <= most, "{left} after {offers}");
        }
    }
}
