//! Turns the rows of Parquet files into JSON objects, some thousands at a time.
//!
//! The crate's own reader of rows knows no nanoseconds or UUIDs, and panics on some valid files.

mod leaf;
mod nesting;
mod pages;
mod parts;
mod scalar;

use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;

use parquet::column::reader::get_column_reader;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};

use self::leaf::Leaf;
use self::nesting::Node;
use self::pages::CheckedPages;
use self::parts::Part;
use super::{Column, Fault, Places, Records};

const BATCH_ROWS: usize = 4096;

/// The rows of one file, or of a folder's files in the order of their names.
pub(super) struct Batches {
    table: Option<Table>,
    parts: VecDeque<Part>,
    rows_read: u64,
    max_bytes: usize,
}

impl Batches {
    pub fn of_file(source: impl ChunkReader + 'static, max_bytes: usize) -> Result<Self, Fault> {
        let table = Table::open(source, &Part::default())?;
        Ok(Self { table: Some(table), parts: VecDeque::new(), rows_read: 0, max_bytes })
    }

    pub fn of_folder(folder: &Path, max_bytes: usize) -> Result<Self, Fault> {
        Ok(Self { table: None, parts: parts::list(folder)?.into(), rows_read: 0, max_bytes })
    }

    /// Adds some rows to `records`, and returns false if there were none left.
    pub fn read_into(&mut self, records: &mut Records) -> Result<bool, Fault> {
        if records.is_empty() {
            records.places = Places::Rows { before: self.rows_read };
        }
        loop {
            if let Some(table) = &mut self.table {
                let before = records.len();
                let has_read = table.read_into(records, self.max_bytes);
                self.rows_read += (records.len() - before) as u64;
                if has_read.map_err(|fault| table.part.blame(fault))? {
                    return Ok(true);
                }
            }
            let Some(part) = self.parts.pop_front() else { return Ok(false) };
            let file = File::open(&part.path).map_err(Fault::from);
            let table = file.and_then(|file| Table::open(file, &part));
            self.table = Some(table.map_err(|fault| part.blame(fault))?);
        }
    }

    pub fn read_all(mut self) -> Result<Records, Fault> {
        let mut records = Records::default();
        while self.read_into(&mut records)? {}
        Ok(records)
    }
}

struct Table {
    file: Box<dyn FileReader>,
    part: Part,
    root: Node,
    leaves: Vec<Leaf>,
    columns: Vec<Column>,
    /// The fields that the names of its folders give to each row, each after a comma.
    constants: String,
    next_group: usize,
    rows_left: usize,
}

impl Table {
    fn open(source: impl ChunkReader + 'static, part: &Part) -> Result<Self, Fault> {
        let file = SerializedFileReader::new(source)?;
        let schema = file.metadata().file_metadata().schema_descr();
        let (root, leaves, mut columns) = nesting::plan(schema)?;
        let mut constants = String::new();
        for (name, json) in &part.fields {
            if !columns.is_empty() && columns.iter().all(|column| column.name != *name) {
                constants += &format!(",{}:{json}", serde_json::Value::from(name.as_str()));
                columns.push(Column::new(name, None));
            }
        }
        let (file, part) = (Box::new(file), part.clone());
        Ok(Self { file, part, root, leaves, columns, constants, next_group: 0, rows_left: 0 })
    }

    fn read_into(&mut self, records: &mut Records, max_bytes: usize) -> Result<bool, Fault> {
        for column in &self.columns {
            if records.columns.iter().all(|known| known.name != column.name) {
                records.columns.push(column.clone());
            }
        }
        while self.rows_left == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            self.open_next_group(max_bytes)?;
        }
        let rows = self.rows_left.min(BATCH_ROWS);
        self.rows_left -= rows;
        let mut bytes_left = max_bytes;
        for leaf in &mut self.leaves {
            let bytes = leaf.read(rows, bytes_left)?;
            bytes_left = bytes_left.checked_sub(bytes).ok_or(Fault::too_large(max_bytes))?;
        }
        let Records { text, spans, .. } = records;
        for _ in 0..rows {
            let start = text.len();
            self.root.push_json(&mut self.leaves, text, max_bytes)?;
            // Only a subscription's message that is no event gives null.
            if &text[start..] == "null" {
                text.truncate(start);
                continue;
            }
            if !self.constants.is_empty() {
                text.pop();
                text.extend([&self.constants, "}"]);
            }
            spans.push(start..text.len());
        }
        Ok(true)
    }

    fn open_next_group(&mut self, max_bytes: usize) -> Result<(), Fault> {
        let group = self.file.get_row_group(self.next_group)?;
        self.next_group += 1;
        self.rows_left = usize::try_from(group.metadata().num_rows()).map_err(|_| damaged())?;
        for (index, leaf) in self.leaves.iter_mut().enumerate() {
            let chunk = group.metadata().columns().get(index).ok_or_else(damaged)?;
            // The crate panics on these.
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            if start < 0 || chunk.compressed_size() < 0 {
                return Err(damaged());
            }
            // A few bytes can stand for any number of values.
            if chunk.num_values().max(chunk.uncompressed_size()) as u64 > max_bytes as u64 {
                return Err(Fault::too_large(max_bytes));
            }
            let (pages, column) = (group.get_column_page_reader(index)?, chunk.column_descr_ptr());
            leaf.start(get_column_reader(
                column.clone(),
                Box::new(CheckedPages::new(pages, column)),
            ));
        }
        Ok(())
    }
}

fn damaged() -> Fault {
    Fault::whole_file("the Parquet data is damaged: its columns do not fit together".into())
}

impl From<ParquetError> for Fault {
    fn from(error: ParquetError) -> Self {
        let cause = error.to_string();
        Self::whole_file(match cause.contains("Disabled feature") || cause.contains("codec type") {
            true => "this compression is not read: write snappy, zstd, gzip or lz4".into(),
            false => format!("the Parquet data is damaged, encrypted or cut short: {cause}"),
        })
    }
}
