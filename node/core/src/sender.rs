//! Sends one queue shard its batches: several at once, numbered, and confirmed in order.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, FuturesOrdered};
use roost_backend::{Backend, BackendError, Batch, PAGE_BYTES, Receipt, Result};
use roost_failure::LogLimiter;
use roost_model::{Area, Claim, Entry, Epoch, Session};
use roost_store::Generation;
use tokio::time::sleep;

use crate::Core;
use crate::shipper::ShardShipping;

/// Keeps each batch's turn on a serving thread, and in Redis, short.
const BATCH_ENTRIES: usize = 128;
/// With this many out, a write waits about a 32nd of a round trip for its batch to leave.
const MAX_BATCHES_OUT: usize = 32;
/// No further batch is sent while those that are out hold this much, which bounds their memory and
/// how long they keep the backend from other callers.
const MAX_BYTES_OUT: usize = 256 << 10;
const RETRY_AFTER: Duration = Duration::from_millis(25);

struct Unconfirmed {
    batch: Arc<Batch>,
    bytes: usize,
    /// The generation whose last keys the batch holds.
    completes: Option<Generation>,
}

pub(crate) struct Sender<'a> {
    core: &'a Core,
    backend: &'a dyn Backend,
    shard: u16,
    shipping: &'a ShardShipping,
    /// Batches are numbered within this session. No number is given out twice.
    session: Session,
    last_number: u64,
    /// A closed generation with keys that are in no batch yet.
    remainder: Option<Generation>,
    last_closed: u64,
    wanted: u64,
    unconfirmed: VecDeque<Unconfirmed>,
    log: LogLimiter,
}

impl<'a> Sender<'a> {
    pub fn new(core: &'a Core, backend: &'a dyn Backend, shard: u16) -> Self {
        Self {
            core,
            backend,
            shard,
            shipping: core.shipping.shard(shard),
            session: core.shipping_session(),
            last_number: 0,
            remainder: None,
            last_closed: 0,
            wanted: 0,
            unconfirmed: VecDeque::new(),
            log: LogLimiter::new(format!("ship writes to queue shard {shard}")),
        }
    }

    /// Runs for ever.
    pub async fn run(mut self) {
        let queue = self.backend.queue();
        let send = |batch: Arc<Batch>| async move { queue.ship(&batch).await };
        let mut receipts = FuturesOrdered::new();
        let (core, shard) = (self.core, self.shard);
        let mut wanted = pin!(stream::repeat(()).then(|()| core.next_wanted(shard)));
        loop {
            while let Some(batch) = self.next_batch() {
                receipts.push_back(send(batch));
            }
            let receipt = tokio::select! {
                biased;
                Some(receipt) = receipts.next() => receipt,
                Some(generation) = wanted.next() => {
                    self.wanted = generation;
                    continue;
                }
            };
            if let Ok(Receipt::Taken { fenced, is_full }) = receipt {
                self.confirm_oldest(fenced, is_full);
                continue;
            }
            // The batch may only have overtaken the one before it. Sent alone, it will tell.
            receipts = FuturesOrdered::new();
            Box::pin(self.insist_on_oldest(receipt.err())).await;
            receipts.extend(self.unconfirmed.iter().map(|it| send(it.batch.clone())));
        }
    }

    fn next_batch(&mut self) -> Option<Arc<Batch>> {
        let is_wanted = self.wanted > self.last_closed;
        if !(is_wanted || self.remainder.is_some()) || !self.has_room() {
            return None;
        }
        if self.session != self.core.shipping_session() {
            if !self.unconfirmed.is_empty() {
                return None;
            }
            self.follow_session();
        }
        let (store, shard) = (&self.core.store, self.shard);
        let mut generation = self.remainder.take().unwrap_or_else(|| store.take_dirty(shard));
        self.last_closed = generation.number();
        let mut entries = store.next_entries(&mut generation, BATCH_ENTRIES, PAGE_BYTES);
        entries.iter_mut().for_each(|(_, epoch)| *epoch = self.core.fence_epoch(*epoch));
        let bytes = entries.iter().map(|(entry, _)| entry.size()).sum();
        self.last_number += 1;
        let (session, number) = (self.session, self.last_number);
        let batch = Arc::new(Batch { session, shard, number, entries });
        let mut completes = Some(generation);
        self.remainder = completes.take_if(|generation| !generation.is_empty());
        self.unconfirmed.push_back(Unconfirmed { batch: batch.clone(), bytes, completes });
        Some(batch)
    }

