//! A node without its sockets: the store, and the loops that tie it to the backend.
//!
//! All of it takes its time from a [`Clock`] and starts no task of its own, so a simulation can run it.

mod app_gate;
mod doorkeeper;
mod flush;
mod forwarded;
mod forwarder;
mod gate;
mod giver;
mod holder;
mod lease;
mod lender;
mod lifecycle;
mod loader;
mod loans;
mod operations;
mod peers;
mod replicated;
mod sender;
mod shipper;
mod siblings;
mod slots;
mod stopping;
mod taker;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use roost_backend::Backend;
use roost_config::{Durability, LiveSettings, Settings};
use roost_model::{Area, Clock, Epoch, Layout, Member, NodeReport, Place, Session, Slot, Table};
use roost_store::{Store, StoreOptions};
use tokio::sync::Notify;

use self::app_gate::Accesses;
pub use self::app_gate::AppGate;
use self::forwarder::SlotVersions;
pub use self::gate::{Since, Ticket};
use self::holder::Holding;
use self::lease::Lease;
use self::lender::Lender;
use self::loader::Loads;
pub use self::loader::Pages;
pub use self::peers::{NoPeers, Peers};
use self::shipper::Shipping;
pub use self::siblings::Siblings;
use self::slots::Slots;
pub use self::stopping::Unshipped;
pub use self::taker::LET_ROUTERS_LEARN;

/// A safeguard turned off, to show that the harness and the simulation notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    Fence,
    Gate,
    Recall,
}

pub struct CoreOptions {
    pub name: String,
    /// Where routers reach the node.
    pub address: String,
    /// The source of sessions, `cas` tokens and hash keys. It must differ at each start.
    pub seed: u64,
    pub sabotage: Option<Sabotage>,
    pub siblings: Arc<Siblings>,
    pub peers: Arc<dyn Peers>,
    pub live: LiveSettings,
}

pub struct Core {
    pub store: Store,
    /// These are the settings at the start. Those that can be reloaded are in `options.live`.
    pub settings: Settings,
    pub clock: Arc<dyn Clock>,
    pub slots: Slots,
    pub options: CoreOptions,
    /// Each loop takes a lane of its own from this.
    pub backend: Arc<dyn Backend>,
    /// Its lock is held while slots are opened or lost, so that none outlives its session.
    membership: Mutex<Membership>,
    lease: Lease,
    shipping: Shipping,
    accesses: Accesses,
    loads: Loads,
    lender: Lender,
    holding: Holding,
    slot_versions: SlotVersions,
    /// Wakes the life cycle before its next look at the table.
    slots_changed: Notify,
    /// Wakes the requests that would else last for ever.
    slot_closed: Notify,
    /// Wakes the bids that wait while a slot is taken over.
    slots_opened: Notify,
    /// Wakes the task host before its next tick.
    pub slot_to_rebuild: Notify,
    /// Asks the cluster to move our slots away.
    is_leaving: AtomicBool,
    /// Releases every slot, whether or not anyone takes it.
    is_closing: AtomicBool,
    /// The times that the backend was found to have lost data, and how many of them are made good.
    data_losses: AtomicU64,
    data_losses_repaired: AtomicU64,
    /// The master holds every write of ours from before this wall-clock time.
    flushed_before_ms: AtomicU64,
    must_reship_replicated: AtomicBool,
    must_pull_anew: AtomicBool,
}

struct Membership {
    session: Session,
    table: Table,
}

