//! Sets the evidence of a finding among its neighbouring lines.

use std::collections::BTreeMap;

use hrr_pipe_sdk::{Attempt, Evidence, Fact, Finding};

/// The facts that a finding cites, where they come with neighbouring lines.
pub(crate) fn cited_facts(attempt: &Attempt, finding: &Finding) -> Vec<Fact> {
    let fact_of = |line: &Evidence| {
        let mut facts = attempt.logs.iter().flat_map(|log| &log.facts);
        facts.find(|fact| line.is(fact) && !fact.context.is_empty()).cloned()
    };
    finding.evidence.iter().filter_map(fact_of).collect()
}

/// The lines around the evidence: each once, in order, and none that is evidence itself.
pub(crate) fn context_of(evidence: &[Evidence], cited: &[Fact]) -> Vec<Evidence> {
    let place = |line: &Evidence| (line.source.clone(), line.line);
    let facts = evidence.iter().filter_map(|line| cited.iter().find(|fact| line.is(fact)));
    let mut lines: BTreeMap<_, _> =
        facts.flat_map(around).map(|line| (place(&line), line)).collect();
    evidence.iter().for_each(|line| drop(lines.remove(&place(line))));
    lines.into_values().collect()
}

fn around(fact: &Fact) -> impl Iterator<Item = Evidence> {
    fact.context.iter().map(|(number, text)| {
        let mut line = Evidence::default();
        line.source.clone_from(&fact.source);
        line.line = *number;
        line.text.clone_from(text);
        line
    })
}
