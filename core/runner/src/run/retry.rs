//! Which stored replays a later pass may reuse, and which it must make again.

use std::collections::BTreeSet;

use hrr_pipe_sdk::{FaultClass, Finding, Origin, Owner};
use hrr_pipe_supervise::interrupt::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::journal::stored::{Pass, StoredReplay};

/// Whether a replay failed for a reason that may be gone tomorrow, with the input unchanged.
pub(super) fn is_machine_failure(replay: &Finding) -> bool {
    let class = &replay.fault_class;
    // These are also what comes of a file that the replay could not read.
    let of_a_file =
        [FaultClass::ARCHIVE_UNUSABLE, FaultClass::REPLAY_FATAL_API, FaultClass::REPLAY_INCOMPLETE];
    let was_killed = *class == FaultClass::REPLAY_CRASHED
        && matches!(replay.replay_signal, Some(SIGHUP | SIGINT | SIGKILL | SIGTERM));
    match replay.owner {
        _ if was_killed || *class == FaultClass::REPLAY_OOM => true,
        Owner::Environment | Owner::Hardware => replay.outcome.is_failure(),
        Owner::Replay => of_a_file.contains(class),
        Owner::Workload | Owner::Unknown => false,
    }
}

/// The longest series that any pass has for a case, without the failures of the machine.
pub(super) fn reusable_replays<'a>(
    passes: &'a [Pass],
    position: u32,
    name: &str,
) -> Vec<&'a StoredReplay> {
    let cases = || passes.iter().filter_map(|pass| pass.cases.get(&position));
    // By the name of the log, since a pass may have died before it judged a replay that a later one did.
    let mut failed = BTreeSet::new();
    for case in cases() {
        let verdicts =
            case.judged.iter().filter(|it| matches!(it.origin.read(), Ok(Origin::Replay)));
        for (replay, verdict) in case.replays.iter().zip(verdicts) {
            if verdict.finding.read().is_ok_and(|finding| is_machine_failure(&finding)) {
                failed.insert(&replay.replayed.log.name);
            }
        }
    }
    let is_sound = |replay: &&StoredReplay| !failed.contains(&replay.replayed.log.name);
    let is_of_case =
        |replay: &&StoredReplay| replay.prepared.state.read().is_ok_and(|case| case.name == name);
    let series = cases().map(|case| Vec::from_iter(case.replays.iter().filter(is_sound)));
    let longest = series.max_by_key(Vec::len);
    longest.filter(|replays| replays.first().is_some_and(is_of_case)).unwrap_or_default()
}
