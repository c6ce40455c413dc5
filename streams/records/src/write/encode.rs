//! One record as a line of JSON or a row of a table.

use std::collections::HashMap;
use std::io::{self, ErrorKind};

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::format::{ARRAY_LINE_INDENT, Shape};
use crate::read::cell::CellFormat;
use crate::read::header::{Header, Heading, NUMBER_SUFFIX, SEPARATORS, TEXT_SUFFIX};

/// Adds `json` without a line end, or nothing if it is not JSON.
pub(super) fn push_json(json: &str, out: &mut Vec<u8>) -> io::Result<()> {
    let json = serde_json::from_str::<&RawValue>(json).map_err(not_json)?.get();
    if json.starts_with('[') {
        out.push(ARRAY_LINE_INDENT as u8);
    }
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        None => out.extend_from_slice(json.as_bytes()),
        // Valid JSON breaks lines only between tokens.
        Some(_) => out.extend(json.split(['\n', '\r']).flat_map(|line| line.trim_ascii().bytes())),
    }
    Ok(())
}

pub(super) struct Table {
    separator: u8,
    decimal_comma: bool,
    /// The headings are empty until a header or the first record gives them.
    headings: Vec<Heading>,
}

impl Table {
    /// Returns an empty table, or `None` for a JSON format.
    pub fn new(shape: Shape) -> Option<Self> {
        let Shape::Table { separator } = shape else { return None };
        Some(Self { separator, decimal_comma: false, headings: Vec::new() })
    }

    pub fn continuing(header: Header<'_>) -> Self {
        let decimal_comma = header.wants_decimal_comma();
        Self { separator: header.separator, decimal_comma, headings: header.headings }
    }

    pub fn push_header(&self, out: &mut Vec<u8>) {
        let suffix = |heading: &Heading| if heading.is_text { TEXT_SUFFIX } else { "" };
        self.push_cells(
            self.headings.iter().map(|heading| heading.name.clone() + suffix(heading)),
            out,
        );
    }

    /// Adds a row with its line end. A record that does not fit changes nothing.
    pub fn push_row(&mut self, json: &str, out: &mut Vec<u8>) -> io::Result<()> {
        if !json.trim_start().starts_with('{') {
            return Err(bad_record("only an object can be a row of a table".into()));
        }
        let mut fields: HashMap<String, &RawValue> =
            serde_json::from_str(json).map_err(not_json)?;
        let first_headings = self.headings.is_empty().then(|| headings_of(json)).transpose()?;
        let headings = first_headings.as_ref().unwrap_or(&self.headings);
        let cells = headings.iter().map(|heading| {
            let value = if heading.name.is_empty() { None } else { fields.remove(&heading.name) };
            value.map_or(Ok(String::new()), |value| self.cell(value.get()))
        });
        let cells = cells.collect::<io::Result<Vec<_>>>()?;
        if let Some(name) = fields.keys().min() {
            return Err(bad_record(format!(
                "the field {name:?} is not one of the table's columns"
            )));
        }
        if let Some(headings) = first_headings {
            self.headings = headings;
        }
        self.push_cells(cells.into_iter(), out);
        Ok(())
    }

    fn cell(&self, json: &str) -> io::Result<String> {
        Ok(match json.as_bytes().first() {
            Some(b'n') => String::new(),
            Some(b'"') => serde_json::from_str(json).map_err(not_json)?,
            Some(b'-' | b'0'..=b'9') if self.separator == b';' => {
                // A fourth decimal shows that the mark does not stand between thousands.
                let zero =
                    if CellFormat::of(json) == CellFormat::PointOrThousands { "0" } else { "" };
                json.replace('.', if self.decimal_comma { "," } else { "." }) + zero
            }
            _ => json.into(),
        })
    }

    fn push_cells(&self, cells: impl Iterator<Item = String>, out: &mut Vec<u8>) {
        // Readers guess the separator, so every candidate is quoted and not only this table's.
        let is_special = |byte| {
            SEPARATORS.contains(&byte) || byte == self.separator || b"\"\r\n".contains(&byte)
        };
        for (index, cell) in cells.enumerate() {
            out.extend((index > 0).then_some(self.separator));
            match cell.bytes().any(is_special) {
                true => out.extend(format!("\"{}\"", cell.replace('"', "\"\"")).bytes()),
                false => out.extend(cell.bytes()),
            }
        }
        out.push(b'\n');
    }
}

fn headings_of(json: &str) -> io::Result<Vec<Heading>> {
    let fields: Map<String, Value> = serde_json::from_str(json).map_err(not_json)?;
    if fields.is_empty() {
        return Err(bad_record("a table's first record needs a field to name a column".into()));
    }
    let headings = fields.into_iter().map(|(name, value)| {
        if name.is_empty() || name.trim() != name {
            return Err(bad_record(format!(
                "{name:?} cannot name a column: it is empty or padded"
            )));
        }
        // A reader would stop at `1,5` as an ambiguous number.
        let is_ambiguous =
            value.as_str().is_some_and(|text| CellFormat::of(text.trim()).has_comma());
        let has_suffix = name.ends_with(TEXT_SUFFIX) || name.ends_with(NUMBER_SUFFIX);
        Ok(Heading { is_text: is_ambiguous || has_suffix, may_round: false, name })
    });
    headings.collect()
}

fn not_json(error: serde_json::Error) -> io::Error {
    bad_record(format!("the record is not valid JSON: {error}"))
}

pub(super) fn bad_record(cause: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}
