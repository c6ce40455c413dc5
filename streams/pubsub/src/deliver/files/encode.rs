//! From messages to a file's bytes.

use std::fs::File;
use std::io::{self, Write};

use roost_model::directory::FileFormat;

use super::parquet::Table;
use crate::message::Message;

pub enum Encoder {
    Parquet(Box<Table>),
    Lines { file: File, has_columns: bool, bytes: u64 },
}

impl Encoder {
    pub fn new(format: FileFormat, file: File) -> io::Result<Self> {
        Ok(match format {
            FileFormat::Parquet => Self::Parquet(Box::new(Table::new(file)?)),
            _ => Self::Lines { file, has_columns: format == FileFormat::Rows, bytes: 0 },
        })
    }

    /// Returns about how large the file is now.
    pub fn add(&mut self, messages: &[Message]) -> io::Result<u64> {
        let (file, has_columns, bytes) = match self {
            Self::Parquet(table) => return Ok(table.add(messages)?),
            Self::Lines { file, has_columns, bytes } => (file, *has_columns, bytes),
        };
        let mut lines = Vec::new();
        for message in messages {
            match has_columns {
                true => serde_json::to_writer(&mut lines, &message.as_row())?,
                false => lines.extend_from_slice(&message.event.data()),
            }
            lines.push(b'\n');
        }
        file.write_all(&lines)?;
        *bytes += lines.len() as u64;
        Ok(*bytes)
    }

    pub fn finish(self) -> io::Result<File> {
        match self {
            Self::Parquet(table) => Ok(table.finish()?),
            Self::Lines { file, .. } => Ok(file),
        }
    }
}
