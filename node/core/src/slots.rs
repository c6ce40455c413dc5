//! Each slot's phase on this node, and the requests in flight in it. No IO, and no clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use roost_model::{Assignment, Claim, Epoch, Member, Place, Session, Slot, Table};
use roost_store::Dependency;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Vacant,
    Serving,
    /// Admits no request, and lets those end that cannot follow the slot.
    Draining {
        until: Duration,
    },
    /// Takes no write, and waits until its last ones are shipped and its copies are recalled.
    Frozen(Dependency),
    /// Free for its next owner. The copy stays, for bids, until the table names one.
    Released,
    /// The table has named the taker, and bids go on until that fetches the slot's last changes.
    Yielded {
        until: Duration,
    },
}

/// A slot that is to move here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arrival {
    pub giver: Session,
    /// The giver's epoch.
    pub epoch: Epoch,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Announced,
    Loading,
    Loaded,
    /// It could not be loaded.
    Cold,
    /// Its giver has been asked for the last changes.
    Fetching,
}

/// What the life cycle must do to a slot next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Wait,
    Expect,
    Abandon,
    Claim,
    AwaitTaker,
    Drain,
    Freeze,
    Release,
    Yield,
    Drop,
}

pub(crate) struct NodeState<'a> {
    pub session: Session,
    pub members: &'a [Member],
    pub is_closing: bool,
    pub is_any_shard_stalled: bool,
    pub now: Duration,
    pub is_shipped: &'a dyn Fn(Dependency) -> bool,
    /// Says whether other nodes may hold copies of a slot's keys.
    pub has_lent: &'a dyn Fn(Slot) -> bool,
}

#[derive(Default)]
pub struct SlotState {
    pub(crate) phase: Phase,
    /// The highest epoch that was ever ours. A slot is never opened twice under one epoch.
    pub(crate) epoch: Epoch,
    pub is_warming: bool,
    pub is_rebuilding: bool,
    pub(crate) arrival: Option<Arrival>,
    /// The node that has begun to load the slot, since it was last opened here.
    pub(crate) taker: Option<Session>,
    /// A slot that is to move is served until then, so that its taker can load it.
    pub(crate) leaves_at: Option<Duration>,
    requests: Vec<InFlight>,
    next_request: u64,
}

struct InFlight {
    number: u64,
    tag: Option<u32>,
    standing: Standing,
    /// A command of its user has failed, which the app may not know or may ignore.
    has_lost_write: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It works on this node's store, so a planned move waits for it.
    Pinned,
    /// It works through a socket, so it can go on after a planned move.
    Movable,
    /// Its slot has left by a planned move. All that it had read or written is in the queue.
    Moved,
    /// The slot was frozen or lost under it, so what it has read may be out of date.
    Stale,
}

