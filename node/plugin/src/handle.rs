//! Who a node is, and which slots it has.

use std::sync::{Arc, OnceLock, Weak};

use roost_backend::Backend;
use roost_config::Settings;
use roost_core::{Core, Ticket};
use roost_failure::Failure;
use roost_model::{Claim, Clock, Layout, Session, Slot};

use crate::events::Events;
use crate::{AppCaller, Appender, RequestLimit};

/// All that a plugin may see of its node.
pub struct NodeHandle {
    pub(crate) core: Arc<Core>,
    pub(crate) events: Events,
    pub(crate) app: OnceLock<Weak<dyn AppCaller>>,
    /// Users' requests that may wait take a permit, also on a plugin's routes.
    pub requests: RequestLimit,
}

impl NodeHandle {
    /// Events are published only while the appender runs.
    pub fn new(core: Arc<Core>) -> (Arc<Self>, Appender) {
        let ((events, queue), requests) =
            (Events::new(), RequestLimit::new(core.settings.limits.requests));
        let node = Arc::new(Self { core, events, app: OnceLock::new(), requests });
        (node.clone(), Appender { node, queue })
    }

    pub fn name(&self) -> &str {
        &self.core.options.name
    }

    pub fn address(&self) -> &str {
        &self.core.options.address
    }

    pub fn session(&self) -> Session {
        self.core.session()
    }

    pub fn settings(&self) -> &Settings {
        &self.core.settings
    }

    pub fn layout(&self) -> &Layout {
        self.core.layout()
    }

    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.core.clock
    }

    /// A loop should take a lane of its own from it.
    pub fn backend(&self) -> &dyn Backend {
        &*self.core.backend
    }

    pub fn has_lease(&self) -> bool {
        self.core.has_lease()
    }

    pub fn may_serve(&self) -> bool {
        self.core.may_serve()
    }

    pub fn is_leaving(&self) -> bool {
        self.core.is_leaving()
    }

    /// The slots that take writes here, in order.
    pub fn open_slots(&self) -> Vec<Claim> {
        self.core.slots.claims_where(|state| state.is_open())
    }

    pub fn claim_on(&self, slot: Slot) -> Option<Claim> {
        (slot.0 < self.layout().slots).then(|| self.core.slots.open_claim(slot))?
    }

    /// Whether the slot's queue shard is known to fail, so that a call to it would only hold up others.
    pub fn is_stalled(&self, slot: Slot) -> bool {
        self.core.store.is_stalled(self.core.shard_of_slot(slot))
    }

    /// Keeps the slot from moving away for as long as the ticket lives, up to a limit.
    pub fn hold_slot(&self, slot: Slot) -> Result<Ticket, Failure> {
        self.core.admit_to_slot(slot)
    }

    /// The refusal for a slot that is not here, on which the caller looks for its owner.
    pub fn not_serving(&self) -> Failure {
        self.core.not_serving()
    }

    /// Names the node that takes bids for a slot that is changing hands, which may be this one.
    pub async fn bidder_for(&self, slot: Slot) -> Option<Session> {
        self.core.bidder_for(slot).await
    }

    /// Ends when the node has gained or loaded slots. Only one task may wait for it.
    pub async fn slots_gained(&self) {
        self.core.slot_to_rebuild.notified().await;
    }

    /// The slots that count as warming until [`finish_rebuilding`](Self::finish_rebuilding).
    pub fn rebuilding_slots(&self) -> Vec<Claim> {
        self.core.slots.claims_where(|state| state.is_rebuilding)
    }

    pub fn finish_rebuilding(&self, claim: Claim) {
        self.core.finish_rebuilding(claim);
    }
}
