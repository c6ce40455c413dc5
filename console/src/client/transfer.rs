//! `roost import` and `roost export`.

use std::io::{self, BufRead, Write};
use std::path::Path;

use bytes::Bytes;
use hyper::Method;
use roost_records::inflating;
use roost_streams_model::task_keys::TaskKeys;

use super::progress::Progress;
use super::{Client, Result, failed, terminal};
use crate::key_line::overwrites;
use crate::key_reader::{Fault, KeyReader};
use crate::{Imported, NEXT_PAGE};

/// This bounds some thousand rows of a Parquet file.
const MAX_CHUNK_BYTES: usize = 2 << 30;
const BATCH_BYTES: usize = 256 << 10;

/// The keys of an import, each checked.
struct KeyFile<'a> {
    keys: KeyReader<Box<dyn BufRead>>,
    path: &'a Path,
    refused: &'a TaskKeys,
}

impl<'a> KeyFile<'a> {
    fn open(path: &'a Path, refused: &'a TaskKeys) -> Result<Self, String> {
        let source = match path == "-" {
            true => inflating(io::stdin().lock()),
            false => roost_records::json_text(path, MAX_CHUNK_BYTES),
        };
        let source = source.map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(Self { keys: KeyReader::new(source), path, refused })
    }

    /// Adds the next key's line to `lines`, and says whether there was one.
    fn read_into(&mut self, lines: &mut Vec<u8>) -> Result<bool, String> {
        let here = |Fault { line, cause }| format!("{}:{line}: {cause}", self.path.display());
        let Some((pair, json)) = self.keys.next().map_err(here)? else { return Ok(false) };
        if let Some(task) = self.refused.writer_of(&pair.key) {
            let cause = overwrites(&pair.key, &terminal::line(task), "--skip-task-keys");
            return Err(here(self.keys.fault_in_last(cause)));
        }
        lines.extend_from_slice(json.as_bytes());
        lines.push(b'\n');
        Ok(true)
    }

    fn count(mut self) -> Result<u64, String> {
        let (mut keys, mut line) = (0, Vec::new());
        while self.read_into(&mut line)? {
            keys += 1;
            line.clear();
        }
        Ok(keys)
    }
}

impl Client {
    /// A regular file is checked whole before any key is set.
    pub fn import(&self, path: &Path, skips_task_keys: bool) -> Result<Imported> {
        let (refused, route) = match skips_task_keys {
            true => (TaskKeys::default(), "/v1/keys?skip_task_keys"),
            false => (self.get("/v1/features")?, "/v1/keys"),
        };
        let total = (path.is_file().then(|| KeyFile::open(path, &refused)?.count()).transpose())
            .map_err(|cause| failed(format!("{cause}; nothing was imported")))?;
        let file = KeyFile::open(path, &refused).map_err(failed)?;
        let mut progress = Progress::new("keys", total);
        let sent = self.send_lines(file, route, &mut progress);
        let done = progress.finish();
        sent.map_err(|error| match done {
            0 => error,
            _ => failed(format!(
                "{error}; the first {done} keys were imported, and importing again is safe"
            )),
        })
    }

    fn send_lines(
        &self,
        mut file: KeyFile,
        route: &str,
        progress: &mut Progress,
    ) -> Result<Imported> {
        let mut total = Imported::default();
        loop {
            let mut batch = Vec::new();
            while batch.len() < BATCH_BYTES && file.read_into(&mut batch).map_err(failed)? {}
            if batch.is_empty() {
                return Ok(total);
            }
            let Imported { imported, skipped } = self.ask(Method::POST, route, batch.into())?;
            total.imported += imported;
            total.skipped += skipped;
            progress.add(imported + skipped);
        }
    }

    /// Returns how many keys were written.
    pub fn export(&self, master_only: bool, out: &mut dyn Write) -> Result<u64> {
        let first_page = if master_only { "/v1/keys?source=master" } else { "/v1/keys?" };
        let (mut path, mut progress) = (first_page.to_owned(), Progress::new("keys", None));
        loop {
            let page = self.request(Method::GET, &path, Bytes::new())?;
            out.write_all(page.body())?;
            progress.add(page.body().iter().filter(|&&byte| byte == b'\n').count() as u64);
            let Some(cursor) = page.headers().get(NEXT_PAGE).and_then(|next| next.to_str().ok())
            else {
                out.flush()?;
                return Ok(progress.finish());
            };
            path = format!("{first_page}&after={cursor}");
        }
    }
}
