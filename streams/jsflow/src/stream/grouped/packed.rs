//! A short run of rows in a few bytes each, oldest first.

use crate::codec::{Reader, Writer};
use crate::row::Row;

pub(super) struct PackedRows {
    pub first: Row,
    pub last: Row,
    pub count: usize,
    /// The rows after the first, each written as its difference from the one before.
    rest: Vec<u8>,
}

impl PackedRows {
    pub fn of(row: &Row) -> Self {
        Self { first: row.clone(), last: row.clone(), count: 1, rest: Vec::new() }
    }

    pub fn of_all(rows: &[Row]) -> Option<Self> {
        let (first, rest) = rows.split_first()?;
        let mut packed = Self::of(first);
        rest.iter().for_each(|row| packed.push(row));
        Some(packed)
    }

    pub fn push(&mut self, row: &Row) {
        let mut out = Writer::after(std::mem::take(&mut self.rest), &self.last);
        out.row(row);
        (self.rest, self.last, self.count) = (out.bytes, row.clone(), self.count + 1);
    }

    /// Takes the first row, unless it is the only one.
    pub fn pop(&mut self) -> Option<Row> {
        let mut from = Reader::after(&self.rest, &self.first);
        let next = from.row()?;
        let used = self.rest.len() - from.bytes.len();
        self.rest.drain(..used);
        self.count = self.count.saturating_sub(1);
        Some(std::mem::replace(&mut self.first, next))
    }

    pub fn iter(&self) -> impl Iterator<Item = Row> {
        let mut from = Reader::after(&self.rest, &self.first);
        std::iter::once(self.first.clone()).chain(std::iter::from_fn(move || from.row()))
    }

    pub fn shrink(&mut self) {
        self.rest.shrink_to_fit();
    }

    pub fn write(&self, out: &mut Writer) {
        out.count(self.count);
        out.row(&self.first);
        if self.count > 1 {
            out.slice(&self.rest);
            out.row(&self.last);
        }
    }

    pub fn read(from: &mut Reader) -> Option<Self> {
        let (count, first) = (from.count()?, from.row()?);
        Some(match count {
            0 | 1 => Self::of(&first),
            _ => Self { first, count, rest: from.slice()?.to_vec(), last: from.row()? },
        })
    }
}
