//! A file that is read a chunk at a time, and as often as needed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use roost_text::{MALFORMED, line_ends, strip_bom};
use serde_json::value::RawValue;

use super::parquet::Batches;
use super::{Fault, Places, ReadError, Records, inflating, json, read_just_past};
use crate::format::{Format, PARQUET_MAGIC, Shape};

const CHUNK_BYTES: u64 = 256 << 10;

/// Gives the records that [`Records::read`] gives. Of JSON Lines and Parquet it holds only a chunk,
/// which `max_bytes` then bounds. Any other file is one chunk.
pub struct RecordFile {
    name: String,
    source: Source,
    max_bytes: usize,
}

enum Source {
    File(File),
    Folder(PathBuf),
}

/// One pass over a file. The first chunk is given even if it has no records.
pub struct Chunks<'f> {
    name: &'f str,
    max_bytes: usize,
    first: Option<Records>,
    rest: Rest,
}

enum Rest {
    Nothing,
    Lines { source: Box<dyn BufRead>, before: u64 },
    Parquet(Box<Batches>),
}

impl RecordFile {
    /// What a pipe holds is copied to a temporary file.
    pub fn open(path: &Path, max_bytes: usize) -> Result<Self, ReadError> {
        let open = || {
            let file = File::open(path)?;
            match file.metadata()?.file_type() {
                kind if kind.is_dir() => Ok(Source::Folder(path.into())),
                kind if kind.is_file() => Ok(Source::File(file)),
                _ => {
                    let (mut copy, limit) = (tempfile::tempfile()?, max_bytes as u64);
                    match io::copy(&mut file.take(limit.saturating_add(1)), &mut copy)? > limit {
                        true => Err(Fault::too_large(max_bytes)),
                        false => Ok(Source::File(copy)),
                    }
                }
            }
        };
        let name = path.to_string_lossy().into_owned();
        Ok(Self { source: open().map_err(|fault| fault.in_file(&name))?, name, max_bytes })
    }

    /// The file's name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn chunks(&mut self) -> Result<Chunks<'_>, ReadError> {
        let (first, rest) = self.start().map_err(|fault| fault.in_file(&self.name))?;
        Ok(Chunks { name: &self.name, max_bytes: self.max_bytes, first: Some(first), rest })
    }

    fn start(&self) -> Result<(Records, Rest), Fault> {
        let max_bytes = self.max_bytes;
        let from_batches = |mut batches: Batches| {
            let mut first = Records::default();
            batches.read_into(&mut first)?;
            Ok((first, Rest::Parquet(Box::new(batches))))
        };
        let mut file = match &self.source {
            Source::Folder(path) => return from_batches(Batches::of_folder(path, max_bytes)?),
            Source::File(file) => file,
        };
        if is_parquet(file)? {
            return from_batches(Batches::of_file(file.try_clone()?, max_bytes)?);
        }
        file.rewind()?;
        if matches!(Format::of(self.name.as_ref()).shape, Shape::Lines | Shape::Array) {
            let mut source = inflating(file.try_clone()?)?;
            let start = whole_lines(&mut source, max_bytes)?;
            if starts_with_object_line(&start) {
                let mut before = 0;
                return Ok((lines_of(start, &mut before)?, Rest::Lines { source, before }));
            }
            file.rewind()?;
        }
        let bytes = read_just_past(file, max_bytes, file.metadata()?.len() as usize)?;
        Ok((Records::of_bytes(&self.name, bytes, max_bytes)?, Rest::Nothing))
    }
}

impl Chunks<'_> {
    fn read(&mut self) -> Result<Option<Records>, Fault> {
        match &mut self.rest {
            Rest::Nothing => Ok(None),
            Rest::Lines { source, before } => {
                let bytes = whole_lines(source, self.max_bytes)?;
                (!bytes.is_empty()).then(|| lines_of(bytes, before)).transpose()
            }
            Rest::Parquet(batches) => {
                let mut records = Records::default();
                Ok(batches.read_into(&mut records)?.then_some(records))
            }
        }
    }
}

impl Iterator for Chunks<'_> {
    type Item = Result<Records, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = self.first.take().map(Ok).or_else(|| self.read().transpose())?;
        if chunk.is_err() {
            self.rest = Rest::Nothing;
        }
        Some(chunk.map_err(|fault| fault.in_file(self.name)))
    }
}

/// Opens a file of JSON text. Gzip is inflated, and each row of Parquet becomes a line.
pub fn json_text(path: &Path, max_chunk_bytes: usize) -> io::Result<Box<dyn BufRead>> {
    let file = File::open(path)?;
    let batches = match file.metadata()?.is_dir() {
        true => Batches::of_folder(path, max_chunk_bytes),
        false if is_parquet(&file)? => Batches::of_file(file, max_chunk_bytes),
        false => return inflating(file),
    };
    let batches = batches.map_err(|fault| io::Error::other(fault.cause))?;
    Ok(Box::new(BufReader::new(RowLines { batches, lines: io::Cursor::default() })))
}

struct RowLines {
    batches: Batches,
    lines: io::Cursor<String>,
}

impl Read for RowLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.lines.fill_buf()?.is_empty() {
            let mut rows = Records::default();
            if !self.batches.read_into(&mut rows).map_err(|it| io::Error::other(it.cause))? {
                return Ok(0);
            }
            self.lines = io::Cursor::new(rows.iter().flat_map(|row| [row, "\n"]).collect());
        }
        self.lines.read(buffer)
    }
}

fn is_parquet(file: &File) -> io::Result<bool> {
    let (length, mut magic) = (file.metadata()?.len(), [0; PARQUET_MAGIC.len()]);
    let is_magic = |at| file.read_exact_at(&mut magic, at).is_ok() && magic == PARQUET_MAGIC;
    Ok([0, length.saturating_sub(PARQUET_MAGIC.len() as u64)].into_iter().all(is_magic))
}

fn whole_lines(source: &mut dyn BufRead, max_bytes: usize) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::with_capacity(CHUNK_BYTES as usize + 1024);
    source.take(CHUNK_BYTES).read_to_end(&mut bytes)?;
    source.take(max_bytes as u64).read_until(b'\n', &mut bytes)?;
    if bytes.len() > max_bytes { Err(Fault::too_large(max_bytes)) } else { Ok(bytes) }
}

/// Such a file is JSON Lines in UTF-8, whatever follows.
fn starts_with_object_line(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|byte| b"\r\n".contains(byte));
    let first = lines.find(|line| !line.trim_ascii().is_empty()).unwrap_or_default();
    let first = strip_bom(str::from_utf8(first).unwrap_or_default());
    serde_json::from_str::<&RawValue>(first).is_ok_and(|json| json.get().starts_with('{'))
}

/// `before` counts the lines of earlier chunks.
fn lines_of(bytes: Vec<u8>, before: &mut u64) -> Result<Records, Fault> {
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        Fault::at(*before + 1 + line_ends(valid), MALFORMED)
    })?;
    let (text, places) = (json::mended(text), Places::InText { before: *before });
    *before += line_ends(text.as_bytes());
    Ok(Records { spans: json::line_spans(&text), text, places, columns: Vec::new() })
}
