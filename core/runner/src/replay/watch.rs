//! Tells a replay's progress from its mere output, and says when a bound is reached.

use std::time::Duration;

use hrr_pipe_sdk::{Ending, Lines, Plan};
use regex::bytes::{Captures, Regex};

const REMINDER: Duration = Duration::from_secs(10);

pub(super) struct Watch<'a> {
    plan: &'a Plan,
    progress: Option<Regex>,
    waiting: Option<Regex>,
    relaunch: Option<Regex>,
    lines: Lines,
    counter: Option<u64>,
    /// The counter's step was seen to end, which is progress too, once.
    step_ended: bool,
    elapsed: Duration,
    idle: Duration,
    reminders: u32,
    pub done: Option<u64>,
    pub waiting_on: Option<String>,
    pub wants_relaunch: bool,
}

impl<'a> Watch<'a> {
    pub fn new(plan: &'a Plan, may_relaunch: bool) -> Result<Self, regex::Error> {
        let compile =
            |pattern: Option<&String>| pattern.map(|pattern| Regex::new(pattern)).transpose();
        Ok(Self {
            plan,
            progress: compile(plan.progress.as_ref())?,
            waiting: compile(plan.waiting.as_ref())?,
            relaunch: compile(plan.relaunch.as_ref().filter(|_| may_relaunch))?,
            lines: Lines::default(),
            counter: None,
            step_ended: false,
            elapsed: Duration::ZERO,
            idle: Duration::ZERO,
            reminders: 0,
            done: None,
            waiting_on: None,
            wants_relaunch: false,
        })
    }

    pub fn read(&mut self, chunk: &[u8]) {
        let mut lines = std::mem::take(&mut self.lines);
        lines.feed(chunk, |_, line| self.read_line(line.as_bytes()));
        self.lines = lines;
    }

    fn read_line(&mut self, line: &[u8]) {
        self.wants_relaunch |= self.relaunch.as_ref().is_some_and(|pattern| pattern.is_match(line));
        let waits_on =
            self.waiting.as_ref().and_then(|pattern| group(&pattern.captures(line)?, "on"));
        let progress = self.progress.as_ref().and_then(|pattern| pattern.captures(line));
        let number = |name| group(progress.as_ref()?, name)?.parse::<u64>().ok();
        let Some(counter) = number("counter") else {
            self.waiting_on = waits_on.or(self.waiting_on.take());
            return;
        };
        let grew = Some(counter) > self.counter;
        let wait_ended = self.waiting_on.is_some() && waits_on.is_none() && !self.step_ended;
        if grew || wait_ended {
            self.idle = Duration::ZERO;
            self.reminders = 0;
            self.step_ended = !grew;
        }
        // Not the highest so far: a second pass starts again, and a kernel's name can fake a number.
        self.counter = Some(counter);
        self.done = number("done").or(self.done);
        self.waiting_on = waits_on;
    }

    pub fn add_time(&mut self, time: Duration) {
        self.elapsed += time;
        self.idle += time;
    }

    /// The ending, if a bound has been reached.
    pub fn overdue(&self) -> Option<Ending> {
        let reached =
            |bound: Option<u64>, time: Duration| bound.filter(|&bound| time.as_secs() >= bound);
        let (idle, progress) = (self.idle.as_secs(), self.counter);
        // With no pattern there is no telling a stall from work.
        let stalled = self.progress.is_some().then_some(Ending::Stalled { idle, progress });
        let idle_limit = if progress.is_some() { self.plan.stall } else { self.plan.start_up };
        if stalled.is_some() && reached(idle_limit, self.idle).is_some() {
            return stalled;
        }
        let seconds = reached(self.plan.timeout, self.elapsed)?;
        let long_idle = self.idle >= Duration::from_secs(seconds) / 2;
        stalled.filter(|_| long_idle).or(Some(Ending::OutOfTime { seconds, progress }))
    }

