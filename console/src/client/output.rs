//! Prints tables, and the other parts that several commands' output shares.

use std::io::{self, Write};

use super::terminal;

pub fn write_json(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(out, "{}", terminal::line(&serde_json::json!(value).to_string()))
}

pub fn write_unreachable(out: &mut dyn Write, nodes: &[String]) -> io::Result<()> {
    if nodes.is_empty() {
        return Ok(());
    }
    writeln!(out, "no answer from {}", terminal::line(&nodes.join(", ")))
}

/// Commas separate the `titles`. The first `words` columns align left, and the figures right.
pub fn write_table<const N: usize>(
    out: &mut dyn Write,
    (titles, words): (&str, usize),
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let head: [&str; N] = Vec::from_iter(titles.split(',')).try_into().expect("a title a column");
    let rows = rows.map(|row| row.map(|cell| terminal::line(&cell)));
    let rows = Vec::from_iter([head.map(String::from)].into_iter().chain(rows));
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
