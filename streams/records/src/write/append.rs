//! `append`: records gather in memory, and each commit adds them to the file in one write.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::encode::{Table, push_json};
use super::journal::{Journal, Sequence};
use super::target::{Chunk, TargetFile};
use super::{target_of, unsuitable};
use crate::format::{Format, Shape};
use crate::read::header::Header;

const MAX_PENDING_BYTES: usize = 1 << 20;

/// Adds records to the end of a file. Dropping it forgets those that are not committed.
pub struct Appender {
    target: PathBuf,
    format: Format,
    table: Option<Table>,
    journal: Option<Journal>,
    pending: Vec<u8>,
    /// The sequence number of the latest record that was added, skipped or refused.
    sequence: Option<Sequence>,
    /// The file's length when it was last known to end with a whole line.
    known_len: u64,
    /// What a failed commit may have left in the file.
    torn: Option<Chunk>,
}

impl Appender {
    /// Appends every record.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::start(path, None)
    }

    /// Appends each record once across crashes and replays. Add records in a repeatable order,
    /// with times that never fall, and after a restart begin at the first record of some earlier
    /// time. While one is open on a file, another fails with `ResourceBusy`. No record counts
    /// as a replay of what a different `owner` appended.
    pub fn open_once(path: &Path, owner: &str) -> io::Result<Self> {
        Self::start(path, Some(owner))
    }

    fn start(path: &Path, owner: Option<&str>) -> io::Result<Self> {
        let format = Format::of(path);
        if format.shape == Shape::Array {
            let cause = "a .json file is one array, which cannot be appended to: use .jsonl";
            return Err(unsuitable(cause));
        }
        if format.shape == Shape::Parquet {
            return Err(unsuitable("a Parquet file cannot be appended to: use .jsonl or .csv"));
        }
        let target = target_of(path)?;
        let journal = owner.map(|owner| Journal::open(&target, format.gzip, owner)).transpose()?;
        let known_len = journal.as_ref().map_or(0, |journal| journal.done.len);
        let mut appender = Self {
            target,
            format,
            table: Table::new(format.shape),
            journal,
            pending: Vec::new(),
            sequence: None,
            known_len,
            torn: None,
        };
        appender.inspect()?;
        Ok(appender)
    }

    /// Commits first if the buffer is full. `InvalidData` refuses this record only. After any
    /// other error the record has not been taken: add it again, or open the file anew and replay.
    pub fn add(&mut self, time_ms: i64, json: &str) -> io::Result<()> {
        let sequence = match self.sequence {
            Some((latest, number)) if latest == time_ms => (time_ms, number + 1),
            Some((latest, _)) if latest > time_ms && self.journal.is_some() => {
                return Err(unsuitable(format!("the time went back from {latest} to {time_ms}")));
            }
            _ => (time_ms, 0),
        };
        if self.journal.as_ref().is_some_and(|journal| Some(sequence) <= journal.done.sequence) {
            self.sequence = Some(sequence);
            return Ok(());
        }
        if self.pending.len() >= MAX_PENDING_BYTES {
            self.commit()?;
        }
        if self.pending.is_empty() && self.table.is_some() {
            self.inspect()?;
        }
        self.sequence = Some(sequence);
        match &mut self.table {
            Some(table) => table.push_row(json, &mut self.pending),
            None => push_json(json, &mut self.pending).map(|()| self.pending.push(b'\n')),
        }
    }

    /// Makes the records added so far durable. After an error they are still pending, and the
    /// call may be repeated.
    pub fn commit(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.undo()?;
        let mut file = TargetFile::open(&self.target, self.format.gzip)?;
        let chunk = self.chunk(&mut file)?;
        let intent = self
            .journal
            .as_mut()
            .map(|journal| journal.log_intent(&chunk, self.sequence))
            .transpose()?;
        if let Err(error) = file.append(&chunk.bytes) {
            self.torn = Some(chunk);
            // If this fails too, the next commit tries again.
            let _ = self.undo();
            return Err(error);
        }
        self.known_len = chunk.end();
        self.pending.clear();
        match self.journal.as_mut().zip(intent) {
            Some((journal, intent)) => journal.complete(intent),
            None => Ok(()),
        }
    }

    fn undo(&mut self) -> io::Result<()> {
        if let Some(chunk) = &self.torn {
            TargetFile::open(&self.target, self.format.gzip)?.cut_off(chunk)?;
        }
        self.torn = None;
        Ok(())
    }

    /// Checks that the file can be continued, and adopts its header.
    fn inspect(&mut self) -> io::Result<()> {
        let mut file = TargetFile::open(&self.target, self.format.gzip)?;
        file.check_compression()?;
        file.check_encoding()?;
        if let Some(table) = self.existing_table(&mut file)? {
            self.table = Some(table);
        }
        Ok(())
    }

    fn existing_table(&self, file: &mut TargetFile) -> io::Result<Option<Table>> {
        let Shape::Table { separator } = self.format.shape else { return Ok(None) };
        match Header::find(&file.head()?, separator) {
            Ok(header) => Ok(header.map(Table::continuing)),
            Err(fault) => Err(unsuitable(fault.in_file(&self.target.to_string_lossy()))),
        }
    }

    /// The pending records, after whatever the file needs before them.
    fn chunk(&self, file: &mut TargetFile) -> io::Result<Chunk> {
        file.check_compression()?;
        let mut bytes = Vec::new();
        if !(self.format.gzip && file.len == self.known_len) && file.ends_mid_line()? {
            bytes.push(b'\n');
        }
        if let (Some(table), None) = (&self.table, self.existing_table(file)?) {
            table.push_header(&mut bytes);
        }
        bytes.extend_from_slice(&self.pending);
        if self.format.gzip {
            let mut member = GzEncoder::new(Vec::new(), Compression::default());
            member.write_all(&bytes)?;
            bytes = member.finish()?;
        }
        Ok(Chunk { start: file.len, bytes })
    }
}
