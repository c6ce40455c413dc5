//! Single commands on a node's socket, for callers that send one request at a time.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::launch::STEP_TIMEOUT;

const MAX_REPLY_BYTES: u64 = 64 << 10;

pub async fn connect(socket: impl AsRef<Path>) -> Result<UnixStream> {
    let socket = socket.as_ref();
    let stream = UnixStream::connect(socket).await;
    stream.with_context(|| format!("cannot connect to {}", socket.display()))
}

/// Sends a request, and returns its one line of reply, which may be an error.
pub async fn ask_line(stream: &mut UnixStream, request: &str) -> Result<String> {
    Ok(exchange(stream, request, &|_| true).await?.1)
}

/// Sends a request, and returns the lines of its reply that come before `last`.
pub async fn ask(stream: &mut UnixStream, request: &str, last: &str) -> Result<Vec<String>> {
    let is_last = |line: &str| line == last || line.contains("ERROR");
    let (lines, end) = exchange(stream, request, &is_last).await?;
    ensure!(end == last, end);
    Ok(lines)
}

async fn exchange(
    stream: &mut UnixStream,
    request: &str,
    is_last: &(dyn Fn(&str) -> bool + Sync),
) -> Result<(Vec<String>, String)> {
    let exchange = async {
        stream.write_all(request.as_bytes()).await?;
        let (mut reply, mut lines) = (BufReader::new(stream.take(MAX_REPLY_BYTES)).lines(), vec![]);
        while let Some(line) = reply.next_line().await? {
            if is_last(&line) {
                return Ok((lines, line));
            }
            lines.push(line);
        }
        bail!("the reply broke off")
    };
    tokio::time::timeout(STEP_TIMEOUT, exchange).await.context("the node did not answer")?
}

/// Sets a key, and waits until that write and the node's earlier ones are in the queue.
pub async fn set_and_sync(stream: &mut UnixStream, key: &str, value: &str) -> Result<()> {
    let request = format!("set {key} 0 0 {}\r\n{value}\r\nsync\r\n", value.len());
    let lines = ask(stream, &request, "OK").await?;
    ensure!(lines == ["STORED"], "a set was answered with {lines:?}");
    Ok(())
}

/// Returns the numbers in a node's `stats`, by name.
pub async fn stats(socket: impl AsRef<Path>) -> Result<BTreeMap<String, u64>> {
    let lines = ask(&mut connect(socket).await?, "stats\r\n", "END").await?;
    let number = |line: &String| {
        let (name, value) = line.strip_prefix("STAT ")?.split_once(' ')?;
        Some((name.to_owned(), value.parse().ok()?))
    };
    Ok(lines.iter().filter_map(number).collect())
}

/// What a node has done for keys that another node owns, or has copies of.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct CopyStats {
    pub copy_hits: u64,
    pub forwarded: u64,
    pub recalls: u64,
}

impl CopyStats {
    pub async fn of(socket: impl AsRef<Path>) -> Result<Self> {
        let stats = stats(socket).await?;
        let stat = |name| stats.get(name).copied().with_context(|| format!("stats has no {name}"));
        Ok(Self {
            copy_hits: stat("roost_copy_hits")?,
            forwarded: stat("roost_forwarded")?,
            recalls: stat("roost_recalls")?,
        })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            copy_hits: self.copy_hits.saturating_sub(earlier.copy_hits),
            forwarded: self.forwarded.saturating_sub(earlier.forwarded),
            recalls: self.recalls.saturating_sub(earlier.recalls),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.copy_hits += other.copy_hits;
        self.forwarded += other.forwarded;
        self.recalls += other.recalls;
    }
}
