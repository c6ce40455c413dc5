//! A small personalised shop to run behind Roost.
//!
//! ```text
//! cargo run --example shop          # listens on 127.0.0.1:3000, or on host:port or unix:PATH
//! roost up --app 127.0.0.1:3000 --tasks examples/tasks
//! ```
//!
//! With `bidder.app_path = "/price"` it also prices bids.
//!
//! `roost bench compare` also runs it without Roost, behind a proxy that sets the `x-roost-*`
//! headers: on plain memcached, where `--write-log` keeps the writes, and on `--redis` alone.

mod pages;
mod prices;
mod store;
mod write_log;

use std::convert::Infallible;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use crate::store::Pool;
use crate::write_log::WriteLog;

/// A small personalised shop to run behind Roost.
#[derive(Parser)]
#[command(name = "shop")]
struct Arguments {
    /// host:port or unix:PATH
    #[arg(default_value = "127.0.0.1:3000")]
    address: String,
    /// Without Roost: also push each write to the list shop:writes on this Redis
    #[arg(long, value_name = "HOST:PORT")]
    write_log: Option<String>,
    /// Reply without waiting for Redis to confirm the push
    #[arg(long, requires = "write_log")]
    no_wait: bool,
    /// Without Roost: keep all data on this Redis
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "write_log")]
    redis: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Arguments { address, write_log, no_wait, redis } = Arguments::parse();
    let mut pool = Pool::default();
    if let Some(redis) = write_log {
        let log = WriteLog::connect(&redis, !no_wait).await;
        pool.write_log = Some(log.with_context(|| format!("cannot connect to Redis at {redis}"))?);
    }
    if let Some(redis) = redis {
        let connected = pool.use_redis(&redis).await;
        connected.with_context(|| format!("cannot connect to Redis at {redis}"))?;
    }
    listen(&address, Arc::new(pool)).await.with_context(|| format!("cannot listen on {address}"))
}

async fn listen(address: &str, pool: Arc<Pool>) -> std::io::Result<()> {
    if let Some(path) = address.strip_prefix("unix:") {
        // An earlier run leaves its socket behind.
        let is_socket = std::fs::metadata(path).is_ok_and(|file| file.file_type().is_socket());
        if is_socket && UnixStream::connect(path).await.is_err() {
            std::fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        println!("listening on {address}");
        loop {
            serve(listener.accept().await.map(|(stream, _)| stream), &pool).await;
        }
    }
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let accepted = listener.accept().await;
        serve(accepted.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)), &pool)
            .await;
    }
}

async fn serve(
    accepted: std::io::Result<impl AsyncRead + AsyncWrite + Unpin + Send + 'static>,
    pool: &Arc<Pool>,
) {
    let stream = match accepted {
        Ok(stream) => TokioIo::new(stream),
        Err(error) => {
            eprintln!("cannot accept a connection: {error}");
            return tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let pool = pool.clone();
    let service = service_fn(move |request| {
        let pool = pool.clone();
        async move { Ok::<_, Infallible>(pages::answer(request, &pool).await) }
    });
    tokio::spawn(http1::Builder::new().serve_connection(stream, service));
}
