//! Has dirty keys sent to the queue: at once if a gate waits, else lazily.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use roost_store::Dependency;
use tokio::sync::Notify;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, timeout_at};

use crate::Core;
use crate::sender::Sender;

/// How long writes that nobody waits for may gather. With local durability that includes those of
/// answered requests, which a crash would lose.
const LAZY_WAIT: Duration = Duration::from_millis(10);
const LAZY_WAIT_IF_LOCAL: Duration = Duration::from_millis(5);
/// A batch of this size keeps Redis about as long as a small append does.
const SHORT_BATCH_BYTES: usize = 2 << 10;
/// A batch that is wanted begins no further look for writes after this.
const MAX_GATHER: Duration = Duration::from_millis(1);
/// Each shard gets a batch this often, even an empty one, to learn of a queue that lost its data.
pub(crate) const PROBE_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Shipping {
    shards: Box<[ShardShipping]>,
    /// This node's share of its process's losses.
    pub losses: AtomicU64,
    /// The queue forgets a node that has left, which a probe would take for lost data.
    pub has_left: AtomicBool,
    /// Set while nothing is left to ship, and the next write must say that there is.
    is_idle: AtomicBool,
    written: Notify,
    pub stalled: Notify,
}

#[derive(Default)]
pub(crate) struct ShardShipping {
    /// The highest generation that is to be sent now.
    pub wanted: AtomicU64,
    pub work: Notify,
    pub advanced: Notify,
    pub is_failing: AtomicBool,
}

impl Shipping {
    pub fn new(shards: u16) -> Self {
        let shards = (0..shards).map(|_| ShardShipping::default()).collect();
        let (losses, has_left, is_idle, written, stalled) = Default::default();
        Self { shards, losses, has_left, is_idle, written, stalled }
    }

    pub fn shard(&self, shard: u16) -> &ShardShipping {
        &self.shards[usize::from(shard)]
    }

    #[inline]
    pub fn hurry(&self, Dependency { shard, generation }: Dependency) {
        let ShardShipping { wanted, work, .. } = self.shard(shard);
        if wanted.load(Ordering::SeqCst) < generation
            && wanted.fetch_max(generation, Ordering::SeqCst) < generation
        {
            work.notify_one();
        }
    }
}

impl Core {
    /// Wakes the shipper. Call it after writing to the store.
    #[inline]
    pub fn note_write(&self) {
        let is_idle = &self.shipping.is_idle;
        if is_idle.load(Ordering::SeqCst) && is_idle.swap(false, Ordering::SeqCst) {
            self.shipping.written.notify_one();
        }
    }

    /// The number of queue shards whose last batch has failed.
    pub fn failing_shards(&self) -> usize {
        self.shards().filter(|&shard| self.is_failing(shard)).count()
    }

    pub(crate) fn is_failing(&self, shard: u16) -> bool {
        self.shipping.shard(shard).is_failing.load(Ordering::Relaxed)
    }

    /// Ships each generation to the queue, for ever.
    pub async fn ship(&self) {
        let backend = self.backend.lane();
        let senders = self.shards().map(|shard| Sender::new(self, &*backend, shard).run());
        let senders = FuturesUnordered::from_iter(senders).collect::<()>();
        tokio::join!(biased; senders, self.ship_lazily());
    }

    async fn ship_lazily(&self) {
        let (shipping, store) = (&self.shipping, &self.store);
        let mut probe_at = Instant::now() + PROBE_EVERY;
        loop {
            shipping.is_idle.store(true, Ordering::SeqCst);
            if self.shards().all(|shard| store.is_shipped(store.all_writes(shard))) {
                let _ = timeout_at(probe_at, shipping.written.notified()).await;
            }
            shipping.is_idle.store(false, Ordering::SeqCst);
            sleep(if self.is_queued() { LAZY_WAIT } else { LAZY_WAIT_IF_LOCAL }).await;
            let is_due = Instant::now() >= probe_at;
            if is_due {
                probe_at = Instant::now() + PROBE_EVERY;
            }
            let probes = is_due && !shipping.has_left.load(Ordering::Relaxed);
            self.ship_unless_busy(probes);
        }
    }

    /// Ships without the lazy wait if a short batch's worth has gathered. Events wait for the same
    /// backend, so a writer of features calls this just as its own call has returned.
    pub fn ship_gathered(&self) {
        if self.store.unshipped_bytes() >= SHORT_BATCH_BYTES * self.shipping.shards.len() {
            self.ship_unless_busy(false);
        }
    }

    /// Writes gather for as long as earlier ones are out, so a slow backend gets fewer batches.
    fn ship_unless_busy(&self, probes: bool) {
        let (shipping, store) = (&self.shipping, &self.store);
        for shard in self.shards() {
            let generation = shipping.shard(shard).wanted.load(Ordering::SeqCst);
            if store.is_shipped(Dependency { shard, generation }) {
                let open = store.open_generation(shard);
                shipping.hurry(if probes { open } else { store.all_writes(shard) });
            }
        }
    }

    /// Waits until a generation is wanted, and returns its number. While each look finds more
    /// writes, the node is short of time, and one batch for them all saves it some.
    pub(crate) async fn next_wanted(&self, shard: u16) -> u64 {
        let ShardShipping { wanted, work, .. } = self.shipping.shard(shard);
        work.notified().await;
        let (give_up_at, mut seen) = (Instant::now() + MAX_GATHER, 0);
        while std::mem::replace(&mut seen, self.store.unshipped_bytes()) < seen
            && Instant::now() < give_up_at
        {
            // The first has the runtime look for input, and the second lets all of that run.
            yield_now().await;
            yield_now().await;
        }
        wanted.load(Ordering::SeqCst)
    }

    pub(crate) fn probe_shards(&self) {
        if !self.shipping.has_left.load(Ordering::Relaxed) {
            self.shards().for_each(|shard| self.shipping.hurry(self.store.open_generation(shard)));
        }
    }

    /// Waits until all of `dependencies` are in the queue. Callers set their own timeout.
    pub(crate) async fn shipped(&self, dependencies: &[Dependency]) {
        dependencies.iter().for_each(|&dependency| self.shipping.hurry(dependency));
        for &dependency in dependencies {
            loop {
                let advanced = self.shipping.shard(dependency.shard).advanced.notified();
                if self.store.is_shipped(dependency) {
                    break;
                }
                advanced.await;
            }
        }
    }

    /// Ends once one of `dependencies` is stuck in a stalled shard.
    pub(crate) async fn stuck(&self, dependencies: &[Dependency]) {
        let is_stuck =
            |it: &Dependency| self.store.is_stalled(it.shard) && !self.store.is_shipped(*it);
        loop {
            let stalled = self.shipping.stalled.notified();
            if dependencies.iter().any(is_stuck) {
                return;
            }
            stalled.await;
        }
    }

    /// Covers every write made so far, in every shard.
    pub fn all_writes(&self) -> Vec<Dependency> {
        self.shards().map(|shard| self.store.all_writes(shard)).collect()
    }
}
