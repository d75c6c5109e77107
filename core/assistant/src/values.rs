//! What tools and SQL tables both say of a value.

use hrr_pipe_analysis::explain::{Launched, MAX_ARGUMENTS, MAX_POINTERS};
use serde_json::Value;

/// Readers that hold numbers as doubles round what is larger.
pub const MAX_EXACT: u64 = 1 << 53;

pub fn is_id(key: &str) -> bool {
    let last = key.rsplit('_').next();
    matches!(last, Some("seq" | "pid" | "pids" | "thread")) || key == "time_ns"
}

/// A number, or its digits if it is an id or could be rounded.
pub fn exact_integer(is_id: bool, number: i128) -> Value {
    match i64::try_from(number) {
        Ok(small) if !is_id && small.unsigned_abs() <= MAX_EXACT => small.into(),
        _ => number.to_string().into(),
    }
}

/// A note for a launch that has as many arguments, or pointers in one, as the archive's reader lists.
pub fn unlisted_arguments(launch: &Launched) -> Option<String> {
    let is_full = launch.arguments.len() >= MAX_ARGUMENTS
        || launch.arguments.iter().any(|argument| argument.pointers.len() >= MAX_POINTERS);
    is_full.then(|| {
        format!(
            "Only a launch's first {MAX_ARGUMENTS} arguments, and a struct's first {MAX_POINTERS} \
             pointers, are listed. The launch at event {} may have more.",
            launch.seq
        )
    })
}
