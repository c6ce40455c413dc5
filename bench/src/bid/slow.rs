//! Clients that hold connections and never finish a request.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use roost_tls::Stream;
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::http::connect;
use crate::launch::STEP_TIMEOUT;
use crate::runtime::block_on;

/// What a connection sends first. Unless that is nothing, one byte at a time follows.
const REQUEST_PREFIXES: [&str; 3] = [
    "",
    "POST /openrtb2/bid HTTP/1.1\r\nHost: localhost\r\nX-Slow: ",
    "POST /openrtb2/bid HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10000\r\n\r\n",
];
const LONGEST_PAUSE_MS: u64 = 10_000;
const MAX_RECONNECT_DELAY_MS: u64 = 1000;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct SlowCounts {
    pub open_at_the_end: u64,
    pub closed_by_the_server: u64,
}

pub struct SlowClients {
    counts: Arc<Mutex<SlowCounts>>,
    _stop: oneshot::Sender<()>,
}

impl SlowClients {
    /// Opens the connections on a thread of their own, and returns once all are open.
    pub fn connect(router: &str, count: usize) -> Result<Self> {
        let (router, counts) = (Arc::<str>::from(router), Arc::<Mutex<_>>::default());
        let ((stop, stopped), (report_ready, ready)) = (oneshot::channel(), oneshot::channel());
        let counted = counts.clone();
        let thread = std::thread::spawn(move || {
            block_on(async {
                for prefix in REQUEST_PREFIXES.into_iter().cycle().take(count) {
                    let stream = timeout(STEP_TIMEOUT, connect(&router)).await??;
                    tokio::spawn(hold_open(stream, prefix, router.clone(), counted.clone()));
                }
                tokio::task::yield_now().await;
                let _ = report_ready.send(());
                let _ = stopped.await;
                Ok(())
            })
        });
        if ready.blocking_recv().is_err() {
            thread.join().ok().context("the slow connections' thread failed")??;
        }
        Ok(Self { counts, _stop: stop })
    }

    pub fn finish(self) -> SlowCounts {
        *self.counts.lock()
    }
}

async fn hold_open(first: Stream, prefix: &str, router: Arc<str>, counts: Arc<Mutex<SlowCounts>>) {
    let mut connected = Ok(first);
    loop {
        if let Ok(stream) = connected {
            counts.lock().open_at_the_end += 1;
            let _ = trickle(stream, prefix).await;
            let mut counts = counts.lock();
            counts.open_at_the_end -= 1;
            counts.closed_by_the_server += 1;
        }
        sleep(Duration::from_millis(fastrand::u64(..MAX_RECONNECT_DELAY_MS))).await;
        connected = connect(&router).await;
    }
}

/// Sends slowly until the server hangs up or answers, which can only be a refusal.
async fn trickle(mut stream: Stream, prefix: &str) -> std::io::Result<()> {
    stream.write_all(prefix.as_bytes()).await?;
    let pause = || Duration::from_millis(fastrand::u64(..LONGEST_PAUSE_MS));
    while timeout(pause(), stream.read(&mut [0; 512])).await.is_err() {
        if !prefix.is_empty() {
            stream.write_all(b"x").await?;
        }
    }
    Ok(())
}
