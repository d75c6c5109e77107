//! Mends a kernel name that a paste broke over several lines, or that the runtime cut short.

use hrr_pipe_analysis::kinds;
use hrr_pipe_sdk::{Fact, Log};

/// How a name ends that was cut short.
pub(crate) const CUT: &str = "...";
/// The runtime cuts a message at 4,095 bytes, of which a fault's other words take a few hundred.
const CUT_LENGTH: usize = 3500;

/// Gives a `kernel` to each fact with a `kernel_start`, if the very next lines finish the name, or
/// if it fills all that the runtime prints of a message.
pub(crate) fn rejoin(mut log: Log) -> Log {
    let names: Vec<_> =
        log.facts.iter().map(|fact| cut_name(fact).or_else(|| whole_name(fact, &log))).collect();
    for (fact, name) in log.facts.iter_mut().zip(names) {
        fact.fields.remove("kernel_start");
        fact.fields.extend(name.map(|name| ("kernel".to_owned(), name)));
    }
    log
}

fn cut_name(start: &Fact) -> Option<String> {
    let name = start.field("kernel_start").filter(|name| name.len() >= CUT_LENGTH)?;
    Some(format!("{name}{CUT}"))
}

fn whole_name(start: &Fact, log: &Log) -> Option<String> {
    let mut name = start.field("kernel_start")?.to_owned();
    let mut line = start.line;
    loop {
        line = line.checked_add(1)?;
        let is_next = |fact: &&Fact| {
            fact.line == line && matches!(&*fact.kind, kinds::NAME_REST | kinds::NAME_END)
        };
        let next = log.facts.iter().find(is_next)?;
        name = joined(&name, next.field("part")?);
        if next.kind == kinds::NAME_END {
            // Otherwise a part is missing, or the lines were another's.
            let closed = |(open, close)| name.matches(open).count() == name.matches(close).count();
            return [('(', ')'), ('<', '>')].into_iter().all(closed).then_some(name);
        }
    }
}

/// A break took the place of a space, unless it fell inside a word or a qualified name.
fn joined(before: &str, after: &str) -> String {
    let (left, right) = (before.trim(), after.trim_start());
    let demangled = left.contains([' ', '(', '<']);
    let padded = before.ends_with(' ') || after.starts_with(' ');
    let tight = left.ends_with(['<', '(', ':']) || right.starts_with(['>', ')', '(', '<', ':']);
    let spaced = left == "void" || left.ends_with(',') || (demangled && padded && !tight);
    [left, right].join(if spaced { " " } else { "" })
}
