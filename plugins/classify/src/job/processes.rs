//! Which process a line is of. Labels are partial and differ by launcher, so the lines that have
//! several complete those that have one.

use std::collections::{BTreeMap, BTreeSet};

use hrr_pipe_analysis::kinds;
use hrr_pipe_analysis::labels::{AGENT, HOST, LOCAL_RANK, PID, RANK, TASK};
use hrr_pipe_sdk::{Fact, Log};

/// A process, by the best name that the logs have for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Process {
    Rank(u32),
    /// Of a launcher whose first rank is not known.
    Local(String, u32),
    Pid(u32),
}

#[derive(Default)]
pub(super) struct Directory {
    /// False where each task is a launcher, or the numbers are no tasks.
    pub tasks_are_ranks: bool,
    /// Local ranks were taken for ranks, since the logs show only one launcher.
    pub assumes_one_node: bool,
    /// Of each launcher.
    first_ranks: BTreeMap<String, u32>,
    /// The processes with each pid, and their hosts.
    pids: BTreeMap<u32, BTreeSet<(Process, Option<String>)>>,
    /// The logs that are one process's own.
    logs: BTreeMap<String, Process>,
}

impl Directory {
    pub fn new(logs: &[Log]) -> Self {
        let facts = || logs.iter().flat_map(|log| &log.facts);
        let is_no_rank = |fact: &Fact| {
            let (task, rank) = (fact.parse::<u32>(TASK), fact.parse::<u32>(RANK));
            fact.kind == kinds::NUMBERED_TESTS
                || (task.is_some() && (fact.field(LOCAL_RANK).is_some() || rank.or(task) != task))
        };
        let mut directory = Self { tasks_are_ranks: !facts().any(is_no_rank), ..Self::default() };

        let mut launchers = BTreeSet::new();
        for fact in facts() {
            let Some(local) = fact.parse::<u32>(LOCAL_RANK) else { continue };
            launchers.insert(launcher(fact));
            let first = fact.parse::<u32>(RANK).and_then(|rank| rank.checked_sub(local));
            directory.first_ranks.extend(first.map(|first| (launcher(fact).to_owned(), first)));
        }
        launchers.retain(|launcher| !directory.first_ranks.contains_key(*launcher));
        if let Some(only) = launchers.first().filter(|_| launchers.len() == 1)
            && directory.first_ranks.values().all(|&first| first == 0)
            && facts().all(|fact| fact.field(TASK).is_none_or(|task| task == "0"))
        {
            directory.assumes_one_node = directory.first_ranks.is_empty();
            directory.first_ranks.insert((*only).to_owned(), 0);
        }

        for fact in facts() {
            if let Some((pid, process)) = fact.parse(PID).zip(directory.by_rank(fact)) {
                let host = fact.field(HOST).map(str::to_owned);
                directory.pids.entry(pid).or_default().insert((process, host));
            }
        }
        directory.logs = directory.own_logs(logs);
        directory
    }

    /// Where several logs each show one rank, and no launcher, their other lines are that rank's too.
    fn own_logs(&self, logs: &[Log]) -> BTreeMap<String, Process> {
        let only_process = |log: &Log| {
            let mut ranked = log.facts.iter().filter_map(|fact| self.by_rank(fact));
            let first = ranked.next()?;
            let is_merged = log.facts.iter().any(|fact| fact.kind == kinds::RANK_EXIT);
            (!is_merged && ranked.all(|other| other == first)).then(|| (log.source.clone(), first))
        };
        let own: BTreeMap<_, _> = logs.iter().filter_map(only_process).collect();
        if own.values().collect::<BTreeSet<_>>().len() > 1 { own } else { BTreeMap::new() }
    }

    fn by_rank(&self, fact: &Fact) -> Option<Process> {
        let local = || {
            let local = fact.parse::<u32>(LOCAL_RANK)?;
            Some(match self.first_ranks.get(launcher(fact)) {
                Some(first) => Process::Rank(first.checked_add(local)?),
                None => Process::Local(launcher(fact).to_owned(), local),
            })
        };
        let task = || fact.parse(TASK).filter(|_| self.tasks_are_ranks).map(Process::Rank);
        fact.parse(RANK).map(Process::Rank).or_else(local).or_else(task)
    }

    /// `None` if the line may be any process's.
    pub fn of(&self, fact: &Fact) -> Option<Process> {
        let by_pid = || {
            let pid = fact.parse(PID)?;
            // Processes on two hosts can have one pid.
            let is_here = |host: &Option<String>| {
                host.as_deref().zip(fact.field(HOST)).is_none_or(|(a, b)| is_same_host(a, b))
            };
            let known = self.pids.get(&pid).into_iter().flatten().filter(|(_, host)| is_here(host));
            let mut known = known.map(|(process, _)| process);
            let only = known.next().filter(|first| known.all(|other| other == *first));
            Some(only.cloned().unwrap_or(Process::Pid(pid)))
        };
        self.by_rank(fact).or_else(|| self.logs.get(&fact.source).cloned()).or_else(by_pid)
    }
}

/// Names the launcher that numbered a line's local rank.
fn launcher(fact: &Fact) -> &str {
    fact.field(TASK).or(fact.field(AGENT)).unwrap_or(&fact.source)
}

/// One tool gives a host's domain, and another does not.
pub(super) fn is_same_host(one: &str, other: &str) -> bool {
    let extends =
        |long: &str, short| long.strip_prefix(short).is_some_and(|it| it.starts_with('.'));
    one == other || extends(one, other) || extends(other, one)
}
