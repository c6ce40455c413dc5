//! What a file's name says about its content.

use std::path::Path;

use jiff::civil::{Date, date};

pub(crate) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
pub(crate) const PARQUET_MAGIC: [u8; 4] = *b"PAR1";

/// Parquet counts dates in days from this one.
pub(crate) const EPOCH: Date = date(1970, 1, 1);
pub(crate) const DAY_MS: i64 = 86_400_000;

/// Starts a line whose record is an array. Without it, a JSON Lines file of that one line would
/// be taken for a JSON array of records.
pub(crate) const ARRAY_LINE_INDENT: char = '\t';

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    Lines,
    Array,
    Table { separator: u8 },
    Parquet,
}

/// The types of a Parquet column that its values lose as JSON.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Temporal {
    Date,
    Timestamp { is_utc: bool },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub shape: Shape,
    pub gzip: bool,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let inner = name.strip_suffix(".gz");
        let shape = match inner.unwrap_or(&name).rsplit_once('.') {
            Some((_, "csv")) => Shape::Table { separator: b',' },
            Some((_, "tsv")) => Shape::Table { separator: b'\t' },
            Some((_, "json")) => Shape::Array,
            Some((_, "parquet")) => Shape::Parquet,
            _ => Shape::Lines,
        };
        Self { shape, gzip: inner.is_some() }
    }
}
