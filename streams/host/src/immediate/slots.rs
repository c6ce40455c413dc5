//! All slots' immediate tasks, as the task host, the keeper and the node's own threads share them.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use futures_util::{StreamExt, stream};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use roost_model::{Claim, Packed, Place, Slot, StateKey, TopicName, UserId};
use roost_plugin::{NodeHandle, Subscriber};
use tokio::sync::Notify;

use super::slot::{Running, SlotTasks};
use super::timers::OUTDATED;

/// One publisher, or one replay, loads this many users at a time.
const LOADS_AT_ONCE: usize = 16;

pub(super) struct Slots {
    pub node: Arc<NodeHandle>,
    slots: Box<[Mutex<Option<SlotTasks>>]>,
    pub running: Mutex<Arc<Running>>,
    /// These slots have records to send.
    senders: Mutex<BTreeSet<Claim>>,
    pub wake_host: Notify,
    pub wake_keeper: Notify,
    /// Wakes the publishers who wait for a slot's lanes.
    pub progress: Notify,
}

impl Slots {
    pub fn new(node: &Arc<NodeHandle>) -> Arc<Self> {
        let slots = node.layout().all_slots().map(|_| Mutex::default()).collect();
        let (running, senders, wake_host, wake_keeper, progress) = Default::default();
        let node = node.clone();
        let own =
            Arc::new(Self { node, slots, running, senders, wake_host, wake_keeper, progress });
        let weak = Arc::downgrade(&own);
        own.node.on_user_loaded(move |place, keys| {
            weak.upgrade().inspect(|own| own.refresh_loaded(place, keys));
        });
        own
    }

    pub fn now_ms(&self) -> u64 {
        self.node.clock().wall_ms()
    }

    /// Returns the slot's tasks, unless they are of another claim.
    pub fn lock(&self, claim: Claim) -> Option<MappedMutexGuard<'_, SlotTasks>> {
        let slot = self.slots[claim.slot.index()].lock();
        MutexGuard::try_map(slot, |it| it.as_mut().filter(|it| it.home.claim == claim)).ok()
    }

    /// As [`lock`](Self::lock), and starts them if the claim is the latest.
    pub fn open(&self, claim: Claim) -> Option<MappedMutexGuard<'_, SlotTasks>> {
        let mut slot = self.slots[claim.slot.index()].lock();
        if slot.as_ref().is_none_or(|it| it.home.claim.epoch < claim.epoch) {
            *slot = Some(SlotTasks::new(&self.node, claim));
            self.wake_keeper.notify_one();
        }
        MutexGuard::try_map(slot, |it| it.as_mut().filter(|it| it.home.claim == claim)).ok()
    }

    /// Drops the tasks of the slots that the node no longer serves.
    pub fn close_lost(&self) {
        for slot in &self.slots {
            let is_lost =
                |it: &mut SlotTasks| self.node.claim_on(it.home.claim.slot) != Some(it.home.claim);
            let lost = slot.lock().take_if(is_lost);
            if lost.is_some() {
                self.progress.notify_waiters();
            }
        }
    }

    /// Call it after any work in a slot, to wake those who must go on with it.
    pub fn pass_on(&self, slot: &SlotTasks) {
        if slot.has_records() && self.senders.lock().insert(slot.home.claim) {
            self.wake_host.notify_one();
        }
    }

    pub fn take_senders(&self) -> BTreeSet<Claim> {
        std::mem::take(&mut self.senders.lock())
    }

    /// A failure shows when the user's state is read.
    pub async fn load_users(&self, users: impl Iterator<Item = Place>) {
        let loads = stream::iter(BTreeSet::from_iter(users));
        loads
            .for_each_concurrent(LOADS_AT_ONCE, async |it| drop(self.node.load_user(it).await))
            .await;
    }

    /// Time has passed for a user while they were in the backend.
    fn refresh_loaded(&self, place: Place, keys: &[Vec<u8>]) {
        let Some(mut slot) = self.node.claim_on(place.slot).and_then(|it| self.lock(it)) else {
            return;
        };
        let (now_ms, is_erasing) = (self.now_ms(), slot.is_erasing);
        let before = slot.outlook();
        for key in keys.iter().filter_map(|key| StateKey::parse(key)).filter(|key| !key.is_part) {
            let Some(((lane, home), id)) = slot.lane(key.state).zip(UserId::parse(key.user)) else {
                continue;
            };
            if !lane.is_current || is_erasing || lane.refresh(home, &id, now_ms).is_err() {
                home.timers.set(OUTDATED, key.state, &id, now_ms);
            }
        }
        self.pass_on(&slot);
        if slot.outlook() != before {
            self.wake_keeper.notify_one();
        }
    }

    fn is_read(&self, topic: &TopicName) -> bool {
        self.running.lock().may_read(topic)
    }
}

/// The node keeps this, and must not keep the slots alive, as they keep the node.
pub(super) struct Hooks(pub Weak<Slots>);

#[async_trait::async_trait]
impl Subscriber for Hooks {
    async fn prepare(&self, topic: &TopicName, events: &[(Slot, Packed)]) {
        let Some(slots) = self.0.upgrade() else { return };
        let (node, mut places) = (&slots.node, Vec::new());
        for (slot, events) in events {
            if node.claim_on(*slot).is_some() && !node.has_all_users(*slot) && slots.is_read(topic)
            {
                let users = events.iter().filter_map(|it| it.decode().ok()?.user);
                places.extend(users.map(|user| node.layout().place(user.hash())));
            }
        }
        slots.load_users(places.into_iter()).await;
    }

    async fn settle(&self, topic: &TopicName, claims: &[Claim]) {
        let Some(slots) = self.0.upgrade().filter(|slots| slots.is_read(topic)) else { return };
        let must_wait = |claim: &Claim| {
            let slot = slots.lock(*claim).filter(|slot| !slot.is_settled(topic));
            slot.map(|mut slot| slot.is_awaited = true).is_some()
        };
        let (mut waiting, mut is_first) = (claims.to_vec(), true);
        loop {
            let progress = slots.progress.notified();
            waiting.retain(must_wait);
            if waiting.is_empty() {
                return;
            }
            if std::mem::take(&mut is_first) {
                slots.wake_keeper.notify_one();
            }
            progress.await;
        }
    }
}
