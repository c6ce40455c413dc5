//! `write`: a new file takes the place of the old one in one step.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

use super::encode::{Table, push_json};
use super::{create_folders_above, folder_of, parquet, sync_folder_of, target_of};
use crate::format::{Format, Shape};
use crate::read::Column;

const BUFFER_BYTES: usize = 1 << 16;

/// Writes a whole file. The old content stays until [`commit`](Self::commit), and dropping the
/// writer before that leaves nothing behind.
pub struct Replacer {
    target: PathBuf,
    shape: Shape,
    table: Option<Table>,
    parquet: Option<parquet::Table>,
    draft: BufWriter<Draft>,
    record: Vec<u8>,
    is_empty: bool,
    /// A write failed, so the draft has a hole.
    is_broken: bool,
}

enum Draft {
    Plain(NamedTempFile),
    Gzip(Box<GzEncoder<NamedTempFile>>),
}

impl Replacer {
    pub fn create(path: &Path) -> io::Result<Self> {
        let Format { shape, gzip } = Format::of(path);
        let target = target_of(path)?;
        // Missing folders are made only by `commit`, and will be on this one's file system.
        let folder = folder_of(&target);
        let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
        let old_permissions = fs::metadata(&target).ok().map(|old| old.permissions());
        let file = tempfile::Builder::new()
            .prefix(".roost-draft-")
            .permissions(old_permissions.clone().unwrap_or(Permissions::from_mode(0o666)))
            .tempfile_in(nearest)?;
        // The umask applies to a new file only.
        old_permissions.map_or(Ok(()), |old| file.as_file().set_permissions(old))?;
        let draft = BufWriter::with_capacity(
            BUFFER_BYTES,
            match gzip {
                true => Draft::Gzip(Box::new(GzEncoder::new(file, Compression::default()))),
                false => Draft::Plain(file),
            },
        );

        Ok(Self {
            parquet: (shape == Shape::Parquet).then(|| parquet::Table::new(nearest)).transpose()?,
            target,
            shape,
            table: Table::new(shape),
            draft,
            record: Vec::new(),
            is_empty: true,
            is_broken: false,
        })
    }

    /// Fields that were dates or timestamps in these columns are so again, if the format has types.
    pub fn keep_types(&mut self, columns: &[Column]) {
        self.parquet.iter_mut().for_each(|table| table.keep_types(columns));
    }

    /// `InvalidData` refuses this record only. After any other error, `commit` fails too.
    pub fn add(&mut self, json: &str) -> io::Result<()> {
        if self.parquet.is_some() {
            let mut line = Vec::with_capacity(json.len());
            push_json(json, &mut line)?;
            return self.add_object(str::from_utf8(&line).map_err(io::Error::other)?);
        }
        let mut header = Vec::new();
        self.record.clear();
        if let Some(table) = &mut self.table {
            table.push_row(json, &mut self.record)?;
            if self.is_empty {
                table.push_header(&mut header);
            }
        } else if self.shape == Shape::Array {
            self.record.extend(if self.is_empty { b"[\n" } else { b",\n" });
            push_json(json, &mut self.record)?;
        } else {
            push_json(json, &mut self.record)?;
            self.record.push(b'\n');
        }
        self.is_empty = false;
        let written =
            self.draft.write_all(&header).and_then(|()| self.draft.write_all(&self.record));
        self.is_broken |= written.is_err();
        written
    }

    /// As [`add`](Self::add), but faster, for an object on one line that is known to be valid JSON.
    pub fn add_object(&mut self, json: &str) -> io::Result<()> {
        let added = match (&mut self.parquet, self.shape) {
            (Some(table), _) => table.add(json),
            (_, Shape::Lines) => {
                self.draft.write_all(json.as_bytes()).and_then(|()| self.draft.write_all(b"\n"))
            }
            _ => return self.add(json),
        };
        self.is_broken |= added.as_ref().is_err_and(|it| it.kind() != ErrorKind::InvalidData);
        added
    }

    /// Replaces the file, atomically and durably.
    pub fn commit(mut self) -> io::Result<()> {
        if self.is_broken {
            return Err(io::Error::other("an earlier write failed, so the old file is kept"));
        }
        if self.shape == Shape::Array {
            self.draft.write_all(if self.is_empty { b"[]\n" } else { b"\n]\n" })?;
        }
        self.parquet.map(|table| table.finish(&mut self.draft)).transpose()?;
        let file = match self.draft.into_inner()? {
            Draft::Plain(file) => file,
            Draft::Gzip(encoder) => encoder.finish()?,
        };
        file.as_file().sync_all()?;
        create_folders_above(&self.target)?;
        file.persist(&self.target)?;
        sync_folder_of(&self.target)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.write(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
        }
    }

    /// Only `commit` needs the bytes to be in the file.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
