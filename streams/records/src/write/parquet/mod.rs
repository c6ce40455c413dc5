//! Records as a Parquet file. A column's type depends on all of its values, so the records wait in
//! a temporary file until the last has come.

mod cells;
mod kind;
mod split;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, Type};

use self::cells::Cells;
use self::kind::{Kind, Scalar};
use self::split::{parts, text_of};
use super::encode::bad_record;
use crate::format::Temporal;
use crate::read::{Column, MAX_COLUMNS};

/// A row group is held in memory until it is about this large.
const GROUP_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 1 << 16;
/// It follows each value of a row in the temporary file. JSON has no such character.
const SEPARATOR: u8 = 0x1f;

pub(super) struct Table {
    spool: BufWriter<File>,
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
        let (names, kinds, temporal) = Default::default();
        Ok(Self { spool, names, kinds, temporal })
    }

    pub fn keep_types(&mut self, columns: &[Column]) {
        self.temporal.extend(columns.iter().filter_map(|it| Some((it.name.clone(), it.temporal?))));
    }

    /// Takes valid JSON on one line. `InvalidData` refuses this record only.
    pub fn add(&mut self, json: &str) -> io::Result<()> {
        if !json.starts_with('{') {
            return Err(bad_record("only an object can be a row of a table".into()));
        }
        let (mut row, mut new, mut parts) = (vec![""; self.kinds.len()], Vec::new(), parts(json));
        let mut guess = 0;
        while let Some((name, value)) = parts.next().zip(parts.next()) {
            let name =
                text_of(name).ok_or_else(|| bad_record("a name is not valid text".into()))?;
            match self.names.place(&name, guess) {
                Some(place) => row[place] = value,
                None => new.push((name, value)),
            }
            guess += 1;
        }
        match row.len() + new.len() {
            0 => {
                return Err(bad_record(
                    "a table's first record needs a field to name a column".into(),
                ));
            }
            1..=MAX_COLUMNS => {}
            _ => return Err(bad_record(format!("a table has at most {MAX_COLUMNS} columns"))),
        }
        for (name, value) in new {
            let place = self.names.place(&name, 0).unwrap_or_else(|| self.add_column(&name));
            row.resize(self.kinds.len(), "");
            row[place] = value;
        }
        for (kind, value) in self.kinds.iter_mut().zip(row) {
            kind.widen(value);
            self.spool.write_all(value.as_bytes())?;
            self.spool.write_all(&[SEPARATOR])?;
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
        let properties = properties(&names.in_order, &kinds);
        let mut writer = SerializedFileWriter::new(out, schema.into(), properties.into())?;

        let mut spool = spool.into_inner()?;
        spool.rewind()?;
        let (mut spool, mut line) = (BufReader::with_capacity(BUFFER_BYTES, spool), String::new());
        while !spool.fill_buf()?.is_empty() {
            let mut columns = Vec::from_iter(kinds.iter().map(Cells::new));
            let mut bytes = 0;
            while bytes < GROUP_BYTES && spool.read_line(&mut line)? > 0 {
                let (mut ends, mut start) = (memchr::memchr_iter(SEPARATOR, line.as_bytes()), 0);
                for cells in &mut columns {
                    // Columns that came later are null.
                    let span = ends.next().map(|end| std::mem::replace(&mut start, end + 1)..end);
                    cells.push(span.map_or("", |span| &line[span]))?;
                }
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

/// Statistics of text and lists, and dictionaries of floats, cost more than they give.
fn properties(names: &[String], kinds: &[Kind]) -> WriterProperties {
    let all = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let mut all = all.set_statistics_enabled(EnabledStatistics::None);
    for (name, kind) in names.iter().zip(kinds) {
        let ((scalar, is_list), path) = (kind.settle(), ColumnPath::new(vec![name.clone()]));
        if !is_list && !matches!(scalar, Scalar::Text | Scalar::Json) {
            all = all.set_column_statistics_enabled(path.clone(), EnabledStatistics::Chunk);
            all = all.set_column_dictionary_enabled(path, scalar != Scalar::Float);
        }
    }
    all.build()
}
