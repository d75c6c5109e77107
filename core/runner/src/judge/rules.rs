//! The rules of a verdict, to which every stage's answer is held.

use hrr_pipe_sdk::{Attempt, Attribution, FaultClass, Finding, Outcome, Owner, Result, Role, Stop};

use crate::logs::live::UNRELIABLE;

/// A log that is in doubt, or was not read to its end, supports no pass.
pub(super) fn allow_for_unread_text(attempt: &Attempt, finding: &mut Finding) {
    let facts = attempt.logs.iter().flat_map(|log| &log.facts);
    let doubts = facts.filter(|fact| fact.kind == UNRELIABLE);
    for reason in doubts.filter_map(|fact| fact.fields.get("reason")) {
        finding.note(format!("The replay is not reliable: {reason}."));
        if finding.outcome == Outcome::Pass {
            finding.decide(FaultClass::UNKNOWN, Outcome::Unknown, Owner::Unknown);
            finding.summary = Some(format!("The replay ended without a failure, but {reason}."));
        }
    }
    if finding.outcome == Outcome::Unknown && attempt.logs.iter().any(|log| log.unread) {
        finding.summary = Some("There is no verdict, because a parser failed on the log.".into());
    } else if finding.outcome == Outcome::Pass && attempt.logs.iter().any(|log| log.partial) {
        finding.decide(FaultClass::UNKNOWN, Outcome::Unknown, Owner::Unknown);
        finding.summary =
            Some("What could be read says PASS, but the rest of the log may hold a fault.".into());
    }
}

/// The finding that the stage `id` gave, made consistent, or why it is set aside.
pub(super) fn accept(
    before: &Finding,
    mut after: Finding,
    attempt: &Attempt,
    role: Role,
    id: &str,
) -> Result<Finding> {
    let refuse = |why: &str| Err(Stop::fail(format!("its answer was set aside: {why}")));
    let facts = || attempt.logs.iter().flat_map(|log| &log.facts);
    let invented = |line| {
        !facts().any(|fact| hrr_pipe_sdk::Evidence::is(line, fact) && line.text == fact.text)
    };
    let new_class = (after.outcome, &after.fault_class) != (before.outcome, &before.fault_class);
    let new_kernel = after.kernel_name != before.kernel_name;
    let new_verdict = new_class || new_kernel || after.owner != before.owner;

    if after.evidence.iter().any(invented) {
        return refuse("it cites a line that is no fact of these logs");
    }
    if !new_verdict {
        after.decided_by.clone_from(&before.decided_by);
        return Ok(after);
    }
    if role != Role::Classify {
        return refuse("only a classifier may change the verdict or the kernel");
    }
    if after.evidence.is_empty() {
        return refuse("it changed the verdict and cited no fact");
    }
    if after.fault_class.outcome().is_some_and(|outcome| outcome != after.outcome) {
        return refuse(&format!(
            "the class `{}` cannot have the outcome {}",
            after.fault_class, after.outcome
        ));
    }
    let cites_anew = after.evidence.iter().any(|line| !before.evidence.contains(line));
    if before.outcome.is_failure() && after.outcome == Outcome::Pass && !cites_anew {
        return refuse("it turned a failure into a pass on the evidence of that failure");
    }
    if after.outcome == Outcome::Pass || after.fault_class.names_no_kernel() {
        if new_kernel && after.kernel_name.is_some() {
            return refuse(&format!("the class `{}` names no kernel", after.fault_class));
        }
        after.kernel_name = None;
    }
    let new_kernel = after.kernel_name != before.kernel_name;

    // What describes the old verdict, and was left as it was, must not pass for the new one's.
    if new_kernel {
        forget_if_same(&mut after.kernel_demangled, &before.kernel_demangled);
        let is_cited = |name: &String| after.evidence.iter().any(|line| line.text.contains(name));
        if !after.kernel_name.as_ref().is_some_and(is_cited) {
            forget_if_same(&mut after.kernel_attribution, &before.kernel_attribution);
        }
    }
    if after.kernel_name.is_none() {
        after.kernel_attribution = None;
        after.kernel_family = None;
    } else {
        after.kernel_attribution.get_or_insert(Attribution::Inferred);
    }
    if new_class {
        forget_if_same(&mut after.summary, &before.summary);
    }
    if new_class || new_kernel {
        forget_if_same(&mut after.signature, &before.signature);
    }
    if after.outcome.is_failure() && after.signature.is_none() {
        let kernel = after.readable_kernel();
        let place = kernel.map(|kernel| format!(" in {kernel}")).unwrap_or_default();
        after.signature = Some(format!("{}{place}", after.fault_class));
    }
    after.decided_by = Some(id.to_owned());
    Ok(after)
}

