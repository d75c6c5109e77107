//! Reads a model's arguments strictly. A mistake is an error that names the fix, never a guess.

use std::ops::RangeInclusive;

use hrr_pipe_sdk::text;
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::values::MAX_EXACT;
use crate::{Failure, Result, fail};

/// How many names an error lists.
const CANDIDATES: usize = 20;

pub fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments).map_err(Failure::new)
}

pub fn take<T: DeserializeOwned>(from: &mut Map<String, Value>, key: &str) -> Result<Option<T>> {
    let value = from.remove(key).map(serde_json::from_value).transpose();
    value.map_err(|error| Failure(format!("{key}: {error}")))
}

/// A whole number that travels as a string.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(description = "")]
pub struct Id(#[schemars(with = "String")] pub u64);

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        whole(&Value::deserialize(from)?).map(Self).map_err(D::Error::custom)
    }
}

/// Decimal or hex text, or a JSON number that no reader can have rounded.
pub fn whole(value: &Value) -> Result<u64> {
    let number = match value {
        Value::String(text) => hex(text).or_else(|| text.parse().ok()),
        _ => value.as_u64().filter(|&number| number <= MAX_EXACT),
    };
    number.ok_or_else(|| {
        Failure(format!(
            "{value} is no exact whole number; pass a string of digits, such as \"12\""
        ))
    })
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").or(text.strip_prefix("0X"))?, 16).ok()
}

/// An address. It needs its `0x`, since `4096` could be read in two ways.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(description = "")]
pub struct Hex(#[schemars(with = "String")] pub u64);

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        value.as_str().and_then(hex).map(Self).ok_or_else(|| {
            D::Error::custom(format!("{value} is no address; pass a string such as \"0x7f00a000\""))
        })
    }
}

pub fn span(from: Option<Id>, to: Option<Id>) -> Result<RangeInclusive<u64>> {
    let span = from.map_or(0, |id| id.0)..=to.map_or(u64::MAX, |id| id.0);
    if span.is_empty() {
        fail!("from_seq {} is after to_seq {}; swap them", span.start(), span.end());
    }
    Ok(span)
}

pub fn at_most<T>(key: &str, list: &[T], limit: usize) -> Result<()> {
    if list.len() > limit {
        fail!("{key}: at most {limit} are taken, and {} were given", list.len());
    }
    Ok(())
}

/// Which rows of a listing to return.
#[derive(Clone, Copy)]
pub struct Window {
    pub offset: usize,
    pub limit: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self { offset: 0, limit: 20 }
    }
}

impl Window {
    /// A sorted listing holds this many rows in memory.
    pub const MAX_OFFSET: usize = 10_000;
    pub const MAX_LIMIT: usize = 200;

    pub fn take(arguments: &mut Map<String, Value>) -> Result<Self> {
        let mut within = |key, default, allowed: RangeInclusive<usize>| {
            let given = take::<Id>(arguments, key)?.map_or(Ok(default), |id| id.0.try_into());
            given.ok().filter(|count| allowed.contains(count)).ok_or_else(|| {
                let (least, most) = allowed.into_inner();
                Failure(format!("{key} must be from {least} to {most}; or narrow the question"))
            })
        };
        Ok(Self {
            offset: within("offset", 0, 0..=Self::MAX_OFFSET)?,
            limit: within("limit", Self::default().limit, 1..=Self::MAX_LIMIT)?,
        })
    }
}

/// The index of the one name that is `given`, or else of the one that holds it.
pub fn choose(noun: &str, given: Option<&str>, names: &[&str]) -> Result<usize> {
    let part = given.unwrap_or_default();
    if let Some(exact) = names.iter().position(|name| *name == part) {
        return Ok(exact);
    }
    let holding = names.iter().copied().enumerate().filter(|(_, name)| name.contains(part));
    match Vec::from_iter(holding)[..] {
        [(only, _)] => Ok(only),
        [] => fail!("no {noun} matches `{part}`; choose among {}", listed(names.iter().copied())),
        ref several => {
            let names = listed(several.iter().map(|(_, name)| *name));
            fail!("more than one {noun} fits; name one of {names}")
        }
    }
}

pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(CANDIDATES).map(|name| format!("`{}`", text::clip(name, 300)));
    let first = Vec::from_iter(first).join(", ");
    match names.count() {
        0 if first.is_empty() => "none".to_owned(),
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
