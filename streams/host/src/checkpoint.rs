//! A followed task's checkpoint in the backend: a head, and the parts of its engine's snapshot.
//!
//! Parts go to the side that the head does not name, and the head is written last. So a crash
//! between them leaves the last checkpoint whole.

use std::collections::BTreeMap;

use roost_backend::{Backend, BackendError, CheckpointWrite, PAGE_BYTES, Result};
use roost_model::{Slot, StateId, Stored, TopicName};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) const PART_BYTES: usize = PAGE_BYTES / 4;
/// A crash may leave parts that no head counts. A removal looks for this many of them.
const STRAY_PARTS: u32 = 16;

/// Each topic's offsets, in the order of the engine's slots.
pub type Offsets = BTreeMap<TopicName, Vec<u64>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The snapshot has all events through these, and all erasures through those of their topic.
    pub offsets: Offsets,
    /// Those events were received by this time.
    pub through_ms: u64,
    /// Retention must keep what follows these.
    pub holds: Offsets,
    side: usize,
    /// Each side has so many parts.
    parts: [u32; 2],
    hash: u64,
}

impl Stored<'_> for Head {
    const WHAT: &'static str = "checkpoint";
    const IS_COMPACT: bool = true;
}

/// Names one engine's checkpoint. A task on one node has one, under its own slot.
#[derive(Clone, Copy)]
pub struct Checkpoint(pub StateId, pub Slot);

impl Checkpoint {
    fn head_key(self) -> String {
        format!("head:{}:{}", self.0, self.1)
    }

    fn part_key(self, side: usize, part: u32) -> String {
        format!("part:{}:{}:{side}:{part}", self.0, self.1)
    }

    pub async fn heads(backend: &dyn Backend, all: &[Self]) -> Result<Vec<Option<Head>>> {
        let keys = Vec::from_iter(all.iter().map(|it| it.head_key()));
        let heads = backend.checkpoints().get_all(&keys).await?.into_iter();
        Ok(heads.map(|it| it.map(|it| Head::decode(&it)).transpose()).collect::<Result<_, _>>()?)
    }

    pub async fn snapshot(self, backend: &dyn Backend, head: &Head) -> Result<Vec<u8>> {
        let (side, mut bytes) = (head.side % 2, Vec::new());
        let keys = Vec::from_iter((0..head.parts[side]).map(|part| self.part_key(side, part)));
        for some in keys.chunks(PAGE_BYTES / PART_BYTES) {
            bytes.extend(backend.checkpoints().get(some).await?.into_iter().flatten().flatten());
        }
        let changed = || BackendError::Unavailable("its checkpoint does not match its head".into());
        (xxh3_64(&bytes) == head.hash).then_some(bytes).ok_or_else(changed)
    }

    /// Turns the last head into the next, and returns what to write, in order.
    pub fn advance(
        self,
        head: &mut Head,
        snapshot: &[u8],
        part_bytes: usize,
        rank: u64,
    ) -> Vec<CheckpointWrite> {
        (head.side, head.hash) = ((head.side + 1) % 2, xxh3_64(snapshot));
        let mut parts = Vec::from_iter(snapshot.chunks(part_bytes));
        // Emptied parts free what a larger snapshot has left, and add nothing when they are read.
        parts.resize(parts.len().max(head.parts[head.side] as usize), &[]);
        head.parts[head.side] = parts.len() as u32;
        let parts = (0..).zip(parts).map(|(at, it)| (self.part_key(head.side, at), it.to_vec()));
        let all = parts.chain([(self.head_key(), head.encode())]);
        all.map(|(key, bytes)| CheckpointWrite { key, bytes, rank }).collect()
    }

    pub async fn remove(self, backend: &dyn Backend) -> Result<()> {
        let Some(head) = Self::heads(backend, &[self]).await?.pop().flatten() else {
            return Ok(());
        };
        let side = |side: usize| (0..head.parts[side] + STRAY_PARTS).map(move |part| (side, part));
        let parts = side(0).chain(side(1)).map(|(side, part)| self.part_key(side, part));
        backend.checkpoints().remove(&Vec::from_iter(parts.chain([self.head_key()]))).await
    }
}

/// Writes in order, a page at a time. False if a later owner has written one of the keys.
pub async fn put_all(backend: &dyn Backend, mut writes: &[CheckpointWrite]) -> Result<bool> {
    while !writes.is_empty() {
        let mut bytes = 0;
        let has_room = |it: &&CheckpointWrite| {
            let before = bytes;
            bytes += it.key.len() + it.bytes.len();
            before < PAGE_BYTES / 2
        };
        let (page, rest) = writes.split_at(writes.iter().take_while(has_room).count());
        if !backend.checkpoints().put(page).await? {
            return Ok(false);
        }
        writes = rest;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use roost_model::Layout;

    use super::*;

    #[test]
    fn a_crash_after_any_part_leaves_the_last_checkpoint_whole() {
        let run = async {
            let layout = Layout { slots: 1, queue_shards: 1, ..Layout::default() };
            let backend = &*roost_embedded::open_in_memory(&layout);
            let (checkpoint, mut last) = (Checkpoint(StateId::of(1), Slot(0)), None);
            let read = async || {
                let head = Checkpoint::heads(backend, &[checkpoint]).await.unwrap().pop()??;
                Some((checkpoint.snapshot(backend, &head).await.unwrap(), head))
            };
            for (round, parts) in [3, 1, 2, 4].into_iter().enumerate() {
                let snapshot = vec![round as u8; parts * PART_BYTES - 1];
                let mut head = read().await.map(|it| it.1).unwrap_or_default();
                for write in checkpoint.advance(&mut head, &snapshot, PART_BYTES, 1) {
                    assert!(read().await.map(|it| it.0) == last, "round {round}");
                    assert_eq!(put_all(backend, &[write]).await, Ok(true));
                }
                last = Some(snapshot);
            }
            assert!(read().await.map(|it| it.0) == last);
            checkpoint.remove(backend).await.unwrap();
            assert!(read().await.is_none());
        };
        run.now_or_never().unwrap();
    }
}
