//! One column of scalars: a batch of its levels, and of its values as JSON.

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;

use super::damaged;
use super::scalar::{Scalar, Stored};
use crate::read::Fault;

pub(super) struct Leaf {
    name: String,
    scalar: Scalar,
    reader: Option<ColumnReader>,
    /// For each entry, how many of the optional and repeated fields above it are there. It is
    /// empty if the column has no such field.
    definitions: Vec<i16>,
    /// For each entry, the depth of the list that it continues, or 0 if it starts a row.
    repetitions: Vec<i16>,
    json: String,
    /// Where each value starts in `json`, and where the last one ends.
    bounds: Vec<usize>,
    next_entry: usize,
    next_value: usize,
}

impl Leaf {
    pub fn new(name: String, scalar: Scalar) -> Self {
        let (reader, definitions, repetitions, json, bounds) = Default::default();
        let (next_entry, next_value) = (0, 0);
        Self {
            name,
            scalar,
            reader,
            definitions,
            repetitions,
            json,
            bounds,
            next_entry,
            next_value,
        }
    }

    pub fn start(&mut self, reader: ColumnReader) {
        self.reader = Some(reader);
    }

    /// Reads the next batch, and returns the size of its JSON. It stops early past `max_bytes`.
    pub fn read(&mut self, rows: usize, max_bytes: usize) -> Result<usize, Fault> {
        self.definitions.clear();
        self.repetitions.clear();
        self.json.clear();
        self.bounds.clear();
        self.bounds.push(0);
        (self.next_entry, self.next_value) = (0, 0);
        let mut reader = self.reader.take().ok_or_else(damaged)?;
        let size = (rows, max_bytes);
        match &mut reader {
            ColumnReader::BoolColumnReader(it) => self.fill(it, size, |it| Stored::Bool(*it)),
            ColumnReader::Int32ColumnReader(it) => self.fill(it, size, |it| Stored::Int32(*it)),
            ColumnReader::Int64ColumnReader(it) => self.fill(it, size, |it| Stored::Int64(*it)),
            ColumnReader::Int96ColumnReader(it) => {
                self.fill(it, size, |it| Stored::Int64(it.to_millis()))
            }
            ColumnReader::FloatColumnReader(it) => self.fill(it, size, |it| Stored::Float(*it)),
            ColumnReader::DoubleColumnReader(it) => self.fill(it, size, |it| Stored::Double(*it)),
            ColumnReader::ByteArrayColumnReader(it) => {
                self.fill(it, size, |it| Stored::Bytes(it.data()))
            }
            ColumnReader::FixedLenByteArrayColumnReader(it) => {
                self.fill(it, size, |it| Stored::Bytes(it.data()))
            }
        }?;
        self.reader = Some(reader);
        Ok(self.json.len())
    }

    fn fill<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        (rows, max_bytes): (usize, usize),
        stored: impl Fn(&T::T) -> Stored<'_>,
    ) -> Result<(), Fault> {
        let (definitions, repetitions) = (Some(&mut self.definitions), Some(&mut self.repetitions));
        let mut values = Vec::new();
        if reader.read_records(rows, definitions, repetitions, &mut values)?.0 != rows {
            return Err(damaged());
        }
        for value in &values {
            let wrong = |cause| Fault::whole_file(format!("the column `{}` {cause}", self.name));
            self.scalar.push_json(stored(value), &mut self.json).map_err(wrong)?;
            self.bounds.push(self.json.len());
            if self.json.len() > max_bytes {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn definition(&self) -> i16 {
        self.definitions.get(self.next_entry).copied().unwrap_or(0)
    }

    #[inline]
    pub fn repetition(&self) -> i16 {
        self.repetitions.get(self.next_entry).copied().unwrap_or(0)
    }

    /// Passes an entry that has no value.
    #[inline]
    pub fn skip(&mut self) {
        self.next_entry += 1;
    }

    #[inline]
    pub fn take(&mut self) -> Result<&str, Fault> {
        let at = self.next_value;
        (self.next_entry, self.next_value) = (self.next_entry + 1, at + 1);
        let end = *self.bounds.get(at + 1).ok_or_else(damaged)?;
        Ok(&self.json[self.bounds[at]..end])
    }
}
