//! The replays of one process.

use std::cmp::Reverse;

use hrr_pipe_sdk::{
    AttemptRecord, Finding, Judged, Origin, Outcome, Reproduction, SignatureCount, text,
};

use crate::severity::severity;

/// The worst attempt that counts, the first among equals, with a record of them all.
pub fn lead(attempts: Vec<Judged>) -> Option<Judged> {
    let counted: Vec<_> = attempts.iter().filter(|a| a.origin != Origin::Relaunched).collect();
    let mut lead = (*counted.iter().min_by_key(|a| Reverse(severity(&a.finding)))?).clone();
    let finding = &mut lead.finding;
    finding.attempts = attempts.iter().filter_map(record).collect();

    let relaunched = attempts.len() - counted.len();
    if relaunched > 0 {
        let times = text::counted(relaunched as u64, "time", "times");
        finding.note(format!(
            "The replay was started afresh {times}, because recorded addresses were already taken. \
             Those attempts are kept, and decide nothing."
        ));
    }
    if counted.len() > 1 {
        finding.reproduction = Some(reproduction(&counted));
    }
    explain_node(finding);
    Some(lead)
}

fn record(attempt: &Judged) -> Option<AttemptRecord> {
    let mut record = AttemptRecord::default();
    record.log = attempt.log.clone()?;
    record.origin = attempt.origin;
    record.ending = attempt.ending;
    record.seconds = attempt.seconds;
    record.outcome = attempt.finding.outcome;
    record.fault_class = attempt.finding.fault_class.clone();
    Some(record)
}

fn reproduction(runs: &[&Judged]) -> Reproduction {
    let mut result = Reproduction::default();
    result.runs = runs.len() as u32;
    for failure in runs.iter().map(|run| &run.finding).filter(|f| f.outcome.is_failure()) {
        result.failures += 1;
        let signature =
            failure.signature.clone().unwrap_or_else(|| failure.fault_class.to_string());
        if let Some(known) = result.signatures.iter_mut().find(|known| known.signature == signature)
        {
            known.count += 1;
        } else {
            let mut new = SignatureCount::default();
            new.signature = signature;
            new.count = 1;
            result.signatures.push(new);
        }
    }
    result.signatures.sort_by_key(|known| Reverse(known.count));

    // The first run fills the caches, and a failed one stops early.
    let warm = runs.iter().skip(1).filter(|run| run.finding.outcome == Outcome::Pass);
    let mut seconds: Vec<_> = warm.filter_map(|run| run.seconds).collect();
    seconds.sort_by(f64::total_cmp);
    let middle =
        seconds.get(seconds.len() / 2).zip(seconds.get(seconds.len().saturating_sub(1) / 2));
    result.warm_median_seconds = middle.map(|(upper, lower)| (upper + lower) / 2.0);
    result
}

/// People take `GPU node-2` for their third GPU.
fn explain_node(finding: &mut Finding) {
    let Some(node) = finding.gpu_node.as_ref().and_then(|node| node.parse::<u32>().ok()) else {
        return;
    };
    let card = match &finding.devices[..] {
        [only] if only.node.is_none() => Some(only),
        devices => devices.iter().find(|device| device.node == Some(node)),
    };
    let expected: Vec<_> = finding
        .devices
        .iter()
        .filter_map(|device| Some(format!("{} should be node-{}", device.name, device.node?)))
        .collect();
    let what = format!(
        "`GPU node-{node}` is a topology node, which counts CPUs too, and not a HIP ordinal"
    );
    finding.note(match card {
        Some(card) => format!("{what}: here it is the card {}.", card.name),
        None if expected.is_empty() => return,
        None => format!(
            "{what}. The replay may have run on another card than was chosen: {}.",
            expected.join(", ")
        ),
    });
}
