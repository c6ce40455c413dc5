//! Which workers and one-node tasks this node may run. No two nodes run one at a time: a new home
//! waits until the old one has said that it has stopped, or has lost its lease.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use roost_backend::{Backend, Result};
use roost_model::placement::{Placed, Placements};
use roost_model::{Claim, Epoch, Slot, version_after};

use crate::core::Core;

/// Marks the epoch of a [`Tenancy`]'s claim. No slot's epoch is as high.
const PLACED: Epoch = 1 << 63;

pub(in crate::tasks) fn is_placed(claim: Claim) -> bool {
    claim.epoch & PLACED != 0
}

pub(in crate::tasks) struct Homes {
    core: Arc<Core>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    placements: Arc<Placements>,
    /// The tenancies there are of each unit.
    tenants: BTreeMap<String, usize>,
}

/// While there is one, the unit does not start elsewhere.
pub(in crate::tasks) struct Tenancy {
    homes: Arc<Homes>,
    name: String,
    term: u64,
}

impl Tenancy {
    pub fn claim(&self, slot: Slot) -> Claim {
        Claim { slot, epoch: PLACED | self.term }
    }

    /// `None` once it is to run elsewhere.
    pub fn read<T>(&self, read: impl FnOnce(&Placed) -> T) -> Option<T> {
        let placements = self.homes.current();
        placements
            .units
            .get(&self.name)
            .filter(|it| it.term == self.term && self.homes.is_here(it))
            .map(read)
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        let tenants = &mut self.homes.state.lock().tenants;
        tenants.entry(self.name.clone()).and_modify(|count| *count -= 1);
        tenants.retain(|_, count| *count > 0);
    }
}

impl Homes {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core, state: Mutex::default() })
    }

    pub fn current(&self) -> Arc<Placements> {
        self.state.lock().placements.clone()
    }

    fn is_here(&self, placed: &Placed) -> bool {
        placed.home == self.core.session() && placed.after.is_none()
    }

    pub fn enter(self: &Arc<Self>, name: &str) -> Option<Tenancy> {
        let mut state = self.state.lock();
        let term = state
            .placements
            .units
            .get(name)
            .filter(|it| self.is_here(it) && it.gone_ms.is_none())?
            .term;
        *state.tenants.entry(name.into()).or_default() += 1;
        Some(Tenancy { homes: self.clone(), name: name.into(), term })
    }

    /// It holds on for a while after a task is removed, so that its keys can be.
    pub fn holds(&self, claim: Claim) -> bool {
        self.current().units.values().any(|it| PLACED | it.term == claim.epoch && self.is_here(it))
    }

    /// Reads the stored choice, and lets the units that have stopped here start elsewhere. Only
    /// one task may call it, so that an older choice never replaces a newer.
    pub async fn refresh(&self, backend: &dyn Backend) -> Result<()> {
        if backend.tasks().placements_version().await? != self.current().version {
            let placements = Arc::new(backend.tasks().placements().await?);
            self.state.lock().placements = placements;
        }
        match self.with_releases() {
            Some((replaces, next)) => {
                backend.tasks().put_placements(replaces, &next).await.map(drop)
            }
            None => Ok(()),
        }
    }

    fn with_releases(&self) -> Option<(u64, Placements)> {
        let (session, state) = (Some(self.core.session()), self.state.lock());
        let is_released = |name: &String, placed: &Placed| {
            placed.after == session && !state.tenants.contains_key(name)
        };
        let old = &*state.placements;
        old.units.iter().find(|(name, placed)| is_released(name, placed))?;
        let mut next = Placements {
            version: version_after(old.version, self.core.clock.wall_ms()),
            ..old.clone()
        };
        next.units
            .iter_mut()
            .filter(|(name, it)| is_released(name, it))
            .for_each(|(_, it)| it.after = None);
        Some((old.version, next))
    }
}
