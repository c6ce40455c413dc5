//! From a file's bytes to its records.

pub(crate) mod cell;
mod column;
mod file;
pub(crate) mod header;
mod json;
mod parquet;
mod rows;
mod table;

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use roost_text::{MALFORMED, line_ends};

pub use self::column::Column;
pub use self::file::{Chunks, RecordFile, json_text};
use self::parquet::Batches;
use crate::format::{Format, GZIP_MAGIC, PARQUET_MAGIC, Shape};

/// The most columns, as in a spreadsheet. It bounds the memory of what is kept for each.
pub(crate) const MAX_COLUMNS: usize = 16_384;

/// Every record of a file as JSON text, in one buffer.
#[derive(Default)]
pub struct Records {
    text: String,
    spans: Vec<Range<usize>>,
    places: Places,
    columns: Vec<Column>,
}

/// Where the records are in their file. `before` counts what earlier chunks have had.
enum Places {
    /// The text is the file's own.
    InText {
        before: u64,
    },
    Lines(Vec<u64>),
    Rows {
        before: u64,
    },
}

impl Default for Places {
    fn default() -> Self {
        Self::InText { before: 0 }
    }
}

/// Where a record begins, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    Row(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Row(row) => write!(formatter, "row {row}"),
        }
    }
}

impl Records {
    /// `name` is for messages, and gives the format by its extension. `max_bytes` bounds the text
    /// after inflation, and the JSON that a table becomes.
    ///
    /// The lines of JSON Lines are not parsed: the caller finds the bad ones.
    pub fn parse(name: &str, bytes: Vec<u8>, max_bytes: usize) -> Result<Self, ReadError> {
        Self::of_bytes(name, bytes, max_bytes).map_err(|fault| fault.in_file(name))
    }

    /// Reads a file or a pipe to its end, or the Parquet files of a folder.
    pub fn read(path: &Path, max_bytes: usize) -> Result<Self, ReadError> {
        let name = path.to_string_lossy();
        let read = || {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            if metadata.is_dir() {
                return Batches::of_folder(path, max_bytes)?.read_all();
            }
            let expected = usize::try_from(metadata.len()).unwrap_or(usize::MAX);
            Self::of_bytes(&name, read_just_past(file, max_bytes, expected)?, max_bytes)
        };
        read().map_err(|fault| fault.in_file(&name))
    }

    fn of_bytes(name: &str, bytes: Vec<u8>, max_bytes: usize) -> Result<Self, Fault> {
        let bytes = inflate(bytes, max_bytes)?;
        let is_parquet = bytes.starts_with(&PARQUET_MAGIC);
        match Format::of(name.as_ref()).shape {
            // A table's first name may start as Parquet does.
            shape if is_parquet && (shape == Shape::Parquet || bytes.ends_with(&PARQUET_MAGIC)) => {
                Batches::of_file(bytes::Bytes::from(bytes), max_bytes)?.read_all()
            }
            Shape::Parquet => Err(Fault::whole_file(
                "this is not Parquet: if it is JSON or CSV, name it .jsonl or .csv".into(),
            )),
            Shape::Table { separator } => table::records(&decode(bytes)?, separator, max_bytes),
            Shape::Lines | Shape::Array => {
                let text = json::mended(decode(bytes)?);
                Ok(Self { spans: json::spans(&text)?, text, ..Self::default() })
            }
        }
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// One record, without the space around it. It may span lines.
    #[inline]
    pub fn json(&self, index: usize) -> &str {
        &self.text[self.spans[index].clone()]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len()).map(|index| self.json(index))
    }

    /// Where a record began. It may scan the file, so call it only for messages.
    pub fn place(&self, index: usize) -> Place {
        match &self.places {
            Places::InText { before } => {
                Place::Line(before + line_at(self.text.as_bytes(), self.spans[index].start))
            }
            Places::Lines(lines) => Place::Line(lines[index]),
            Places::Rows { before } => Place::Row(before + index as u64 + 1),
        }
    }

    /// Returns the table's columns, or none if the file is not a table.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The size of the buffer that holds the records.
    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }
}

/// Leaves out the records, which must stay out of logs.
impl fmt::Debug for Records {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Records").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// Why a file cannot be read. The message may quote a name or a number from it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{name}{}: {}", .fault.line.map(|line| format!(", line {line}")).unwrap_or_default(), .fault.cause)]
pub struct ReadError {
    name: String,
    fault: Fault,
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    line: Option<u64>,
    cause: String,
}

impl Fault {
    fn at(line: u64, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    fn whole_file(cause: String) -> Self {
        Self { line: None, cause }
    }

    fn too_large(max_bytes: usize) -> Self {
        Self::whole_file(format!("the records take more than the limit of {max_bytes} bytes"))
    }

    pub fn in_file(self, name: &str) -> ReadError {
        ReadError { name: name.into(), fault: self }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::whole_file(error.to_string())
    }
}

/// Stops one byte past `max_bytes`, which shows that there is too much.
fn read_just_past(source: impl Read, max_bytes: usize, expected: usize) -> io::Result<Vec<u8>> {
    let limit = max_bytes.saturating_add(1);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected.min(limit))?;
    source.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn inflate(mut bytes: Vec<u8>, max_bytes: usize) -> Result<Vec<u8>, Fault> {
    if bytes.len() <= max_bytes && bytes.starts_with(&GZIP_MAGIC) {
        bytes = read_just_past(MultiGzDecoder::new(&bytes[..]), max_bytes, bytes.len()).map_err(
            |error| Fault::whole_file(format!("the gzip data is damaged or cut short: {error}")),
        )?;
    }
    if bytes.len() > max_bytes { Err(Fault::too_large(max_bytes)) } else { Ok(bytes) }
}

fn decode(bytes: Vec<u8>) -> Result<String, Fault> {
    let text = roost_text::decode_owned(bytes).map_err(|it| Fault::at(it.line, MALFORMED))?;
    // ASCII in a wider encoding is well formed, and would give a table names full of NULs.
    if text.bytes().take(4).any(|byte| byte == 0) { Err(Fault::at(1, MALFORMED)) } else { Ok(text) }
}

/// The content of a file or a pipe, inflated if it is gzip.
pub fn inflating(mut source: impl Read + 'static) -> io::Result<Box<dyn BufRead>> {
    let mut start = Vec::new();
    source.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
    let (is_gzip, whole) = (start == GZIP_MAGIC, io::Cursor::new(start).chain(source));
    Ok(match is_gzip {
        true => Box::new(BufReader::new(MultiGzDecoder::new(whole))),
        false => Box::new(BufReader::new(whole)),
    })
}

fn line_at(text: &[u8], offset: usize) -> u64 {
    1 + line_ends(&text[..offset])
}
