//! How tasks on other threads and nodes learn that a user was erased, and store nothing of theirs.
//!
//! The log hides the user's events from then on, but an engine may have read them before. So each
//! erasure leaves a note in a topic, and tells those on its own node who are about to store results.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use roost_backend::{Backend, Result};
use roost_model::{Event, Slot, TopicName, UserHash};
use roost_plugin::Skipped;
use roost_streams_model::tasks::ERASURES_TOPIC;
use serde_json::{Value, json};

const NOTES_PER_READ: usize = 500;

/// Gathers the users whose erasure begins on this node. It is locked while results are stored, so
/// each write either sees its user here or comes before the erasure deletes their keys.
pub(crate) type ErasureWatch = Arc<Skipped>;

#[derive(Clone, Default)]
pub(crate) struct LocalErasures(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    under_way: Vec<(Slot, UserHash)>,
    /// The key is the slot that they watch, or `None` for all slots.
    watches: BTreeMap<Option<Slot>, Vec<Weak<Skipped>>>,
}

/// An erasure whose note may not be in the log yet.
pub(crate) struct UnderWay {
    erasures: LocalErasures,
    user: (Slot, UserHash),
}

impl LocalErasures {
    /// Every erasure that it misses has left its note already.
    pub fn watch(&self, slot: Option<Slot>) -> ErasureWatch {
        let mut registry = self.0.lock();
        let users = registry.under_way.iter().filter(|(own, _)| slot.is_none_or(|it| it == *own));
        let watch = Arc::new(Mutex::new(users.map(|(_, user)| *user).collect()));
        let watches = registry.watches.entry(slot).or_default();
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&watch));
        watch
    }

    /// Call it before the user's keys are deleted. It waits for results that are being stored.
    pub fn begin(&self, slot: Slot, user: UserHash) -> UnderWay {
        let mut registry = self.0.lock();
        registry.under_way.push((slot, user));
        let watches = [None, Some(slot)].into_iter().filter_map(|it| registry.watches.get(&it));
        let watches = Vec::from_iter(watches.flatten().filter_map(Weak::upgrade));
        drop(registry);
        for watch in watches {
            watch.lock().insert(user);
        }
        UnderWay { erasures: self.clone(), user: (slot, user) }
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let under_way = &mut self.erasures.0.lock().under_way;
        if let Some(index) = under_way.iter().position(|user| *user == self.user) {
            under_way.swap_remove(index);
        }
    }
}

pub(crate) fn topic() -> TopicName {
    TopicName::parse(ERASURES_TOPIC).expect("it is a topic's name")
}

/// It does not name the user.
pub(crate) fn note_of(user: UserHash, now_ms: u64) -> Event {
    let json = json!({"user_hash": format!("{:016x}", user.0), "ts": now_ms}).to_string();
    Event::own(json, None, None, now_ms)
}

fn user_in(note: &Event) -> Option<UserHash> {
    let fields: Value = serde_json::from_str(&note.json).ok()?;
    u64::from_str_radix(fields["user_hash"].as_str()?, 16).ok().map(UserHash)
}

/// The users in the next notes of a slot whose last one is at `head`. Moves `seen` past them.
pub(crate) async fn read_on(
    backend: &dyn Backend,
    slot: Slot,
    seen: &mut u64,
    head: u64,
) -> Result<HashSet<UserHash>> {
    let notes = backend.topics().read(&topic(), slot, *seen, NOTES_PER_READ).await?;
    *seen = notes.last().map_or(head, |(offset, _)| *offset);
    Ok(notes.iter().filter_map(|(_, note)| user_in(note)).collect())
}

/// Returns the users who were erased past the given offset of their slot's notes.
pub(crate) async fn erased_since(
    backend: &dyn Backend,
    seen: &[(Slot, u64)],
) -> Result<HashSet<UserHash>> {
    let mut erased = HashSet::new();
    if seen.is_empty() {
        return Ok(erased);
    }
    let heads = backend.topics().heads(&topic()).await?;
    for &(slot, mut seen) in seen {
        while seen < heads[slot.index()] {
            erased.extend(read_on(backend, slot, &mut seen, heads[slot.index()]).await?);
        }
    }
    Ok(erased)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_learns_of_its_slots_erasures_until_their_notes_are_written() {
        let (erasures, ann) = (LocalErasures::default(), UserHash(1));
        let watch_all = || [Some(Slot(0)), Some(Slot(1)), None].map(|slot| erasures.watch(slot));
        let have_ann = |watches: [ErasureWatch; 3]| watches.map(|it| it.lock().contains(&ann));
        let (before, under_way) = (watch_all(), erasures.begin(Slot(0), ann));
        let during = watch_all();
        drop(under_way);
        assert_eq!([have_ann(before), have_ann(during)], [[true, false, true]; 2]);
        assert_eq!(have_ann(watch_all()), [false; 3]);
    }
}
