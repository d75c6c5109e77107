//! `hrr-pipe doctor`: what the stages of a pipeline find on this machine.

use std::path::PathBuf;

use hrr_pipe_host::PipelineName;
use hrr_pipe_runner::Session;
use hrr_pipe_sdk::{Checkup, Health};

use crate::exit::{Error, Status};
use crate::flags::{Mode, SetFlags};
use crate::{console, setup, table};

/// Of the first column, which has the mark and the subject.
const MAX_WIDTH: usize = 69;

#[derive(clap::Args)]
pub struct Doctor {
    /// The pipeline whose settings apply [default: default.toml]
    pipeline: Option<PathBuf>,
    /// Check for a replay of this kind [default: auto]
    #[arg(long = "replay", value_name = "MODE")]
    mode: Option<Mode>,
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    format: console::Listing,
    #[command(flatten)]
    sets: SetFlags,
    /// Exit with status 1 if this machine cannot replay
    #[arg(long)]
    check: bool,
}

impl Doctor {
    pub fn run(self) -> Result<Status, Error> {
        let name = PipelineName::typed_or(self.pipeline, "default.toml");
        let overrides: Vec<_> =
            self.mode.into_iter().flat_map(Mode::overrides).chain(self.sets.all).collect();
        let mut session = Session::load(setup::installation(), name, overrides, None)?;
        let pipeline = session.pipeline();
        let mut checkups = pipeline.doctor();
        hrr_pipe_runner::check_interrupt()?;
        let unloaded = pipeline.warnings.iter().chain(&pipeline.left_out);
        checkups
            .extend(unloaded.map(|problem| Checkup::warning("plugin", problem.to_string(), "")));
        checkups.push(match setup::work_dir(session.protected())?.path() {
            Ok(path) => Checkup::ok("work directory", path.display().to_string()),
            Err(why) => Checkup::problem("work directory", why, "Set HRR_TRIAGE_WORKDIR."),
        });

        let ready = checkups.iter().all(|checkup| checkup.health != Health::Problem);
        console::print_listing(&match self.format {
            console::Listing::Text => table(&checkups, ready),
            console::Listing::Json => {
                console::json(&serde_json::json!({ "can_replay": ready, "checks": checkups }))
            }
        })?;
        Ok(if self.check && !ready { Status::FAILED } else { Status::OK })
    }
}

fn table(checkups: &[Checkup], ready: bool) -> String {
    let mut rows = Vec::new();
    for Checkup { health, subject, found, fix, .. } in checkups {
        let mark = match health {
            Health::Ok => "ok",
            Health::Warning => "warning",
            Health::Problem => "PROBLEM",
        };
        rows.push(vec![format!("{mark:8} {subject}"), found.clone()]);
        if !fix.is_empty() {
            rows.push(vec![String::new(), format!("Fix: {fix}")]);
        }
    }
    let verdict = match ready {
        true => "Nothing was found that would prevent a replay.",
        false => {
            "This machine cannot replay yet. Reading archives and judging logs work regardless."
        }
    };
    format!("{}\n{verdict}\n", table::align(&rows, MAX_WIDTH))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_subject_does_not_widen_the_other_rows() {
        let checkups = [Checkup::ok("GPU", "found"), Checkup::ok("x".repeat(1 << 16), "")];
        assert!(table(&checkups, true).starts_with(&format!("ok       {:60}  found\n", "GPU")));
    }
}
