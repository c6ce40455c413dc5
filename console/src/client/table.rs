//! Columns that line up.

use std::io::{self, Write};

/// The columns after the first `words` hold figures, and are aligned to the right.
pub fn write_table<const N: usize>(
    out: &mut dyn Write,
    (titles, words): ([&str; N], usize),
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = Vec::from_iter([titles.map(String::from)].into_iter().chain(rows));
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    for row in &rows {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if column < words { format!("{cell:width$}") } else { format!("{cell:>width$}") }
        });
        writeln!(out, "{}", Vec::from_iter(cells).join("  "))?;
    }
    Ok(())
}
