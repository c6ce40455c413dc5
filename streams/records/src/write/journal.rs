//! The sidecar that makes appends happen once.
//!
//! It is one line of JSON: the format version, the owner, and the sequence numbers and file lengths
//! before and after the latest append. Until that append is durable its bytes follow the line, as
//! lengths alone cannot tell a torn append from a line that someone else has added.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::target::{Chunk, TargetFile};
use super::{crash_point, create_folders_above, sync_folder_of, unsuitable};

const VERSION: u64 = 1;

/// A record's time, and its number among the records of that time.
pub(super) type Sequence = (i64, u64);

/// The last record in the file, and the file's length then.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub sequence: Option<Sequence>,
    pub len: u64,
}

pub(super) struct Journal {
    path: PathBuf,
    draft: PathBuf,
    /// The lock is a file of its own, since the other two are replaced.
    lock: File,
    /// The task whose records the sequence numbers count.
    owner: String,
    pub done: Progress,
}

/// An append that the sidecar announces.
pub(super) struct Intent {
    sidecar: File,
    line_bytes: usize,
    after: Progress,
}

impl Journal {
    /// Locks the sidecar of `target`, and finishes any append that a crash interrupted.
    pub fn open(target: &Path, gzip: bool, owner: &str) -> io::Result<Self> {
        create_folders_above(target)?;
        let lock = File::options().append(true).create(true).open(beside(target, ".lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => error,
            TryLockError::WouldBlock => {
                io::Error::new(ErrorKind::ResourceBusy, "another task is appending to this file")
            }
        })?;
        let (path, draft) = (beside(target, ".appended"), beside(target, ".appended.new"));
        let mut journal =
            Self { path, draft, lock, owner: String::new(), done: Progress::default() };
        match fs::read(&journal.path) {
            Ok(content) => journal.recover(content, target, gzip)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        if journal.owner != owner {
            (journal.owner, journal.done.sequence) = (owner.into(), None);
        }
        Ok(journal)
    }

    fn recover(&mut self, mut line: Vec<u8>, target: &Path, gzip: bool) -> io::Result<()> {
        let bytes = line.split_off(memchr::memchr(b'\n', &line).map_or(line.len(), |end| end + 1));
        let (before, after) = self.parse(&line, bytes.len())?;
        if bytes.is_empty() {
            self.done = after;
            return Ok(());
        }
        let chunk = Chunk { start: before.len, bytes };
        let mut file = TargetFile::open(target, gzip)?;
        if file.holds(&chunk)? {
            file.sync()?;
        } else if file.cut_off(&chunk)? {
            crash_point()?;
            file.append(&chunk.bytes)?;
        } else {
            // Someone has changed the file. The replay adds these records to it as it now is.
            self.done = before;
            return self.store(before, &[]).map(drop);
        }
        let sidecar = File::options().write(true).open(&self.path)?;
        self.complete(Intent { sidecar, line_bytes: line.len(), after })
    }

    fn parse(&mut self, line: &[u8], chunk_bytes: usize) -> io::Result<(Progress, Progress)> {
        let state: Value = serde_json::from_slice(line).unwrap_or_default();
        self.owner = state["owner"].as_str().unwrap_or_default().into();
        let progress = |side: &str| {
            let sequence = serde_json::from_value(state[side].get("mark")?.clone()).ok()?;
            Some(Progress { sequence, len: state[side]["length"].as_u64()? })
        };
        let name = self.path.display();
        match (state["version"].as_u64(), progress("before"), progress("after")) {
            (Some(version), ..) if version > VERSION => Err(unsuitable(format!(
                "{name} has format version {version}, and this Roost knows only {VERSION}: upgrade it"
            ))),
            (Some(VERSION), Some(before), Some(after))
                if chunk_bytes == 0
                    || after.len.checked_sub(before.len) == Some(chunk_bytes as u64) =>
            {
                Ok((before, after))
            }
            _ => Err(unsuitable(format!(
                "{name} is damaged: delete it, and replayed records will be appended again"
            ))),
        }
    }

    /// Stores `chunk` in the sidecar before it goes to the file. `sequence` is that of its last record.
    pub fn log_intent(&mut self, chunk: &Chunk, sequence: Option<Sequence>) -> io::Result<Intent> {
        self.store(Progress { sequence, len: chunk.end() }, &chunk.bytes)
    }

    /// Records that the chunk is durable. From then on the file may be rotated away.
    pub fn complete(&mut self, intent: Intent) -> io::Result<()> {
        crash_point()?;
        intent.sidecar.set_len(intent.line_bytes as u64)?;
        self.done = intent.after;
        intent.sidecar.sync_all()
    }

    fn store(&self, after: Progress, chunk: &[u8]) -> io::Result<Intent> {
        let state = json!({
            "version": VERSION,
            "owner": self.owner,
            "before": {"mark": self.done.sequence, "length": after.len - chunk.len() as u64},
            "after": {"mark": after.sequence, "length": after.len},
        });
        let line = format!("{state}\n");
        let mut sidecar = File::create(&self.draft)?;
        sidecar.write_all(line.as_bytes())?;
        crash_point()?;
        sidecar.write_all(chunk)?;
        sidecar.sync_all()?;
        crash_point()?;
        fs::rename(&self.draft, &self.path)?;
        sync_folder_of(&self.path)?;
        crash_point()?;
        Ok(Intent { sidecar, line_bytes: line.len(), after })
    }
}

impl Drop for Journal {
    /// Closing is not enough while a child process that is just starting shares the descriptor.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

fn beside(target: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(target.file_name().unwrap_or_default());
    name.push(suffix);
    target.with_file_name(name)
}