impl SlotState {
    pub fn is_vacant(&self) -> bool {
        self.phase == Phase::Vacant
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Serving | Phase::Draining { .. })
    }

    /// Whether writes made under the current epoch may be missing from the queue.
    pub(crate) fn may_have_unshipped(&self) -> bool {
        self.is_open() || matches!(self.phase, Phase::Frozen(_))
    }

    /// Whether its taker is loading it, and still has time to.
    pub(crate) fn awaits_taker(&self, now: Duration) -> bool {
        self.phase == Phase::Serving
            && self.taker.is_some()
            && self.leaves_at.is_some_and(|leaves_at| now < leaves_at)
    }

    pub(crate) fn next_step(&self, slot: Slot, assigned: &Assignment, at: &NodeState) -> Step {
        let is_ours = assigned.owner == Some(at.session);
        let is_new = is_ours && assigned.epoch > self.epoch;
        let is_moving = assigned.moving_to.is_some();
        let is_coming = assigned.moving_to == Some(at.session) && !at.is_closing;
        let is_with_taker = self.taker.is_some() && assigned.owner == self.taker;
        let is_drained = || self.requests.iter().all(|it| it.standing != Standing::Pinned);
        match self.phase {
            Phase::Vacant => match self.arrival {
                // Even one that must move on, as its giver holds the last bids' writes.
                Some(_) if is_new && !at.is_closing => Step::Claim,
                Some(arrival) if is_coming && arrival.epoch == assigned.epoch => Step::Wait,
                Some(_) => Step::Abandon,
                None if is_new && (is_moving || at.is_closing) => Step::Release,
                None if is_new => Step::Claim,
                None if is_coming && assigned.owner.is_some() && !is_ours => Step::Expect,
                None => Step::Wait,
            },
            Phase::Released if is_with_taker => Step::Yield,
            Phase::Yielded { until } if is_with_taker && at.now < until => Step::Wait,
            _ if !is_ours || assigned.epoch != self.epoch => Step::Drop,
            Phase::Serving if at.is_closing => Step::Drain,
            // The leader could not name its next owner.
            Phase::Serving if at.is_any_shard_stalled => Step::Wait,
            Phase::Serving if is_moving => match self.leaves_at {
                _ if !at.members.iter().any(|it| Some(it.session) == assigned.moving_to) => {
                    Step::Drain
                }
                None => Step::AwaitTaker,
                Some(leaves_at) if at.now >= leaves_at => Step::Drain,
                Some(_) => Step::Wait,
            },
            Phase::Draining { until } if at.now >= until || is_drained() => Step::Freeze,
            Phase::Frozen(writes) if (at.is_shipped)(writes) && !(at.has_lent)(slot) => {
                Step::Release
            }
            _ => Step::Wait,
        }
    }

    fn requests_of(&self, tag: u32) -> impl Iterator<Item = &InFlight> {
        self.requests.iter().filter(move |request| request.tag == Some(tag))
    }
}

