//! A small personalised shop to run behind Roost.
//!
//! ```text
//! cargo run --example shop          # listens on 127.0.0.1:3000, or on host:port or unix:PATH
//! roost up --app 127.0.0.1:3000
//! ```

mod pages;
mod store;

use std::convert::Infallible;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use crate::store::Pool;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".into());
    listen(&address).await.with_context(|| format!("cannot listen on {address}"))
}

async fn listen(address: &str) -> std::io::Result<()> {
    let pool = Arc::new(Pool::default());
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
        async move { Ok::<_, Infallible>(pages::answer(&request.into_parts().0, &pool).await) }
    });
    tokio::spawn(http1::Builder::new().serve_connection(stream, service));
}
