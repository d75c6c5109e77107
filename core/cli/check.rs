//! The exit statuses of `--check`.

use hrr_pipe_sdk::{Finding, Outcome, Owner};

use crate::exit::Status;

pub fn of_run(finding: &Finding, had_no_gpu: bool) -> Status {
    match finding.outcome {
        Outcome::Pass if finding.matches_workload != Some(false) => Status::OK,
        outcome if outcome.is_failure() && finding.owner == Owner::Workload => {
            Status::WORKLOAD_FAILED
        }
        Outcome::Unknown if had_no_gpu => Status::NO_GPU,
        _ => Status::NOT_A_PASS,
    }
}

/// That of the worst job. A crash that was not reproduced is no pass, even with no log of it.
pub fn of_batch<'a>(jobs: impl Iterator<Item = (&'a Finding, bool)>) -> Status {
    let of_job = |(finding, had_no_gpu): (&Finding, bool)| match finding.is_not_reproduced() {
        true => Status::NOT_A_PASS,
        false => of_run(finding, had_no_gpu),
    };
    let all: Vec<_> = jobs.map(of_job).collect();
    let worst_first = [Status::WORKLOAD_FAILED, Status::NOT_A_PASS, Status::NO_GPU];
    worst_first.into_iter().find(|status| all.contains(status)).unwrap_or(Status::OK)
}
