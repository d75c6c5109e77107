//! A batch as one page, with a link to each job's own report.

use hrr_pipe_sdk::{Batch, BatchEntry, GroupStatus};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::names::ShortNames;
use super::overview::{self, Overview, Row};
use crate::html::{page, parts};
use crate::wording;

/// With these encoded, a path can be read as nothing but a path.
const NOT_IN_A_LINK: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

const KERNEL_LIMIT: usize = 110;
/// How many hosts and GPUs are shown unfolded.
const LOCATIONS: usize = 5;

pub fn render(batch: &Batch) -> String {
    let overview = Overview::new(batch);
    let names = overview.short_names(KERNEL_LIMIT);
    let Overview { headline, comparison, emulation, tables, locations, lists, passed } = overview;
    let tone = match () {
        () if batch.groups.iter().any(|group| group.count > 0) => "bad",
        () if passed.len() < batch.findings.len() || emulation.is_some() => "unsure",
        () => "good",
    };
    let body = html! {
        header class=(tone) {
            h1 { (headline) }
            @if let Some(comparison) = comparison { p.lead { (comparison) } }
            @if let Some(emulation) = emulation { p.lead { (parts::prose(&emulation)) } }
        }
        @if let Some(warnings) = parts::bullets(&wording::limited(batch.warnings.iter().cloned())) {
            section { h2 { (overview::WARNINGS) } (warnings) }
        }
        @if !locations.is_empty() { (by_location(&locations)) }
        @for table in &tables {
            section {
                h2 { (table.title) }
                @if let Some(caveat) = table.caveat { p.aside { (caveat) } }
                @for row in &table.rows { (article(row, &names)) }
            }
        }
        @for list in &lists {
            section {
                h2 { (list.title) }
                @for (words, entries) in &list.items {
                    article {
                        p { (parts::prose(words)) }
                        @if let [only] = entries[..] { p { (link(only)) } } @else { (folded(entries, link)) }
                    }
                }
            }
        }
        @if !passed.is_empty() { section { h2 { "Passed" } (folded(&passed, link)) } }
        footer { "Made by hrr-pipe " (env!("CARGO_PKG_VERSION")) }
    };
    page(&headline, &body)
}

fn by_location(locations: &[(String, u64)]) -> Markup {
    let (shown, rest) = locations.split_at(locations.len().min(LOCATIONS));
    let most = shown.first().map_or(1, |(_, count)| *count);
    let rows = |locations: &[(String, u64)]| {
        let row = |(place, count): &(String, u64)| {
            (
                None,
                [parts::prose(place), html! { progress value=(count) max=(most) {} " " (count) }],
            )
        };
        parts::table(["Where", "Failures"], locations.iter().map(row))
    };
    html! {
        section {
            h2 { (overview::BY_LOCATION) }
            (rows(shown))
            @if !rest.is_empty() { details { summary { (rest.len()) " more" } (rows(rest)) } }
        }
    }
}

fn article(row: &Row, names: &ShortNames) -> Markup {
    let Row { group, example, archives } = row;
    let details = row.details().into_iter().map(|(label, words)| (label, Some(words)));
    html! {
        article {
            h3 {
                @if !archives.is_empty() { span.badge.bad { (archives.len()) } " " }
                (group.fault_class)
                @if let Some(kernel) = row.kernel() {
                    " in " code title=[(names.of(kernel) != kernel).then_some(kernel)] { (names.of(kernel)) }
                }
                @if let Some(status) = row.status() {
                    " " span.tag.bad[group.status == Some(GroupStatus::New)] { (status) }
                }
                " " span.tag { "owner: " (group.owner) }
            }
            p {
                @match example {
                    Some(example) => (with_verdict(example)),
                    None => { code { (group.example) } " in the baseline" }
                }
            }
            @if let Some(details) = parts::facts(details) { (details) }
            @if archives.len() > 1 {
                (folded(archives, if row.kernel().is_some() { link } else { with_verdict }))
            }
        }
    }
}

fn folded(entries: &[&BatchEntry], show: fn(&BatchEntry) -> Markup) -> Markup {
    html! {
        details {
            summary { (overview::jobs(entries.len() as u64)) }
            ul { @for entry in entries { li { (show(entry)) } } }
        }
    }
}

fn with_verdict(entry: &BatchEntry) -> Markup {
    html! {
        (link(entry))
        @if let Some(summary) = &entry.finding.summary { ": " (parts::prose(summary)) }
    }
}

fn link(entry: &BatchEntry) -> Markup {
    let name = html! { code { (entry.archive) } };
    match &entry.page {
        Some(page) => {
            html! { a href={ "./" (utf8_percent_encode(page, NOT_IN_A_LINK)) } { (name) } }
        }
        None => name,
    }
}
