//! `hrr-pipe batch --slurm`, and the hidden command with which a node does one archive.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use hrr_pipe_batch::slurm::{self, Cluster, NodeTask};
use hrr_pipe_host::Pipeline;
use hrr_pipe_sdk::Role;

use crate::exit::{Error, Status};
use crate::flags::{Mode, ModeFlags};
use crate::progress::REPORTER;
use crate::setup;

/// The hidden command.
pub const TASK: &str = "__task";

/// These describe the submitter's GPUs. In a job they would stack on Slurm's own mask.
const MASKS: &[&str] =
    &["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm")]
pub struct SlurmFlags {
    /// Have a Slurm cluster do the work, with a task for each archive
    #[arg(long = "slurm")]
    wanted: bool,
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

impl SlurmFlags {
    /// What to ask of the cluster. None without `--slurm`, and an error if this machine cannot
    /// submit.
    pub fn cluster(&self, how: &ModeFlags, pipeline: &Pipeline) -> Result<Option<Cluster>, Error> {
        if !self.wanted {
            return Ok(None);
        }
        slurm::check_installed()?;
        let needs_gpu = !how.no_replay
            && how.mode != Some(Mode::Emulator)
            && pipeline.stages().iter().any(|stage| stage.role() == Role::Replay);
        let unknown = |error| Error::failed(format!("cannot tell the nodes what to run: {error}"));
        Ok(Some(Cluster {
            work: std::env::current_dir().map_err(unknown)?,
            command: vec![std::env::current_exe().map_err(unknown)?.into(), TASK.into()],
            options: self.options(needs_gpu),
            withheld: MASKS,
            array_size: self.array_size,
            at_once: self.max_running,
        }))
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
    config: String,
    array: PathBuf,
    index: usize,
}

impl OneTask {
    pub fn run(self) -> Result<Status, Error> {
        let task = NodeTask::load(setup::installation(), &self.config, &self.array, self.index)?;
        let work_dir = setup::work_dir(task.protected())?;
        task.run(&work_dir, &REPORTER)?;
        Ok(Status::OK)
    }
}
