//! Messages as the rows of a Parquet file.

use std::fs::File;

use bytes::{Bytes, BytesMut};
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use crate::message::Message;

const SCHEMA: &str = "message roost {
    required binary message_id (STRING);
    required int64 publish_time (TIMESTAMP(MILLIS, true));
    optional binary user (STRING);
    required int64 ts (TIMESTAMP(MILLIS, true));
    required binary attributes (JSON);
    optional binary event (JSON);
    optional binary data;
}";
/// A row group is held in memory until it is this large.
const GROUP_BYTES: usize = 16 << 20;
/// A row takes this much for its times and the ends of its values.
const ROW_BYTES: usize = 48;

pub struct Table {
    writer: SerializedFileWriter<File>,
    group: Group,
}

#[derive(Default)]
struct Group {
    ids: Texts,
    publish_times: Vec<i64>,
    users: Texts,
    times: Vec<i64>,
    attributes: Texts,
    events: Texts,
    data: Texts,
}

/// One column's values, end to end.
#[derive(Default)]
struct Texts {
    bytes: BytesMut,
    lengths: Vec<usize>,
    /// For each row, 1 if it has a value.
    levels: Vec<i16>,
}

impl Texts {
    fn push(&mut self, value: Option<&[u8]>) {
        self.levels.push(value.is_some().into());
        if let Some(value) = value {
            self.bytes.extend_from_slice(value);
            self.lengths.push(value.len());
        }
    }

    fn write(self, group: &mut SerializedRowGroupWriter<'_, File>) -> Result<()> {
        let mut bytes = Bytes::from(self.bytes);
        let values = self.lengths.iter().map(|&length| ByteArray::from(bytes.split_to(length)));
        write_column::<ByteArrayType>(group, &Vec::from_iter(values), Some(&self.levels))
    }
}

impl Group {
    fn bytes(&self) -> usize {
        let texts = [&self.ids, &self.users, &self.attributes, &self.events, &self.data];
        texts.iter().map(|it| it.bytes.len()).sum::<usize>() + self.times.len() * ROW_BYTES
    }
}

impl Table {
    pub fn new(file: File) -> Result<Self> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let schema = parse_message_type(SCHEMA)?;
        let writer = SerializedFileWriter::new(file, schema.into(), properties.into())?;
        Ok(Self { writer, group: Group::default() })
    }

    /// Returns the size of the file, counting the open row group before compression.
    pub fn add(&mut self, messages: &[Message]) -> Result<u64> {
        for message @ Message { event, .. } in messages {
            let attributes = serde_json::to_vec(event.attributes());
            let attributes = attributes.map_err(|error| ParquetError::External(error.into()))?;
            let data = (!event.is_for_tasks()).then(|| event.data());
            let group = &mut self.group;
            group.ids.push(Some(message.id().as_bytes()));
            group.publish_times.push(event.received_ms as i64);
            group.users.push(event.user.as_ref().map(|user| user.as_str().as_bytes()));
            group.times.push(event.time_ms);
            group.attributes.push(Some(&attributes));
            group.events.push(event.is_for_tasks().then_some(event.json.as_bytes()));
            group.data.push(data.as_deref());
        }
        if self.group.bytes() >= GROUP_BYTES {
            self.flush()?;
        }
        Ok((self.writer.bytes_written() + self.group.bytes()) as u64)
    }

    fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.group);
        if rows.times.is_empty() {
            return Ok(());
        }
        let mut group = self.writer.next_row_group()?;
        rows.ids.write(&mut group)?;
        write_column::<Int64Type>(&mut group, &rows.publish_times, None)?;
        rows.users.write(&mut group)?;
        write_column::<Int64Type>(&mut group, &rows.times, None)?;
        for texts in [rows.attributes, rows.events, rows.data] {
            texts.write(&mut group)?;
        }
        group.close().map(drop)
    }

    pub fn finish(mut self) -> Result<File> {
        self.flush()?;
        self.writer.into_inner()
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, File>,
    values: &[T::T],
    levels: Option<&[i16]>,
) -> Result<()> {
    let missing = || ParquetError::General("the schema lacks a column".into());
    let mut column = group.next_column()?.ok_or_else(missing)?;
    let typed = column.typed::<T>();
    let levels = levels.filter(|_| typed.get_descriptor().max_def_level() > 0);
    typed.write_batch(values, levels, None)?;
    column.close()
}
