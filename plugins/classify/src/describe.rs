//! Completes a finding: its values, its caveats and its wording.

use hrr_pipe_gpu_code::{demangle, function_of};
use hrr_pipe_sdk::{Fact, FaultClass, Finding, Log, Outcome, text};
use serde_json::Value;

use crate::condition::{self, Guard, Scene};
use crate::keys::{self, KERNEL_NAMES};
use crate::rules::{Copying, Family, Rules};
use crate::verdict::Decision;
use crate::{signature, template};

/// The most characters of one value in a sentence.
const VALUE_LIMIT: usize = 200;

/// A fact, with the log that it is in.
type Found<'a> = (&'a Log, &'a Fact);

pub(crate) fn describe(
    rules: &Rules,
    decision: Option<&Decision<'_>>,
    scene: &mut Scene<'_>,
    finding: &mut Finding,
) {
    if decision.is_some() {
        let name = finding.kernel_name.as_deref();
        finding.kernel_family = name.and_then(|name| family(&rules.families, name));
        finding.kernel_demangled =
            name.map(|name| demangle(name).unwrap_or_else(|| name.to_owned()));
    }
    let (no_log, no_fact) = (Log::default(), Fact::default());
    let subject = match decision {
        Some(decision) => (decision.log, &decision.event.joined),
        None => (scene.logs.first().unwrap_or(&no_log), &no_fact),
    };
    let failed = decision.is_some() && finding.outcome.is_failure();

    scene.refresh(finding);
    for rule in &rules.copies {
        copy(
            rule,
            fitting(&rule.guard(), subject, rule.any_log || decision.is_none(), scene),
            finding,
        );
    }
    scene.refresh(finding);
    scene.finding.extend(
        finding.kernel_name.as_deref().map(|name| ("function".to_owned(), function_of(name))),
    );

    let (mut owner, mut withdrawn) = (None, Vec::new());
    for caveat in &rules.caveats {
        // A failure is of one log. A pass is of them all.
        let Some(&(_, fact)) = fitting(&caveat.guard(), subject, !failed, scene).first() else {
            continue;
        };
        caveat
            .note
            .iter()
            .filter_map(|note| words(note, fact, scene))
            .for_each(|note| finding.note(note));
        advise(&caveat.next_steps, fact, scene, finding);
        withdrawn.extend(&caveat.withdraws);
        let blamed = caveat.owner.filter(|_| failed);
        owner = owner.or(blamed);
        if caveat.fact.is_some() && (caveat.cite || blamed.is_some()) {
            finding.cite(fact);
        }
    }
    finding.owner = owner.unwrap_or(finding.owner);

    let (_, fact) = subject;
    let unknown =
        || rules.class(&FaultClass::UNKNOWN).filter(|_| finding.outcome == Outcome::Unknown);
    let Some(class) = decision.map(|decision| decision.class).or_else(unknown) else { return };
    let rule = decision.map(|decision| decision.rule);
    let own_summary = rule.and_then(|rule| words(rule.summary.as_ref()?, fact, scene));
    finding.summary = own_summary.or_else(|| words(&class.summary, fact, scene));
    advise(
        rule.and_then(|rule| rule.next_steps.as_ref()).unwrap_or(&class.next_steps),
        fact,
        scene,
        finding,
    );
    finding.next_steps.retain(|step| !withdrawn.iter().any(|text| step.contains(*text)));
    let cause = rule.and_then(|rule| words(rule.cause.as_ref()?, fact, scene));
    finding.signature =
        failed.then(|| signature::of(&class.name, cause, finding.kernel_name.as_deref()));
}

/// The facts that a rule applies to, those of the deciding log first. A rule that names no kind
/// applies to the deciding fact.
fn fitting<'a>(
    guard: &Guard<'_>,
    subject: Found<'a>,
    any_log: bool,
    scene: &Scene<'a>,
) -> Vec<Found<'a>> {
    let (deciding, _) = subject;
    let others = scene.logs.iter().filter(|log| any_log && !std::ptr::eq(*log, deciding));
    let all = [deciding]
        .into_iter()
        .chain(others)
        .flat_map(|log| log.facts.iter().map(move |fact| (log, fact)));
    let fits = |(log, fact): &Found<'_>| scene.allows(guard, log, fact);
    match guard.kinds {
        Some(_) => all.filter(fits).collect(),
        None => Some(subject).filter(fits).into_iter().collect(),
    }
}

fn copy(rule: &Copying, mut facts: Vec<Found<'_>>, finding: &mut Finding) {
    if rule.last {
        facts.chunk_by_mut(|a, b| std::ptr::eq(a.0, b.0)).for_each(<[_]>::reverse);
    }
    let names_known = !finding.archive_kernel_names.is_empty();
    for (_, fact) in facts {
        let value =
            |template| template::fill(template, &|name| fact.field(name).map(str::to_owned));
        for (key, template) in
            rule.set.iter().filter(|(key, _)| !(names_known && *key == KERNEL_NAMES))
        {
            value(template).iter().for_each(|text| keys::fill(finding, key, text));
        }
        for (key, text) in
            rule.details.iter().filter_map(|(key, template)| Some((key, value(template)?)))
        {
            let typed = serde_json::from_str(&text)
                .ok()
                .filter(|v: &Value| v.is_number() || v.is_boolean());
            finding.details.entry(key.clone()).or_insert(typed.unwrap_or(Value::String(text)));
        }
    }
}

fn words(template: &str, fact: &Fact, scene: &Scene<'_>) -> Option<String> {
    let value = |name: &str| fact.fields.get(name).or(scene.finding.get(name));
    template::fill(template, &|name| value(name).map(|value| text::clip(value, VALUE_LIMIT)))
}

fn advise(steps: &[String], fact: &Fact, scene: &Scene<'_>, finding: &mut Finding) {
    steps
        .iter()
        .filter_map(|step| words(step, fact, scene))
        .for_each(|step| finding.next_step(step));
}

fn family(families: &[Family], kernel: &str) -> Option<String> {
    let family = families.iter().find(|family| family.kernel.passes(Some(kernel)))?;
    let mut name = family.name.clone();
    for (pattern, suffix) in &family.variants {
        if let Some(found) = condition::regex(pattern).ok()?.captures(kernel) {
            found.expand(suffix, &mut name);
        }
    }
    Some(name)
}
