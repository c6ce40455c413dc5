//! Moves pending keys from the queue to the master, and clears away old tombstones.
//!
//! Each step is safe to repeat, so a crash anywhere costs only time.

use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Backend, BackendError, Result, Term};
use roost_model::{Clock, FlushReport};
use tokio::time::sleep;

use crate::Options;

/// A chunk has so few keys that a node's batch never waits long behind one.
const CHUNK: usize = 256;
const MIN_CHUNK: usize = 32;
/// A chunk may take this much longer than the fastest.
const CHUNK_TIME: Duration = Duration::from_millis(6);
/// Leaves the backend some idle time, however fast it answers.
const PAUSE: Duration = Duration::from_millis(1);
const WORK_BETWEEN_PAUSES: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Flusher {
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    options: Options,
}

impl Flusher {
    pub fn new(backend: Arc<dyn Backend>, clock: Arc<dyn Clock>, options: Options) -> Self {
        Self { backend, clock, options }
    }

    /// Flushes at each interval until deposed.
    pub(crate) async fn run(&self, term: Term) -> BackendError {
        let flush_every = self.options.flush_every;
        let mut next_flush = self.clock.elapsed() + self.first_wait().await;
        loop {
            sleep(next_flush.saturating_sub(self.clock.elapsed())).await;
            let started = self.clock.elapsed();
            let round = async {
                // What has aged out goes first, as that may make the room that the flush needs.
                self.collect(term).await?;
                self.flush(term).await
            };
            next_flush = match round.await {
                Ok(_) => started + flush_every,
                Err(BackendError::Deposed) => return BackendError::Deposed,
                Err(error) => {
                    tracing::warn!(%error, "the flush failed and will be tried again");
                    // A pass that a full master refuses reads the whole queue in vain.
                    let now = self.clock.elapsed();
                    now + RETRY_AFTER.max(now - started).min(flush_every)
                }
            };
        }
    }

    /// Keeps the last leader's rhythm, or frequent restarts would put the flush off for ever.
    async fn first_wait(&self) -> Duration {
        let Ok(Some(last)) = self.backend.control().flush_report().await else {
            return Duration::ZERO;
        };
        let started_ms = last.finished_at_ms.saturating_sub(last.duration_ms);
        let since = Duration::from_millis(self.clock.wall_ms().saturating_sub(started_ms));
        self.options.flush_every.saturating_sub(since)
    }

    /// One pass over the queue, so a key that is always dirty is still taken once.
    pub async fn flush(&self, term: Term) -> Result<FlushReport> {
        let started = self.clock.elapsed();
        let (mut written, mut worked, mut refusal) = (0, Duration::ZERO, None);
        for shard in 0..self.backend.cluster().layout.queue_shards {
            let (mut from, mut chunk) = (None, ChunkSize::FIRST);
            loop {
                let chunk_started = self.clock.elapsed();
                let flushed = self.backend.flush(term, shard, from.as_ref(), chunk.keys).await?;
                (written, from) = (written + flushed.written, flushed.next);
                refusal = refusal.or(flushed.refusal);
                if from.is_none() {
                    break;
                }
                let took = self.clock.elapsed() - chunk_started;
                chunk.adapt_to(took);
                worked += took;
                if worked >= WORK_BETWEEN_PAUSES {
                    worked = Duration::ZERO;
                    sleep(PAUSE).await;
                }
            }
        }
        refusal.map_or(Ok(()), Err)?;
        let last = self.backend.control().flush_report().await?.unwrap_or_default();
        let report = FlushReport {
            number: last.number + 1,
            finished_at_ms: self.clock.wall_ms(),
            duration_ms: (self.clock.elapsed() - started).as_millis() as u64,
            written,
            written_total: last.written_total + written,
        };
        self.backend.control().put_flush_report(&report).await?;
        tracing::debug!(written, ms = report.duration_ms, "flushed");
        Ok(report)
    }

    async fn collect(&self, term: Term) -> Result<()> {
        let horizon_ms = self.options.tombstone_horizon.as_millis() as u64;
        let dead_before = self.clock.wall_ms().saturating_sub(horizon_ms);
        while self.backend.master().collect(term, dead_before, CHUNK).await? >= CHUNK as u64 {
            sleep(PAUSE).await;
        }
        Ok(())
    }
}

/// Redis reads 16 KiB of a node's batches between two chunks. So when it is short of time, chunks
/// must shrink, or the flush takes the time that the nodes' writes need.
struct ChunkSize {
    keys: usize,
    /// It stands for the distance, as the first chunks are small.
    fastest: Duration,
}

impl ChunkSize {
    const FIRST: Self = Self { keys: MIN_CHUNK, fastest: Duration::MAX };

    fn adapt_to(&mut self, took: Duration) {
        self.fastest = self.fastest.min(took);
        let keys = match took - self.fastest > CHUNK_TIME {
            true => self.keys * 3 / 4,
            false => self.keys + MIN_CHUNK / 4,
        };
        self.keys = keys.clamp(MIN_CHUNK, CHUNK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_shrink_for_a_busy_backend_and_not_for_a_distant_one() {
        let distance = Duration::from_millis(40);
        let mut chunk = ChunkSize::FIRST;
        let mut settle = |micros_each: u64| {
            for _ in 0..100 {
                chunk.adapt_to(distance + Duration::from_micros(micros_each * chunk.keys as u64));
            }
            chunk.keys
        };
        assert_eq!(settle(12), CHUNK);
        assert!((60..=110).contains(&settle(60)));
        assert_eq!(settle(1000), MIN_CHUNK);
        assert_eq!(settle(12), CHUNK);
    }
}
