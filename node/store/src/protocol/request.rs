//! Parsed requests. They borrow from the bytes that were read.

use std::borrow::Cow;

use super::packet::RequestId;
use super::reply::{FixedReply, ReplyFormat};
use super::words::Words;
use crate::Item;

/// A larger `exptime` is a Unix time, not a number of seconds from now.
const MAX_RELATIVE_SECONDS: u64 = 30 * 24 * 60 * 60;
/// This covers a failover.
const SAME_EXPIRY_MS: u64 = 10_000;
/// Backends compare times as doubles.
const LATEST_EXPIRY_MS: u64 = (1 << 53) - 1;

/// When an item with this `exptime` expires, in epoch milliseconds; 0 for never.
#[inline]
pub fn expiry(exptime: i64, now_ms: u64) -> u64 {
    match u64::try_from(exptime) {
        Ok(0) => 0,
        Ok(seconds @ ..=MAX_RELATIVE_SECONDS) => now_ms + seconds * 1000,
        Ok(seconds) => seconds.saturating_mul(1000).min(LATEST_EXPIRY_MS),
        Err(_) => 1,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parsed<'a> {
    /// Parse again once the input is `needed` bytes long.
    Incomplete {
        needed: usize,
    },
    Request {
        request: Request<'a>,
        used: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    Key(KeyOp<'a>),
    /// The reply is that of each of its operations, then [`END`](super::END).
    Retrieve(Retrieval<'a>),
    FlushAll {
        exptime: i64,
        /// Success is not reported. In text, where this is `noreply`, nor is a failure.
        quiet: bool,
        format: ReplyFormat,
    },
    Stats(StatsKind, ReplyFormat),
    Sync(ReplyFormat),
    /// Send the reply and close the connection.
    Quit(FixedReply),
    /// A command whose reply is fixed, and may be empty.
    Reply(FixedReply),
    Invalid {
        /// The error to send, which is empty under `noreply`.
        reply: FixedReply,
        /// How many bytes to discard after those used.
        skip: usize,
        /// The key of a `noreply` or quiet write, which the client may believe was made.
        lost_write: Option<&'a [u8]>,
    },
    /// Send the reply, log the cause and close the connection.
    Fatal {
        reply: FixedReply,
        cause: &'static str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatsKind {
    General,
    Settings,
    Items,
    Slabs,
    Reset,
}

impl StatsKind {
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"settings" => Some(Self::Settings),
            b"items" => Some(Self::Items),
            b"slabs" => Some(Self::Slabs),
            b"reset" => Some(Self::Reset),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyOp<'a> {
    /// The key is owned only if it was sent in base64.
    pub(super) key: Cow<'a, [u8]>,
    pub(super) action: Action<'a>,
    pub(super) noreply: bool,
}

impl KeyOp<'_> {
    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Whether even errors go unreported. A meta command's `q` flag does not count.
    #[inline]
    pub fn is_noreply(&self) -> bool {
        self.noreply
    }

    /// Whether it is a meta write with `q`, or a quiet binary one. Its errors are sent, but clients
    /// skip to their `mn` or `noop`.
    #[inline]
    pub fn is_quiet_write(&self) -> bool {
        match &self.action {
            Action::MetaSet(.., meta) | Action::MetaDelete(meta) | Action::MetaCount(_, meta) => {
                meta.quiet
            }
            Action::Binary(binary) => binary.quiet && !self.returns_value(),
            _ => false,
        }
    }

    /// Whether clients take any error for a miss. libmemcached does so for `getk` and `getkq`, and
    /// Dalli for the quiet reads of a multi-get.
    pub fn error_reads_as_miss(&self) -> bool {
        match self.action {
            Action::Binary(Binary {
                quiet, action: BinaryAction::Get { with_key, .. }, ..
            }) => quiet || with_key,
            _ => false,
        }
    }

    pub fn reply_format(&self) -> ReplyFormat {
        match &self.action {
            Action::Binary(binary) => ReplyFormat::Binary(binary.id),
            _ => ReplyFormat::Text,
        }
    }

    #[inline]
    pub(super) fn returns_value(&self) -> bool {
        match &self.action {
            Action::Get { .. } => true,
            Action::Binary(binary) => matches!(binary.action, BinaryAction::Get { .. }),
            Action::MetaGet(meta) => meta.with_value,
            _ => false,
        }
    }

    /// Whether it shows the item and, but for a stale one, changes nothing.
    #[inline]
    pub(super) fn is_plain_read(&self) -> bool {
        !self.is_write() && !matches!(&self.action, Action::MetaGet(meta) if meta.recache.is_some())
    }

    /// Whether it sets the key, and answers the same, whatever that holds.
    #[inline]
    pub(super) fn is_blind(&self) -> bool {
        match &self.action {
            Action::Store(storage)
            | Action::Binary(Binary { action: BinaryAction::Store(storage), .. }) => {
                storage.mode == Mode::Set && storage.cas.is_none()
            }
            Action::MetaSet(mode, _, meta) => *mode == Mode::Set && meta.cas.is_none(),
            _ => false,
        }
    }

    /// Whether it only sets or touches the key, to what that holds already. An expiry that is
    /// counted from now may lie a little later.
    pub(super) fn leaves_as_is(&self, item: Item<'_>, now_ms: u64) -> bool {
        let (stored, exptime) = match self.action {
            Action::Store(storage)
            | Action::Binary(Binary { action: BinaryAction::Store(storage), .. })
                if self.is_blind() =>
            {
                (Some((storage.value, storage.flags)), storage.exptime)
            }
            Action::MetaSet(_, value, meta) if self.is_blind() => {
                (Some((value, meta.flags)), meta.exptime.unwrap_or(0))
            }
            Action::Touch(exptime)
            | Action::Get { touch: Some(exptime), .. }
            | Action::Binary(Binary {
                action:
                    BinaryAction::Touch(exptime) | BinaryAction::Get { touch: Some(exptime), .. },
                ..
            }) => (None, exptime),
            _ => return false,
        };
        stored.is_none_or(|stored| stored == (item.value, item.flags))
            && expiry(exptime, now_ms).abs_diff(item.expires_at) <= SAME_EXPIRY_MS
    }

    #[inline]
    pub fn is_delete(&self) -> bool {
        matches!(
            self.action,
            Action::Delete
                | Action::MetaDelete(_)
                | Action::Binary(Binary { action: BinaryAction::Delete { .. }, .. })
        )
    }

    #[inline]
    pub fn is_write(&self) -> bool {
        match &self.action {
            Action::Get { touch, .. }
            | Action::Binary(Binary { action: BinaryAction::Get { touch, .. }, .. }) => {
                touch.is_some()
            }
            Action::MetaGet(meta) => meta.exptime.is_some() || meta.vivify.is_some(),
            _ => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action<'a> {
    Get { with_cas: bool, touch: Option<i64> },
    Store(Storage<'a>),
    Count(Direction, u64),
    Touch(i64),
    Delete,
    MetaGet(Meta<'a>),
    MetaSet(Mode, &'a [u8], Meta<'a>),
    MetaDelete(Meta<'a>),
    MetaCount(Direction, Meta<'a>),
    Binary(Binary<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Binary<'a> {
    pub id: RequestId,
    pub quiet: bool,
    pub action: BinaryAction<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BinaryAction<'a> {
    Get {
        with_key: bool,
        touch: Option<i64>,
    },
    Store(Storage<'a>),
    /// With `initial`, a missing item is created with that value and `exptime`.
    Count {
        direction: Direction,
        delta: u64,
        initial: Option<u64>,
        exptime: i64,
        cas: Option<u64>,
    },
    Touch(i64),
    Delete {
        cas: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Set,
    Add,
    Replace,
    Append,
    Prepend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Storage<'a> {
    pub mode: Mode,
    pub value: &'a [u8],
    pub flags: u32,
    pub exptime: i64,
    pub cas: Option<u64>,
}

/// A meta command's flags, each named with its letter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Meta<'a> {
    /// All flags as sent: the reply follows their order.
    pub words: Words<'a>,
    /// `T`
    pub exptime: Option<i64>,
    /// `N`: create a missing item, with this `exptime`.
    pub vivify: Option<i64>,
    /// `R`: win the right to refresh an item that expires before this `exptime`.
    pub recache: Option<i64>,
    /// `C`
    pub cas: Option<u64>,
    /// `D`
    pub delta: Option<u64>,
    /// `J`
    pub initial: u64,
    /// `F`
    pub flags: u32,
    /// `M`
    pub mode: Option<u8>,
    /// `b`
    pub base64: bool,
    /// `I`
    pub invalidate: bool,
    /// `q`
    pub quiet: bool,
    /// `u`
    pub no_bump: bool,
    /// `v`
    pub with_value: bool,
}

/// `get`, `gets`, `gat` or `gats`, with keys that are all valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retrieval<'a> {
    /// The line up to the first key.
    pub(super) command: &'a [u8],
    pub(super) keys: Words<'a>,
    pub(super) with_cas: bool,
    pub(super) touch: Option<i64>,
}

impl<'a> Retrieval<'a> {
    /// An operation for each key. Each writes its `VALUE` block, or nothing.
    #[inline]
    pub fn ops(&self) -> impl Iterator<Item = KeyOp<'a>> + Send + use<'a> {
        let Self { mut keys, with_cas, touch, .. } = *self;
        std::iter::from_fn(move || {
            let key = keys.next_key()?.into();
            Some(KeyOp { key, action: Action::Get { with_cas, touch }, noreply: false })
        })
    }

    /// The same command for one key.
    pub fn command_for(&self, key: &[u8]) -> Vec<u8> {
        [self.command.trim_ascii_start(), b" ", key, b"\r\n"].concat()
    }
}
