//! One column of a row group, while it is gathered.

use std::io::{self, Write};

use bytes::Bytes;
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type,
};
use parquet::file::writer::{SerializedColumnWriter, SerializedRowGroupWriter};

use super::kind::{Kind, Scalar, date_in};
use super::split::{parts, text_of};
use crate::format::{DAY_MS, EPOCH, Temporal};

/// Of the lists of values, only that of its type is used.
pub(super) struct Cells {
    scalar: Scalar,
    is_list: bool,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// Integers, booleans, days, or the lengths of the values in `texts`.
    integers: Vec<i64>,
    floats: Vec<f64>,
    texts: Vec<u8>,
}

/// A missing field is empty.
#[inline]
fn is_null(json: &str) -> bool {
    matches!(json.as_bytes().first(), None | Some(b'n'))
}

impl Cells {
    pub fn new(kind: &Kind) -> Self {
        let (scalar, is_list) = kind.settle();
        let (definitions, repetitions, integers, floats, texts) = Default::default();
        Self { scalar, is_list, definitions, repetitions, integers, floats, texts }
    }

    #[inline]
    pub fn push(&mut self, json: &str) -> io::Result<()> {
        if !self.is_list {
            return self.push_scalar(json, 0);
        }
        let before = self.definitions.len();
        for item in parts(json).take_while(|_| !is_null(json)) {
            self.repetitions.push((self.definitions.len() > before).into());
            self.push_scalar(item, 2)?;
        }
        if self.definitions.len() == before {
            self.definitions.push((!is_null(json)).into());
            self.repetitions.push(0);
        }
        Ok(())
    }

    /// `if_null` is the definition level of a null.
    #[inline]
    fn push_scalar(&mut self, json: &str, if_null: i16) -> io::Result<()> {
        self.definitions.push(if_null + i16::from(!is_null(json)));
        let mut push_text = |text: &str| {
            self.texts.extend_from_slice(text.as_bytes());
            Some(text.len() as i64)
        };
        let integer = match self.scalar {
            _ if is_null(json) => return Ok(()),
            Scalar::Float => {
                self.floats.push(json.parse().map_err(io::Error::other)?);
                return Ok(());
            }
            Scalar::Bool => Some((json == "true").into()),
            Scalar::Int | Scalar::Temporal(Temporal::Timestamp { .. }) => json.parse().ok(),
            Scalar::Unsigned => json.parse::<u64>().ok().map(|it| it as i64),
            Scalar::Temporal(Temporal::Date) => {
                date_in(json).map(|date| date.duration_since(EPOCH).as_millis() as i64 / DAY_MS)
            }
            Scalar::Text => text_of(json).and_then(|text| push_text(&text)),
            Scalar::Json => push_text(json),
        };
        let changed = || io::Error::other("a value does not have its column's type");
        self.integers.push(integer.ok_or_else(changed)?);
        Ok(())
    }

    pub fn write<W: Write + Send>(
        mut self,
        group: &mut SerializedRowGroupWriter<'_, W>,
    ) -> io::Result<()> {
        let missing = || io::Error::other("the schema lacks a column");
        let column = group.next_column()?.ok_or_else(missing)?;
        let mut texts = Bytes::from(std::mem::take(&mut self.texts));
        let integers = self.integers.iter();
        match self.scalar {
            Scalar::Float => self.write_as::<DoubleType>(column, &self.floats),
            Scalar::Bool => {
                self.write_as::<BoolType>(column, &Vec::from_iter(integers.map(|it| *it == 1)))
            }
            Scalar::Temporal(Temporal::Date) => {
                self.write_as::<Int32Type>(column, &Vec::from_iter(integers.map(|it| *it as i32)))
            }
            Scalar::Text | Scalar::Json => {
                let values =
                    integers.map(|length| ByteArray::from(texts.split_to(*length as usize)));
                self.write_as::<ByteArrayType>(column, &Vec::from_iter(values))
            }
            _ => self.write_as::<Int64Type>(column, &self.integers),
        }
    }

    fn write_as<T: DataType>(
        &self,
        mut column: SerializedColumnWriter<'_>,
        values: &[T::T],
    ) -> io::Result<()> {
        let repetitions = self.is_list.then_some(&self.repetitions[..]);
        column.typed::<T>().write_batch(values, Some(&self.definitions), repetitions)?;
        Ok(column.close()?)
    }
}
