//! The conditions of rules, and what they are tested against.

use std::collections::BTreeMap;

use hrr_pipe_sdk::{Address, Capture, Fact, Finding, Log, Origin, text};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) type Fields = BTreeMap<String, String>;

/// One text or several.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a text or a list of texts")]
pub(crate) enum Kinds {
    One(String),
    Many(Vec<String>),
}

impl Kinds {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(kind) => std::slice::from_ref(kind),
            Self::Many(kinds) => kinds,
        }
    }

    pub fn admit(&self, fact: &Fact) -> bool {
        self.all().contains(&fact.kind)
    }
}

/// A test of one value, which may be missing.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Test {
    Is(String),
    Contains(String),
    StartsWith(String),
    EndsWith(String),
    Matches(Regex),
    Compares(fn(&f64, &f64) -> bool, f64),
    Present(bool),
    Not(Box<Test>),
    Any(Vec<Test>),
    All(Vec<Test>),
}

impl Test {
    const OPERATORS: &str =
        "contains starts-with ends-with matches above below at-least at-most present not";

    pub fn passes(&self, value: Option<&str>) -> bool {
        match (self, value) {
            (Self::Present(wanted), _) => value.is_some() == *wanted,
            (Self::Not(test), _) => !test.passes(value),
            (Self::Any(tests), _) => tests.iter().any(|test| test.passes(value)),
            (Self::All(tests), _) => tests.iter().all(|test| test.passes(value)),
            (_, None) => false,
            (Self::Is(text), Some(value)) => value == text,
            (Self::Contains(text), Some(value)) => value.contains(text),
            (Self::StartsWith(text), Some(value)) => value.starts_with(text),
            (Self::EndsWith(text), Some(value)) => value.ends_with(text),
            (Self::Matches(regex), Some(value)) => regex.is_match(value),
            (Self::Compares(holds, bound), Some(value)) => {
                number(value).is_some_and(|value| holds(&value, bound))
            }
        }
    }

    fn operator(name: &str, operand: Value) -> Result<Self, String> {
        let wrong = |wanted: &str| format!("`{name}` takes {wanted}");
        let text = || operand.as_str().map(str::to_owned).ok_or_else(|| wrong("a text"));
        let compares =
            |holds| Ok(Self::Compares(holds, operand.as_f64().ok_or(wrong("a number"))?));
        match name {
            "contains" => text().map(Self::Contains),
            "starts-with" => text().map(Self::StartsWith),
            "ends-with" => text().map(Self::EndsWith),
            "matches" => regex(&text()?).map(Self::Matches),
            "above" => compares(f64::gt),
            "below" => compares(f64::lt),
            "at-least" => compares(f64::ge),
            "at-most" => compares(f64::le),
            "present" => operand.as_bool().map(Self::Present).ok_or(wrong("true or false")),
            "not" => Ok(Self::Not(Box::new(operand.try_into()?))),
            _ => Err(format!(
                "unknown test `{name}`; {}",
                text::suggest(name, Self::OPERATORS.split(' '))
            )),
        }
    }
}

impl TryFrom<Value> for Test {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        Ok(match value {
            Value::String(text) => Self::Is(text),
            Value::Number(n) => Self::Compares(f64::eq, n.as_f64().unwrap_or(f64::NAN)),
            Value::Array(tests) => {
                Self::Any(tests.into_iter().map(Self::try_from).collect::<Result<_, _>>()?)
            }
            Value::Object(tests) => {
                let tests = tests.into_iter().map(|(name, operand)| Self::operator(&name, operand));
                Self::All(tests.collect::<Result<_, _>>()?)
            }
            other => Self::Is(other.to_string()),
        })
    }
}

pub(crate) fn regex(pattern: &str) -> Result<Regex, String> {
    // The parser has made a log's no-break spaces plain, so a pasted one would match nothing.
    Regex::new(&pattern.replace('\u{a0}', " ")).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("`{pattern}` is no regular expression: {cause}")
    })
}

