//! What Slurm says of a task. It only ever explains why a result is missing.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// The final states, with what each means to a user. Any other state may still lead to a result.
const FINAL: [(&str, &str); 9] = [
    ("COMPLETED", "ended without a result; check that every node sees this batch's folder"),
    ("FAILED", "failed"),
    ("CANCELLED", "was cancelled"),
    ("TIMEOUT", "reached the job's time limit; raise `--time`, or lower `--timeout`"),
    ("OUT_OF_MEMORY", "ran out of host memory; ask for more with `--sbatch-arg=--mem=SIZE`"),
    ("NODE_FAIL", "lost its node"),
    ("BOOT_FAIL", "got a node that did not boot"),
    ("DEADLINE", "missed its deadline"),
    ("PREEMPTED", "was preempted"),
];

#[derive(Clone, Debug)]
pub(super) struct TaskState {
    state: String,
    status: Option<ExitStatus>,
    reason: String,
}

impl TaskState {
    /// From the columns of `squeue`.
    pub fn new(state: &str, exit_code: &str, reason: &str) -> Self {
        Self { state: state.to_owned(), status: exit_status(exit_code), reason: reason.to_owned() }
    }

    pub fn is_live(&self) -> bool {
        self.ending().is_none()
    }

    /// Whether the task claims to have written its result.
    pub fn is_completed(&self) -> bool {
        self.state == "COMPLETED"
    }

    pub fn is_failed(&self) -> bool {
        self.state == "FAILED"
    }

    /// Why it has not started, if that is so.
    pub fn held_by(&self) -> Option<&str> {
        (self.state == "PENDING").then_some(&self.reason)
    }

    /// The rest of a sentence that starts with "the task".
    pub fn ending(&self) -> Option<String> {
        let (_, meaning) = FINAL.iter().find(|(state, _)| *state == self.state)?;
        Some(match self.status {
            Some(status) if self.is_failed() => format!("{meaning} with {status}"),
            _ => (*meaning).to_owned(),
        })
    }
}

/// Slurm 23.02 and later print `STATUS:SIGNAL`, and earlier releases a raw wait status.
fn exit_status(text: &str) -> Option<ExitStatus> {
    let raw = match text.split_once(':') {
        Some((status, "0")) => i32::from(status.parse::<u8>().ok()?) << 8,
        Some((_, signal)) => signal.parse::<u8>().ok()?.into(),
        None => text.parse().ok()?,
    };
    Some(ExitStatus::from_raw(raw))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_is_not_known_to_be_final_is_live() {
        for state in ["PENDING", "COMPLETING", "REQUEUED", "SOME_LATER_STATE"] {
            assert!(TaskState::new(state, "0", "None").is_live(), "{state}");
        }
    }

    #[test]
    fn an_exit_code_is_read_as_old_and_new_releases_print_it() {
        let ending = |code| TaskState::new("FAILED", code, "NonZeroExitCode").ending().unwrap();
        assert_eq!([ending("768"), ending("3:0")], ["failed with exit status: 3"; 2]);
        assert_eq!([ending("9"), ending("0:9")], ["failed with signal: 9 (SIGKILL)"; 2]);
        assert_eq!([ending("N/A"), ending("99999999:0")], ["failed"; 2]);
    }
}
