//! The flags that several commands share.

use std::path::PathBuf;

use clap::{ArgGroup, ValueEnum, value_parser};
use hrr_pipe_batch::{Baseline, Folder};
use hrr_pipe_host::{Override, Pipeline, Target};
use hrr_pipe_runner::Request;
use hrr_pipe_sdk::{Input, Role};

use crate::exit::Error;

/// The flags that `run` and `analyze` have beside their own `archive` and `--log`.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("subject").required(true).multiple(true))]
pub struct InputFlags {
    /// What the captured run itself printed. Repeatable
    #[arg(long = "workload-log", value_name = "FILE", group = "subject")]
    workload_logs: Vec<PathBuf>,
    /// Only this process of a root. Repeatable
    #[arg(long = "pid", value_name = "N", requires = "archive")]
    pids: Vec<u32>,
}

impl InputFlags {
    pub fn request(self, archive: Option<PathBuf>, logs: Vec<PathBuf>) -> Request {
        let input = archive.map(|path| {
            let mut input = Input::new(&path);
            input.pids = self.pids;
            input
        });
        Request { input, logs, workload_logs: self.workload_logs, ..Request::default() }
    }
}

/// The flags of a replay that `run` and `batch` have.
#[derive(clap::Args)]
pub struct ReplayFlags {
    #[command(flatten)]
    pub how: ModeFlags,
    /// The GPU to replay on, counted within the inherited masks [env: GPU]
    #[arg(long, value_name = "N")]
    gpu: Option<u32>,
    /// Skip the replay after waiting this long for GPUs that other processes hold [default: no limit]
    #[arg(long, value_name = "SECONDS")]
    gpu_wait: Option<u32>,
    /// Stop a replay after this many seconds; 0 never does [default: 1800, emulated 14400] [env: HRR_REPLAY_TIMEOUT]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// Stop a replay after this many seconds without progress; 0 never does [default: 600, emulated 3600]
    #[arg(long, value_name = "SECONDS")]
    stall: Option<u32>,
    /// Replay this many times, and count the failures [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    #[command(flatten)]
    sets: SetFlags,
}

/// The flags of a replay that `triage` has too.
#[derive(clap::Args)]
pub struct ModeFlags {
    /// Where to replay [default: auto]
    #[arg(long = "replay", value_name = "MODE", num_args = 0..=1, default_missing_value = "native", overrides_with = "no_replay")]
    pub mode: Option<Mode>,
    /// Read the archive, and replay nothing
    #[arg(long, overrides_with = "mode")]
    pub no_replay: bool,
    /// Do not wait for each launch. A race may then come back, but a fault is tied to no launch
    #[arg(long)]
    pub no_sync: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// In a container if HRR_DOCKER_IMAGE is set, else on this machine
    Auto,
    /// On this machine
    Native,
    /// In a container, with Docker or Podman
    Docker,
    /// On AMD's emulator (rocjitsu or mirage), with no GPU. It is slow, and a pass proves little
    Emulator,
}

impl Mode {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn overrides(self) -> Vec<Override> {
        let set = |role, key, value: &str| flag("--replay", role, key, value);
        match self {
            Self::Emulator => vec![
                set(Role::Discover, "mode", &Self::Native.name()),
                set(Role::Select, "emulator", "true"),
                // A pipeline with no selector would otherwise replay on a real GPU.
                set(Role::Replay, "require-emulator", "true"),
            ],
            _ => vec![set(Role::Discover, "mode", &self.name())],
        }
    }
}

impl ModeFlags {
    pub fn overrides(&self) -> Vec<Override> {
        let sync = self.no_sync.then(|| flag("--no-sync", Role::Replay, "sync", "none"));
        self.mode.into_iter().flat_map(Mode::overrides).chain(sync).collect()
    }
}

impl ReplayFlags {
    pub fn overrides(&self) -> Vec<Override> {
        let numbers = [
            (Role::Select, "gpu", self.gpu),
            (Role::Replay, "timeout", self.timeout),
            (Role::Replay, "stall", self.stall),
            (Role::Replay, "repeat", self.repeat),
        ];
        let numbers = numbers
            .into_iter()
            .filter_map(|(role, key, n)| Some(flag(&format!("--{key}"), role, key, n?)));
        let wait = self.gpu_wait.map(|seconds| flag("--gpu-wait", Role::Select, "wait", seconds));
        numbers.chain(wait).chain(self.how.overrides()).chain(self.sets.all.clone()).collect()
    }
}

/// A flag that stands for a setting of the stage with this role.
pub fn flag(place: &str, role: Role, key: &str, value: impl ToString) -> Override {
    let (key, text) = (key.to_owned(), value.to_string().into());
    Override { target: Target::Role(role), key, text, place: place.to_owned() }
}

/// `--set`, for every command that loads a pipeline.
#[derive(clap::Args, Default)]
pub struct SetFlags {
    /// Change one setting of one stage, such as replay.timeout=600. Repeatable
    #[arg(long = "set", value_name = "ID.KEY=VALUE", value_parser = parse_set)]
    pub all: Vec<Override>,
}

fn parse_set(text: &str) -> Result<Override, String> {
    let parts = text.split_once('=').and_then(|(name, value)| Some((name.split_once('.')?, value)));
    let ((id, key), value) = parts.ok_or("write it as ID.KEY=VALUE, such as replay.timeout=600")?;
    let (target, place) = (Target::Id(id.to_owned()), format!("--set {id}.{key}"));
    Ok(Override { target, key: key.to_owned(), text: value.into(), place })
}

/// `--baseline`, for every command that groups a batch.
#[derive(clap::Args)]
pub struct BaselineFlag {
    /// The --out of an earlier batch. Marks each group as new, still there or not seen
    #[arg(long, value_name = "DIR")]
    pub baseline: Option<PathBuf>,
}

impl BaselineFlag {
    pub fn read(&self, pipeline: &mut Pipeline) -> Result<Option<Baseline>, Error> {
        let Some(path) = &self.baseline else { return Ok(None) };
        Ok(Some(Baseline::read(&Folder::open(path)?, pipeline)))
    }
}
