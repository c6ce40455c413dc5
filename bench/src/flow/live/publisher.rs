//! Publishes events on a schedule, and reads a sample of their features back.

use std::cell::RefCell;
use std::fmt::Write;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hyper::Request;
use memcache_async::ascii::Protocol;
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::bid::schedule::Schedule;
use crate::http::{self, Client};
use crate::launch::Admin;
use crate::stats::{CauseCounts, Histogram};

pub const BATCH: usize = 10;
const PRELOAD_BATCH: usize = 2000;
/// One batch in so many has a feature read back.
const SAMPLE_EVERY: u64 = 10;
const CONNECTIONS: usize = 64;
/// A batch fails this long after it was due.
const TIMEOUT: Duration = Duration::from_secs(10);
const ROUTE: &str = "/v1/events/clicks";

/// The results of a run. Each event's latency counts from its own moment in the schedule.
#[derive(Default)]
pub struct Published {
    pub events: u64,
    pub until_reply: Histogram,
    /// The latency until the feature was read back, for the sampled events.
    pub until_read: Histogram,
    pub reads: u64,
    pub wrong_reads: CauseCounts,
    pub failures: CauseCounts,
}

#[derive(Clone, Copy)]
struct Count {
    sent: u32,
    acknowledged: u32,
}

pub struct Publisher {
    admin: String,
    socket: String,
    counts: RefCell<Vec<Count>>,
    published: RefCell<Published>,
}

/// Writes one click for each of `users`, with the ids that generated bid requests use.
fn events_of(users: impl IntoIterator<Item = usize>) -> String {
    users.into_iter().fold(String::new(), |mut lines, user| {
        let _ = writeln!(lines, r#"{{"user":"u{user:010}","campaign":"bench"}}"#);
        lines
    })
}

impl Publisher {
    /// Gives each user one event.
    pub async fn preload(admin: &str, socket: &str, users: usize) -> Result<Self> {
        let mut client = Admin::new(admin);
        for first in (0..users).step_by(PRELOAD_BATCH) {
            client.post(ROUTE, events_of(first..users.min(first + PRELOAD_BATCH))).await?;
        }
        let counts = vec![Count { sent: 1, acknowledged: 1 }; users].into();
        let (admin, socket) = (admin.into(), socket.into());
        Ok(Self { admin, socket, counts, published: RefCell::default() })
    }

    pub async fn run(self, batches_per_second: usize, duration: Duration) -> Result<Published> {
        let mut connections = Vec::new();
        for _ in 0..CONNECTIONS {
            let store = Protocol::new(UnixStream::connect(&self.socket).await?);
            connections.push((Client::connect(&self.admin, TIMEOUT).await?, store));
        }
        let batches = (duration.as_secs_f64() * batches_per_second as f64).ceil() as u64;
        let spacing = Duration::from_secs(1) / (batches_per_second * BATCH) as u32;
        let schedule = Mutex::new(Schedule::start(batches_per_second as u64)?);
        try_join_all(connections.iter_mut().map(async |(client, store)| {
            loop {
                let mut schedule = schedule.lock().await;
                if schedule.released == batches {
                    return anyhow::Ok(());
                }
                let (number, due) = schedule.next().await?;
                drop(schedule);
                let acknowledged = self.publish(client, due, spacing).await?;
                if let Some(user) = acknowledged.filter(|_| number % SAMPLE_EVERY == 0) {
                    self.read_back(store, user, due).await?;
                }
            }
        }))
        .await?;
        Ok(self.published.into_inner())
    }

    /// Sends a batch, due at its last event's time. Returns that event's user, unless it failed.
    async fn publish(
        &self,
        client: &mut Client,
        due: Instant,
        spacing: Duration,
    ) -> Result<Option<usize>> {
        ensure!(due.elapsed() < TIMEOUT, "publishing fell {TIMEOUT:?} behind its schedule");
        let users = [(); BATCH].map(|()| fastrand::usize(..self.counts.borrow().len()));
        users.iter().for_each(|&user| self.counts.borrow_mut()[user].sent += 1);
        let time_left = TIMEOUT.saturating_sub(due.elapsed());
        let reply = client.send(Request::post(ROUTE), events_of(users).into(), time_left).await;
        let (latency, mut published) = (due.elapsed(), self.published.borrow_mut());
        (0..BATCH as u32)
            .for_each(|earlier| published.until_reply.record(latency + spacing * earlier, 1));
        published.events += BATCH as u64;
        if let Err(failure) = http::successful(reply) {
            published.failures.add(&failure.to_string(), BATCH as u64);
            return Ok(None);
        }
        users.iter().for_each(|&user| self.counts.borrow_mut()[user].acknowledged += 1);
        Ok(users.last().copied())
    }

    async fn read_back(
        &self,
        store: &mut Protocol<UnixStream>,
        user: usize,
        due: Instant,
    ) -> Result<()> {
        let acknowledged = self.counts.borrow()[user].acknowledged;
        let key = format!("{{u{user:010}}}:f:clicks_1h");
        let read = tokio::time::timeout(TIMEOUT, store.get(&key)).await;
        let value = match read.context("the node's socket gave no reply")? {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            value => value?,
        };
        let mut published = self.published.borrow_mut();
        published.until_read.record(due.elapsed(), 1);
        published.reads += 1;
        let count = Count { acknowledged, ..self.counts.borrow()[user] };
        if let Some(fault) = fault_in(&value, count) {
            published.wrong_reads.add(fault, 1);
        }
        Ok(())
    }
}

/// Checks a feature's value. Another of the user's events may be in flight, and may count or not.
fn fault_in(value: &[u8], count: Count) -> Option<&'static str> {
    match serde_json::from_slice::<u32>(value) {
        Err(_) => Some("no count"),
        Ok(read) if read < count.acknowledged => Some("an acknowledged event is not counted"),
        Ok(read) if read > count.sent => Some("more events are counted than were sent"),
        Ok(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_inflated_or_absent_feature_is_caught() {
        let count = Count { sent: 3, acknowledged: 2 };
        let is_wrong = |value: &str| fault_in(value.as_bytes(), count).is_some();
        assert_eq!(["", "1", "2", "3", "4"].map(is_wrong), [true, true, false, false, true]);
    }
}
