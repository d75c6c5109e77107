//! `hrr-pipe batch --slurm`, and the hidden command with which a node does one archive.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::RangedU64ValueParser;
use hrr_pipe_runner::batch::Folder;
use hrr_pipe_runner::pipeline::{Override, Pipeline};
use hrr_pipe_runner::slurm::{self, Cluster, Task};
use hrr_pipe_sdk::{BatchEntry, Input, OsText, Role};
use serde::{Deserialize, Serialize};

use crate::console::PERSON;
use crate::exit::{Error, Status};
use crate::setup::{self, Choice};
use crate::tally::Tally;

/// The hidden command.
pub const TASK: &str = "__task";

/// These describe the submitter's GPUs. In a job they would stack on Slurm's own mask.
const MASKS: &[&str] =
    &["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm")]
pub struct Slurm {
    /// Have a Slurm cluster do the work, with a task for each archive
    #[arg(long = "slurm")]
    pub wanted: bool,
    /// The partition to submit to
    #[arg(long, value_name = "NAME", requires = "wanted")]
    partition: Option<OsString>,
    /// The account to charge
    #[arg(long, value_name = "NAME", requires = "wanted")]
    account: Option<OsString>,
    /// What each task needs, such as gpu:gfx942:1 [default: gpu:1, if replays need a GPU]
    #[arg(long, value_name = "GRES", requires = "wanted")]
    gres: Option<OsString>,
    /// Slurm's time limit for each task. Keep it well above --timeout
    #[arg(long, value_name = "TIME", requires = "wanted")]
    time: Option<OsString>,
    /// Any other option of sbatch, such as --sbatch-arg=--mem=64G. Repeatable
    #[arg(long, value_name = "OPTION", requires = "wanted", allow_hyphen_values = true, value_parser = option)]
    sbatch_arg: Vec<String>,
    /// The most tasks in one job array [default: the cluster's limit]
    #[arg(long, value_name = "N", requires = "wanted", value_parser = positive())]
    array_size: Option<usize>,
    /// The most tasks that may run at once
    #[arg(long, value_name = "N", requires = "wanted", value_parser = positive())]
    max_running: Option<usize>,
}

fn positive() -> RangedU64ValueParser<usize> {
    (1..).into()
}

/// `sbatch` would take any other word for the script.
fn option(text: &str) -> Result<String, &'static str> {
    text.starts_with('-').then(|| text.to_owned()).ok_or("write it as one word, such as --mem=64G")
}

/// What a node needs to load the submitter's pipeline, and where its result goes.
#[derive(Serialize, Deserialize)]
struct Orders {
    pipeline: OsText,
    overrides: Vec<Override>,
    out: OsText,
}

/// A pipeline as the user asked for it, and as it was loaded.
pub struct Submitted<'a> {
    pub name: &'a Path,
    pub overrides: &'a [Override],
    pub loaded: &'a mut Pipeline,
    pub no_replay: bool,
    pub emulated: bool,
}

impl Slurm {
    /// Refuses a machine that cannot submit, before any work is done.
    pub fn check(&self) -> Result<(), hrr_pipe_runner::Error> {
        if self.wanted { slurm::check_installed() } else { Ok(()) }
    }

    /// Has the cluster do these inputs, and returns an entry for each of the folder's.
    pub fn triage(
        &self,
        pipeline: Submitted,
        folder: &Folder,
        inputs: &[OsText],
    ) -> Result<Vec<BatchEntry>, hrr_pipe_runner::Error> {
        let cluster = self.cluster(&pipeline, folder).map_err(|error| {
            hrr_pipe_runner::Error::Failed(format!("cannot tell the nodes what to run: {error}"))
        })?;
        let task = |input: &OsText| Task::new(input.clone(), pipeline.no_replay, pipeline.loaded);
        let (tasks, mut tally) = (inputs.iter().map(task).collect(), Tally::new(inputs.len()));
        cluster.run(folder, pipeline.loaded, tasks, &mut tally, &PERSON)?;

        // What such an input has on disk is from before, and out of date.
        let mut lost: HashMap<_, _> = inputs.iter().zip(tally.results()).collect();
        let entries = folder.inputs().iter().zip(folder.entries());
        let latest = |(input, entry): (_, BatchEntry)| match lost.remove(input).flatten() {
            Some(why) => BatchEntry::failed(entry.archive, why),
            None => entry,
        };
        Ok(entries.map(latest).collect())
    }

    fn cluster(&self, pipeline: &Submitted, folder: &Folder) -> std::io::Result<Cluster> {
        let orders = serde_json::to_string(&Orders {
            pipeline: OsText::new(pipeline.name),
            overrides: pipeline.overrides.to_vec(),
            out: OsText::new(folder.path()),
        })?;
        let needs_gpu = !pipeline.no_replay
            && !pipeline.emulated
            && pipeline.loaded.stages().iter().any(|stage| stage.role() == Role::Replay);
        Ok(Cluster {
            work: std::env::current_dir()?,
            command: vec![std::env::current_exe()?.into(), TASK.into(), orders.into()],
            options: self.options(needs_gpu),
            withheld: MASKS,
            array_size: self.array_size,
            at_once: self.max_running,
        })
    }

    fn options(&self, needs_gpu: bool) -> Vec<OsString> {
        // A job that asks for no GPU gets no mask, and could take one that is another job's.
        let asks_otherwise =
            self.sbatch_arg.iter().any(|word| {
                ["--gres", "--gpus", "-G"].iter().any(|option| word.starts_with(option))
            }) || ["SBATCH_GRES", "SBATCH_GPUS", "SBATCH_GPUS_PER_NODE", "SBATCH_GPUS_PER_TASK"]
                .iter()
                .any(|name| std::env::var_os(name).is_some());
        let gres = self.gres.clone().or((needs_gpu && !asks_otherwise).then(|| "gpu:1".into()));
        let named = [
            ("--partition=", &self.partition),
            ("--account=", &self.account),
            ("--gres=", &gres),
            ("--time=", &self.time),
        ];
        let named = named.into_iter().filter_map(|(option, value)| {
            Some([option.as_ref(), value.as_deref()?].into_iter().collect())
        });
        named.chain(self.sbatch_arg.iter().map(OsString::from)).collect()
    }
}

#[derive(clap::Args)]
pub struct OneTask {
    orders: String,
    array: PathBuf,
    index: usize,
}

impl OneTask {
    pub fn run(self) -> Result<Status, Error> {
        let orders: Orders = serde_json::from_str(&self.orders).map_err(|error| {
            Error::failed(format!("this command is for hrr-pipe itself: {error}"))
        })?;
        let (task, folder) = (Task::read(&self.array, self.index)?, Folder::open(&orders.out)?);
        let (choice, input) = (Choice::Typed(&orders.pipeline), Input::new(&task.input));
        let (mut pipeline, protected) =
            setup::load(choice, &orders.overrides, Some(&input), &mut setup::host()?)?;
        task.check(&pipeline)?;
        let work_dir = setup::work_dir(&protected)?;
        // A task that is run again uses the replays that it has paid for.
        folder.triage(&mut pipeline, &task.input, task.no_replay, &work_dir, &PERSON)?;
        Ok(Status::OK)
    }
}
