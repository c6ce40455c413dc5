//! What tasks store to go on from, and how much of the log they still need.

use async_trait::async_trait;
use roost_model::{Holds, Slot, Stored, TopicName};

use crate::Result;

/// A key's bytes stay small beside a call's limit, so this many can be asked for at once.
const KEYS_PER_CALL: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckpointWrite {
    pub key: String,
    pub bytes: Vec<u8>,
    /// Grows with each new owner, and stays under 2^53.
    pub rank: u64,
}

fn trimmed_key(topic: &TopicName) -> String {
    format!("trimmed:{topic}")
}

/// Bytes by key. Callers keep each call to about [`PAGE_BYTES`](crate::PAGE_BYTES).
#[async_trait]
pub trait Checkpoints: Send + Sync {
    /// Answers in the order asked.
    async fn get(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>>;

    /// Stores all, or none if a key has a higher rank already. Says which.
    async fn put(&self, writes: &[CheckpointWrite]) -> Result<bool>;

    async fn remove(&self, keys: &[String]) -> Result<()>;

    /// As [`get`](Self::get), for any number of small values.
    async fn get_all(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut all = Vec::with_capacity(keys.len());
        for some in keys.chunks(KEYS_PER_CALL) {
            all.extend(self.get(some).await?);
        }
        Ok(all)
    }

    /// Notes that the log has dropped or lost events of the topic from before this time.
    async fn note_trimmed(&self, topic: &TopicName, before_ms: u64) -> Result<()> {
        let (key, bytes) = (trimmed_key(topic), before_ms.to_be_bytes().into());
        // As its own rank, the time only rises.
        self.put(&[CheckpointWrite { key, bytes, rank: before_ms }]).await.map(drop)
    }

    async fn trimmed_before(&self, topic: &TopicName) -> Result<Option<u64>> {
        let stored = self.get(&[trimmed_key(topic)]).await?.pop().flatten();
        Ok(stored.and_then(|bytes| bytes.try_into().ok()).map(u64::from_be_bytes))
    }

    /// Returns what the tasks of each slot hold of the log, indexed by slot.
    async fn holds(&self, slots: u16) -> Result<Vec<Holds>> {
        let keys = Vec::from_iter((0..slots).map(|slot| Holds::key(Slot(slot))));
        let decode =
            |bytes: Option<Vec<u8>>| bytes.map_or(Ok(Holds::default()), |it| Holds::decode(&it));
        Ok(self.get_all(&keys).await?.into_iter().map(decode).collect::<Result<_, _>>()?)
    }
}
