//! One page to attach to a bug: no script, nothing to fetch, and the verdict first.
//!
//! Each file renders a part of the finding, or `None` if there is nothing to show. The templates
//! escape markup, and [`page`] spells out the characters that could hide or reorder text.

mod evidence;
mod memory;
pub mod parts;
mod ranks;
mod run;
mod suspects;
mod timeline;
mod verdict;

use hrr_pipe_sdk::{Finding, text};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::wording;

const STYLE: &str = include_str!("style.css");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

pub fn render(f: &Finding) -> String {
    let sections = [
        ("ranks", "Ranks", ranks::render(f)),
        ("memory", "Memory", memory::render(f)),
        ("timeline", "Timeline", timeline::render(f)),
        ("suspects", "Suspects", suspects::suspects(f)),
        ("hazards", "Hazards", suspects::hazards(f)),
        ("evidence", "Evidence", evidence::render(f)),
        ("notes", "Notes", parts::bullets(&wording::notes(f))),
        ("next", "Next steps", parts::steps(&f.next_steps)),
        ("processes", "Processes", run::processes(f)),
        ("run", "Run", run::replay(f)),
        ("capture", "Capture", run::capture(f)),
        ("details", "Details", parts::bullets(&wording::details(f))),
    ];
    let sections: Vec<_> =
        sections.into_iter().filter_map(|(id, title, body)| Some((id, title, body?))).collect();
    let body = html! {
        (verdict::render(f))
        nav { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
        @for (id, title, body) in &sections { section id=(id) { h2 { (title) } (body) } }
        footer {
            "Made by hrr-pipe " (env!("CARGO_PKG_VERSION"))
            @for (at, source) in f.sources.iter().take(wording::LIST_LIMIT).enumerate() {
                (if at == 0 { " from " } else { ", " }) code { (source) }
            }
            @if let more @ 1.. = f.sources.len().saturating_sub(wording::LIST_LIMIT) { " and " (more) " more" }
        }
    };
    let kernel = f.readable_kernel().map(|name| format!(" in {}", text::clip(name, 60)));
    page(&format!("{} {}{}", f.outcome, f.fault_class, kernel.unwrap_or_default()), &body)
}

/// A whole document in the reports' style.
pub fn page(title: &str, body: &Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (text::escape(title)) }
                style { (PreEscaped(STYLE)) }
            }
            // Templates emit no such characters themselves, so one pass misses no foreign text.
            body { main { (PreEscaped(text::escape(&body.0))) } }
        }
    };
    document.into_string() + "\n"
}
