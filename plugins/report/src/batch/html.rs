//! A batch as one page, with a link to each archive's own report.

use hrr_pipe_sdk::{Batch, BatchEntry, GroupStatus};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::overview::{self, Overview, Row, Table};
use crate::html::{page, parts};

/// With these encoded, a path can be read as nothing but a path.
const NOT_IN_A_LINK: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(batch: &Batch) -> String {
    let Overview { headline, comparison, emulation, tables, errors, undecided, passed } =
        Overview::new(batch);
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
        @for table in &tables { (section(table)) }
        @if !errors.is_empty() {
            section {
                h2 { (overview::ERRORS) }
                ul {
                    @for (entry, error) in errors { li { (link(entry)) ": " (parts::prose(error)) } }
                }
            }
        }
        @if !undecided.is_empty() {
            section {
                h2 { (overview::UNDECIDED) }
                @for (reason, entries) in undecided {
                    article { p { (parts::prose(reason)) } (folded(&entries, link)) }
                }
            }
        }
        @if !passed.is_empty() { section { h2 { "Passed" } (folded(&passed, link)) } }
        footer { "Made by hrr-pipe " (env!("CARGO_PKG_VERSION")) }
    };
    page(&headline, &body)
}

fn section(table: &Table) -> Markup {
    html! {
        section {
            h2 { (table.title) }
            @if let Some(caveat) = table.caveat { p.aside { (caveat) } }
            @for row in &table.rows { (article(row)) }
        }
    }
}

fn article(row: &Row) -> Markup {
    let Row { group, example, archives } = row;
    html! {
        article {
            h3 {
                @if !archives.is_empty() { span.badge.bad { (archives.len()) } " " }
                (group.fault_class)
                @if let Some(kernel) = row.kernel() { " in " (parts::brief(kernel)) }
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
            @if archives.len() > 1 {
                (folded(archives, if row.kernel().is_some() { link } else { with_verdict }))
            }
        }
    }
}

fn folded(entries: &[&BatchEntry], show: fn(&BatchEntry) -> Markup) -> Markup {
    html! {
        details {
            summary { (overview::archives(entries.len() as u64)) }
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
