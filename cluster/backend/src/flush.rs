//! One step of a flush.

use roost_model::Address;

use crate::{BackendError, Master, Queue, Result, Term};

/// Where a flush of a shard goes on. Only the backend that made it can read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FlushCursor {
    Address(Address),
    /// A run of addresses, by the backend's own number.
    Bucket(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flushed {
    /// The records that were newer than the master's.
    pub written: u64,
    /// `None` at the end of the shard.
    pub next: Option<FlushCursor>,
    /// Set if the master is full, and has taken only the deletes, which make room.
    pub refusal: Option<BackendError>,
}

/// Each of the three calls is safe to repeat. The bookmark is the last address that was flushed.
pub async fn flush_by_copying(
    backend: &(impl Queue + Master + ?Sized),
    term: Term,
    shard: u16,
    from: Option<&FlushCursor>,
    limit: usize,
) -> Result<Flushed> {
    let after = match from {
        Some(FlushCursor::Address(last)) => Some(last),
        _ => None,
    };
    let page = backend.scan_shard(shard, after, limit.max(1)).await?;
    let (next, mut entries) = (page.next_after().cloned().map(FlushCursor::Address), page.entries);
    let (written, refusal) = match backend.put(term, &entries).await {
        Err(refusal @ BackendError::Full(_)) => {
            entries.retain(|entry| entry.record().value.is_none());
            (backend.put(term, &entries).await?, Some(refusal))
        }
        written => (written?, None),
    };
    backend.remove(&entries).await?;
    Ok(Flushed { written, next, refusal })
}
