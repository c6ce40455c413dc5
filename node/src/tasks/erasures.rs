//! How tasks on other threads and nodes learn that a user was erased, and store nothing of theirs.
//!
//! The log hides the user's events from then on, but an engine may have read them before. So each
//! erasure leaves a note in a topic, and results are checked against the notes as they are stored.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use roost_backend::{Backend, Result};
use roost_model::tasks::ERASURES_TOPIC;
use roost_model::wire::KeyValue;
use roost_model::{Event, Slot, TopicName, UserHash};
use serde_json::{Value, json};
use tokio::sync::{OwnedRwLockWriteGuard, RwLock, RwLockReadGuard};

const NOTES_PER_READ: usize = 500;

/// Keeps an erasure from falling between the check of some results and their write.
#[derive(Default)]
pub(crate) struct ErasureLock(Arc<RwLock<ErasureCounts>>);

/// How many erasures this node has begun in each slot.
#[derive(Default)]
pub(crate) struct ErasureCounts(BTreeMap<Slot, u64>);

impl ErasureCounts {
    pub fn of(&self, slot: Slot) -> u64 {
        self.0.get(&slot).copied().unwrap_or(0)
    }
}

pub(super) type Erasing = OwnedRwLockWriteGuard<ErasureCounts>;

impl ErasureLock {
    /// Hold it until the keys are deleted and the note is in the log.
    pub(super) async fn for_erasure(&self, slot: Slot) -> Erasing {
        let mut counts = self.0.clone().write_owned().await;
        *counts.0.entry(slot).or_default() += 1;
        counts
    }

    pub async fn for_results(&self) -> RwLockReadGuard<'_, ErasureCounts> {
        self.0.read().await
    }
}

pub(super) fn topic() -> TopicName {
    TopicName::parse(ERASURES_TOPIC).expect("it is a topic's name")
}

/// It does not name the user.
pub(super) fn note_of(user: UserHash, now_ms: u64) -> Event {
    let json = json!({"user_hash": format!("{:016x}", user.0), "ts": now_ms}).to_string();
    Event::own(json, None, None, now_ms)
}

fn user_in(note: &Event) -> Option<UserHash> {
    let fields: Value = serde_json::from_str(&note.json).ok()?;
    u64::from_str_radix(fields["user_hash"].as_str()?, 16).ok().map(UserHash)
}

/// The users in the next notes of a slot whose last one is at `head`. Moves `seen` past them.
pub(super) async fn read_on(
    backend: &dyn Backend,
    slot: Slot,
    seen: &mut u64,
    head: u64,
) -> Result<HashSet<UserHash>> {
    let notes = backend.topics().read(&topic(), slot, *seen, NOTES_PER_READ).await?;
    *seen = notes.last().map_or(head, |(offset, _)| *offset);
    Ok(notes.iter().filter_map(|(_, note)| user_in(note)).collect())
}

/// Drops the keys of those who were erased past the given offset of their slot's notes.
pub(super) async fn drop_erased(
    backend: &dyn Backend,
    keys: &mut Vec<KeyValue>,
    seen: &[(Slot, u64)],
) -> Result<()> {
    if seen.is_empty() {
        return Ok(());
    }
    let (layout, heads) = (&backend.cluster().layout, backend.topics().heads(&topic()).await?);
    for &(slot, mut seen) in seen {
        while seen < heads[slot.index()] {
            let erased = read_on(backend, slot, &mut seen, heads[slot.index()]).await?;
            keys.retain(|pair| {
                layout.user_of_key(&pair.key).is_none_or(|it| !erased.contains(&it))
            });
        }
    }
    Ok(())
}
