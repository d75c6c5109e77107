//! Makes a result exact and small: ids are strings, and whatever is left out is said to be.

use std::ops::ControlFlow::{self, Break, Continue};

use serde::Serialize;
use serde_json::{Value, json};

use super::Scope;
use super::input::Window;
use crate::bounded::Abandoned;
use crate::values::{exact_integer, is_id};

/// The size of a result as JSON, in bytes, and the part of it that rows may take.
const MAX_RESULT: usize = 20_000;
pub const MAX_ROWS: usize = 15_000;
/// The characters of one string.
const MAX_TEXT: usize = 1_000;
/// How many rows past a page are counted, before the count is given as a lower bound.
const COUNT_AHEAD: usize = 100_000;

/// One page of a listing.
pub struct Page<'a> {
    window: Window,
    abandoned: &'a Abandoned,
    rows: Vec<Value>,
    bytes: usize,
    full: bool,
    seen: usize,
}

impl<'a> Page<'a> {
    pub fn new(scope: &Scope<'a>) -> Self {
        let (window, abandoned) = (scope.window, scope.abandoned);
        Self { window, abandoned, rows: Vec::new(), bytes: 0, full: false, seen: 0 }
    }

    pub fn push<T: Serialize>(&mut self, row: impl FnOnce() -> T) -> ControlFlow<()> {
        self.seen += 1;
        if self.seen > self.window.offset && !self.full {
            let mut row = json!(row());
            normalise(&mut row, false);
            self.bytes += size(&row);
            let fits = self.bytes <= MAX_ROWS || self.rows.is_empty();
            self.rows.extend(fits.then_some(row));
            self.full = !fits || self.rows.len() == self.window.limit;
        }
        self.abandoned.flow()?;
        if self.stopped_counting() { Break(()) } else { Continue(()) }
    }

    pub fn stopped_counting(&self) -> bool {
        self.seen > self.window.offset + COUNT_AHEAD
    }

    /// The page, with its rows under `key`. `none` says what it means that there are none.
    pub fn finish(self, key: &str, none: &str) -> Value {
        let total = Some(self.seen).filter(|_| !self.stopped_counting());
        self.finish_of(total, key, none)
    }

    /// As [`finish`](Self::finish), for one who has counted the rows.
    pub fn finish_of(self, total: Option<usize>, key: &str, none: &str) -> Value {
        let (count, next) = (total.unwrap_or(self.seen), self.window.offset + self.rows.len());
        let note = match self.rows.len() {
            0 if count == 0 => Some(none.to_owned()),
            0 => Some(format!("The offset is past the last of the {count} rows.")),
            _ if next < count => Some("These are not all the rows; more follow.".to_owned()),
            _ => None,
        };
        let count_key = if total.is_some() { "total" } else { "total_at_least" };
        let mut page = json!({ count_key: count, "notes": Vec::from_iter(note) });
        if next < count {
            merge(&mut page, json!({ "next_offset": next }));
        }
        merge(&mut page, json!({ key: self.rows }));
        page
    }
}

/// Adds the keys of one object to another. Lists, such as `notes`, are joined.
pub fn merge(into: &mut Value, more: Value) {
    let (Value::Object(into), Value::Object(more)) = (into, more) else { return };
    for (key, value) in more {
        match (into.entry(key).or_insert(Value::Null), value) {
            (Value::Array(first), Value::Array(second)) => first.extend(second),
            (place, value) => *place = value,
        }
    }
}

/// The result as it is sent.
pub fn finish(mut result: Value) -> Value {
    normalise(&mut result, false);
    if let Value::Object(keys) = &mut result {
        keys.retain(|key, value| key != "notes" || *value != json!([]));
    }
    let mut cuts = std::collections::BTreeMap::new();
    while size(&result) + size(&json!(cuts)) + r#","cut":"#.len() > MAX_RESULT {
        let list = bulkiest(&result, String::new()).map(|(_, path)| path).unwrap_or_default();
        let Some(Value::Array(items)) = result.pointer_mut(&list) else {
            return json!({ "cut": "The result is too large to show; ask for a part of it." });
        };
        let cut = cuts.entry(list).or_insert(Cut { shown: 0, of: items.len() });
        cut.shown = items.len() / 2;
        items.truncate(cut.shown);
    }
    if !cuts.is_empty() {
        merge(&mut result, json!({ "cut": cuts }));
    }
    result
}

#[derive(Serialize)]
struct Cut {
    shown: usize,
    of: usize,
}

/// The size and the JSON pointer of the largest list that can be halved.
fn bulkiest(value: &Value, path: String) -> Option<(usize, String)> {
    match value {
        Value::Array(items) if items.len() > 1 => Some((size(value), path)),
        Value::Array(items) => bulkiest(items.first()?, path + "/0"),
        Value::Object(keys) => {
            let step = |key: &str| format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
            keys.iter().filter_map(|(key, value)| bulkiest(value, step(key))).max()
        }
        _ => None,
    }
}

pub fn size(value: &Value) -> usize {
    value.to_string().len()
}

fn normalise(value: &mut Value, holds_ids: bool) {
    const MARK: &str = "[cut short]";
    match value {
        Value::Number(number) => {
            if let Some(whole) = number.as_i128() {
                *value = exact_integer(holds_ids, whole);
            }
        }
        Value::String(text) => {
            if let Some((end, _)) = text.char_indices().nth(MAX_TEXT) {
                text.replace_range(end.., MARK);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| normalise(item, holds_ids)),
        Value::Object(keys) => keys.iter_mut().for_each(|(key, it)| normalise(it, is_id(key))),
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_result_loses_its_bulkiest_list_and_says_so() {
        let names = vec!["n".repeat(5_000); 100];
        let result = finish(json!({ "finding": { "owner": "workload", "names": names } }));
        assert!(size(&result) <= MAX_RESULT);
        assert_eq!(result["finding"]["owner"], "workload");
        assert_eq!(result["cut"], json!({ "/finding/names": { "shown": 12, "of": 100 } }));
        assert!(result["finding"]["names"][0].as_str().unwrap().ends_with("[cut short]"));
    }
}
