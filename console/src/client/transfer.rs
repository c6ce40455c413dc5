//! `roost import` and `roost export`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use bytes::Bytes;
use hyper::Method;

use super::progress::Progress;
use super::{Client, ClientError};
use crate::NEXT_PAGE;
use crate::key_line::{self, MAX_LINE_BYTES};

const BATCH_BYTES: usize = 256 << 10;

/// The lines of an import that hold a key, each checked.
struct KeyLines<'a> {
    source: Box<dyn BufRead>,
    path: &'a Path,
    number: u64,
    line: Vec<u8>,
}

impl<'a> KeyLines<'a> {
    fn open(path: &'a Path) -> Result<Self, String> {
        let source: Box<dyn BufRead> = match path == "-" {
            true => Box::new(io::stdin().lock()),
            false => Box::new(BufReader::new(
                File::open(path).map_err(|error| format!("{}: {error}", path.display()))?,
            )),
        };
        Ok(Self { source, path, number: 0, line: Vec::new() })
    }

    fn next(&mut self) -> Result<Option<&[u8]>, String> {
        loop {
            self.line.clear();
            self.number += 1;
            let here = |cause: &dyn std::fmt::Display| {
                format!("{}:{}: {cause}", self.path.display(), self.number)
            };
            let mut bounded = self.source.by_ref().take(MAX_LINE_BYTES as u64);
            match bounded.read_until(b'\n', &mut self.line).map_err(|error| here(&error))? {
                0 => return Ok(None),
                MAX_LINE_BYTES => return Err(here(&"the line is too long")),
                _ if key_line::parse(&self.line).map_err(|cause| here(&cause))?.is_none() => {}
                _ => return Ok(Some(self.line.trim_ascii_end())),
            }
        }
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
    pub async fn import(&self, path: &Path) -> Result<u64, ClientError> {
        let total = (path.is_file().then(|| KeyLines::open(path)?.count()).transpose())
            .map_err(|cause| ClientError::Failed(format!("{cause}; nothing was imported")))?;
        let mut progress = Progress::new("keys", total);
        let sent = self.send_lines(path, &mut progress).await;
        let imported = progress.finish();
        sent.map(|()| imported).map_err(|error| match imported {
            0 => error,
            _ => ClientError::Failed(format!(
                "{error}; the first {imported} keys were imported, and importing again is safe"
            )),
        })
    }

    async fn send_lines(&self, path: &Path, progress: &mut Progress) -> Result<(), ClientError> {
        let mut lines = KeyLines::open(path).map_err(ClientError::Failed)?;
        loop {
            let (mut batch, mut keys) = (Vec::new(), 0);
            while batch.len() < BATCH_BYTES
                && let Some(line) = lines.next().map_err(ClientError::Failed)?
            {
                batch.extend_from_slice(line);
                batch.push(b'\n');
                keys += 1;
            }
            if keys == 0 {
                return Ok(());
            }
            self.request(Method::POST, "/v1/keys", batch.into()).await?;
            progress.add(keys);
        }
    }

    /// Returns how many keys were written.
    pub async fn export(&self, master_only: bool, out: &mut dyn Write) -> Result<u64, ClientError> {
        let first_page = if master_only { "/v1/keys?source=master" } else { "/v1/keys?" };
        let (mut path, mut progress) = (first_page.to_owned(), Progress::new("keys", None));
        loop {
            let page = self.request(Method::GET, &path, Bytes::new()).await?;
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
