//! A batch, sorted into what a person wants to know. Nothing here is escaped yet.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use hrr_pipe_sdk::{Batch, BatchEntry, Group, GroupStatus, Outcome, text};
use indexmap::IndexMap;

use crate::wording;

pub struct Overview<'a> {
    /// `15 archives: 10 failed, 4 passed, 1 could not be triaged`.
    pub headline: String,
    /// How the bugs compare with the baseline, if there is one.
    pub comparison: Option<String>,
    /// How many replays were emulated, if any was.
    pub emulation: Option<String>,
    /// Those that have rows.
    pub tables: Vec<Table<'a>>,
    /// Each archive that could not be triaged, with the reason.
    pub errors: Vec<(&'a BatchEntry, &'a str)>,
    /// The archives with no verdict, by reason, most frequent first.
    pub undecided: Vec<(&'a str, Vec<&'a BatchEntry>)>,
    pub passed: Vec<&'a BatchEntry>,
}

pub struct Table<'a> {
    pub title: &'static str,
    /// What the table does not claim.
    pub caveat: Option<&'static str>,
    pub rows: Vec<Row<'a>>,
}

/// A group, or several with no kernel and one signature.
pub struct Row<'a> {
    /// The first of them.
    pub group: &'a Group,
    /// None if it was not seen, for the baseline's findings are not at hand.
    pub example: Option<&'a BatchEntry>,
    pub archives: Vec<&'a BatchEntry>,
}

impl<'a> Overview<'a> {
    pub fn new(batch: &'a Batch) -> Self {
        let (mut failed, mut errors, mut passed) = (0, Vec::new(), Vec::new());
        let mut undecided = IndexMap::<_, Vec<_>>::new();
        for entry in &batch.findings {
            let BatchEntry { error, finding, .. } = entry;
            errors.extend(error.as_deref().map(|error| (entry, without_path(error, entry))));
            match finding.outcome {
                outcome if outcome.is_failure() => failed += 1,
                _ if error.is_some() => {}
                Outcome::Pass => passed.push(entry),
                _ => undecided
                    .entry(finding.summary.as_deref().unwrap_or(NO_VERDICT))
                    .or_default()
                    .push(entry),
            }
        }
        let mut undecided: Vec<_> = undecided.into_iter().collect();
        undecided.sort_by_key(|(_, entries)| Reverse(entries.len()));
        let tally = listed([
            (failed, "failed"),
            (passed.len(), "passed"),
            (undecided.iter().map(|(_, entries)| entries.len()).sum(), "with no verdict"),
            (errors.len(), "could not be triaged"),
        ]);
        let headline = format!("{}: {tally}", archives(batch.findings.len() as u64));
        let tables = tables(batch);
        let comparison = batch.baseline_archives.map(|count| compare(count, &tables));
        Self {
            headline,
            comparison,
            emulation: emulation(batch),
            tables,
            errors,
            undecided,
            passed,
        }
    }
}

const NO_VERDICT: &str = "The evidence supports no verdict.";
pub const ERRORS: &str = "Could not be triaged";
pub const UNDECIDED: &str = "No verdict";

/// An error often starts with the archive's path, which is shown beside it anyway.
fn without_path<'a>(error: &'a str, entry: &BatchEntry) -> &'a str {
    let rest = error.strip_prefix(&entry.archive);
    rest.and_then(|rest| rest.strip_prefix('/').or(rest.strip_prefix(": "))).unwrap_or(error)
}

fn emulation(batch: &Batch) -> Option<String> {
    let emulated = || batch.findings.iter().map(|entry| &entry.finding).filter(|it| it.emulated);
    let count = Some(emulated().count() as u64).filter(|&count| count > 0)?;
    let configs: BTreeSet<_> = emulated().filter_map(|it| it.emulator_config.as_deref()).collect();
    let archives = text::counted(count, "archive was", "archives were");
    Some(format!("{archives} {}.", wording::emulated_with(configs)))
}

fn tables(batch: &Batch) -> Vec<Table<'_>> {
    let entries: HashMap<_, _> = batch.findings.iter().map(|e| (&e.archive, e)).collect();
    let (mut bugs, mut unnamed, mut not_seen) = (Vec::new(), IndexMap::new(), Vec::new());
    for group in &batch.groups {
        let example = entries.get(&group.example).copied().filter(|_| group.count > 0);
        let mut row = Row { group, example, archives: Vec::new() };
        let archives = group.archives.iter().filter_map(|path| entries.get(path).copied());
        if group.status == Some(GroupStatus::NotSeen) {
            not_seen.push(row);
        } else if group.kernel_name.is_some() {
            row.archives.extend(archives);
            bugs.push(row);
        } else {
            unnamed.entry((&group.signature, group.owner)).or_insert(row).archives.extend(archives);
        }
    }
    let mut unnamed: Vec<_> = unnamed.into_values().collect();
    unnamed.sort_by_key(|row| Reverse(row.archives.len()));
    not_seen.sort_by_key(|row| Reverse(row.group.baseline_count));
    let tables = [
        Table { title: "Failures by kernel", caveat: None, rows: bugs },
        Table {
            title: "Failures with no kernel",
            caveat: Some("These only look alike: one row may hold several bugs."),
            rows: unnamed,
        },
        Table {
            title: "Not seen since the baseline",
            caveat: Some("Not seen is not fixed: this batch may not have run that code."),
            rows: not_seen,
        },
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn compare(baseline_archives: u64, tables: &[Table]) -> String {
    let rows = || tables.iter().flat_map(|table| &table.rows);
    let statuses = [GroupStatus::New, GroupStatus::StillThere, GroupStatus::NotSeen];
    let with = |status| rows().filter(|row| row.group.status == Some(status)).count();
    let tally = listed(statuses.map(|status| (with(status), words(status))));
    format!("Kinds of failure, against a baseline of {}: {tally}.", archives(baseline_archives))
}

fn listed(counts: impl IntoIterator<Item = (usize, &'static str)>) -> String {
    let some = counts.into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = some.map(|(count, what)| format!("{count} {what}")).collect();
    if parts.is_empty() { "none".to_owned() } else { parts.join(", ") }
}

pub fn archives(count: u64) -> String {
    text::counted(count, "archive", "archives")
}

fn words(status: GroupStatus) -> &'static str {
    match status {
        GroupStatus::New => "new",
        GroupStatus::StillThere => "still there",
        GroupStatus::NotSeen => "not seen",
    }
}

impl Row<'_> {
    pub fn kernel(&self) -> Option<&str> {
        let name = self.group.kernel_demangled.as_ref().or(self.group.kernel_name.as_ref())?;
        Some(name.strip_prefix("void ").unwrap_or(name))
    }

    /// The verdict on the example.
    pub fn summary(&self) -> Option<&str> {
        self.example?.finding.summary.as_deref()
    }

    /// `new`, or `still there (was 4)`.
    pub fn status(&self) -> Option<String> {
        let words = words(self.group.status?);
        Some(match self.group.baseline_count {
            Some(before @ 1..) => format!("{words} (was {before})"),
            _ => words.to_owned(),
        })
    }
}
