//! Matches the rules against one line.
//!
//! The leftmost match wins and consumes its text, and the search goes on after it. So a name that a
//! line quotes is never read as a message, while a message glued to the line still is.

use std::ops::Range;

use hrr_pipe_sdk::Fact;
use regex_automata::Input;
use serde_json::Value;

use crate::grammar::{Grammar, Rule};
use crate::plain::plain;
use crate::{json, labels};

/// Bounds the work on a hostile line.
const MATCH_LIMIT: usize = 64;
/// A longer line is cited by the part around the match.
const TEXT_LIMIT: usize = 4 << 10;
const TEXT_CONTEXT: usize = 120;
const FIELD_LIMIT: usize = 64 << 10;

/// A rule that matched, with its fact if it gives one.
pub(crate) struct Match {
    pub rule: usize,
    pub fact: Option<Fact>,
}

pub(crate) struct Reader<'a> {
    pub grammar: &'a Grammar,
    /// The section that the line before belonged to or started.
    pub section: Option<&'a str>,
    pub number: u64,
}

impl Reader<'_> {
    pub fn read(&self, line: &[u8]) -> Vec<Match> {
        let mut matches = Vec::new();
        self.read_into(line, &mut matches);
        matches
    }

    fn read_into(&self, line: &[u8], matches: &mut Vec<Match>) {
        let (for_json, mut ahead): (Vec<_>, Vec<_>) = (self.grammar.candidates(line))
            .filter(|(_, rule)| {
                rule.written.section.as_deref().is_none_or(|s| Some(s) == self.section)
            })
            .filter_map(|(number, rule)| Some((number, rule, next_match(rule, line, 0)?)))
            .partition(|(_, rule, _)| rule.written.json);
        let object = json::object_in(line);
        let mut consumed = 0;
        while matches.len() < MATCH_LIMIT {
            let leftmost = ahead.iter().min_by_key(|(_, _, place)| place.start).cloned();
            if let Some((start, value)) = &object
                && consumed <= *start
                && leftmost.as_ref().is_none_or(|(_, _, place)| *start < place.start)
            {
                let Some((number, rule, place)) = for_json.into_iter().next() else {
                    return self.read_wrapped(value, matches);
                };
                let mut fact = self.fact(rule, line, place);
                fact.iter_mut().for_each(|fact| json::flatten("", value, &mut fact.fields));
                return matches.push(Match { rule: number, fact });
            }
            let Some((number, rule, place)) = leftmost else { return };
            if rule.written.consume == Some(false) || place.is_empty() {
                ahead.retain(|(other, ..)| *other != number);
            } else {
                consumed = place.end;
            }
            matches.push(Match { rule: number, fact: self.fact(rule, line, place) });
            ahead.retain_mut(|(_, rule, place)| {
                place.start >= consumed
                    || next_match(rule, line, consumed).map(|next| *place = next).is_some()
            });
        }
    }

    /// Reads the lines that a log collector wrapped.
    fn read_wrapped(&self, object: &Value, matches: &mut Vec<Match>) {
        for text in json::strings(object) {
            plain(&text)
                .split(|&byte| byte == b'\n')
                .for_each(|line| self.read_into(line, matches));
        }
    }

    fn fact(&self, rule: &Rule, line: &[u8], place: Range<usize>) -> Option<Fact> {
        let mut fact = Fact::new(rule.written.fact.as_ref()?, self.number, excerpt(line, &place));
        fact.fields = rule.written.fields.clone();
        for (name, part) in rule.written.pattern.groups(line, place.start).unwrap_or_default() {
            fact.fields.insert(name.to_owned(), lossy(&line[part], FIELD_LIMIT));
        }
        labels::label(&self.grammar.prefixes, line, &mut fact);
        Some(fact)
    }
}

fn next_match(rule: &Rule, line: &[u8], from: usize) -> Option<Range<usize>> {
    Some(rule.written.pattern.regex_for(line)?.find(Input::new(line).range(from..))?.range())
}

fn excerpt(line: &[u8], place: &Range<usize>) -> String {
    let around = place.start.saturating_sub(TEXT_CONTEXT)..line.len().min(place.end + TEXT_CONTEXT);
    let shown = if line.len() > TEXT_LIMIT { line.get(around).unwrap_or(line) } else { line };
    lossy(shown.trim_ascii_end(), TEXT_LIMIT)
}

fn lossy(bytes: &[u8], limit: usize) -> String {
    String::from_utf8_lossy(bytes.get(..limit).unwrap_or(bytes)).into_owned()
}
