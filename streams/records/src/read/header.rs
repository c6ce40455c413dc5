//! Finds a table's separator and its header.

use std::collections::HashSet;

use super::Fault;
use super::cell::CellFormat;
use super::rows::Rows;

/// The separators that are tried. On a tie the later wins, as it is less likely to occur in text.
pub(crate) const SEPARATORS: [u8; 4] = *b"|,;\t";
/// Ends the name of a column whose cells are text, whatever they look like.
pub(crate) const TEXT_SUFFIX: &str = ":text";
/// Ends the name of a column whose numbers may be rounded to a float.
pub(crate) const NUMBER_SUFFIX: &str = ":number";
const SAMPLE_ROWS: usize = 50;
const MAX_TITLE_ROWS: usize = 10;

#[derive(Clone, Debug)]
pub(crate) struct Heading {
    /// The field's name, which is empty for a column that holds no field.
    pub name: String,
    pub is_text: bool,
    pub may_round: bool,
}

pub(crate) struct Header<'a> {
    pub separator: u8,
    /// The headings, up to the last that has a name.
    pub headings: Vec<Heading>,
    pub line: u64,
    /// Whether the names have spaces round them, as the cells then will.
    pub is_padded: bool,
    /// The table's text, from the header row on.
    text: &'a str,
}

impl<'a> Header<'a> {
    /// Finds the header, if the text has rows. `usual` is the separator that the file's name implies.
    pub fn find(text: &'a str, usual: u8) -> Result<Option<Self>, Fault> {
        let (separator, text) =
            declared_separator(text).unwrap_or_else(|| (guess_separator(text, usual), text));
        let mut rows = Rows::new(text, separator, 1);
        for _ in 0..title_rows(text, separator)? {
            rows.advance()?;
        }
        if !rows.advance()? {
            return Ok(None);
        }
        let mut headings: Vec<_> = rows.cells.iter().map(Heading::parse).collect();
        while headings.pop_if(|heading| heading.name.is_empty()).is_some() {}
        let mut seen = HashSet::new();
        let mut names = headings.iter().map(|heading| &heading.name);
        if let Some(name) = names.find(|name| !name.is_empty() && !seen.insert(*name)) {
            let cause = format!("two columns are named {name:?}: rename one");
            return Err(Fault::at(rows.line, cause));
        }
        let is_padded = rows.cells.iter().any(|cell| cell.trim() != cell);
        let (line, text) = (rows.line, &text[rows.offset..]);
        Ok(Some(Self { separator, headings, line, is_padded, text }))
    }

    /// The rows, with the header as the current one.
    pub(super) fn rows(&self) -> Result<Rows<'a>, Fault> {
        let mut rows = Rows::new(self.text, self.separator, self.line);
        rows.advance()?;
        Ok(rows)
    }

    /// Whether a number added to this table should have a decimal comma.
    pub fn wants_decimal_comma(&self) -> bool {
        let mut rows = Rows::new(self.text, self.separator, self.line);
        while self.separator == b';' && rows.advance().unwrap_or(false) {
            if rows.filled().any(|cell| CellFormat::of(cell) == CellFormat::Point) {
                return false;
            }
        }
        self.separator == b';'
    }
}

impl Heading {
    /// Whether the column names things, so that `1.10` is not `1.1`.
    pub fn is_id(&self) -> bool {
        matches!(self.name.as_str(), "user" | "id")
    }

    pub fn parse(cell: &str) -> Self {
        let before = |suffix| cell.trim().strip_suffix(suffix).filter(|name| !name.is_empty());
        let (text, number) = (before(TEXT_SUFFIX), before(NUMBER_SUFFIX));
        let name = text.or(number).unwrap_or(cell).trim();
        // An event's time counts in whole milliseconds.
        let may_round = number.is_some() || name == "ts";
        Self { name: name.into(), is_text: text.is_some(), may_round }
    }
}

/// A first line such as `sep=;`, and the text from its end.
fn declared_separator(text: &str) -> Option<(u8, &str)> {
    let (line, rest) = text.split_at(text.find(['\r', '\n'])?);
    match line.trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, padding @ ..]
            if separator.is_ascii() && padding.iter().all(|byte| byte == separator) =>
        {
            Some((*separator, rest))
        }
        _ => None,
    }
}

/// The separator that occurs in the most of the first rows, and most evenly.
fn guess_separator(text: &str, usual: u8) -> u8 {
    let sample = count_separators(text);
    let candidates = SEPARATORS.into_iter().enumerate().filter_map(|(index, separator)| {
        let counts: Vec<_> = sample.iter().map(|row| row[index]).collect();
        let first = counts.iter().position(|&count| count > 0)?;
        let present: Vec<_> = counts.iter().filter(|&&count| count > 0).collect();
        // Absent from the first row and from a later one, it is only text in a single column.
        if separator != usual && first > 0 && present.len() < counts.len() - first {
            return None;
        }
        let alike = |count| present.iter().filter(|&other| other == count).count();
        Some(((present.len(), present.iter().map(alike).max()), separator))
    });
    candidates.max_by_key(|&(fit, _)| fit).map_or(usual, |(_, separator)| separator)
}

/// How often each separator occurs outside quotes, in each of the first rows that are not blank.
fn count_separators(text: &str) -> Vec<[usize; SEPARATORS.len()]> {
    let mut sample = Vec::new();
    let mut counts = [0; SEPARATORS.len()];
    let (mut is_quoted, mut may_open, mut is_blank) = (false, true, true);
    for byte in text.bytes().chain([b'\n']) {
        match (byte, SEPARATORS.iter().position(|&separator| separator == byte)) {
            (b'"', _) if is_quoted || may_open => (is_quoted, may_open) = (!is_quoted, true),
            _ if is_quoted => is_blank = false,
            (b'\r' | b'\n', _) => {
                sample.extend((!is_blank).then_some(counts));
                if sample.len() == SAMPLE_ROWS {
                    break;
                }
                (counts, may_open, is_blank) = (Default::default(), true, true);
            }
            (_, Some(index)) => (counts[index], may_open) = (counts[index] + 1, true),
            (b' ', _) => {}
            _ => (may_open, is_blank) = (false, false),
        }
    }
    sample
}

/// How many rows of a single cell stand above a header. Where the first of them might itself be
/// the header, none: the rows that do not fit it then get a message.
fn title_rows(text: &str, separator: u8) -> Result<usize, Fault> {
    let mut rows = Rows::new(text, separator, 1);
    let (mut titles, mut line_below, mut is_comment) = (0, 1, false);
    while titles <= MAX_TITLE_ROWS && rows.advance()? {
        let width = rows.filled().count();
        if width > 1 {
            let is_set_apart = is_comment || rows.line > line_below;
            let has_names = rows.filled().all(|cell| !CellFormat::of(cell).is_value());
            return Ok(if has_names && (width > 2 || is_set_apart) { titles } else { 0 });
        }
        is_comment = rows.filled().any(|cell| cell.starts_with('#'));
        (titles, line_below) = (titles + 1, rows.line + 1);
    }
    Ok(0)
}
