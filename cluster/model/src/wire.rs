//! What routers, the console and nodes send each other over HTTP.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::copies::{HolderId, Poll};
use crate::limits::MAX_NAME_BYTES;
use crate::{
    Claim, DecodeError, Entry, Epoch, Packed, Session, Slot, Stored, TopicName, UserId, Version,
};

/// A request to a node that is not a user's own HTTP request.
pub trait Rpc: for<'a> Stored<'a> + Sync {
    /// Names the part of the node that answers it.
    const SERVICE: &'static str;
}

/// A call to the node itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Call {
    /// Run memcached commands, each on one key that has an owner. The reply is [`Forwarded`].
    Forward {
        commands: Vec<Command>,
        /// The reply's values may take this many bytes.
        room: u32,
        /// The sender, who may be given copies of the keys that it reads.
        holder: HolderId,
    },
    /// Answer once every write made so far is in the queue, and none was lost after `since`.
    Sync { since: Option<u64> },
    /// Append events to their slots' partitions. The reply is [`Published`].
    /// `is_capped` subjects them to the setting `topics.max_bytes`.
    Publish { topic: TopicName, events: Vec<(Slot, Packed)>, is_capped: bool },
    /// Set keys, and answer once they are in the queue.
    Import { keys: Vec<KeyValue> },
    /// The reply is [`Keys`]: the live keys of this user.
    ReadUser { user: UserId },
    /// Answer at once.
    Ping,

    /// Delete every key of these slots, or only their cache keys, and answer once that is in the queue.
    FlushSlots { slots: Vec<Slot>, is_cache_only: bool },
    /// Delete every replicated key, and answer once that is in the queue.
    FlushReplicated,
    /// Forget a `flush_all` that waits for its time.
    CancelFlush,
    /// Refuse, with the cause, unless the node can serve.
    Ready,
    /// A slot's taker asks this of its giver, under the giver's claim. The reply is [`Changes`].
    Move { claim: Claim, step: MoveStep },
    /// A holder of copies asks this of their owner. The reply is [`Notices`](crate::copies::Notices).
    Poll(Poll),
    /// Make the user an account, and answer once that is in the queue. `former` is who the visitor
    /// was before the login at `at_ms`.
    LogIn { user: UserId, at_ms: u64, former: Option<UserId> },
    /// Refuse as forbidden if the user is an account.
    CheckUnsigned { user: UserId },
    /// The reply is [`Features`]: those of these `names`, or all that the users have.
    ReadFeatures { users: Vec<UserId>, names: Option<Vec<String>> },
}

/// The steps of a warm move, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MoveStep {
    /// Keep the slot's changes from now on, and answer once all earlier ones are in the queue.
    Prepare { taker: Session },
    /// The taker has loaded the slot, or has given up on that.
    Release,
    /// The taker has the slot's fence. Stop bidding, and answer with the changes.
    HandOver,
}

/// Addresses, each with its encoded record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes(Vec<(ByteBuf, ByteBuf)>);

impl Changes {
    pub fn new(entries: &[Entry]) -> Self {
        let pair =
            |it: &Entry| (ByteBuf::from(it.address().as_bytes()), ByteBuf::from(it.encoded()));
        Self(entries.iter().map(pair).collect())
    }

    pub fn into_entries(self) -> Result<Vec<Entry>, DecodeError> {
        let entry = |(address, record): (ByteBuf, ByteBuf)| {
            Entry::from_stored(address.into_vec(), record.into_vec())
        };
        self.0.into_iter().map(entry).collect()
    }
}

impl Stored<'_> for Changes {
    const WHAT: &'static str = "list of changes";
}

impl Rpc for Call {
    const SERVICE: &'static str = "node";
}

impl Stored<'_> for Call {
    const WHAT: &'static str = "call";

    fn expected_bytes(&self) -> usize {
        let Self::Publish { events, .. } = self else { return 0 };
        2 * MAX_NAME_BYTES + events.iter().map(|it| size_of_val(it) + it.1.bytes()).sum::<usize>()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The sender has dropped its copy of the key, which came in reply to the poll of this number.
    pub returned_copy: Option<u64>,
    /// This is set for a write to a plain key, which may be sent again if its owner dies.
    pub attempt: Option<Attempt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// The write runs under this epoch of its slot, or not at all.
    pub epoch: Epoch,
    /// Its slot had reached this version before it was first sent.
    pub sent_after: Version,
    /// The epoch of an earlier attempt, which got no reply.
    pub lost_in: Option<Epoch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CommandReply {
    /// A retrieval's reply lacks its `END`.
    Ran {
        #[serde(with = "serde_bytes")]
        reply: Vec<u8>,
        /// This is set even if `noreply` hides the error.
        write_failed: bool,
    },
    Refused {
        cause: String,
    },
    /// It did not run: its slot is elsewhere.
    SendAgain,
    /// It did not run: the reply had no room for its value, or for an earlier one.
    NoRoom,
}

/// A node that has taken writes and not yet shipped them, as it does under local durability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsynced {
    pub session: Session,
    /// The node's count of lost writes before these, to send in [`Call::Sync`].
    pub since: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forwarded {
    /// Each command has a reply, in their order.
    pub replies: Vec<CommandReply>,
    pub unsynced: Option<Unsynced>,
    /// The version that each slot of the commands' plain keys has reached.
    pub versions: Vec<(Slot, Version)>,
}

impl Stored<'_> for Forwarded {
    const WHAT: &'static str = "reply to forwarded commands";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyValue {
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
    pub flags: u32,
    /// Epoch milliseconds, or 0 for never.
    pub expires_at: u64,
}

impl KeyValue {
    /// Sets a key to a task's value, or removes it if there is none.
    pub fn of_task(key: String, json: Option<String>, expires_at: u64) -> Self {
        /// An expiry in the past removes a key.
        const LONG_AGO: u64 = 1;
        let expires_at = if json.is_some() { expires_at } else { LONG_AGO };
        Self { key: key.into(), value: json.unwrap_or_default().into(), flags: 0, expires_at }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keys {
    pub keys: Vec<KeyValue>,
    /// The user has more keys than one reply holds.
    pub truncated: bool,
}

impl Stored<'_> for Keys {
    const WHAT: &'static str = "list of keys";
}

/// Users, each with the names and values of features. An absent feature is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Features(pub Vec<(UserId, Vec<(String, ByteBuf)>)>);

impl Features {
    /// The most that one request may read.
    pub const MAX_BYTES: usize = 16 << 20;
    pub const TOO_LARGE: &str = "the features take over 16 MiB; ask for fewer users or features";
}

impl Stored<'_> for Features {
    const WHAT: &'static str = "list of features";
}

/// What became of one published event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AppendResult {
    /// The event was appended at this offset.
    Appended(u64),
    /// The partition holds its `id` at this offset. With 0, its user was erased since it happened.
    Repeat(u64),
    /// Not appended: its slot is elsewhere, or it was never sent.
    Refused,
    /// Not appended: the log has no room.
    Full,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Published {
    /// Each event has a outcome, in their order.
    pub outcomes: Vec<AppendResult>,
}

impl Stored<'_> for Published {
    const WHAT: &'static str = "publish receipt";
}
