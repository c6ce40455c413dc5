//! From a file's bytes to its records.

pub(crate) mod cell;
mod column;
pub(crate) mod header;
mod json;
mod rows;
mod table;

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use roost_text::{MALFORMED, line_ends, replace_lone_surrogates};

pub use self::column::Column;
use crate::format::{Format, GZIP_MAGIC, Shape};

/// Every record of a file as JSON text, in one buffer.
#[derive(Default)]
pub struct Records {
    text: String,
    spans: Vec<Range<usize>>,
    /// Each record's line, when `text` is not the file's own.
    lines: Option<Vec<u64>>,
    columns: Vec<Column>,
}

impl Records {
    /// `name` is for messages, and gives the format by its extension. `max_bytes` bounds the text
    /// after inflation, and the JSON that a table becomes.
    ///
    /// The lines of JSON Lines are not parsed: the caller finds the bad ones.
    pub fn parse(name: &str, bytes: Vec<u8>, max_bytes: usize) -> Result<Self, ReadError> {
        let records =
            decode(bytes, max_bytes).and_then(|mut text| match Format::of(name.as_ref()).shape {
                Shape::Table { separator } => table::records(&text, separator, max_bytes),
                Shape::Lines | Shape::Array => {
                    if let Cow::Owned(mended) = replace_lone_surrogates(&text) {
                        text = mended;
                    }
                    Ok(Self { spans: json::spans(&text)?, text, lines: None, columns: Vec::new() })
                }
            });
        records.map_err(|fault| fault.in_file(name))
    }

    /// Reads a file, or a pipe, to its end.
    pub fn read(path: &Path, max_bytes: usize) -> Result<Self, ReadError> {
        let name = path.to_string_lossy();
        let bytes = File::open(path).and_then(|file| {
            let expected = usize::try_from(file.metadata()?.len()).unwrap_or(usize::MAX);
            read_just_past(file, max_bytes, expected)
        });
        match bytes {
            Ok(bytes) if bytes.len() > max_bytes => Err(Fault::too_large(max_bytes).in_file(&name)),
            Ok(bytes) => Self::parse(&name, bytes, max_bytes),
            Err(error) => Err(Fault::whole_file(error.to_string()).in_file(&name)),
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

    /// The line where a record began. It may scan the file, so call it only for messages.
    pub fn line(&self, index: usize) -> u64 {
        match &self.lines {
            Some(lines) => lines[index],
            None => line_at(self.text.as_bytes(), self.spans[index].start),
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

/// Stops one byte past `max_bytes`, which shows that there is too much.
fn read_just_past(source: impl Read, max_bytes: usize, expected: usize) -> io::Result<Vec<u8>> {
    let limit = max_bytes.saturating_add(1);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected.min(limit))?;
    source.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn decode(mut bytes: Vec<u8>, max_bytes: usize) -> Result<String, Fault> {
    if bytes.starts_with(&GZIP_MAGIC) {
        bytes = read_just_past(MultiGzDecoder::new(&bytes[..]), max_bytes, bytes.len()).map_err(
            |error| Fault::whole_file(format!("the gzip data is damaged or cut short: {error}")),
        )?;
    }
    if bytes.len() > max_bytes {
        return Err(Fault::too_large(max_bytes));
    }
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
