//! Submits the tasks, and waits until each has a result or is lost.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use hrr_pipe_runner::{Error, Observer, Session, check_interrupt};
use hrr_pipe_sdk::OsText;
use hrr_pipe_sdk::text::counted;
use hrr_pipe_supervise::interrupt::{self, SIGHUP};

use super::array::Array;
use super::commands::{self, CommandError};
use super::results::Results;
use super::submitted::SubmittedArray;
use super::task::{NodeConfig, Task};
use crate::folder::{ARRAYS, Folder};
use crate::job::Job;
use crate::progress::Progress;
use crate::triage;

/// The pause between two requests is a tenth of the time so far, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long the controller may be silent while it has none of our jobs.
const TIMEOUT_WITHOUT_JOBS: Duration = Duration::from_secs(120);
/// The same while it has some.
const TIMEOUT_WITH_JOBS: Duration = Duration::from_secs(3600);
/// The reasons to wait that need nobody's attention.
const ORDINARY_WAITS: [&str; 5] =
    ["None", "Resources", "Priority", "BeginTime", "JobArrayTaskLimit"];

/// What to ask of the cluster.
#[derive(Debug, Default)]
pub struct Cluster {
    /// The directory that tasks run in.
    pub work: PathBuf,
    /// What does one task. It gets three more arguments, which it hands to
    /// [`NodeTask::load`](super::NodeTask::load).
    pub command: Vec<OsString>,
    /// Further options of `sbatch`.
    pub options: Vec<OsString>,
    /// Variables of ours that the jobs must not inherit.
    pub withheld: &'static [&'static str],
    /// The most tasks in one array, if that is fewer than the site allows.
    pub array_size: Option<usize>,
    /// The most tasks that may run at once.
    pub at_once: Option<usize>,
}

impl Cluster {
    /// Returns when each task is collected or lost, with the reason for each loss. INT and TERM
    /// cancel the jobs. Any other way to end, such as the HUP of a lost connection, leaves them for
    /// the next call to take over.
    pub(crate) fn triage(
        &self,
        folder: &Folder,
        session: &mut Session,
        jobs: &[&Job],
        no_replay: bool,
        observer: &dyn Observer,
        progress: &mut dyn Progress,
    ) -> Result<HashMap<OsText, String>, Error> {
        let config = serde_json::to_string(&NodeConfig {
            pipeline: OsText::new(session.name().as_path()),
            overrides: session.overrides().to_vec(),
            out: OsText::new(folder.path()),
        });
        let config = config.map_err(|error| {
            Error::Failed(format!("cannot tell the nodes what to run: {error}"))
        })?;
        let task = |job: &&Job| Task {
            job: (*job).clone(),
            no_replay,
            pipeline: session.digest().to_owned(),
        };
        let mut tasks: Vec<_> = jobs.iter().map(task).collect();
        let mut results = Results::new(folder, &tasks, progress);
        // A job of an earlier submitter may have finished since the caller looked.
        let is_done = |task: &mut Task| triage::is_done(folder, session, &task.job, no_replay);
        tasks.extract_if(.., is_done).for_each(|task| results.finish(&task, None));
        let arrays = folder.path().join(ARRAYS);
        let _until_the_jobs_are_cancelled = interrupt::defer();
        let mut submitter = Submitter {
            cluster: self,
            command: [&self.command[..], &[config.into()]].concat(),
            observer,
            results,
            waiting: tasks,
            unconfirmed: Array::earlier(&arrays),
            folder: arrays,
            submitted: Vec::new(),
            array_size: None,
            queue_is_full: false,
            reported: HashSet::new(),
        };
        match submitter.wait_until_done() {
            Ok(()) => Ok(submitter.results.into_lost()),
            Err(error) => {
                if matches!(error, Error::Interrupted(signal) if signal != SIGHUP) {
                    submitter.cancel();
                }
                Err(error)
            }
        }
    }
}

struct Submitter<'a> {
    cluster: &'a Cluster,
    /// The cluster's, with what the nodes need to know.
    command: Vec<OsString>,
    folder: PathBuf,
    observer: &'a dyn Observer,
    results: Results<'a>,
    /// Tasks that are not known to be in the queue.
    waiting: Vec<Task>,
    /// Arrays that Slurm may or may not have.
    unconfirmed: Vec<Array>,
    submitted: Vec<SubmittedArray>,
    array_size: Option<usize>,
    /// An array was refused after others were accepted, as at a site's limit on queued jobs.
    queue_is_full: bool,
    /// The reasons for a wait that the user has been told.
    reported: HashSet<String>,
}

