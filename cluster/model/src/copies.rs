//! What a node that holds copies of keys and their owner tell each other.
//!
//! The holder keeps one call open with each owner. Its replies bring copies and recalls in one
//! order, and each further call confirms the last reply.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Epoch, Session, Stored};

/// Names a node for as long as its process runs, whatever becomes of its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HolderId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Poll {
    pub holder: HolderId,
    pub owner: Session,
    /// Grows with each of the holder's polls, to any owner.
    pub number: u64,
    /// The number of the first in an unbroken run of polls. The holder has no copy from before it.
    pub first: u64,
    pub has_room: bool,
    /// The holder is stopping, and has dropped all its copies.
    pub is_last: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notices {
    /// The keys whose copies must go.
    pub recalls: Vec<ByteBuf>,
    pub copies: Vec<KeyCopy>,
    /// For how long after the poll arrived the holder may use its copies, by the owner's clock.
    pub valid_for_us: u64,
}

impl Stored<'_> for Notices {
    const WHAT: &'static str = "reply to a holder of copies";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyCopy {
    pub key: ByteBuf,
    /// The epoch under which its owner holds the slot.
    pub epoch: Epoch,
    /// `None` says that the key is absent.
    pub value: Option<ByteBuf>,
    pub flags: u32,
    pub expires_at: u64,
    pub cas: u64,
}
