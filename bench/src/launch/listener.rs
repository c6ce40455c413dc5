//! Servers inside the harness.

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::wait;

/// Serves each connection in a task of its own. All end when the result is dropped.
pub fn accept_all<F>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> JoinSet<()>
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    let mut accepting = JoinSet::new();
    accepting.spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) if stream.set_nodelay(true).is_ok() => {
                    connections.spawn(serve(stream));
                }
                _ => tokio::time::sleep(wait::POLL).await,
            }
            // Broken connections are what the faults are for, so their errors say nothing.
            while connections.try_join_next().is_some() {}
        }
    });
    accepting
}
