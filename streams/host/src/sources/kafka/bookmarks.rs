//! One reader's places in its partitions.

use std::collections::BTreeMap;

use roost_backend::{Backend, BackendError, CheckpointWrite};
use roost_failure::Failure;
use roost_model::source::{PartitionBookmark, Position, SourceId};
use roost_model::{Stored, random_u64, version_after};

/// The partitions that one node reads, each with the offset at which the source started there.
pub(super) type Share = BTreeMap<i32, i64>;

struct Entry {
    key: String,
    bookmark: PartitionBookmark,
    is_stored: bool,
}

pub(super) struct Bookmarks<'b> {
    backend: &'b dyn Backend,
    entries: BTreeMap<i32, Entry>,
}

/// Shows a row's owner that no later batch has begun.
pub(super) struct Permit {
    pub bookmarks: Vec<String>,
    pub batch: u64,
}

impl<'b> Bookmarks<'b> {
    /// Takes the partitions from whoever has read them.
    pub async fn take(
        backend: &'b dyn Backend,
        source: &SourceId,
        own: &Share,
        now_ms: u64,
    ) -> Result<Self, Failure> {
        let keys = Vec::from_iter(own.keys().map(|&it| source.bookmark_key(it)));
        let (stored, mut entries) = (backend.checkpoints().get_all(&keys).await?, BTreeMap::new());
        for (((&partition, &start), key), bytes) in own.iter().zip(keys).zip(stored) {
            let mut bookmark = match bytes {
                Some(bytes) => PartitionBookmark::decode(&bytes).map_err(BackendError::from)?,
                None => PartitionBookmark { rank: 0, position: Position::at(start), sending: None },
            };
            bookmark.rank = version_after(bookmark.rank, now_ms);
            entries.insert(partition, Entry { key, bookmark, is_stored: false });
        }
        let mut bookmarks = Self { backend, entries };
        bookmarks.store().await.map(|()| bookmarks)
    }

    pub fn positions(&self) -> BTreeMap<i32, Position> {
        self.entries.iter().map(|(&partition, it)| (partition, it.bookmark.position)).collect()
    }

    /// Stores that the messages before these offsets go out now, along with what has been finished.
    pub async fn begin(
        &mut self,
        ends: &[(i32, Position)],
        now_ms: u64,
    ) -> Result<Permit, Failure> {
        let mut permit = Permit { bookmarks: Vec::new(), batch: random_u64() };
        self.change(ends, |entry, end| {
            entry.bookmark.begin(end.next, permit.batch, now_ms);
            permit.bookmarks.push(entry.key.clone());
        });
        self.store().await.map(|()| permit)
    }

    pub fn finish(&mut self, ends: &[(i32, Position)]) {
        self.change(ends, |entry, end| entry.bookmark.finish(end));
    }

    fn change(&mut self, ends: &[(i32, Position)], mut change: impl FnMut(&mut Entry, Position)) {
        for (partition, end) in ends {
            if let Some(entry) = self.entries.get_mut(partition) {
                change(entry, *end);
                entry.is_stored = false;
            }
        }
    }

    pub async fn store(&mut self) -> Result<(), Failure> {
        let changed = self.entries.values().filter(|entry| !entry.is_stored);
        let writes = Vec::from_iter(changed.map(|Entry { key, bookmark, .. }| CheckpointWrite {
            key: key.clone(),
            bytes: bookmark.encode(),
            rank: bookmark.rank,
        }));
        if !writes.is_empty() && !self.backend.checkpoints().put(&writes).await? {
            return Err(Failure::unavailable("another node has taken some of the partitions"));
        }
        self.entries.values_mut().for_each(|entry| entry.is_stored = true);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use roost_embedded::open_in_memory;
    use roost_model::{Layout, TopicName};

    use super::*;

    #[tokio::test]
    async fn a_successor_starts_at_the_unfinished_batch_and_shuts_the_earlier_reader_out() {
        let backend = open_in_memory(&Layout::default());
        let source = SourceId { topic: TopicName::parse("t").unwrap(), name: "k".into() };
        let share = Share::from([(0, 5), (1, 7)]);
        let take = |now_ms| Bookmarks::take(&*backend, &source, &share, now_ms);
        let (mut first, at) = (take(2000).await.unwrap(), Position::at);
        first.begin(&[(1, at(10))], 2000).await.unwrap();
        first.finish(&[(1, at(10))]);
        first.begin(&[(1, at(20))], 2000).await.unwrap();

        let successor_with_a_slow_clock = take(1000).await.unwrap();
        assert_eq!(successor_with_a_slow_clock.positions(), [(0, at(5)), (1, at(10))].into());
        assert!(first.begin(&[(0, at(6))], 2000).await.is_err());
    }
}
