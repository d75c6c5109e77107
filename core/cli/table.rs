//! Aligns rows of text in columns.

use std::io::Write;

use hrr_pipe_sdk::text;
use tabwriter::TabWriter;

/// A line for each row, with its cells escaped. A cell of more than `max_width` characters pushes
/// its own row out, and no other.
pub fn align(rows: &[Vec<String>], max_width: usize) -> String {
    // Escaped text has no private-use character, so this can hold the place of a long cell.
    let placeholder = "\u{e000}".repeat(max_width);
    let (mut long_cells, mut writer) = (Vec::new(), TabWriter::new(Vec::new()).minwidth(0));
    for row in rows {
        let mut cells: Vec<_> = row.iter().map(|cell| text::escape(cell)).collect();
        for cell in cells.iter_mut().filter(|cell| cell.chars().count() > max_width) {
            long_cells.push(std::mem::replace(cell, placeholder.clone()));
        }
        // Writing to memory cannot fail.
        let _ = writeln!(writer, "{}", cells.join("\t"));
    }
    let aligned = writer.into_inner().unwrap_or_default();
    let (aligned, mut long_cells) = (String::from_utf8_lossy(&aligned), long_cells.into_iter());
    let restore = |part: &str| part.to_owned() + &long_cells.next().unwrap_or_default();
    let whole: String = aligned.split(&placeholder).map(restore).collect();
    whole.lines().map(|line| line.trim_end().to_owned() + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_cell_pushes_out_only_its_own_row() {
        let rows = [["a", "b", "c"], ["long cell", "\t", ""], ["ab", "b", "last one"]];
        let rows = rows.map(|row| row.map(String::from).to_vec());
        assert_eq!(align(&rows, 4), "a     b     c\nlong cell  \\x09\nab    b     last one\n");
    }
}