impl Core {
    pub fn new(
        backend: Arc<dyn Backend>,
        clock: Arc<dyn Clock>,
        settings: &Settings,
        options: CoreOptions,
    ) -> Arc<Self> {
        let layout = backend.cluster().layout.clone();
        let table = Table::empty(layout.slots);
        Arc::new(Self {
            slots: Slots::new(layout.slots, options.siblings.stale_requests.clone()),
            shipping: Shipping::new(layout.queue_shards),
            accesses: Accesses::new(settings.gate, &layout),
            slot_versions: SlotVersions::new(&layout),
            store: Store::new(StoreOptions {
                layout,
                node_id: options.seed as u32,
                // Tokens and hash keys reach clients; the session need not.
                seed: options.seed.rotate_left(32),
                hash_seed: *options.siblings.hash_seed.get_or_init(|| options.seed.rotate_left(32)),
                max_unshipped_bytes: settings.limits.unshipped_bytes,
                memory_cap: settings.memory,
            }),
            membership: Mutex::new(Membership { session: Session(options.seed), table }),
            lease: Lease::default(),
            loads: Loads::new(backend.lane(), settings.limits.loads),
            lender: Lender::new(settings),
            holding: Holding::default(),
            slots_changed: Notify::new(),
            slot_closed: Notify::new(),
            slots_opened: Notify::new(),
            slot_to_rebuild: Notify::new(),
            is_leaving: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
            data_losses: AtomicU64::new(0),
            data_losses_repaired: AtomicU64::new(0),
            flushed_before_ms: AtomicU64::new(0),
            must_reship_replicated: AtomicBool::new(false),
            must_pull_anew: AtomicBool::new(false),
            settings: settings.clone(),
            backend,
            clock,
            options,
        })
    }

    pub fn layout(&self) -> &Layout {
        self.store.layout()
    }

    pub fn shards(&self) -> std::ops::Range<u16> {
        0..self.layout().queue_shards
    }

    /// The queue shard of the keys at a place, or of the replicated keys for `None`.
    pub fn shard_of(&self, place: Option<Place>) -> u16 {
        self.layout().shard_of(place.map_or(Area::Replicated, |place| Area::Slot(place.slot)))
    }

    pub fn shard_of_slot(&self, slot: Slot) -> u16 {
        self.layout().shard_of(Area::Slot(slot))
    }

    pub fn session(&self) -> Session {
        self.membership.lock().session
    }

    pub fn is_queued(&self) -> bool {
        self.settings.durability == Durability::Queued
    }

    /// The queue also refuses a revoked session's batches, which is the fence's second half.
    fn shipping_session(&self) -> Session {
        match self.options.sabotage {
            Some(Sabotage::Fence) => Session(!self.options.seed),
            _ => self.session(),
        }
    }

    /// The epoch that the backend's fence is shown.
    pub fn fence_epoch(&self, epoch: Epoch) -> Epoch {
        if self.options.sabotage == Some(Sabotage::Fence) { epoch.min(1) } else { epoch }
    }

    /// Replicated keys are shipped again only after a pull, as our copy may hold deleted ones.
    fn note_lost_data(&self) {
        self.data_losses.fetch_add(1, Ordering::Relaxed);
        self.must_pull_anew.store(true, Ordering::Relaxed);
    }

    /// Says why the node cannot serve, if it cannot.
    pub fn obstacle(&self) -> Option<String> {
        let cause = if self.check_lease().is_err() {
            "cannot renew its lease"
        } else if self.is_queued() && self.failing_shards() == self.shards().len() {
            "cannot ship writes to the queue"
        } else if self.store.is_backend_full() {
            "refuses writes, as the backend is full"
        } else if self.slots.counts().serving == 0 {
            "serves no slots"
        } else {
            return None;
        };
        Some(format!("{} {cause}", self.options.name))
    }

    fn lease_time(&self) -> Duration {
        self.settings.cluster.lease
    }

    fn report(&self, beat: u64) -> NodeReport {
        let membership = self.membership.lock();
        let usage = self.store.usage();
        let counts = self.slots.counts();
        let (name, address) = (self.options.name.clone(), self.options.address.clone());
        NodeReport {
            member: Member { session: membership.session, name, address },
            beat,
            lease_ms: self.lease_time().as_millis() as u64,
            leaving: self.is_leaving.load(Ordering::Relaxed),
            released: self.slots.given_up(&membership.table, membership.session),
            serving: counts.serving,
            warming: counts.warming,
            keys: usage.keys,
            bytes: usage.bytes,
            unshipped_bytes: self.store.unshipped_bytes() as u64,
            app: self.options.siblings.app_state(),
        }
    }
}
