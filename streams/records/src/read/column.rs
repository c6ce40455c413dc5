//! Gives each column of a table one type, from all of its cells.

use super::Fault;
use super::cell::{CellFormat, integer_id, with_decimal_point};
use super::header::{Header, Heading, NUMBER_SUFFIX, TEXT_SUFFIX};
use crate::format::Temporal;

const MAX_QUOTED_CHARACTERS: usize = 40;
/// With more cells of text than this, a column is meant as text.
const MAX_STRAY_CELLS: usize = 3;
const MAX_QUANTITY_DIGITS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Text,
    Boolean,
    /// Ids that are all integers.
    Integer,
    /// `decimal_comma` says that `1.234` is a whole number.
    Number {
        decimal_comma: bool,
    },
}

impl Kind {
    pub fn push_json(self, cell: &str, json: &mut String) {
        let trimmed = cell.trim();
        if let Self::Integer = self
            && let Some(digits) = integer_id(trimmed)
        {
            return json.push_str(&digits);
        }
        let Self::Text = self else {
            let decimal_comma = self == Self::Number { decimal_comma: true };
            return match CellFormat::of_rounded(trimmed) {
                CellFormat::Empty | CellFormat::Placeholder => json.push_str("null"),
                CellFormat::Boolean => json.push_str(&trimmed.to_ascii_lowercase()),
                CellFormat::Whole | CellFormat::Point => json.push_str(trimmed),
                CellFormat::PointOrThousands if !decimal_comma => json.push_str(trimmed),
                _ => json.push_str(&with_decimal_point(trimmed)),
            };
        };
        if cell.is_empty() {
            json.push_str("null");
        } else if cell.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
            json.push_str(&serde_json::Value::from(cell).to_string());
        } else {
            json.extend(["\"", cell, "\""]);
        }
    }
}

/// A named column of a table.
#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// The line and text of a cell that makes it text, where the others are numbers.
    stray_cell: Option<(u64, String)>,
    pub(crate) temporal: Option<Temporal>,
}

impl Column {
    pub(super) fn new(name: &str, temporal: Option<Temporal>) -> Self {
        Self { name: name.into(), stray_cell: None, temporal }
    }

    /// A warning, if one cell has made it text. It quotes the file.
    pub fn warning(&self, file: &str) -> Option<String> {
        let (Self { name, .. }, (line, cell)) = (self, self.stray_cell.as_ref()?);
        let fix = match CellFormat::of(cell) {
            CellFormat::Long => format!(
                "no number holds so many digits; to round them, name it \"{name}{NUMBER_SUFFIX}\""
            ),
            _ => "correct or empty the cell".into(),
        };
        let cell = String::from_iter(cell.chars().take(MAX_QUOTED_CHARACTERS));
        Some(format!(
            "{file}, line {line}: \"{cell}\" makes the whole column `{name}` text: {fix}; if the \
             column is text, name it \"{name}{TEXT_SUFFIX}\""
        ))
    }
}

#[derive(Default)]
pub(super) struct ColumnStats {
    /// The line and text of the column's first cell of each format.
    firsts: [Option<(u64, String)>; CellFormat::COUNT],
    texts: usize,
    numbers: usize,
    is_id: bool,
    may_round: bool,
}

impl ColumnStats {
    pub fn new(heading: &Heading) -> Self {
        Self { is_id: heading.is_id(), may_round: heading.may_round, ..Self::default() }
    }

    pub fn add(&mut self, line: u64, cell: &str) {
        use CellFormat::*;
        if self.texts <= MAX_STRAY_CELLS {
            let cell = cell.trim();
            let format = match (self.is_id, self.may_round) {
                (true, _) => CellFormat::of_id(cell),
                (_, true) => CellFormat::of_rounded(cell),
                _ => CellFormat::of(cell),
            };
            self.texts += usize::from(format == Text);
            self.numbers += usize::from(matches!(format, Whole | Point | PointOrThousands | Comma));
            self.firsts[format as usize].get_or_insert_with(|| (line, cell.into()));
        }
    }

    pub fn column(&self, heading: &Heading) -> Column {
        let is_stray = !heading.is_text && self.texts <= MAX_STRAY_CELLS.min(self.numbers);
        // Among ids, long ones are no surprise. A quantity has few digits before its point.
        let is_quantity = |(_, cell): &&(u64, String)| {
            self.numbers > 0 || cell.find(['.', ',']).is_some_and(|at| at <= MAX_QUANTITY_DIGITS)
        };
        let long = self.first_of(&[CellFormat::Long]).filter(|_| !self.is_id).filter(is_quantity);
        let stray_cell = self.first_of(&[CellFormat::Text]).or(long).filter(|_| is_stray).cloned();
        Column { name: heading.name.clone(), stray_cell, temporal: None }
    }

