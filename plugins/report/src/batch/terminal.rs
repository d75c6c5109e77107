//! A batch as tables for a terminal.

use std::io::Write;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use hrr_pipe_sdk::{Batch, GroupStatus, text};
use tabwriter::TabWriter;

use super::names::ShortNames;
use super::overview::{self, Overview, Row, Table};
use crate::terminal::{BOLD, DIM, LITERAL, Screen};
use crate::wording;

const KERNEL_LIMIT: usize = 48;
const HEADINGS: [&str; 6] = ["Count", "Status", "Class", "Kernel", "Owner", "Example"];

/// Escaped text, and its style.
type Cell = (Style, String);

pub fn render(batch: &Batch, colour: bool) -> String {
    let overview = Overview::new(batch);
    let mut screen = Screen { text: String::new(), colour };
    screen.text += &format!("{}\n", screen.paint(BOLD, &overview.headline));
    screen.text.extend(overview.comparison.iter().map(|line| format!("{line}\n")));
    screen.text.extend(overview.emulation.iter().map(|line| text::escape(line) + "\n"));
    let folder = common_folder(batch).filter(|_| !overview.tables.is_empty());
    if let Some(folder) = folder {
        screen.text += &format!("{}\n", screen.paint(DIM, &format!("In {}", folder.display())));
    }
    screen.list(overview::WARNINGS, &wording::limited(batch.warnings.iter().cloned()));
    let names = overview.short_names(KERNEL_LIMIT);
    for table in &overview.tables {
        screen.section(table.title, "", lines(table, folder, &names, &screen));
    }
    screen.list(overview::BY_LOCATION, &overview.location_lines());
    for list in &overview.lists {
        screen.list(list.title, &list.lines(str::to_owned, str::to_owned));
    }
    screen.text
}

/// The folder that holds every archive. Leaving it out keeps the tables narrow.
fn common_folder(batch: &Batch) -> Option<&Path> {
    let mut paths = batch.findings.iter().map(|entry| Path::new(&entry.archive));
    let first = paths.next()?.parent()?;
    let narrow =
        |folder, path: &Path| Path::ancestors(folder).find(|above| path.starts_with(above));
    paths.try_fold(first, narrow).filter(|folder| folder.parent().is_some())
}

fn lines(table: &Table, folder: Option<&Path>, names: &ShortNames, screen: &Screen) -> Vec<String> {
    let rows: Vec<_> = table.rows.iter().map(|row| cells(row, folder, names)).collect();
    let mut aligned = align(&rows, screen).into_iter();
    let mut lines = Vec::from_iter(table.caveat.map(str::to_owned));
    lines.extend(aligned.next());
    for (line, row) in aligned.zip(&table.rows) {
        lines.push(line);
        // With no kernel, the class alone says too little.
        let summary = row.summary().filter(|_| row.kernel().is_none());
        let details = row.details().into_iter().map(|(label, words)| format!("{label}: {words}"));
        let remarks = summary.map(str::to_owned).into_iter().chain(details);
        lines.extend(remarks.map(|remark| format!("       {}", screen.paint(DIM, &remark))));
    }
    lines
}

/// The headings, and a line for each row. A column with nothing in it is left out.
fn align(rows: &[[Cell; HEADINGS.len()]], screen: &Screen) -> Vec<String> {
    let headings = HEADINGS.map(|heading| (DIM, heading.to_owned()));
    let all = || [&headings].into_iter().chain(rows);
    let is_used = |column: &usize| rows.iter().any(|row| !row[*column].1.is_empty());
    let columns: Vec<_> = (0..HEADINGS.len()).filter(is_used).collect();
    let count_width = all().map(|[(_, count), ..]| count.len()).max().unwrap_or(0);
    let mut writer = TabWriter::new(Vec::new());
    for row in all() {
        let cells = columns.iter().map(|&column| screen.paint(row[column].0, &row[column].1));
        // Only the count is aligned to the right.
        let indent = " ".repeat(count_width - row[0].1.len());
        // Writing to memory cannot fail.
        let _ = writeln!(writer, "{indent}{}", cells.collect::<Vec<_>>().join("\t"));
    }
    let text = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&text).lines().map(|line| line.trim_end().to_owned()).collect()
}

fn cells(row: &Row, folder: Option<&Path>, names: &ShortNames) -> [Cell; HEADINGS.len()] {
    let is_new = row.group.status == Some(GroupStatus::New);
    let example = Path::new(&row.group.example);
    let example = folder.and_then(|folder| example.strip_prefix(folder).ok()).unwrap_or(example);
    let plain = Style::new();
    [
        (BOLD, row.archives.len().to_string()),
        (
            if is_new { AnsiColor::Red.on_default().bold() } else { plain },
            row.status().unwrap_or_default(),
        ),
        (plain, row.group.fault_class.to_string()),
        (LITERAL, names.of(row.kernel().unwrap_or_default()).to_owned()),
        (plain, row.group.owner.to_string()),
        (plain, example.display().to_string()),
    ]
    .map(|(style, words)| (style, text::escape(&words)))
}