    fn has_room(&self) -> bool {
        self.unconfirmed.len() < MAX_BATCHES_OUT
            && self.unconfirmed.iter().map(|it| it.bytes).sum::<usize>() < MAX_BYTES_OUT
    }

    fn confirm_oldest(&mut self, fenced: Vec<Claim>, is_full: bool) {
        self.note_room(is_full);
        fenced.into_iter().for_each(|claim| self.core.lose(claim));
        if let Some(generation) = self.unconfirmed.pop_front().and_then(|it| it.completes) {
            self.core.store.finish(generation);
            self.shipping.advanced.notify_waiters();
        }
    }

    fn note_room(&self, is_full: bool) {
        let shard = self.shard;
        if !self.core.store.set_backend_full(shard, is_full) {
            return;
        }
        if is_full {
            tracing::warn!(shard, "the backend is full; writes are refused, but for deletes");
        } else {
            tracing::info!(shard, "the backend has room again");
        }
    }

    /// Sends the oldest batch alone until the queue has taken it.
    async fn insist_on_oldest(&mut self, first_error: Option<BackendError>) {
        let core = self.core;
        let (mut has_failed, mut has_gap) = (first_error.is_some(), false);
        loop {
            let receipt = self.try_oldest(&mut has_gap).await;
            let is_frozen = matches!(receipt, Err(BackendError::Frozen(_)));
            match self.log.note(receipt) {
                Some(Receipt::Taken { fenced, is_full }) => {
                    self.shipping.is_failing.store(false, Ordering::Relaxed);
                    core.store.set_stalled(self.shard, false);
                    return self.confirm_oldest(fenced, is_full);
                }
                Some(Receipt::Gap) => {
                    has_gap = true;
                    tokio::task::yield_now().await;
                }
                None => {
                    let was_failing = self.shipping.is_failing.swap(true, Ordering::Relaxed);
                    if !was_failing && self.backend.shards_fail_apart() {
                        // Others on its primary should be found out before they take a write.
                        core.probe_shards();
                    }
                    // Where all shards fail together, a refusal spares nobody, and writes that wait
                    // may yet succeed.
                    let is_known = is_frozen || has_failed && self.backend.shards_fail_apart();
                    if is_known && core.is_queued() {
                        core.store.set_stalled(self.shard, true);
                        core.shipping.stalled.notify_waiters();
                    }
                    has_failed = true;
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    async fn try_oldest(&mut self, has_gap: &mut bool) -> Result<Receipt> {
        if *has_gap {
            self.repair_gap().await?;
            *has_gap = false;
        }
        self.follow_session();
        self.backend.queue().ship(&self.unconfirmed[0].batch).await
    }

    fn follow_session(&mut self) {
        let session = self.core.shipping_session();
        if std::mem::replace(&mut self.session, session) != session {
            self.last_number = 0;
            self.renumber();
        }
    }

    fn renumber(&mut self) {
        for Unconfirmed { batch, .. } in &mut self.unconfirmed {
            self.last_number += 1;
            let batch = Arc::make_mut(batch);
            (batch.session, batch.number) = (self.session, self.last_number);
        }
    }

    /// The queue has lost data, maybe its fences too, or has only forgotten our revoked session.
    async fn repair_gap(&mut self) -> Result<()> {
        let (core, shard) = (self.core, self.shard);
        core.restore_fences(self.backend, shard).await?;
        for Unconfirmed { batch, .. } in &mut self.unconfirmed {
            Arc::make_mut(batch).entries.retain(|(entry, epoch)| core.still_ships(entry, *epoch));
        }
        if self.session != core.shipping_session() {
            return Ok(());
        }
        core.note_lost_data();
        // Past every number that was sent, as a late copy of one must not pass for a new batch.
        self.backend.queue().resume(self.session, shard, self.last_number).await?;
        self.renumber();
        tracing::warn!(shard, "the queue has lost data; shipping all keys again");
        Ok(())
    }
}

impl Core {
    fn still_ships(&self, entry: &Entry, epoch: Epoch) -> bool {
        let Area::Slot(slot) = entry.address().area() else { return true };
        let state = self.slots.lock(slot);
        state.may_have_unshipped() && self.fence_epoch(state.epoch) == epoch
    }
}
