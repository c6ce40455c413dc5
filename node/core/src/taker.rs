//! The new owner's side of a warm move. If any step fails, the slot moves cold.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use roost_backend::Backend;
use roost_failure::Failure;
use roost_model::wire::MoveStep;
use roost_model::{Area, Claim, Entry, Session, Slot, Span};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::Core;
use crate::loader::scan;
use crate::slots::{Arrival, Stage};

/// Routers read the table more often than this, and open their links to a node that they find there.
pub const LET_ROUTERS_LEARN: Duration = Duration::from_millis(150);
const RETRY_AFTER: Duration = Duration::from_millis(50);

/// What a taker has of a slot when it has raised the fence.
#[derive(Default)]
pub(crate) struct Inheritance {
    pub changes: Vec<Entry>,
    pub is_loaded: bool,
}

impl Core {
    /// Loads the slots that are to move here, one at a time, for ever.
    pub async fn load_arriving_slots(&self) {
        let (backend, mut introduced) = (Mutex::new(self.backend.lane()), None);
        let mut moves = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                () = self.loads.slot_announced.notified() => {}
                Some(()) = moves.next() => continue,
            }
            // A giver sends bids on to us, which a router can follow only if it knows us.
            let session = self.session();
            if introduced.replace(session) != Some(session) {
                sleep(LET_ROUTERS_LEARN).await;
            }
            for slot in self.layout().all_slots() {
                let mut state = self.slots.lock(slot);
                if let Some(arrival) =
                    state.arrival.as_mut().filter(|it| it.stage == Stage::Announced)
                {
                    arrival.stage = Stage::Loading;
                    moves.push(self.ask_for_slot(&backend, slot, *arrival));
                }
            }
        }
    }

    async fn ask_for_slot(
        &self,
        backend: &Mutex<Arc<dyn Backend>>,
        slot: Slot,
        Arrival { giver, epoch, .. }: Arrival,
    ) {
        let (peers, claim) = (&self.options.peers, Claim { slot, epoch });
        let is_ours = |it: &Arrival| it.epoch == epoch && it.stage != Stage::Fetching;
        let is_awaited = || self.slots.lock(slot).arrival.as_ref().is_some_and(is_ours);
        let load = async {
            peers.ask_giver(giver, claim, MoveStep::Prepare { taker: self.session() }).await?;
            let backend = backend.lock().await;
            if is_awaited() {
                let merge = |entries: &[Entry]| self.store.load_page(claim, entries);
                scan(&**backend, Span::Area(Area::Slot(slot)), merge).await?;
            }
            Ok::<_, Failure>(())
        };
        let loaded = load.await.inspect_err(|failure| warn_of_cold_move(slot, failure));
        if let Some(arrival) = self.slots.lock(slot).arrival.as_mut().filter(|it| is_ours(it)) {
            arrival.stage = if loaded.is_ok() { Stage::Loaded } else { Stage::Cold };
        }
        self.slots_changed.notify_one();
        while is_awaited() && peers.ask_giver(giver, claim, MoveStep::Release).await.is_err() {
            sleep(RETRY_AFTER).await;
        }
    }

    /// Call this once the slot's fence has gone straight from its giver's epoch to ours.
    pub(crate) async fn inherit(&self, slot: Slot) -> Option<Inheritance> {
        let Arrival { giver, epoch, stage } = {
            let (membership, mut state) = (self.membership.lock(), self.slots.lock(slot));
            let arrival = state.arrival.as_mut()?;
            // A giver whose lease was revoked would only be waited for.
            membership.table.member(arrival.giver)?;
            std::mem::replace(arrival, Arrival { stage: Stage::Fetching, ..*arrival })
        };
        let asking = self.options.peers.ask_giver(giver, Claim { slot, epoch }, MoveStep::HandOver);
        // Requests are held meanwhile, and the giver may have died.
        let answer = timeout(self.lease_time() / 2, asking).await;
        let changes = answer.unwrap_or_else(|_| Err(Failure::unavailable("its giver is silent")));
        let changes = changes.inspect_err(|failure| warn_of_cold_move(slot, failure)).ok()?;
        Some(Inheritance { changes, is_loaded: stage == Stage::Loaded })
    }

    /// Names the node that takes bids for a slot that is changing hands, and maybe this one. For
    /// the one call in which neither does, it waits.
    pub async fn bidder_for(&self, slot: Slot) -> Option<Session> {
        loop {
            let opened = self.slots_opened.notified();
            let (is_open, arrival, taker) = {
                let state = self.slots.lock(slot);
                (state.is_open(), state.arrival, state.taker.filter(|_| state.is_vacant()))
            };
            match arrival {
                Some(Arrival { stage: Stage::Fetching, .. }) => opened.await,
                Some(arrival) => return Some(arrival.giver),
                None if is_open => return Some(self.session()),
                None => return taker,
            }
        }
    }
}

fn warn_of_cold_move(slot: Slot, failure: &Failure) {
    tracing::warn!(%slot, %failure, "a slot moves cold, and its users are loaded on demand");
}