fn number(text: &str) -> Option<f64> {
    let is_address = text.starts_with("0x") || text == "(nil)";
    if is_address { text.parse().ok().map(|Address(at)| at as f64) } else { text.parse().ok() }
}

/// Tests by the name of the value that each must pass.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Tests(BTreeMap<String, Test>);

impl Tests {
    pub fn pass(&self, fields: &Fields) -> bool {
        self.0.iter().all(|(name, test)| test.passes(fields.get(name).map(String::as_str)))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

/// Where another fact is sought, seen from the rule's own.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Reach {
    #[default]
    SameLog,
    AnyLog,
    Earlier,
    Later,
}

/// An entry of `when` or `unless`. All that it says must be so.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Condition {
    pub fact: Option<Kinds>,
    #[serde(default, rename = "where")]
    pub tests: Tests,
    #[serde(default, rename = "in")]
    reach: Reach,
    #[serde(default)]
    pub finding: Tests,
    #[serde(default)]
    pub capture: Tests,
    origin: Option<Test>,
}

/// What decides whether a rule applies to a fact.
pub(crate) struct Guard<'a> {
    pub kinds: Option<&'a Kinds>,
    pub tests: &'a Tests,
    pub when: &'a [Condition],
    pub unless: &'a [Condition],
}

/// All that conditions can ask about.
pub(crate) struct Scene<'a> {
    pub logs: &'a [Log],
    pub finding: Fields,
    /// A job can have a log for each of thousands of ranks.
    by_kind: BTreeMap<&'a str, Vec<&'a Fact>>,
    capture: Fields,
    origin: Option<String>,
}

impl<'a> Scene<'a> {
    pub fn new(
        origin: Origin,
        logs: &'a [Log],
        capture: Option<&Capture>,
        finding: &Finding,
    ) -> Self {
        let origin = serde_json::to_value(origin).ok().and_then(scalar);
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for fact in logs.iter().flat_map(|log| &log.facts) {
            by_kind.entry(fact.kind.as_str()).or_default().push(fact);
        }
        Self { logs, by_kind, finding: scalars(finding), capture: scalars(&capture), origin }
    }

    /// Takes in what has been added to the finding.
    pub fn refresh(&mut self, finding: &Finding) {
        self.finding = scalars(finding);
    }

    pub fn allows(&self, guard: &Guard<'_>, log: &Log, fact: &Fact) -> bool {
        guard.kinds.is_none_or(|kinds| kinds.admit(fact))
            && guard.tests.pass(&fact.fields)
            && guard.when.iter().all(|condition| self.holds(condition, log, fact))
            && !guard.unless.iter().any(|condition| self.holds(condition, log, fact))
    }

    fn holds(&self, condition: &Condition, log: &Log, own: &Fact) -> bool {
        let is_there = |kinds: &Kinds| {
            let fits = |fact: &Fact| kinds.admit(fact) && condition.tests.pass(&fact.fields);
            match condition.reach {
                Reach::SameLog => log.facts.iter().any(fits),
                Reach::AnyLog => {
                    let known = kinds.all().iter().filter_map(|kind| self.by_kind.get(&**kind));
                    known.flatten().copied().any(fits)
                }
                Reach::Earlier => log.facts.iter().any(|fact| fact.line < own.line && fits(fact)),
                Reach::Later => log.facts.iter().any(|fact| fact.line > own.line && fits(fact)),
            }
        };
        condition.fact.as_ref().map_or_else(|| condition.tests.pass(&own.fields), is_there)
            && condition.finding.pass(&self.finding)
            && condition.capture.pass(&self.capture)
            && condition.origin.as_ref().is_none_or(|test| test.passes(self.origin.as_deref()))
    }
}

/// The single values of a finding or a capture, by their JSON keys.
fn scalars(value: &impl Serialize) -> Fields {
    let Ok(Value::Object(members)) = serde_json::to_value(value) else { return Fields::new() };
    members.into_iter().filter_map(|(key, value)| Some((key, scalar(value)?))).collect()
}

fn scalar(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}