fn forget_if_same<T: PartialEq>(after: &mut Option<T>, before: &Option<T>) {
    if after == before {
        *after = None;
    }
}

#[cfg(test)]
mod tests {
    use hrr_pipe_sdk::{Fact, Log};

    use super::*;

    fn fact() -> Fact {
        Fact::new("fault", 3, "it broke")
    }

    fn judge(
        before: &Finding,
        role: Role,
        change: impl Fn(&mut Finding),
    ) -> Result<Finding, String> {
        let (mut attempt, mut log, mut after) =
            (Attempt::default(), Log::default(), before.clone());
        log.facts.push(fact());
        attempt.logs.push(log);
        change(&mut after);
        accept(before, after, &attempt, role, "acme").map_err(|stop| stop.to_string())
    }

    fn hang(finding: &mut Finding) {
        finding.decide(FaultClass::HANG, Outcome::Hang, Owner::Workload);
        finding.cite(&fact());
    }

    #[test]
    fn a_new_verdict_is_credited_and_does_not_keep_the_old_signature() {
        let mut before = Finding::default();
        before.signature = Some("old".into());
        before.summary = Some("Old.".into());
        let after = judge(&before, Role::Classify, hang).unwrap();
        let said = (after.decided_by.as_deref(), after.signature.as_deref(), after.summary);
        assert_eq!(said, (Some("acme"), Some("hang"), None));
    }

    #[test]
    fn inherited_evidence_supports_neither_a_pass_nor_another_kernel() {
        let mut before = Finding::default();
        hang(&mut before);
        before.kernel_name = Some("k".into());
        before.kernel_attribution = Some(Attribution::Observed);
        let amend = |change: fn(&mut Finding)| judge(&before, Role::Classify, change);

        let pass = amend(|f| f.decide(FaultClass::REPLAY_PASS, Outcome::Pass, Owner::Unknown));
        assert!(pass.unwrap_err().contains("turned a failure into a pass"));
        let renamed = amend(|f| f.kernel_name = Some("other".into())).unwrap();
        assert_eq!(renamed.kernel_attribution, Some(Attribution::Inferred));
        let timeout =
            amend(|f| f.decide(FaultClass::REPLAY_TIMEOUT, Outcome::Abort, Owner::Unknown))
                .unwrap();
        assert_eq!((timeout.kernel_name, timeout.kernel_attribution), (None, None));
    }

    #[test]
    fn advice_alone_needs_no_fact_and_takes_no_credit() {
        let after =
            judge(&Finding::default(), Role::Classify, |f| f.next_step("Call us.")).unwrap();
        assert_eq!((after.decided_by, after.next_steps.len()), (None, 1));
    }

    #[test]
    fn claims_beyond_the_evidence_are_set_aside() {
        let refusal = |role, spoil: fn(&mut Finding)| {
            judge(&Finding::default(), role, |finding| {
                hang(finding);
                spoil(finding);
            })
            .unwrap_err()
        };
        assert!(refusal(Role::Classify, |f| f.evidence.clear()).contains("cited no fact"));
        assert!(
            refusal(Role::Classify, |f| f.evidence[0].line = 4).contains("no fact of these logs")
        );
        assert!(
            refusal(Role::Classify, |f| f.evidence[0].text.clear())
                .contains("no fact of these logs")
        );
        assert!(
            refusal(Role::Classify, |f| f.outcome = Outcome::Pass)
                .contains("cannot have the outcome")
        );
        assert!(refusal(Role::Diagnose, |_| {}).contains("only a classifier"));
    }
}
