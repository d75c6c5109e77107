//! Picks the verdict: the highest rank, then the first line, then the first rule.

use std::cmp::Reverse;

use hrr_pipe_analysis::kinds;
use hrr_pipe_sdk::{Fact, Finding, Log};

use crate::condition::Scene;
use crate::event::Event;
use crate::rules::{Class, Meaning, Rules, Verdict};

/// The field of a fact that follows from the failure which leads, and so gives no verdict.
pub(crate) const FOLLOWED: &str = "followed";

pub(crate) struct Decision<'a> {
    pub rule: &'a Verdict,
    pub class: &'a Class,
    pub log: &'a Log,
    pub event: Event<'a>,
    /// The rule's place among all.
    order: usize,
}

impl<'a> Decision<'a> {
    /// Picks the rule again, now that the deciding fact has more fields.
    pub fn reconsider(&mut self, rules: &'a Rules, scene: &Scene<'a>) {
        if let Some((order, rule)) = best_rule(rules, scene, self.log, &self.event.joined)
            && let Some(class) = rules.class(&rule.class)
        {
            self.order = order;
            self.rule = rule;
            self.class = class;
        }
    }

    /// Puts the verdict in place of any earlier one.
    pub fn announce(&self, finding: &mut Finding) {
        let owner = self.rule.owner.unwrap_or(self.class.owner);
        finding.decide(self.class.name.clone(), self.class.outcome.unwrap_or_default(), owner);
        finding.evidence.clear();
        self.event.lines.iter().for_each(|fact| finding.cite(fact));
    }

    /// Among logs, whose lines cannot be put in order, the one that says the most leads, unless the
    /// job's ranks or times have singled one out.
    fn merit(&self, rules: &Rules, leading: Option<&str>) -> impl Ord + use<> {
        let fields = &self.event.joined.fields;
        let traced =
            |fact: &Fact| matches!(&*fact.kind, kinds::SYNC_BEGIN | kinds::ERROR_AFTER_KERNEL);
        let has_kernel = fields.contains_key("kernel") || self.log.facts.iter().any(traced);
        let is_leading = leading == Some(&self.log.source);
        let is_own = rules.meaning(&self.event.joined) != Some(Meaning::Driver);
        let detail = (has_kernel, fields.contains_key("address"));
        (self.rule.rank(), is_leading, is_own, detail, Reverse(self.order))
    }
}

/// What a log says, without its name.
pub(crate) fn content(log: &Log) -> impl Iterator<Item = (&str, u64)> {
    log.facts.iter().map(|fact| (fact.text.as_str(), fact.line))
}

pub(crate) fn decide<'a>(
    rules: &'a Rules,
    scene: &Scene<'a>,
    leading: Option<&str>,
) -> Option<Decision<'a>> {
    let decisions = scene.logs.iter().filter_map(|log| judge(rules, scene, log));
    decisions.min_by_key(|decision| Reverse(decision.merit(rules, leading)))
}

fn judge<'a>(rules: &'a Rules, scene: &Scene<'a>, log: &'a Log) -> Option<Decision<'a>> {
    let (fact, (order, rule)) = (log.facts.iter())
        .filter(|fact| fact.field(FOLLOWED).is_none())
        .filter_map(|fact| Some((fact, best_rule(rules, scene, log, fact)?)))
        .min_by_key(|(fact, (order, rule))| (Reverse(rule.rank()), fact.line, *order))?;
    let event = if rule.gpu_fault { Event::join(fact, log) } else { Event::alone(fact) };
    let mut decision = Decision { rule, class: rules.class(&rule.class)?, log, event, order };
    // A later line may give the reason, and with it another class.
    decision.reconsider(rules, scene);
    Some(decision)
}

/// The rule that fits a fact, with its place among all.
pub(crate) fn best_rule<'a>(
    rules: &'a Rules,
    scene: &Scene<'_>,
    log: &Log,
    fact: &Fact,
) -> Option<(usize, &'a Verdict)> {
    let rules = rules.verdicts.iter().enumerate();
    let fitting = rules.filter(|(_, rule)| scene.allows(&rule.guard(), log, fact));
    fitting.min_by_key(|(_, rule)| Reverse(rule.rank()))
}
