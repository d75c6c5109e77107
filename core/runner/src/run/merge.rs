//! Has the verdicts of a run merged into one finding.

use hrr_pipe_host::Pipeline;
use hrr_pipe_sdk::{Finding, Origin, Results, Role};

use crate::installation::Installation;
use crate::troubles::Troubles;

/// By the pipeline's merge stage, or else by the installation's, so that a verdict is never lost.
pub(super) fn merge(
    pipeline: &mut Pipeline,
    installation: &Installation,
    results: Results,
    troubles: &mut Troubles,
) -> Finding {
    let merged = pipeline.of_role(Role::Merge).next().and_then(|stage| {
        stage.merge(&results).inspect_err(|stop| troubles.stage_failed(stage, stop)).ok()
    });
    let by_fallback = || {
        let mut stage =
            installation.host().ok()?.start_with_defaults(installation.fallback_merge)?;
        stage.merge(&results).ok()
    };
    merged.or_else(by_fallback).unwrap_or_else(|| first_failure(results))
}

/// With no stage to weigh the attempts, a pass of one cannot speak for the others.
fn first_failure(results: Results) -> Finding {
    let attempts = results.cases.into_iter().flat_map(|case| case.attempts);
    let mut counted = attempts.filter(|attempt| attempt.origin != Origin::Relaunched);
    let failure = counted.find(|attempt| attempt.finding.outcome.is_failure());
    let mut finding = failure.unwrap_or_default().finding;
    finding.processes = results.processes;
    finding
}