impl Submitter<'_> {
    fn wait_until_done(&mut self) -> Result<(), Error> {
        let start = Instant::now();
        let mut silent_since = None;
        loop {
            match self.poll().and_then(|()| self.submit()) {
                Ok(()) => silent_since = None,
                Err(CommandError::Unreachable(why)) => {
                    self.collect();
                    self.check_timeout(&mut silent_since, &why)?;
                }
                Err(CommandError::Refused(why)) => return Err(Error::Failed(why)),
                Err(CommandError::Fatal(error)) => return Err(error),
            }
            if self.waiting.is_empty() && self.submitted.is_empty() {
                return Ok(());
            }
            let wake = Instant::now() + (start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            while Instant::now() < wake {
                check_interrupt()?;
                std::thread::sleep(Duration::from_millis(50));
            }
        }
    }

    fn check_timeout(&self, silent_since: &mut Option<Instant>, why: &str) -> Result<(), Error> {
        let since = silent_since.get_or_insert_with(|| {
            self.observer.status(&format!("waiting for Slurm to answer: {why}"));
            Instant::now()
        });
        let timeout =
            if self.submitted.is_empty() { TIMEOUT_WITHOUT_JOBS } else { TIMEOUT_WITH_JOBS };
        if since.elapsed() < timeout {
            return Ok(());
        }
        Err(Error::Failed(format!(
            "Slurm has not answered for {} minutes: {why}; the same command goes on once it is back",
            timeout.as_secs() / 60
        )))
    }

    /// The queue is read before the results, so that a task that ends in between is not lost.
    fn poll(&mut self) -> Result<(), CommandError> {
        let names: Vec<_> = self.arrays().map(Array::name).collect();
        if names.is_empty() {
            return Ok(());
        }
        let mut queue = commands::queue(&names).map_err(|error| match error {
            CommandError::Refused(why) => CommandError::Unreachable(why),
            other => other,
        })?;
        for array in std::mem::take(&mut self.unconfirmed) {
            let states = queue.get(array.name());
            if let Some(job) = SubmittedArray::adopt(array, states, &mut self.waiting) {
                let tasks = counted(job.len() as u64, "task", "tasks");
                self.observer.status(&format!("re-attached to {tasks} of {}", job.array.name()));
                self.submitted.push(job);
            }
        }
        self.collect();
        for job in &mut self.submitted {
            let states = queue.remove(job.array.name()).unwrap_or_default();
            job.give_up_on_ended(&states, &mut self.results);
            for reason in states.values().filter_map(|state| state.held_by()) {
                if !ORDINARY_WAITS.contains(&reason) && self.reported.insert(reason.to_owned()) {
                    self.observer.status(&format!("Slurm holds tasks back: {reason}"));
                }
            }
        }
        self.close_finished();
        Ok(())
    }

    fn collect(&mut self) {
        self.waiting.retain(|task| !self.results.collect(task));
        self.submitted.iter_mut().for_each(|job| job.collect(&mut self.results));
        self.close_finished();
    }

    fn close_finished(&mut self) {
        for job in self.submitted.extract_if(.., |job| job.len() == 0) {
            job.array.close();
            self.queue_is_full = false;
        }
    }

    fn submit(&mut self) -> Result<(), CommandError> {
        // Slurm's throttle is per array.
        let one_at_a_time = self.cluster.at_once.is_some();
        while !self.waiting.is_empty()
            && (self.submitted.is_empty() || !(self.queue_is_full || one_at_a_time))
        {
            let count = self.array_size()?.min(self.waiting.len());
            let array =
                Array::create(&self.folder, &self.waiting[..count]).map_err(CommandError::Fatal)?;
            match commands::submit(&self.arguments(&array, count), self.cluster.withheld) {
                Ok(id) => {
                    let tasks = counted(count as u64, "task", "tasks");
                    self.observer
                        .status(&format!("submitted {tasks} as Slurm job {id} ({})", array.name()));
                    self.submitted
                        .push(SubmittedArray::new(array, self.waiting.drain(..count).enumerate()));
                }
                Err(CommandError::Refused(why)) if self.submitted.is_empty() => {
                    array.close();
                    return Err(CommandError::Refused(format!(
                        "Slurm refused the job: {why}; check `--partition`, `--account` and `--gres`, \
                         or lower `--array-size` if the site limits queued jobs"
                    )));
                }
                Err(CommandError::Refused(why)) => {
                    array.close();
                    self.observer
                        .status(&format!("the rest will wait until a job has ended: {why}"));
                    self.queue_is_full = true;
                }
                Err(error) => {
                    self.unconfirmed.push(array);
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn array_size(&mut self) -> Result<usize, CommandError> {
        let allowed = self.array_size.map_or_else(commands::max_array_size, Ok)?;
        self.array_size = Some(allowed);
        match self.cluster.array_size.map_or(allowed, |wanted| wanted.min(allowed)) {
            0 => Err(CommandError::Refused(
                "this cluster allows no job arrays (MaxArraySize is 0); \
                 run the batch without `--slurm` inside one allocation"
                    .into(),
            )),
            size => Ok(size),
        }
    }

    /// The later of two options wins, so the user's come before those that must hold.
    fn arguments(&self, array: &Array, count: usize) -> Vec<OsString> {
        let Cluster { options, work, at_once, .. } = self.cluster;
        let throttle = at_once.map(|limit| format!("%{limit}")).unwrap_or_default();
        let ours =
            [format!("--job-name={}", array.name()), format!("--array=0-{}{throttle}", count - 1)];
        let usual = ["--export=ALL", "--output=/dev/null"].map(OsString::from);
        let options =
            usual.into_iter().chain(options.iter().cloned()).chain(ours.map(OsString::from));
        options.chain(array.invocation(work, &self.command)).collect()
    }

    fn arrays(&self) -> impl Iterator<Item = &Array> {
        self.unconfirmed.iter().chain(self.submitted.iter().map(|job| &job.array))
    }

    fn cancel(self) {
        let mut answering = true;
        for array in self.unconfirmed.into_iter().chain(self.submitted.into_iter().map(|f| f.array))
        {
            let name = array.name();
            answering = answering && commands::cancel(name);
            self.observer.status(&match answering {
                true => format!("cancelled the Slurm job {name}"),
                false => format!("Slurm does not answer, so run `scancel --name={name}` later"),
            });
            // Else the next submitter would take over tasks that are still dying.
            if answering {
                array.close();
            }
        }
    }
}
