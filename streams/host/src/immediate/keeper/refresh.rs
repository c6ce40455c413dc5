//! Lets time pass for the users who are in memory.

use std::collections::BTreeMap;
use std::time::Duration;

use roost_model::{Claim, StateId, StateKey, Stored, UserId};

use super::{IDLE_TICK, TICK};
use crate::immediate::slot::SlotTasks;
use crate::immediate::slots::Slots;
use crate::immediate::stored::StoredUser;
use crate::immediate::timers::{OUTDATED, Timers};
use crate::immediate::user::User;

/// A publisher to the slot waits for this many timers at most, and other slots for a turn's.
const TIMERS_PER_LOCK: usize = 16;
const LOCKS_PER_TURN: usize = 8;

/// Does a bounded part of what is due in a slot, and returns how long the rest can wait.
pub(super) fn let_time_pass(slots: &Slots, claim: Claim) -> Duration {
    scan_if_due(slots, claim);
    for _ in 0..LOCKS_PER_TURN {
        let Some(mut slot) = slots.lock(claim) else { return IDLE_TICK };
        let (now_ms, first) = (slots.now_ms(), slot.home.timers.first());
        let wait_ms = first.map_or(u64::MAX, |due| due.saturating_sub(now_ms as i64).max(0) as u64);
        // A publisher may wait for the features that a replay has left to be stored.
        let must_wait =
            slot.is_erasing || wait_ms == 0 && !slot.is_awaited && slots.node.is_short_of_room();
        if wait_ms > 0 {
            note_rebuilt(&mut slot);
        }
        if wait_ms > 0 || must_wait {
            return Duration::from_millis(wait_ms).clamp(TICK, IDLE_TICK);
        }
        for _ in 0..TIMERS_PER_LOCK {
            let Some(timer) = slot.home.timers.pop_due(now_ms) else { break };
            fire(&mut slot, timer, now_ms);
        }
        slots.pass_on(&slot);
    }
    Duration::ZERO
}

fn fire(slot: &mut SlotTasks, (due, id, state): (i64, UserId, StateId), now_ms: u64) {
    let Some((lane, home)) = slot.lane(state) else { return };
    let place = home.node.layout().place(id.hash());
    let is_due = |own: Option<i64>| due <= OUTDATED || own.is_some_and(|own| own <= now_ms as i64);
    let stored_due = |bytes: &[u8]| Some(StoredUser::decode(bytes).ok()?.due);
    let own = lane.users.get(&id).map(|user| user.engine.next_due());
    // An evicted user has no state here, and is brought up to date as they are loaded.
    let own = own.or_else(|| home.node.peek(&state.key_of(&id), place, now_ms, stored_due));
    if own.is_some_and(is_due) {
        lane.needs_scan |= !lane.is_current || lane.refresh(home, &id, now_ms).is_err();
        if !lane.is_current {
            // A later scan must find that the features are still to be stored.
            slot.is_scanned &= due > OUTDATED;
        }
    }
}

/// Call it when no timer is due.
fn note_rebuilt(slot: &mut SlotTasks) {
    let is_scanned = slot.is_scanned;
    for lane in slot.lanes.iter_mut().filter(|it| is_scanned && it.is_current && !it.needs_scan) {
        slot.is_unsaved |= std::mem::take(&mut lane.progress.is_backfill);
        lane.is_rebuilt = true;
    }
    slot.is_awaited &= slot.lanes.iter().any(|lane| !lane.is_current && !lane.progress.is_backfill);
}

/// What a scan looks for in one task's states, and their size.
struct Wanted {
    version: u32,
    doubtful_from: u32,
    bytes: usize,
}

/// Sets the timers that the states in memory name. It does not hold the slot meanwhile.
fn scan_if_due(slots: &Slots, claim: Claim) {
    let Some(mut slot) = slots.lock(claim).filter(|slot| slot.running.is_some()) else { return };
    let now_ms = slots.now_ms();
    let flushes = slots.node.flushes(claim.slot);
    if std::mem::replace(&mut slot.flushes, flushes) != flushes {
        slot.lanes.iter_mut().flat_map(|lane| lane.users.values_mut()).for_each(User::hide);
        slot.record.iter_mut().for_each(|record| record.doubtful_from = 0);
        slot.is_scanned = false;
    }
    let is_asked = slot.lanes.iter().any(|lane| lane.is_current && lane.needs_scan);
    if !is_asked
        && !slot.home.timers.take_scan(now_ms)
        && (slot.is_scanned
            || slot.lanes.iter().any(|it| !it.is_current && !it.progress.is_backfill))
    {
        return;
    }
    // Until then its users come one by one, and each is brought up to date as they do.
    if slots.node.is_warming(claim.slot) {
        return;
    }
    let doubtful_from = slot.record.as_ref().map_or(0, |record| record.doubtful_from);
    let (mut wanted, was_scanned) =
        (BTreeMap::new(), std::mem::replace(&mut slot.is_scanned, true));
    let SlotTasks { lanes, home, .. } = &mut *slot;
    for lane in lanes.iter_mut() {
        lane.needs_scan = !lane.is_current;
        if lane.is_current {
            let doubtful_from =
                if lane.is_rebuilt && was_scanned { u32::MAX } else { doubtful_from };
            let version = lane.task.deployed.version;
            wanted.insert(lane.task.state(), Wanted { version, doubtful_from, bytes: 0 });
            for (id, user) in &lane.users {
                let due = if user.is_shown { user.engine.next_due() } else { Some(OUTDATED) };
                due.into_iter().for_each(|due| home.timers.set(due, lane.task.state(), id, now_ms));
            }
        }
    }
    drop(slot);
    let (mut near, mut later) = (Vec::new(), None);
    if !wanted.is_empty() {
        slots.node.visit_slot(claim.slot, |key, (value, _)| {
            let Some(key) = StateKey::parse(key) else { return };
            let Some(wanted) = wanted.get_mut(&key.state) else { return };
            wanted.bytes += value.len();
            let Some(stored) = StoredUser::decode(value).ok().filter(|_| !key.is_part) else {
                return;
            };
            let is_doubtful =
                stored.version != wanted.version || stored.sequence >= wanted.doubtful_from;
            match if is_doubtful { Some(OUTDATED) } else { stored.due } {
                Some(due) if Timers::is_near(due, now_ms) => {
                    near.extend(UserId::parse(key.user).map(|id| (due, key.state, id)));
                }
                due => later = due.into_iter().chain(later).min(),
            }
        });
    }
    let Some(mut slot) = slots.lock(claim) else { return };
    near.into_iter().for_each(|(due, state, id)| slot.home.timers.set(due, state, &id, now_ms));
    later.into_iter().for_each(|due| slot.home.timers.set_later(due));
    for lane in &mut slot.lanes {
        wanted.get(&lane.task.state()).inspect(|wanted| lane.set_stored_bytes(wanted.bytes));
    }
}
