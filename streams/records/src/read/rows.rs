//! A table's rows, with the lines that they start on.

use std::io::{Chain, Read};

use csv::StringRecord;
use roost_text::line_ends;

use super::Fault;

/// A blank row put after the text. The parser accepts a quote that is never closed, and the
/// only sign of one is that it swallows this row.
const END: &[u8] = b"\n ";

pub(super) struct Rows<'a> {
    text: &'a [u8],
    reader: csv::Reader<Chain<&'a [u8], &'static [u8]>>,
    pub cells: StringRecord,
    /// Where the current row starts.
    pub offset: usize,
    pub line: u64,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, separator: u8, first_line: u64) -> Self {
        let text = text.as_bytes();
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.chain(END));
        Self { text, reader, cells: StringRecord::new(), offset: 0, line: first_line }
    }

    /// Moves to the next row that holds anything.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        loop {
            let previous_end = self.position().min(self.text.len());
            let is_line_end = |byte: &&u8| matches!(byte, b'\r' | b'\n');
            let start =
                previous_end + self.text[previous_end..].iter().take_while(is_line_end).count();
            if start == self.text.len() {
                return Ok(false);
            }
            self.line += line_ends(&self.text[self.offset..start]);
            self.offset = start;
            let read = self.reader.read_record(&mut self.cells);
            if !read.map_err(|error| Fault::at(self.line, error.to_string()))? {
                return Ok(false);
            }
            if self.position() == self.text.len() + END.len() {
                return Err(Fault::at(self.line, "a quote opens in this row and never closes"));
            }
            if self.filled().next().is_some() {
                return Ok(true);
            }
        }
    }

    /// The current row's cells that are not blank.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim).filter(|cell| !cell.is_empty())
    }

    fn position(&self) -> usize {
        self.reader.position().byte() as usize
    }
}
