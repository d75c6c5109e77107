//! A batch as Markdown, for a ticket or a job's summary page.

use hrr_pipe_sdk::Batch;

use super::names::ShortNames;
use super::overview::{self, Overview, Row, Table};
use crate::markdown::{Page, code, prose};
use crate::wording;

const KERNEL_LIMIT: usize = 120;
const HEADINGS: [&str; 7] = ["Count", "Status", "Class", "Kernel", "Owner", "Example", "Details"];

pub fn render(batch: &Batch) -> String {
    let overview = Overview::new(batch);
    let mut page = Page(format!("# HRR batch\n\n{}.\n", overview.headline));
    page.0.extend(overview.comparison.iter().map(|line| format!("{line}\n")));
    page.0.extend(overview.emulation.iter().map(|line| prose(line) + "\n"));
    page.section(overview::WARNINGS, wording::limited(batch.warnings.iter().map(|it| prose(it))));
    let names = overview.short_names(KERNEL_LIMIT);
    page.0.extend(overview.tables.iter().map(|it| table(it, &names)));
    page.section(overview::BY_LOCATION, overview.location_lines().iter().map(|it| prose(it)));
    for list in &overview.lists {
        page.section(list.title, list.lines(|path| code(path), prose));
    }
    page.0
}

fn table(table: &Table, names: &ShortNames) -> String {
    let rows: Vec<_> = table.rows.iter().map(|row| cells(row, names)).collect();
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

fn cells(row: &Row, names: &ShortNames) -> [String; HEADINGS.len()] {
    let summary = row.summary().filter(|_| row.kernel().is_none());
    let details =
        row.details().into_iter().map(|(label, words)| format!("**{label}:** {}", prose(&words)));
    [
        row.archives.len().to_string(),
        row.status().unwrap_or_default(),
        code(&row.group.fault_class),
        row.kernel().map(|name| code(names.of(name))).unwrap_or_default(),
        row.group.owner.to_string(),
        code(&row.group.example),
        summary.map(prose).into_iter().chain(details).collect::<Vec<_>>().join(" "),
    ]
}
