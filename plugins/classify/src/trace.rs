//! Picks the failing process's part of the runtime's trace, and asks it which kernel was running.

use hrr_pipe_analysis::kinds;
use hrr_pipe_analysis::playback::ReplayLog;
use hrr_pipe_analysis::trace::Choice;
use hrr_pipe_sdk::{Attempt, Attribution, Fact, Finding, Log};

use crate::rules::Blame;
use crate::verdict::Decision;

/// `logs` have no lines that are known to be another process's.
pub(crate) fn consult(
    decision: Option<&Decision<'_>>,
    logs: &[Log],
    attempt: &Attempt,
    finding: &mut Finding,
) {
    let chosen = decision.and_then(|decision| Some((decision, choose(decision, logs)?)));
    let choice = chosen.map(|(decision, trace)| Choice::new(trace, &decision.event.joined));
    if let Some(((decision, trace), choice)) = chosen.zip(choice.as_ref())
        && decision.rule.blame == Blame::Running
        && finding.kernel_name.is_none()
        && let Ok(Some(mut traced)) = choice.open(attempt)
        && let Ok(Some(kernel)) = traced.only_kernel_running()
    {
        finding.kernel_name = Some(kernel);
        finding.kernel_attribution = Some(Attribution::Observed);
        finding.cite(trace);
    }
    Choice::keep(choice, finding);
}

fn choose<'a>(decision: &Decision<'_>, logs: &'a [Log]) -> Option<&'a Fact> {
    // A replay's trace is of playback's calls, with the pointers that playback made.
    if ReplayLog::is_replay(decision.log) {
        return None;
    }
    let all = logs.iter().flat_map(|log| &log.facts).filter(|fact| fact.kind == kinds::TRACE);
    let only = |fits: &dyn Fn(&Fact) -> bool| {
        let mut fitting = all.clone().filter(|trace| fits(trace));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    only(&|trace| trace.source == decision.log.source)
        .or_else(|| only(&|trace| trace.field("faulted") == Some("true")))
        .or_else(|| only(&|_| true))
}
