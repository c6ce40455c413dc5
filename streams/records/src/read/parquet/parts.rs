//! The files of a table that is a folder, as Spark and partitioned exports write it.

use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::format::{Format, Shape};
use crate::read::Fault;

const MAX_DEPTH: usize = 16;
/// The names of a partition whose value is null, in Hive and Spark and in DuckDB.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

#[derive(Clone, Default)]
pub(super) struct Part {
    pub path: PathBuf,
    /// The path below the table's folder.
    name: PathBuf,
    /// What the folders above it say as `name=value`.
    pub fields: Vec<(String, Value)>,
}

impl Part {
    pub fn blame(&self, mut fault: Fault) -> Fault {
        if self.name != Path::new("") {
            fault.cause = format!("{}: {}", self.name.display(), fault.cause);
        }
        fault
    }
}

pub(super) fn list(folder: &Path) -> Result<Vec<Part>, Fault> {
    let mut parts = Vec::new();
    add_below(&Part { path: folder.into(), ..Part::default() }, &mut parts)?;
    if parts.is_empty() {
        return Err(Fault::whole_file("this is a folder, and it holds no .parquet file".into()));
    }
    // As in a table, a column has one type, and `007` makes it text.
    let integer = |value: &Value| value.as_str()?.parse::<i64>().ok();
    let is_text =
        |it: &Value| !it.is_null() && it.as_str() != integer(it).map(|n| n.to_string()).as_deref();
    let fields = parts.iter().flat_map(|part| &part.fields);
    let mut texts = Vec::from_iter(fields.filter(|it| is_text(&it.1)).map(|it| it.0.clone()));
    texts.sort();
    texts.dedup();
    for (name, value) in parts.iter_mut().flat_map(|part| &mut part.fields) {
        if !texts.contains(name) {
            *value = integer(value).into();
        }
    }
    Ok(parts)
}

fn add_below(folder: &Part, parts: &mut Vec<Part>) -> Result<(), Fault> {
    let mut entries = fs::read_dir(&folder.path)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (name, kind) = (entry.file_name().to_string_lossy().into_owned(), entry.file_type()?);
        let mut part = folder.clone();
        (part.path, part.name) = (entry.path(), folder.name.join(&name));
        let refuse = |cause: &str| Err(part.blame(Fault::whole_file(cause.into())));
        if name.starts_with('.') || name.starts_with('_') && !name.contains('=') {
            // The files of these tables include rows that their logs have deleted.
            if name == "_delta_log" {
                return refuse("a Delta table is not read: export it as plain Parquet");
            }
        } else if kind.is_symlink() {
            // It could lead out of the folder that a submitted task must stay in.
            return refuse("a symbolic link inside a table's folder is not followed");
        } else if kind.is_dir() {
            if part.name.components().count() > MAX_DEPTH {
                return refuse("the folders nest too deeply");
            }
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            part.fields.extend(name.split_once('=').map(|(name, value)| {
                (decoded(name), (!NULLS.contains(&value)).then(|| decoded(value)).into())
            }));
            add_below(&part, parts)?;
        } else if kind.is_file() && Format::of(&part.path).shape == Shape::Parquet {
            parts.push(part);
        }
    }
    Ok(())
}
