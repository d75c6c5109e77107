//! An array that Slurm has accepted, and those of its tasks that have no result yet.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::array::Array;
use super::commands;
use super::results::Results;
use super::state::TaskState;
use super::task::Task;

/// How long a network file system may hide a new file from us. NFS does so for up to a minute.
const FILE_SYSTEM_LAG: Duration = Duration::from_secs(90);

type States = HashMap<usize, TaskState>;

pub(super) struct SubmittedArray {
    pub array: Array,
    pending: Vec<PendingTask>,
}

struct PendingTask {
    index: usize,
    task: Task,
    /// When Slurm first showed it as ended.
    ended: Option<Instant>,
}

impl SubmittedArray {
    pub fn new(array: Array, tasks: impl IntoIterator<Item = (usize, Task)>) -> Self {
        let pending =
            tasks.into_iter().map(|(index, task)| PendingTask { index, task, ended: None });
        Self { array, pending: pending.collect() }
    }

    /// Takes over the live tasks that are among the `waiting`. An array with none is closed, and
    /// cancelled if it still works on what nobody wants any more.
    pub fn adopt(array: Array, states: Option<&States>, waiting: &mut Vec<Task>) -> Option<Self> {
        let is_live =
            |index: &usize| states.and_then(|s| s.get(index)).is_some_and(TaskState::is_live);
        let wanted: HashSet<_> = waiting.iter().collect();
        let tasks = array.tasks().unwrap_or_default().into_iter().enumerate();
        let live: Vec<_> =
            tasks.filter(|(index, task)| is_live(index) && wanted.contains(task)).collect();
        if live.is_empty() {
            let still_works = states.is_some_and(|states| states.values().any(TaskState::is_live));
            if !still_works || commands::cancel(array.name()) {
                array.close();
            }
            return None;
        }
        let adopted: HashSet<_> = live.iter().map(|(_, task)| task).collect();
        waiting.retain(|task| !adopted.contains(task));
        Some(Self::new(array, live))
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub fn collect(&mut self, results: &mut Results) {
        self.pending.retain(|pending| !results.collect(&pending.task));
    }

    /// Gives up on each task that has stayed ended since an earlier poll. One poll is not enough,
    /// because a task that is being requeued can pass through a final state.
    pub fn give_up_on_ended(&mut self, states: &States, results: &mut Results) {
        self.pending.retain_mut(|pending| {
            let state = states.get(&pending.index);
            let may_lag = state.is_some_and(TaskState::is_completed);
            match pending.ended {
                _ if state.is_some_and(TaskState::is_live) => pending.ended = None,
                None => pending.ended = Some(Instant::now()),
                Some(since) if may_lag && since.elapsed() < FILE_SYSTEM_LAG => {}
                Some(_) => {
                    results.finish(&pending.task, Some(explain(&self.array, pending.index, state)));
                    return false;
                }
            }
            true
        });
    }
}

fn explain(array: &Array, index: usize, state: Option<&TaskState>) -> String {
    let ending = state.and_then(TaskState::ending);
    let ending =
        ending.as_deref().unwrap_or("left the queue with no result, as a cancelled one does");
    let log = array.log(index);
    let detail = match array.last_output_line(index) {
        Some(line) if !line.is_empty() => format!("; {} ends with \"{line}\"", log.display()),
        None if state.is_some_and(TaskState::is_failed) => {
            "; it wrote no log, so check that every node sees this batch's folder".to_owned()
        }
        _ => String::new(),
    };
    format!("its Slurm task {ending}{detail}; the same command tries it again")
}
