//! `roost import` and `roost export`.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::path::Path;

use bytes::Bytes;
use hyper::Method;
use roost_records::inflating;

use super::progress::Progress;
use super::{Client, Result, failed};
use crate::NEXT_PAGE;
use crate::key_reader::{Fault, KeyReader};

const BATCH_BYTES: usize = 256 << 10;

/// The keys of an import, each checked.
struct KeyFile<'a> {
    keys: KeyReader<Box<dyn BufRead>>,
    path: &'a Path,
}

impl<'a> KeyFile<'a> {
    fn open(path: &'a Path) -> Result<Self, String> {
        let source = match path == "-" {
            true => inflating(io::stdin().lock()),
            false => File::open(path).and_then(inflating),
        };
        let source = source.map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(Self { keys: KeyReader::new(source), path })
    }

    fn next(&mut self) -> Result<Option<&str>, String> {
        let here = |Fault { line, cause }| format!("{}:{line}: {cause}", self.path.display());
        Ok(self.keys.next().map_err(here)?.map(|(_, json)| json))
    }

    fn count(mut self) -> Result<u64, String> {
        let mut keys = 0;
        while self.next()?.is_some() {
            keys += 1;
        }
        Ok(keys)
    }
}

impl Client {
    /// A regular file is checked whole before any key is set. Returns how many were.
    pub fn import(&self, path: &Path) -> Result<u64> {
        let total = (path.is_file().then(|| KeyFile::open(path)?.count()).transpose())
            .map_err(|cause| failed(format!("{cause}; nothing was imported")))?;
        let mut progress = Progress::new("keys", total);
        let sent = self.send_lines(path, &mut progress);
        let imported = progress.finish();
        sent.map(|()| imported).map_err(|error| match imported {
            0 => error,
            _ => failed(format!(
                "{error}; the first {imported} keys were imported, and importing again is safe"
            )),
        })
    }

    fn send_lines(&self, path: &Path, progress: &mut Progress) -> Result<()> {
        let mut lines = KeyFile::open(path).map_err(failed)?;
        loop {
            let (mut batch, mut keys) = (Vec::new(), 0);
            while batch.len() < BATCH_BYTES
                && let Some(line) = lines.next().map_err(failed)?
            {
                batch.extend_from_slice(line.as_bytes());
                batch.push(b'\n');
                keys += 1;
            }
            if keys == 0 {
                return Ok(());
            }
            self.request(Method::POST, "/v1/keys", batch.into())?;
            progress.add(keys);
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
