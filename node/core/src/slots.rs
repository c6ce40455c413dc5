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
    /// Admits no request, and lets those in flight end.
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
    pub(crate) is_warming: bool,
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
    /// The slot was frozen or lost under it, so what it has read may be out of date.
    is_stale: bool,
    /// A silent write of its user was refused.
    has_lost_write: bool,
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
        let is_drained = || self.requests.iter().all(|request| request.is_stale);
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UserActivity {
    /// The operation runs here if the slot is open, else on its owner.
    Idle,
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
        state.requests.push(InFlight { number, tag, is_stale: false, has_lost_write: false });
        Ok((number, state.epoch))
    }

    pub(crate) fn end_request(&self, slot: Slot, number: u64) {
        let mut state = self.lock(slot);
        if let Some(index) = state.requests.iter().position(|request| request.number == number)
            && state.requests.swap_remove(index).is_stale
        {
            self.stale_requests.fetch_sub(1, Ordering::SeqCst);
        }
    }

    pub(crate) fn is_request_valid(&self, slot: Slot, number: u64) -> bool {
        let is_valid = |r: &InFlight| r.number == number && !r.is_stale && !r.has_lost_write;
        self.lock(slot).requests.iter().any(is_valid)
    }

    pub(crate) fn make_requests_stale(&self, state: &mut SlotState) {
        for request in state.requests.iter_mut().filter(|request| !request.is_stale) {
            request.is_stale = true;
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
        match self.lock(place.slot).requests_of(place.tag).map(|request| request.is_stale).max() {
            None => UserActivity::Idle,
            Some(false) => UserActivity::InRequest,
            Some(true) => UserActivity::InStaleRequest,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const US: Session = Session(1);
    const TAKER: Session = Session(2);
    const OURS: Assignment = Assignment { owner: Some(US), epoch: 5, moving_to: None };
    const MOVING: Assignment = Assignment { moving_to: Some(TAKER), ..OURS };
    const TAKEN: Assignment = Assignment { owner: Some(TAKER), epoch: 6, moving_to: None };
    const COMING: Assignment = Assignment { moving_to: Some(US), ..TAKEN };
    const ANN: Place = Place { slot: Slot(0), tag: 7 };
    const LENT_AT_MS: u64 = 77;

    fn step(slots: &Slots, assigned: Assignment, now_ms: u64) -> Step {
        let now = Duration::from_millis(now_ms);
        let is_shipped = &|writes: Dependency| writes.generation <= 3;
        let members = &[Member { session: TAKER, name: String::new(), address: String::new() }];
        let at = NodeState {
            session: US,
            members,
            is_closing: false,
            is_any_shard_stalled: false,
            now,
            is_shipped,
            has_lent: &|_| now_ms == LENT_AT_MS,
        };
        slots.lock(ANN.slot).next_step(ANN.slot, &assigned, &at)
    }

    fn slots_in(phase: Phase, epoch: Epoch) -> Slots {
        let slots = Slots::new(1, Arc::default());
        *slots.lock(ANN.slot) = SlotState { phase, epoch, ..SlotState::default() };
        slots
    }

    #[test]
    fn each_phase_takes_its_next_step() {
        let cases = [
            (Phase::Vacant, 4, OURS, Step::Claim),
            (Phase::Vacant, 5, OURS, Step::Wait),
            (Phase::Vacant, 4, MOVING, Step::Release),
            (Phase::Serving, 5, OURS, Step::Wait),
            (Phase::Vacant, 0, COMING, Step::Expect),
            (Phase::Serving, 5, MOVING, Step::AwaitTaker),
            (Phase::Serving, 5, Assignment { moving_to: Some(Session(9)), ..OURS }, Step::Drain),
            (Phase::Released, 5, TAKEN, Step::Drop),
            (Phase::Serving, 4, OURS, Step::Drop),
            (Phase::Serving, 5, Assignment { owner: None, ..OURS }, Step::Drop),
            (Phase::Frozen(Dependency { shard: 0, generation: 4 }), 5, MOVING, Step::Wait),
            (Phase::Frozen(Dependency { shard: 0, generation: 3 }), 5, MOVING, Step::Release),
            (Phase::Released, 5, MOVING, Step::Wait),
        ];
        for (phase, epoch, assigned, expected) in cases {
            assert_eq!(step(&slots_in(phase, epoch), assigned, 0), expected, "{phase:?} {epoch}");
        }
    }

    #[test]
    fn a_slot_is_not_released_while_copies_are_out() {
        let slots = slots_in(Phase::Frozen(Dependency { shard: 0, generation: 3 }), 5);
        assert_eq!(step(&slots, MOVING, LENT_AT_MS), Step::Wait);
    }

    #[test]
    fn a_giver_waits_for_its_taker_at_both_ends_but_not_for_ever() {
        let (slots, until) = (slots_in(Phase::Serving, 5), Duration::from_millis(10));
        slots.lock(ANN.slot).leaves_at = Some(until);
        assert_eq!((step(&slots, MOVING, 9), step(&slots, MOVING, 10)), (Step::Wait, Step::Drain));
        slots.lock(ANN.slot).taker = Some(TAKER);
        slots.lock(ANN.slot).phase = Phase::Released;
        assert_eq!(step(&slots, TAKEN, 0), Step::Yield);
        slots.lock(ANN.slot).phase = Phase::Yielded { until };
        assert_eq!((step(&slots, TAKEN, 9), step(&slots, TAKEN, 10)), (Step::Wait, Step::Drop));
        assert_eq!(step(&slots, Assignment { owner: Some(Session(9)), ..TAKEN }, 0), Step::Drop);
    }

    #[test]
    fn what_was_loaded_is_kept_only_for_the_move_that_it_was_loaded_for() {
        let slots = slots_in(Phase::Vacant, 0);
        slots.lock(ANN.slot).arrival =
            Some(Arrival { giver: TAKER, epoch: 6, stage: Stage::Loaded });
        assert_eq!(step(&slots, COMING, 0), Step::Wait);
        assert_eq!(step(&slots, Assignment { epoch: 7, ..OURS }, 0), Step::Claim);
        assert_eq!(step(&slots, Assignment { epoch: 7, ..COMING }, 0), Step::Abandon);
        assert_eq!(step(&slots, TAKEN, 0), Step::Abandon);
    }

    #[test]
    fn a_drain_waits_for_requests_but_not_for_ever() {
        let slots = slots_in(Phase::Serving, 5);
        let (number, _) = slots.admit(ANN.slot, Some(ANN.tag), 9).unwrap();
        slots.lock(ANN.slot).phase = Phase::Draining { until: Duration::from_millis(10) };
        assert_eq!(slots.admit(ANN.slot, None, 9), Err(NotAdmitted::NotServing));
        assert_eq!((step(&slots, MOVING, 9), step(&slots, MOVING, 10)), (Step::Wait, Step::Freeze));
        slots.end_request(ANN.slot, number);
        assert_eq!(step(&slots, MOVING, 9), Step::Freeze);
    }

    #[test]
    fn a_stale_request_blocks_its_own_user_until_it_ends() {
        let slots = slots_in(Phase::Serving, 5);
        let (number, _) = slots.admit(ANN.slot, Some(ANN.tag), 9).unwrap();
        assert_eq!(slots.activity(ANN), UserActivity::InRequest);
        slots.make_requests_stale(&mut slots.lock(ANN.slot));
        assert_eq!(slots.activity(ANN), UserActivity::InStaleRequest);
        assert_eq!(slots.activity(Place { tag: 8, ..ANN }), UserActivity::Idle);
        assert!(slots.has_stale_requests() && !slots.is_request_valid(ANN.slot, number));
        slots.end_request(ANN.slot, number);
        assert!(!slots.has_stale_requests());
    }

    #[test]
    fn a_hot_user_is_capped_alone() {
        let slots = slots_in(Phase::Serving, 5);
        slots.admit(ANN.slot, Some(ANN.tag), 1).unwrap();
        assert_eq!(slots.admit(ANN.slot, Some(ANN.tag), 1), Err(NotAdmitted::UserTooBusy));
        assert!(slots.admit(ANN.slot, Some(8), 1).is_ok());
    }
}
