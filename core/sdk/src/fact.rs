//! What a parser finds in a log.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Something that a log line says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Fact {
    /// What it says, such as `memory_fault`.
    pub kind: String,
    /// The log. The runner fills it in.
    pub source: String,
    /// The line, counted from 1.
    pub line: u64,
    /// The line's text, or the part around the match if the line is very long.
    pub text: String,
    /// Named parts of the line.
    pub fields: BTreeMap<String, String>,
    /// A few lines before and after it, clipped, each with its number. A parser may give none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub context: Vec<(u64, String)>,
}

impl Fact {
    /// A fact with no fields.
    pub fn new(kind: impl Into<String>, line: u64, text: impl Into<String>) -> Self {
        Self { kind: kind.into(), line, text: text.into(), ..Self::default() }
    }

    /// This fact with one more field.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.fields.insert(name.into(), value.into());
        self
    }

    /// A field's text.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    /// A field as a number or an [`Address`](crate::Address).
    pub fn parse<T: FromStr>(&self, name: &str) -> Option<T> {
        self.field(name)?.parse().ok()
    }
}
