//! Records as a Parquet file. A column's type depends on all of its values, so the records wait in
//! a temporary file until the last has come.

mod cells;
mod kind;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use self::cells::Cells;
use self::kind::Kind;
use super::encode::{bad_record, not_json, push_json};
use crate::format::Temporal;
use crate::read::{Column, MAX_COLUMNS};

/// A row group is held in memory until it is about this large.
const GROUP_BYTES: usize = 32 << 20;
const BUFFER_BYTES: usize = 1 << 16;

pub(super) struct Table {
    spool: BufWriter<File>,
    line: Vec<u8>,
    names: Names,
    kinds: Vec<Kind>,
    /// The columns that were dates or timestamps where the records were read.
    temporal: Vec<(String, Temporal)>,
}

#[derive(Default)]
struct Names {
    in_order: Vec<String>,
    places: HashMap<String, usize>,
}

impl Names {
    /// Most records have their fields in the order of the columns, so `guess` is tried first.
    #[inline]
    fn place(&self, name: &str, guess: usize) -> Option<usize> {
        let is_right = self.in_order.get(guess).is_some_and(|own| own == name);
        if is_right { Some(guess) } else { self.places.get(name).copied() }
    }
}

impl Table {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let spool = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(folder)?);
        let (line, names, kinds, temporal) = Default::default();
        Ok(Self { spool, line, names, kinds, temporal })
    }

    pub fn keep_types(&mut self, columns: &[Column]) {
        self.temporal.extend(columns.iter().filter_map(|it| Some((it.name.clone(), it.temporal?))));
    }

    /// `InvalidData` refuses this record only.
    pub fn add(&mut self, json: &str) -> io::Result<()> {
        let fields = fields_of(json)?;
        if fields.is_empty() && self.kinds.is_empty() {
            return Err(bad_record("a table's first record needs a field to name a column".into()));
        }
        if self.kinds.len() + fields.len() > MAX_COLUMNS {
            let new = fields.iter().filter(|(name, _)| !self.names.places.contains_key(&**name));
            if self.kinds.len() + new.count() > MAX_COLUMNS {
                return Err(bad_record(format!("a table has at most {MAX_COLUMNS} columns")));
            }
        }
        for (guess, (name, value)) in fields.into_iter().enumerate() {
            let place = self.names.place(&name, guess).unwrap_or_else(|| self.add_column(&name));
            self.kinds[place].widen(value.get());
        }
        if memchr::memchr(b'\n', json.as_bytes()).is_some() {
            self.line.clear();
            push_json(json, &mut self.line)?;
            self.spool.write_all(&self.line)?;
        } else {
            self.spool.write_all(json.as_bytes())?;
        }
        self.spool.write_all(b"\n")
    }

    fn add_column(&mut self, name: &str) -> usize {
        let temporal = self.temporal.iter().find(|(own, _)| own == name);
        self.kinds.push(Kind::new(temporal.map(|(_, temporal)| *temporal)));
        self.names.places.insert(name.into(), self.names.in_order.len());
        self.names.in_order.push(name.into());
        self.kinds.len() - 1
    }

    pub fn finish(mut self, out: &mut (dyn Write + Send)) -> io::Result<()> {
        // Readers refuse a file without columns.
        if self.kinds.is_empty() {
            self.add_column("empty");
        }
        let Self { spool, names, kinds, .. } = self;
        let fields = names.in_order.iter().zip(&kinds).map(|(name, kind)| kind.field(name));
        let fields = fields.collect::<Result<_, _>>()?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = SerializedFileWriter::new(out, schema.into(), properties.into())?;

        let mut spool = spool.into_inner()?;
        spool.rewind()?;
        let (mut spool, mut line) = (BufReader::with_capacity(BUFFER_BYTES, spool), String::new());
        while !spool.fill_buf()?.is_empty() {
            let mut columns = Vec::from_iter(kinds.iter().map(Cells::new));
            let mut bytes = 0;
            while bytes < GROUP_BYTES && spool.read_line(&mut line)? > 0 {
                let mut row = vec!["null"; columns.len()];
                for (guess, (name, value)) in fields_of(&line)?.into_iter().enumerate() {
                    names.place(&name, guess).into_iter().for_each(|at| row[at] = value.get());
                }
                columns.iter_mut().zip(row).try_for_each(|(cells, json)| cells.push(json))?;
                bytes += line.len() + 8 * columns.len();
                line.clear();
            }
            let mut group = writer.next_row_group()?;
            columns.into_iter().try_for_each(|cells| cells.write(&mut group))?;
            group.close()?;
        }
        Ok(writer.close().map(drop)?)
    }
}

type Field<'j> = (Cow<'j, str>, &'j RawValue);

fn fields_of(json: &str) -> io::Result<Vec<Field<'_>>> {
    if !json.trim_start().starts_with('{') {
        return Err(bad_record("only an object can be a row of a table".into()));
    }
    let mut reader = serde_json::Deserializer::from_str(json);
    let fields = reader.deserialize_map(Fields);
    fields.and_then(|fields| reader.end().map(|()| fields)).map_err(not_json)
}

/// A string, which is copied only if it has escapes.
#[derive(serde::Deserialize)]
struct Text<'j>(#[serde(borrow)] Cow<'j, str>);

struct Fields;

impl<'j> Visitor<'j> for Fields {
    type Value = Vec<Field<'j>>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'j>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::with_capacity(16);
        while let Some((Text(name), value)) = entries.next_entry()? {
            fields.push((name, value));
        }
        Ok(fields)
    }
}
