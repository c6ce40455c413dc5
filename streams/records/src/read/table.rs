//! Turns CSV into JSON objects: one pass to check the rows and type the columns, one to convert.

use roost_text::strip_bom;

use super::cell::is_digits;
use super::column::{self, ColumnStats, Kind};
use super::header::Header;
use super::rows::Rows;
use super::{Fault, MAX_COLUMNS, Places, Records};

/// An unnamed index with more holds ids or times, which must not be dropped.
const MAX_ROW_DIGITS: usize = 9;

pub(super) fn records(text: &str, separator: u8, max_bytes: usize) -> Result<Records, Fault> {
    let Some(header) = Header::find(text, separator)? else { return Ok(Records::default()) };
    if header.headings.len() > MAX_COLUMNS {
        return Err(Fault::at(header.line, format!("there are more than {MAX_COLUMNS} columns")));
    }
    let mut rows = header.rows()?;
    let names = rows.cells.clone();
    let repeats_header =
        |rows: &Rows<'_>| rows.cells.iter().zip(&names).all(|(cell, name)| strip_bom(cell) == name);
    let mut all_stats = Vec::from_iter(header.headings.iter().map(ColumnStats::new));
    while rows.advance()? {
        check_width(&header, &rows, names.len())?;
        if !repeats_header(&rows) {
            all_stats
                .iter_mut()
                .zip(&rows.cells)
                .for_each(|(stats, cell)| stats.add(rows.line, cell));
        }
    }
    let kinds = column::kinds(&header, &all_stats)?;
    // Joined files repeat their header. Among nothing but text, such a row may be a record.
    let skips_repeats = kinds.iter().any(|&kind| kind != Kind::Text);
    let key =
        |name: &str| (!name.is_empty()).then(|| format!("{}:", serde_json::Value::from(name)));
    let keys: Vec<_> = header.headings.iter().map(|heading| key(&heading.name)).collect();

    let (mut json, mut spans, mut lines) = (String::new(), Vec::new(), Vec::new());
    let mut rows = header.rows()?;
    while rows.advance()? {
        if skips_repeats && repeats_header(&rows) {
            continue;
        }
        let start = json.len();
        for ((key, kind), cell) in keys.iter().zip(&kinds).zip(&rows.cells) {
            let Some(key) = key else { continue };
            json.push(if json.len() == start { '{' } else { ',' });
            json.push_str(key);
            kind.push_json(if header.is_padded { cell.trim() } else { cell }, &mut json);
        }
        json.push('}');
        if json.len() > max_bytes {
            return Err(Fault::too_large(max_bytes));
        }
        spans.push(start..json.len());
        lines.push(rows.line);
    }
    let named =
        header.headings.iter().zip(&all_stats).filter(|(heading, _)| !heading.name.is_empty());
    let columns = named.map(|(heading, stats)| stats.column(heading)).collect();
    Ok(Records { text: json, spans, places: Places::Lines(lines), columns })
}

/// Every name needs a cell, and every value a name, but for the row numbers that pandas and R
/// write first.
fn check_width(header: &Header<'_>, rows: &Rows<'_>, header_width: usize) -> Result<(), Fault> {
    let (width, wanted, header_line) = (rows.cells.len(), header.headings.len(), header.line);
    let has_name =
        |index: usize| header.headings.get(index).is_some_and(|heading| !heading.name.is_empty());
    let is_row_number = |index, cell: &str| {
        let cell = cell.trim();
        let is_count = cell.len() <= MAX_ROW_DIGITS && (cell == "0" || !cell.starts_with('0'));
        index == 0 && wanted > 0 && is_digits(cell) && is_count
    };
    let unnamed =
        rows.cells.iter().enumerate().filter(|&(index, _)| !has_name(index)).find(
            |&(index, cell)| !strip_bom(cell).trim().is_empty() && !is_row_number(index, cell),
        );
    let fix = match unnamed {
        Some((index, _)) if index < header_width => {
            let cause = format!(
                "column {} has no name, but has a value on line {}: name it, or remove this row if \
                 it is a title",
                index + 1,
                rows.line
            );
            return Err(Fault::at(header_line, cause));
        }
        Some(_) => format!(
            "put quotes round a cell that contains {:?}, or remove line {header_line} if it is a title",
            char::from(header.separator)
        ),
        None if width < wanted => {
            "add the missing cells, or remove this row if it is a note".into()
        }
        None => return Ok(()),
    };
    let plural = if width == 1 { "" } else { "s" };
    let cause = format!(
        "this row has {width} cell{plural}, but the header on line {header_line} has {wanted}: {fix}"
    );
    Err(Fault::at(rows.line, cause))
}
