//! The facts that a parser can give.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Kinds of fact with their fields, against which `hrr-pipe validate` checks a classifier's rules.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Vocabulary(BTreeMap<String, BTreeSet<String>>);

impl Vocabulary {
    /// Stands for the fields of a fact that takes their names from the log, as from a JSON line.
    pub const ANY_FIELD: &str = "*";

    /// Adds a kind, or more fields to one.
    pub fn add(&mut self, kind: &str, fields: impl IntoIterator<Item = impl Into<String>>) {
        self.0.entry(kind.to_owned()).or_default().extend(fields.into_iter().map(Into::into));
    }

    /// Adds all of another parser's.
    pub fn extend(&mut self, other: Self) {
        other.0.into_iter().for_each(|(kind, fields)| self.add(&kind, fields));
    }

    /// Every kind.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The fields that a fact of this kind may have.
    pub fn fields(&self, kind: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(kind).into_iter().flatten().map(String::as_str)
    }
}
