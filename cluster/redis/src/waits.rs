//! Has the replicas confirm a connection's writes.
//!
//! `WAIT` holds up all that follows it on its connection, so one for each call would take turns. A
//! call brings its own only while that delays no other. The rest share one after their replies.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, Pipeline, Value};
use roost_backend::Result;
use tokio::time::Instant;

use crate::connection::Connection;

const MAX_WAITS_OUT: usize = 32;
/// A call that takes this much longer than the fastest has queued behind other waits.
const QUEUED: f64 = 1.3;
/// The fastest time rises by this with each call, so that it follows a network that has slowed.
const FORGETTING: f64 = 1.002;

#[derive(Default)]
pub struct Waits {
    window: Mutex<Window>,
    shared_begun: AtomicU64,
    /// The number and reply of the last shared `WAIT`. It is locked while the next one is out.
    last_shared: tokio::sync::Mutex<Option<(u64, Value)>>,
}

/// How many may be out at once. That is many if the replicas are nearer to the primary than we are.
#[derive(Default)]
struct Window {
    out: usize,
    /// The limit is one more than this.
    extra: usize,
    fastest: Option<Duration>,
}

impl Window {
    fn note(&mut self, took: Duration) {
        let fastest = self.fastest.map_or(took, |fastest| took.min(fastest.mul_f64(FORGETTING)));
        self.fastest = Some(fastest);
        if took > fastest.mul_f64(QUEUED) {
            self.extra /= 2;
        } else if self.out > self.extra {
            self.extra = (self.extra + 1).min(MAX_WAITS_OUT - 1);
        }
    }
}

/// One `WAIT` that is out.
struct Out<'a>(&'a Mutex<Window>);

impl Drop for Out<'_> {
    fn drop(&mut self) {
        self.0.lock().out -= 1;
    }
}

impl Waits {
    fn begin(&self, even_past_limit: bool) -> Option<Out<'_>> {
        let mut window = self.window.lock();
        (even_past_limit || window.out <= window.extra).then(|| {
            window.out += 1;
            Out(&self.window)
        })
    }

    /// Returns the replies to `call`, and that of a `wait` that ran after it.
    pub async fn exchange(
        &self,
        connection: &Connection,
        mut call: Pipeline,
        wait: Cmd,
    ) -> Result<Vec<Value>> {
        if let Some(_out) = self.begin(false) {
            let sent_at = Instant::now();
            let replies = connection.exchange(call.add_command(wait)).await?;
            self.window.lock().note(sent_at.elapsed());
            return Ok(replies);
        }
        let mut replies = connection.exchange(&call).await?;
        replies.push(self.share(connection, wait).await?);
        Ok(replies)
    }

    /// Returns the reply to a `wait` that begins after this call.
    async fn share(&self, connection: &Connection, wait: Cmd) -> Result<Value> {
        let earlier = self.shared_begun.load(Ordering::SeqCst);
        let mut last = self.last_shared.lock().await;
        if let Some((_, reply)) = last.as_ref().filter(|(number, _)| *number > earlier) {
            return Ok(reply.clone());
        }
        let _out = self.begin(true);
        // Calls whose replies came with ours are then in time for this one.
        tokio::task::yield_now().await;
        let number = self.shared_begun.fetch_add(1, Ordering::SeqCst) + 1;
        let reply = connection.exchange(Pipeline::new().add_command(wait)).await?.pop();
        Ok(last.insert((number, reply.unwrap_or(Value::Int(0)))).1.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit after many bursts, where each `WAIT` holds the connection for `replica_ms`.
    fn limit_with(primary_ms: u64, replica_ms: u64) -> usize {
        let mut window = Window::default();
        for _ in 0..50 {
            let burst = window.extra + 1;
            for turn in 1..=burst {
                window.out = burst + 1 - turn;
                window.note(Duration::from_millis(primary_ms + replica_ms * turn as u64));
            }
        }
        window.extra + 1
    }

    #[test]
    fn waits_are_shared_where_they_would_queue_and_not_elsewhere() {
        assert!(limit_with(1, 20) <= 2);
        assert_eq!(limit_with(200, 1), MAX_WAITS_OUT);
    }
}
