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
use crate::launch::PATIENCE;
use crate::runtime::block_on;

/// Each is followed by one byte at a time, except the first.
const OPENINGS: [&str; 3] = [
    "",
    "POST /openrtb2/bid HTTP/1.1\r\nHost: localhost\r\nX-Slow: ",
    "POST /openrtb2/bid HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10000\r\n\r\n",
];
const LONGEST_PAUSE_MS: u64 = 10_000;
const LONGEST_ABSENCE_MS: u64 = 1000;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Attendance {
    pub open_at_the_end: u64,
    pub closed_by_the_server: u64,
}

pub struct Crowd {
    attendance: Arc<Mutex<Attendance>>,
    _stays: oneshot::Sender<()>,
}

impl Crowd {
    /// Returns once all are connected. They have a thread of their own.
    pub fn gather(router: &str, count: usize) -> Result<Self> {
        let (router, attendance) = (Arc::<str>::from(router), Arc::<Mutex<_>>::default());
        let ((stays, left), (gathered, all_here)) = (oneshot::channel(), oneshot::channel());
        let counted = attendance.clone();
        let thread = std::thread::spawn(move || {
            block_on(async {
                for opening in OPENINGS.into_iter().cycle().take(count) {
                    let stream = timeout(PATIENCE, connect(&router)).await??;
                    tokio::spawn(loiter(stream, opening, router.clone(), counted.clone()));
                }
                tokio::task::yield_now().await;
                let _ = gathered.send(());
                let _ = left.await;
                Ok(())
            })
        });
        if all_here.blocking_recv().is_err() {
            thread.join().ok().context("the slow connections' thread failed")??;
        }
        Ok(Self { attendance, _stays: stays })
    }

    pub fn leave(self) -> Attendance {
        *self.attendance.lock()
    }
}

async fn loiter(
    first: Stream,
    opening: &str,
    router: Arc<str>,
    attendance: Arc<Mutex<Attendance>>,
) {
    let mut connected = Ok(first);
    loop {
        if let Ok(stream) = connected {
            attendance.lock().open_at_the_end += 1;
            let _ = trickle(stream, opening).await;
            let mut attendance = attendance.lock();
            attendance.open_at_the_end -= 1;
            attendance.closed_by_the_server += 1;
        }
        sleep(Duration::from_millis(fastrand::u64(..LONGEST_ABSENCE_MS))).await;
        connected = connect(&router).await;
    }
}

/// Until the server says anything, which can only be a refusal, or hangs up.
async fn trickle(mut stream: Stream, opening: &str) -> std::io::Result<()> {
    stream.write_all(opening.as_bytes()).await?;
    let pause = || Duration::from_millis(fastrand::u64(..LONGEST_PAUSE_MS));
    while timeout(pause(), stream.read(&mut [0; 512])).await.is_err() {
        if !opening.is_empty() {
            stream.write_all(b"x").await?;
        }
    }
    Ok(())
}
