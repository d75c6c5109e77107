//! `hrr-pipe run`: the main job.

use std::path::PathBuf;

use clap::{ValueEnum, value_parser};
use hrr_pipe_runner::pipeline::Override;
use hrr_pipe_runner::run::{Completed, Request};
use hrr_pipe_sdk::{Outcome, Owner, Role};

use crate::console::PERSON;
use crate::exit::{Error, Status};
use crate::job::{Job, Subject};
use crate::outlet::Delivery;
use crate::setup::{Choice, Sets, flag};

#[derive(clap::Args)]
#[command(override_usage = "hrr-pipe run <PIPELINE> [ARCHIVE] [OPTIONS]")]
#[command(allow_negative_numbers = true)]
pub struct Run {
    /// A pipeline file, or a name such as default.toml or offline.toml
    pipeline: PathBuf,
    /// A capture root, one pid-* folder, an events.bin, or a tar or zip of a capture
    #[arg(group = "subject")]
    archive: Option<PathBuf>,
    /// A saved log, in place of a replay; - is stdin. Repeatable
    #[arg(long = "log", value_name = "FILE", group = "subject", conflicts_with = "repeat")]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    replays: Replays,
    #[command(flatten)]
    delivery: Delivery,
    /// Make the exit status tell the verdict: 0 pass, 10 the workload failed, 77 no GPU, 11 other
    #[arg(long)]
    check: bool,
}

/// The flags that `batch` has too.
#[derive(clap::Args)]
pub struct Replays {
    #[command(flatten)]
    pub how: ReplayFlags,
    /// The GPU to replay on, counted within the inherited masks [env: GPU]
    #[arg(long, value_name = "N")]
    gpu: Option<u32>,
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
    sets: Sets,
}

/// The flags that `triage` has too.
#[derive(clap::Args)]
pub struct ReplayFlags {
    /// Where to replay [default: auto]
    #[arg(long = "replay", value_name = "MODE", num_args = 0..=1, default_missing_value = "native", overrides_with = "no_replay")]
    pub mode: Option<Mode>,
    /// Read the archive, and replay nothing
    #[arg(long, overrides_with = "mode")]
    pub no_replay: bool,
    /// Do not wait for each launch. A race may then come back, but a fault is tied to no launch
    #[arg(long)]
    no_sync: bool,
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

impl ReplayFlags {
    pub fn overrides(&self) -> Vec<Override> {
        let sync = self.no_sync.then(|| flag("--no-sync", Role::Replay, "sync", "none"));
        self.mode.into_iter().flat_map(Mode::overrides).chain(sync).collect()
    }
}

impl Replays {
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
        numbers.chain(self.how.overrides()).chain(self.sets.all.clone()).collect()
    }
}

impl Run {
    pub fn run(self) -> Result<Status, Error> {
        let request = self.subject.request(self.archive, self.logs);
        let request = Request { no_replay: self.replays.how.no_replay, ..request };
        let choice = Choice::Typed(&self.pipeline);
        let job = Job::prepare(choice, &self.replays.overrides(), request, self.delivery)?;
        let run = job.finish(&PERSON)?;
        Ok(if self.check { verdict_status(&run) } else { Status::OK })
    }
}

fn verdict_status(Completed { finding, skipped, .. }: &Completed) -> Status {
    match finding.outcome {
        Outcome::Pass if finding.matches_workload != Some(false) => Status::OK,
        outcome if outcome.is_failure() && finding.owner == Owner::Workload => {
            Status::WORKLOAD_FAILED
        }
        Outcome::Unknown if skipped.iter().any(|(role, _)| *role == Role::Select) => Status::NO_GPU,
        _ => Status::NOT_A_PASS,
    }
}
