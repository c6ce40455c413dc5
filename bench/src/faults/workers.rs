//! The workers of the app: two beside each node, each on a Unix socket of its own.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::app::{Arrivals, Life, Session};

pub const WORKERS: usize = 2;

pub struct Worker {
    pub path: PathBuf,
    life: watch::Sender<Life>,
    serving: JoinSet<()>,
}

impl Worker {
    pub fn start(path: PathBuf, arrivals: &Arc<Arrivals>) -> Result<Self> {
        // An earlier worker leaves its socket behind.
        let _ = std::fs::remove_file(&path);
        let (listener, (life, watched)) =
            (UnixListener::bind(&path)?, watch::channel(Life::Serving));
        let mut serving = JoinSet::new();
        serving.spawn(accept(listener, arrivals.clone(), watched));
        Ok(Self { path, life, serving })
    }

    /// Does what most servers do at SIGTERM, without a warning to its node: it closes its listener
    /// and its idle connections, and answers the requests that it has begun.
    pub async fn stop(&mut self) {
        self.life.send_replace(Life::Stopping);
        self.serving.join_next().await;
    }

    /// Its sockets close, and its work ends where it stands.
    pub async fn kill(&mut self) {
        self.life.send_replace(Life::Killed);
        self.serving.shutdown().await;
    }
}

async fn accept(listener: UnixListener, arrivals: Arc<Arrivals>, life: watch::Receiver<Life>) {
    let (mut connections, mut watched) = (JoinSet::new(), life.clone());
    loop {
        tokio::select! {
            biased;
            _ = watched.wait_for(|&life| life != Life::Serving) => break,
            Ok((stream, _)) = listener.accept() => {
                connections.spawn(serve(stream, arrivals.clone(), life.clone()));
            }
        }
        while connections.try_join_next().is_some() {}
    }
    drop(listener);
    connections.join_all().await;
}

/// Faults break connections on purpose, so their errors are ignored.
async fn serve(stream: UnixStream, arrivals: Arc<Arrivals>, mut life: watch::Receiver<Life>) {
    let session = Session::new(arrivals, life.clone());
    let service = service_fn(|request| session.clone().respond(request.into_parts().0));
    let mut connection =
        pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        _ = async { life.wait_for(|&life| life != Life::Serving).await.is_ok() } => {}
        _ = &mut connection => return,
    }
    if *life.borrow() == Life::Stopping {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