    fn has(&self, format: CellFormat) -> bool {
        self.firsts[format as usize].is_some()
    }

    fn first_of(&self, formats: &[CellFormat]) -> Option<&(u64, String)> {
        formats.iter().filter_map(|&format| self.firsts[format as usize].as_ref()).min()
    }

    /// The type, with the meaning of points and commas still open.
    fn rough_kind(&self, heading: &Heading) -> Kind {
        use CellFormat::*;
        let has_comma = self.first_of(&[Comma, CommaOrThousands, CommaThousands]).is_some();
        let has_number = has_comma || self.first_of(&[Whole, Point, PointOrThousands]).is_some();
        let is_irregular = self.has(Grouped) || self.has(Decorated);
        let is_text =
            heading.is_text || self.has(Text) || self.has(Long) || (is_irregular && !has_number);
        match (is_text, self.has(Boolean), has_number) {
            (false, true, false) => Kind::Boolean,
            (false, false, true) => Kind::Number { decimal_comma: false },
            _ => Kind::Text,
        }
    }

    /// A cell of this column of numbers that could be read in two ways.
    fn first_ambiguous(
        &self,
        semicolons: bool,
        table_has_only_points: bool,
    ) -> Option<&(u64, String)> {
        use CellFormat::*;
        let irregular: &[_] = if self.has(Comma) { &[Decorated] } else { &[Decorated, Grouped] };
        let by_separator = self.first_of(match (semicolons, self.has(Comma), self.has(Point)) {
            (false, ..) => &[Comma, CommaOrThousands, CommaThousands],
            (true, true, true) => &[PointOrThousands, CommaOrThousands, CommaThousands],
            (true, true, false) => &[CommaThousands],
            (true, false, points) if points || table_has_only_points => {
                &[CommaOrThousands, CommaThousands]
            }
            (true, false, _) => &[PointOrThousands, CommaThousands],
        });
        by_separator.or(self.first_of(irregular))
    }
}

pub(super) fn kinds(header: &Header<'_>, all_stats: &[ColumnStats]) -> Result<Vec<Kind>, Fault> {
    let columns = || header.headings.iter().zip(all_stats);
    let is_number =
        |heading, stats: &ColumnStats| matches!(stats.rough_kind(heading), Kind::Number { .. });
    let table_has =
        |format| columns().any(|(heading, stats)| is_number(heading, stats) && stats.has(format));
    let only_points = table_has(CellFormat::Point) && !table_has(CellFormat::Comma);
    let kinds = columns().map(|(heading, stats)| {
        if let Some((line, cell)) = stats.first_of(&[CellFormat::Rounded])
            && !(heading.is_text || stats.has(CellFormat::Text))
        {
            return Err(Fault::at(*line, rounded(&heading.name, cell)));
        }
        if !is_number(heading, stats) {
            return Ok(stats.rough_kind(heading));
        }
        match stats.first_ambiguous(header.separator == b';', only_points) {
            None if stats.is_id => Ok(Kind::Integer),
            None => Ok(Kind::Number { decimal_comma: stats.has(CellFormat::Comma) }),
            Some((line, cell)) => Err(Fault::at(*line, ambiguous(&heading.name, cell))),
        }
    });
    kinds.collect()
}

fn rounded(name: &str, cell: &str) -> String {
    format!(
        "{cell} in the column {name:?} is an id that has lost digits: export the column as text; \
         if the id is meant so, name the column \"{name}{TEXT_SUFFIX}\""
    )
}

fn ambiguous(name: &str, cell: &str) -> String {
    let (whole, decimal) = (cell.replace([',', '.'], ""), cell.replace(',', "."));
    let fix = match CellFormat::of(cell) {
        CellFormat::PointOrThousands | CellFormat::CommaOrThousands => {
            format!("write {whole} or {decimal}0")
        }
        CellFormat::CommaThousands => format!("write {}", cell.replace(',', "")),
        CellFormat::Comma => {
            format!("write {}, or separate the cells with semicolons", with_decimal_point(cell))
        }
        _ => "write it like -1234.5".into(),
    };
    format!(
        "{cell} in the column {name:?} is ambiguous as a number: {fix}; if it is text, name the \
         column \"{name}{TEXT_SUFFIX}\""
    )
}
