//! What a file's name says about its content.

use std::path::Path;

pub(crate) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Starts a line whose record is an array. Without it, a JSON Lines file of that one line would
/// be taken for a JSON array of records.
pub(crate) const ARRAY_LINE_INDENT: char = '\t';

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    Lines,
    Array,
    Table { separator: u8 },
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
            _ => Shape::Lines,
        };
        Self { shape, gzip: inner.is_some() }
    }
}
