//! One user's state for one task, as it lies among that user's keys.
//!
//! A state that no key can hold is cut into parts. Those go to the side that its head does not name,
//! and the head follows once they are in the queue, so a crash in between leaves the last state whole.

use roost_model::limits::MAX_VALUE_BYTES;
use roost_model::{DecodeError, Place, StateId, Stored, UserId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub(super) const PART_BYTES: usize = MAX_VALUE_BYTES / 2;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredUser<'s> {
    /// This version of the task has made the user's features.
    pub version: u32,
    pub sequence: u32,
    /// When the features next change. `OUTDATED` if they are not up to date at all.
    pub due: Option<i64>,
    pub log_epoch: u64,
    /// The user's last event in each topic. A replay skips those up to it.
    pub offsets: Vec<u64>,
    pub parts: Option<Parts>,
    /// It is empty if there are parts.
    #[serde(with = "serde_bytes")]
    pub snapshot: &'s [u8],
}

impl<'s> Stored<'s> for StoredUser<'s> {
    const WHAT: &'static str = "user's state";
    const IS_COMPACT: bool = true;

    fn expected_bytes(&self) -> usize {
        self.snapshot.len() + 64
    }
}

/// The head of a large state, to be written once its parts are in the queue.
pub(super) struct PendingHead {
    pub state: StateId,
    pub user: UserId,
    pub place: Place,
    pub bytes: Vec<u8>,
    pub expires_at: u64,
    /// The parts that the last head names, which can go once this one is in the queue.
    pub former: Option<Parts>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Parts {
    side: bool,
    count: u32,
    hash: u64,
}

impl Parts {
    /// Describes a snapshot that is to replace the one in `last`.
    pub fn after(last: Option<Self>, snapshot: &[u8]) -> Self {
        let count = snapshot.len().div_ceil(PART_BYTES) as u32;
        Self { side: last.is_some_and(|last| !last.side), count, hash: xxh3_64(snapshot) }
    }

    pub fn keys(self, head_key: &str) -> impl Iterator<Item = String> {
        (0..self.count).map(move |part| format!("{head_key}.{}.{part}", u8::from(self.side)))
    }

    pub fn check(self, snapshot: &[u8]) -> Result<(), DecodeError> {
        let cause = "its parts do not match its head".into();
        let damaged = DecodeError::Damaged { what: StoredUser::WHAT, cause };
        if xxh3_64(snapshot) == self.hash { Ok(()) } else { Err(damaged) }
    }
}
