//! A batch as Markdown, for a ticket or a job's summary page.

use hrr_pipe_sdk::{Batch, text};

use super::overview::{self, Overview, Row, Table};
use crate::markdown::{Page, code, prose};
use crate::wording;

const KERNEL_LIMIT: usize = 120;
const HEADINGS: [&str; 7] =
    ["Count", "Status", "Class", "Kernel", "Owner", "Example", "Its verdict"];

pub fn render(batch: &Batch) -> String {
    let overview = Overview::new(batch);
    let mut page = Page(format!("# HRR batch\n\n{}.\n", overview.headline));
    page.0.extend(overview.comparison.map(|line| format!("{line}\n")));
    page.0.extend(overview.emulation.map(|line| prose(&line) + "\n"));
    page.0.extend(overview.tables.iter().map(table));

    let errors = overview.errors.iter();
    let errors = errors.map(|(entry, error)| format!("{}: {}", code(&entry.archive), prose(error)));
    page.section(overview::ERRORS, wording::limited(errors));
    let undecided = overview.undecided.iter().map(|(reason, entries)| match entries.as_slice() {
        [only] => format!("{}: {}", code(&only.archive), prose(reason)),
        _ => format!("{}: {}", overview::archives(entries.len() as u64), prose(reason)),
    });
    page.section(overview::UNDECIDED, wording::limited(undecided));
    page.0
}

fn table(table: &Table) -> String {
    let rows: Vec<_> = table.rows.iter().map(cells).collect();
    let mut used = [false; HEADINGS.len()];
    for row in &rows {
        used.iter_mut().zip(row).for_each(|(used, cell)| *used |= !cell.is_empty());
    }
    let line = |cells: [String; HEADINGS.len()]| {
        let shown = cells.iter().zip(used).filter(|(_, used)| *used);
        // A bar ends a cell even inside a code span.
        let cells: Vec<_> = shown.map(|(cell, _)| cell.replace('|', r"\|")).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let mut text = format!("\n## {}\n\n", table.title);
    text.extend(table.caveat.map(|caveat| format!("{caveat}\n\n")));
    let head = [HEADINGS.map(str::to_owned), HEADINGS.map(|_| "---".to_owned())];
    text.extend(head.into_iter().chain(rows).map(line));
    text
}

fn cells(row: &Row) -> [String; HEADINGS.len()] {
    let summary = row.summary().filter(|_| row.kernel().is_none());
    [
        row.archives.len().to_string(),
        row.status().unwrap_or_default(),
        code(&row.group.fault_class),
        row.kernel().map(|name| code(text::clip(name, KERNEL_LIMIT))).unwrap_or_default(),
        row.group.owner.to_string(),
        code(&row.group.example),
        summary.map(prose).unwrap_or_default(),
    ]
}