    /// A line for the user, once in every ten seconds without progress.
    pub fn reminder(&mut self) -> Option<String> {
        if self.progress.is_none() || self.idle < REMINDER * (self.reminders + 1) {
            return None;
        }
        self.reminders += 1;
        let state = match (&self.waiting_on, self.counter) {
            (Some(what), _) => format!("waiting on {what}"),
            (None, Some(counter)) => format!("waiting on whatever follows step {counter}"),
            (None, None) => "waiting for the replay to load".to_owned(),
        };
        Some(format!("no progress for {} s; {state}", self.idle.as_secs()))
    }
}

fn group(captures: &Captures, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(captures.name(name)?.as_bytes()).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(timeout: u64, stall: u64) -> Plan {
        let mut plan = Plan::default();
        plan.timeout = Some(timeout);
        plan.stall = Some(stall);
        plan.start_up = Some(stall * 2);
        plan.progress = Some(r"^(?:begin|done) (?<counter>\d+)".into());
        plan.waiting = Some(r"^begin \d+ (?<on>.*)".into());
        plan
    }

    /// Gives the watch `line(second)` each second, and returns how and when it ends the replay.
    fn ending(plan: &Plan, line: impl Fn(u64) -> String) -> (Ending, u64) {
        let mut watch = Watch::new(plan, false).unwrap();
        let ends = |second| {
            line(second).as_bytes().chunks(3).for_each(|chunk| watch.read(chunk));
            watch.add_time(Duration::from_secs(1));
            Some((watch.overdue()?, second))
        };
        (1..1000).find_map(ends).unwrap()
    }

    #[test]
    fn a_slow_replay_runs_out_of_time_and_is_not_stalled() {
        let ended = ending(&plan(100, 10), |second| format!("done {}\n", second / 9));
        assert_eq!(ended, (Ending::OutOfTime { seconds: 100, progress: Some(11) }, 100));
    }

    #[test]
    fn output_without_a_growing_counter_is_a_stall() {
        let ended = ending(&plan(100, 10), |second| format!("noise {second}\ndone 7\nbegin 7 k\n"));
        assert_eq!(ended, (Ending::Stalled { idle: 10, progress: Some(7) }, 11));
    }

    #[test]
    fn half_the_wall_bound_without_progress_is_a_stall() {
        let until =
            |last: u64| ending(&plan(20, 600), |second| format!("done {}\n", second.min(last))).0;
        assert_eq!(until(11), Ending::Stalled { idle: 10, progress: Some(11) });
        assert_eq!(until(12), Ending::OutOfTime { seconds: 20, progress: Some(12) });
    }

    #[test]
    fn a_counter_that_starts_again_still_advances() {
        let line = |second| format!("done {}\n", if second == 1 { 99_999 } else { second });
        assert_eq!(
            ending(&plan(100, 10), line).0,
            Ending::OutOfTime { seconds: 100, progress: Some(100) }
        );
    }

    #[test]
    fn loading_has_its_own_bound() {
        let ended = ending(&plan(100, 10), |_| String::new());
        assert_eq!(ended, (Ending::Stalled { idle: 20, progress: None }, 20));
    }

    #[test]
    fn with_no_pattern_nothing_is_called_a_stall() {
        let mut plan = plan(100, 10);
        plan.progress = None;
        assert_eq!(
            ending(&plan, |_| String::new()).0,
            Ending::OutOfTime { seconds: 100, progress: None }
        );
    }

    #[test]
    fn a_stall_is_explained_every_ten_seconds() {
        let plan = plan(100, 60);
        let mut watch = Watch::new(&plan, false).unwrap();
        watch.read(b"begin 3 gemm\n");
        let second = |_| {
            watch.add_time(Duration::from_secs(1));
            watch.reminder()
        };
        let said: Vec<_> = (0..25).filter_map(second).collect();
        assert_eq!(
            said,
            ["no progress for 10 s; waiting on gemm", "no progress for 20 s; waiting on gemm"]
        );
    }
}
