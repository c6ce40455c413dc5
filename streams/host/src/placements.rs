//! Which workers and one-node tasks this node may run. No two nodes run one at a time: a new home
//! waits until the old one has said that it has stopped, or has lost its lease.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use roost_backend::{Backend, Document};
use roost_failure::Failure;
use roost_model::{Claim, Slot};
use roost_plugin::NodeHandle;
use roost_streams_model::placement::{Placed, Placements};

/// What entitles an engine to run on this node. Its slot gets its records that have no user.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tenure {
    /// The node owns the slot, whose users' features the engine stores itself.
    Slot(Claim),
    /// The task is placed on this node, under this term.
    Placed { slot: Slot, term: u64 },
    /// A worker pulls the rows of its query, which writes no keys.
    Query(Slot),
}

impl Tenure {
    pub fn slot(self) -> Slot {
        match self {
            Self::Slot(Claim { slot, .. }) | Self::Placed { slot, .. } | Self::Query(slot) => slot,
        }
    }
}

pub(crate) struct PlacementCache {
    node: Arc<NodeHandle>,
    pub document: Document<Placements>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    placements: Arc<Placements>,
    /// Counts the guards of each unit.
    guards: BTreeMap<String, usize>,
}

/// While there is one, the unit does not start elsewhere.
pub(crate) struct PlacementGuard {
    cache: Arc<PlacementCache>,
    name: String,
    term: u64,
}

impl PlacementGuard {
    pub fn tenure(&self, slot: Slot) -> Tenure {
        Tenure::Placed { slot, term: self.term }
    }

    /// `None` once it is to run elsewhere.
    pub fn read<T>(&self, read: impl FnOnce(&Placed) -> T) -> Option<T> {
        let placements = self.cache.current();
        let placed = placements.units.get(&self.name)?;
        (placed.term == self.term && self.cache.is_here(placed)).then(|| read(placed))
    }
}

impl Drop for PlacementGuard {
    fn drop(&mut self) {
        let guards = &mut self.cache.state.lock().guards;
        guards.entry(self.name.clone()).and_modify(|count| *count -= 1);
        guards.retain(|_, count| *count > 0);
    }
}

impl PlacementCache {
    pub fn new(node: Arc<NodeHandle>, backend: Arc<dyn Backend>) -> Arc<Self> {
        let document = Document::new(backend, node.clock().clone());
        Arc::new(Self { node, document, state: Mutex::default() })
    }

    pub fn current(&self) -> Arc<Placements> {
        self.state.lock().placements.clone()
    }

    fn is_here(&self, placed: &Placed) -> bool {
        placed.home == self.node.session() && placed.after.is_none()
    }

    pub fn enter(self: &Arc<Self>, name: &str) -> Option<PlacementGuard> {
        let mut state = self.state.lock();
        let placed = state.placements.units.get(name);
        let term = placed.filter(|it| self.is_here(it) && it.gone_ms.is_none())?.term;
        *state.guards.entry(name.into()).or_default() += 1;
        Some(PlacementGuard { cache: self.clone(), name: name.into(), term })
    }

    /// It holds on for a while after a task is removed, so that its keys can be.
    pub fn holds(&self, term: u64) -> bool {
        self.current().units.values().any(|it| it.term == term && self.is_here(it))
    }

    /// Reads the stored choice, and lets the units that have stopped here start elsewhere. Only
    /// one task may call it, so that an older choice never replaces a newer.
    pub async fn refresh(&self) -> Result<(), Failure> {
        let (stored, session) = (self.document.read().await?, Some(self.node.session()));
        self.state.lock().placements = stored.clone();
        // These can get no new guard, as what was just read places them elsewhere.
        let has_stopped = |(name, it): &(&String, &Placed)| {
            it.after == session && !self.state.lock().guards.contains_key(*name)
        };
        let stopped = Vec::from_iter(stored.units.iter().filter(has_stopped));
        if stopped.is_empty() {
            return Ok(());
        }
        let release = |placements: &mut Placements| {
            for (name, _) in &stopped {
                let placed = placements.units.get_mut(*name);
                placed.and_then(|it| it.after.take_if(|it| Some(*it) == session));
            }
            Ok(())
        };
        self.document.edit(release).await.map(drop)
    }
}
