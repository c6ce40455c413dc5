//! Sends dirty keys to the queue, a generation at a time: at once if a gate waits, else lazily.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use roost_backend::{Backend, BackendError, Batch, PAGE_BYTES, Receipt, Result};
use roost_failure::LogLimiter;
use roost_model::{Area, Entry, Epoch, Session};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Core;

/// Keeps each batch's turn on a serving thread, and in Redis, short.
const BATCH_ENTRIES: usize = 128;
/// How long writes that nobody waits for may gather. With local durability that includes those of
/// answered requests, which a crash would lose.
const LAZY_WAIT: Duration = Duration::from_millis(10);
const LAZY_WAIT_IF_LOCAL: Duration = Duration::from_millis(5);
/// An idle node sends an empty batch this often, to learn of a queue that lost its data.
pub(crate) const PROBE_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(crate) struct Shipping {
    /// The highest generation that someone waits for.
    wanted: AtomicU64,
    work: Notify,
    pub advanced: Notify,
    /// This node's share of its process's losses.
    pub losses: AtomicU64,
    pub is_failing: AtomicBool,
    full_shards: AtomicUsize,
    /// The queue forgets a node that has left, which a probe would take for lost data.
    pub has_left: AtomicBool,
    /// Set while the shipper sleeps with nothing to ship.
    is_idle: AtomicBool,
}

impl Shipping {
    pub fn hurry(&self, generation: u64) {
        if self.wanted.fetch_max(generation, Ordering::SeqCst) < generation {
            self.work.notify_one();
        }
    }
}

/// The batches to one queue shard.
struct ShardSender {
    batch: Batch,
    last_sent: Duration,
    is_full: bool,
    log: LogLimiter,
}

impl Core {
    /// Wakes the shipper. Call it after writing to the store.
    #[inline]
    pub fn note_write(&self) {
        let is_idle = &self.shipping.is_idle;
        if is_idle.load(Ordering::SeqCst) && is_idle.swap(false, Ordering::SeqCst) {
            self.shipping.work.notify_one();
        }
    }

    pub fn shipping_fails(&self) -> bool {
        self.shipping.is_failing.load(Ordering::Relaxed)
    }

    pub fn is_backend_full(&self) -> bool {
        self.shipping.full_shards.load(Ordering::Relaxed) > 0
    }

    /// Ships each generation to the queue, for ever.
    pub async fn ship(&self) {
        let backend = self.backend.lane();
        let new_sender = |shard| ShardSender {
            batch: Batch { session: Session(0), shard, number: 0, entries: Vec::new() },
            last_sent: self.clock.elapsed(),
            is_full: false,
            log: LogLimiter::new("ship writes to the queue"),
        };
        let mut senders: Vec<ShardSender> =
            (0..self.layout().queue_shards).map(new_sender).collect();
        loop {
            self.wait_for_work().await;
            let mut generation = self.store.take_dirty();
            loop {
                let entries = self.store.next_entries(&mut generation, BATCH_ENTRIES, PAGE_BYTES);
                let is_last = entries.is_empty();
                for (entry, epoch) in entries {
                    let shard = self.layout().shard_of(entry.address().area());
                    let batch = &mut senders[usize::from(shard)].batch;
                    batch.entries.push((entry, self.fence_epoch(epoch)));
                }
                let now = self.clock.elapsed();
                let probes = !self.shipping.has_left.load(Ordering::Relaxed);
                let is_quiet =
                    |sender: &ShardSender| probes && now - sender.last_sent >= PROBE_EVERY;
                let due =
                    senders.iter_mut().filter(|it| !it.batch.entries.is_empty() || is_quiet(it));
                join_all(due.map(|sender| self.deliver(&*backend, sender))).await;
                if is_last {
                    break;
                }
            }
            self.store.finish(generation);
            self.shipping.is_failing.store(false, Ordering::Relaxed);
            self.set_stalled(false);
            self.shipping.advanced.notify_waiters();
        }
    }

    async fn wait_for_work(&self) {
        let shipping = &self.shipping;
        let is_wanted = || shipping.wanted.load(Ordering::SeqCst) > self.store.shipped();
        shipping.is_idle.store(true, Ordering::SeqCst);
        if !is_wanted() && self.store.written_generation() <= self.store.shipped() {
            let _ = timeout(PROBE_EVERY, shipping.work.notified()).await;
        }
        shipping.is_idle.store(false, Ordering::SeqCst);
        let lazy_until =
            Instant::now() + if self.is_queued() { LAZY_WAIT } else { LAZY_WAIT_IF_LOCAL };
        while !is_wanted() && timeout_at(lazy_until, shipping.work.notified()).await.is_ok() {}
    }

    /// Tries until the queue has taken the batch. Meanwhile the cap on unshipped bytes holds.
    async fn deliver(&self, backend: &dyn Backend, sender: &mut ShardSender) {
        sender.batch.number += 1;
        loop {
            let session = self.shipping_session();
            if sender.batch.session != session {
                (sender.batch.session, sender.batch.number) = (session, 1);
            }
            let receipt = self.try_batch(backend, &mut sender.batch).await;
            // Any other failure may be over in a moment, so writes are still taken then.
            if matches!(receipt, Err(BackendError::Frozen(_))) && self.is_queued() {
                self.set_stalled(true);
            }
            match sender.log.note(receipt) {
                Some(Receipt::Taken { fenced, is_full }) => {
                    self.note_room(sender, is_full);
                    fenced.into_iter().for_each(|claim| self.lose(claim));
                    break;
                }
                Some(Receipt::Gap) => tokio::task::yield_now().await,
                None => {
                    self.shipping.is_failing.store(true, Ordering::Relaxed);
                    sleep(RETRY_AFTER).await;
                }
            }
        }
        sender.batch.entries.clear();
        sender.last_sent = self.clock.elapsed();
    }

    fn note_room(&self, sender: &mut ShardSender, is_full: bool) {
        if std::mem::replace(&mut sender.is_full, is_full) == is_full {
            return;
        }
        let shard = sender.batch.shard;
        self.store.set_backend_full(shard, is_full);
        if is_full {
            self.shipping.full_shards.fetch_add(1, Ordering::Relaxed);
            tracing::warn!(shard, "the backend is full; writes are refused, but for deletes");
        } else {
            self.shipping.full_shards.fetch_sub(1, Ordering::Relaxed);
            tracing::info!(shard, "the backend has room again");
        }
    }

    async fn try_batch(&self, backend: &dyn Backend, batch: &mut Batch) -> Result<Receipt> {
        let receipt = backend.queue().ship(batch).await?;
        if receipt == Receipt::Gap {
            self.repair_gap(backend, batch).await?;
        }
        Ok(receipt)
    }

    /// The queue has lost data, maybe its fences too, or has only forgotten our revoked session.
    async fn repair_gap(&self, backend: &dyn Backend, batch: &mut Batch) -> Result<()> {
        self.restore_fences(backend).await?;
        batch.entries.retain(|(entry, epoch)| self.is_still_ours(entry, *epoch));
        if batch.session != self.shipping_session() {
            return Ok(());
        }
        self.note_lost_data();
        backend.queue().resume(batch.session, batch.shard, batch.number).await?;
        batch.number += 1;
        tracing::warn!(shard = batch.shard, "the queue has lost data; shipping all keys again");
        Ok(())
    }

    fn is_still_ours(&self, entry: &Entry, epoch: Epoch) -> bool {
        let Area::Slot(slot) = entry.address().area() else { return true };
        let state = self.slots.lock(slot);
        state.may_have_unshipped() && self.fence_epoch(state.epoch) == epoch
    }
}