/// Whether a user has a request in flight here, which decides where a command on them may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum UserActivity {
    /// The operation runs here if the slot is open, else on its owner.
    Idle,
    /// The same holds, for as long as this node has its lease.
    InMovedRequest,
    /// The operation runs only here, as it may belong to a request that read this node's copy.
    InRequest,
    /// The operation runs nowhere until the request from an earlier epoch has ended.
    InStaleRequest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NotAdmitted {
    NotServing,
    UserTooBusy,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SlotCounts {
    pub serving: u32,
    pub warming: u32,
}

pub struct Slots {
    states: Box<[Mutex<SlotState>]>,
    /// Counts the stale requests on all nodes of the process.
    stale_requests: Arc<AtomicUsize>,
}

impl Slots {
    pub(crate) fn new(count: u16, stale_requests: Arc<AtomicUsize>) -> Self {
        let states = (0..count).map(|_| Mutex::default()).collect();
        Self { states, stale_requests }
    }

    pub fn lock(&self, slot: Slot) -> MutexGuard<'_, SlotState> {
        self.states[slot.index()].lock()
    }

    /// The claims of the slots whose state passes `test`, in slot order.
    pub fn claims_where(&self, test: impl Fn(&SlotState) -> bool) -> Vec<Claim> {
        let claim = |(index, state): (usize, &Mutex<SlotState>)| {
            let state = state.lock();
            test(&state).then(|| Claim { slot: Slot(index as u16), epoch: state.epoch })
        };
        self.states.iter().enumerate().filter_map(claim).collect()
    }

    pub fn open_claim(&self, slot: Slot) -> Option<Claim> {
        let state = self.lock(slot);
        state.is_open().then_some(Claim { slot, epoch: state.epoch })
    }

    pub(crate) fn is_serving(&self, claim: Claim) -> bool {
        let state = self.lock(claim.slot);
        (state.phase, state.epoch) == (Phase::Serving, claim.epoch)
    }

    pub fn counts(&self) -> SlotCounts {
        let mut counts = SlotCounts::default();
        for state in self.states.iter().map(Mutex::lock) {
            let is_serving = state.phase == Phase::Serving;
            counts.serving += u32::from(is_serving);
            counts.warming += u32::from(is_serving && (state.is_warming || state.is_rebuilding));
        }
        counts
    }

    /// The claims that `table` gives to `session` and that it will never serve again.
    pub(crate) fn given_up(&self, table: &Table, session: Session) -> Vec<Claim> {
        let is_given_up = |(slot, assigned): &(Slot, &Assignment)| {
            let state = self.lock(*slot);
            assigned.owner == Some(session)
                && assigned.epoch <= state.epoch
                && !state.may_have_unshipped()
        };
        let claim = |(slot, assigned): (Slot, &Assignment)| Claim { slot, epoch: assigned.epoch };
        table.assignments().filter(is_given_up).map(claim).collect()
    }

    /// Returns the request's number, and the epoch that it runs under.
    pub(crate) fn admit(
        &self,
        slot: Slot,
        tag: Option<u32>,
        standing: Standing,
        max_per_user: usize,
    ) -> Result<(u64, Epoch), NotAdmitted> {
        let mut state = self.lock(slot);
        if state.phase != Phase::Serving {
            return Err(NotAdmitted::NotServing);
        }
        if tag.is_some_and(|tag| state.requests_of(tag).count() >= max_per_user) {
            return Err(NotAdmitted::UserTooBusy);
        }
        state.next_request += 1;
        let number = state.next_request;
        state.requests.push(InFlight { number, tag, standing, has_lost_write: false });
        Ok((number, state.epoch))
    }

    pub(crate) fn end_request(&self, slot: Slot, number: u64) {
        let mut state = self.lock(slot);
        if let Some(index) = state.requests.iter().position(|request| request.number == number)
            && state.requests.swap_remove(index).standing == Standing::Stale
        {
            self.stale_requests.fetch_sub(1, Ordering::SeqCst);
        }
    }

    pub(crate) fn is_request_valid(&self, slot: Slot, number: u64) -> bool {
        let is_valid =
            |r: &InFlight| r.number == number && r.standing != Standing::Stale && !r.has_lost_write;
        self.lock(slot).requests.iter().any(is_valid)
    }

    /// Call this as a slot is frozen for a planned move.
    pub(crate) fn move_requests(&self, state: &mut SlotState) {
        for request in &mut state.requests {
            match request.standing {
                Standing::Movable => request.standing = Standing::Moved,
                Standing::Pinned => self.make_stale(request),
                Standing::Moved | Standing::Stale => {}
            }
        }
    }

    pub(crate) fn make_requests_stale(&self, state: &mut SlotState) {
        state.requests.iter_mut().for_each(|request| self.make_stale(request));
    }

    fn make_stale(&self, request: &mut InFlight) {
        if std::mem::replace(&mut request.standing, Standing::Stale) != Standing::Stale {
            self.stale_requests.fetch_add(1, Ordering::SeqCst);
        }
    }

    pub(crate) fn fail_requests(&self, place: Place) {
        for request in &mut self.lock(place.slot).requests {
            request.has_lost_write |= request.tag == Some(place.tag);
        }
    }

    /// Almost always false, which spares the hot path a look at [`activity`](Self::activity).
    #[inline]
    pub fn has_stale_requests(&self) -> bool {
        self.stale_requests.load(Ordering::SeqCst) > 0
    }

    pub(crate) fn activity(&self, place: Place) -> UserActivity {
        let activity = |request: &InFlight| match request.standing {
            Standing::Moved => UserActivity::InMovedRequest,
            Standing::Pinned | Standing::Movable => UserActivity::InRequest,
            Standing::Stale => UserActivity::InStaleRequest,
        };
        let state = self.lock(place.slot);
        state.requests_of(place.tag).map(activity).max().unwrap_or(UserActivity::Idle)
    }
}

#[cfg(test)]
mod tests;
