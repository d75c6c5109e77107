//! Reads more of a fact's line, and of the lines around it, than its grammar did.
//!
//! One pattern thus serves every wording of an error, and runs only on the few facts that were kept.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use hrr_pipe_sdk::{Fact, Log};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::condition::{Kinds, Tests};
use crate::template;

/// How many lines a parser keeps on each side of a fact.
const REACH: u64 = 3;

/// A `[[field]]`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Field {
    pub fact: Kinds,
    #[serde(default, rename = "where")]
    pub tests: Tests,
    /// How many lines to search after the fact's own, or before it if negative.
    #[serde(default)]
    lines: i64,
    pattern: String,
    #[serde(default)]
    pub set: BTreeMap<String, String>,
    #[serde(skip)]
    regex: OnceLock<Result<Regex, regex::Error>>,
}

impl Field {
    pub fn mistake(&self) -> Option<String> {
        if self.lines.unsigned_abs() > REACH {
            return Some(format!("`lines` takes a number from -{REACH} to {REACH}"));
        }
        let cause = self.regex().as_ref().err()?.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Some(format!("`pattern` is no regular expression: {cause}"))
    }

    /// The fields that it may add.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let groups = self.regex().iter().flat_map(|regex| regex.capture_names().flatten());
        groups.chain(self.set.keys().map(String::as_str))
    }

    fn regex(&self) -> &Result<Regex, regex::Error> {
        self.regex.get_or_init(|| RegexBuilder::new(&self.pattern).unicode(false).build())
    }

    /// The lines to search, nearest first.
    fn texts<'a>(&self, fact: &'a Fact) -> impl Iterator<Item = &'a str> {
        let own = (self.lines == 0).then_some(fact.text.as_str());
        let direction = self.lines.signum();
        let others = (1..=self.lines.abs()).filter_map(move |distance| {
            let wanted = fact.line.checked_add_signed(distance * direction)?;
            fact.context.iter().find(|(line, _)| *line == wanted).map(|(_, text)| text.as_str())
        });
        own.into_iter().chain(others)
    }

    fn read(&self, fact: &Fact) -> Option<BTreeMap<String, String>> {
        let regex = self.regex().as_ref().ok()?;
        let found = self.texts(fact).find_map(|text| regex.captures(text.as_bytes()))?;
        let group = |name: &str| Some(String::from_utf8_lossy(found.name(name)?.as_bytes()).into());
        let value = |name: &str| group(name).or_else(|| fact.fields.get(name).cloned());
        let groups = regex.capture_names().flatten().map(|name| (name, group(name)));
        let set = self.set.iter().map(|(name, text)| (&**name, template::fill(text, &value)));
        Some(groups.chain(set).filter_map(|(name, text)| Some((name.to_owned(), text?))).collect())
    }
}

/// A field that a fact has already keeps its value.
pub(crate) fn add(rules: &[Field], mut log: Log) -> Log {
    for fact in &mut log.facts {
        for rule in rules {
            if rule.fact.admit(fact) && rule.tests.pass(&fact.fields) {
                for (name, text) in rule.read(fact).unwrap_or_default() {
                    fact.fields.entry(name).or_insert(text);
                }
            }
        }
    }
    log
}
