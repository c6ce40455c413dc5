//! The topics, and the erasure of a user from them.

use std::collections::BTreeMap;

use async_trait::async_trait;
use roost_model::wire::AppendResult;
use roost_model::{Claim, Event, Packed, Slot, TopicName, UserId};

use crate::{BackendError, Result};

/// One trim drops about this many events, so that an append never waits long behind it.
pub const TRIM_EVENTS: u64 = 512;
/// The fewest events that a reader looks at in one step, once it is among hidden ones.
const SKIP_EVENTS: usize = 1024;

/// Events for one partition, from its slot's owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Append {
    pub topic: TopicName,
    pub claim: Claim,
    pub events: Packed,
    /// When what led to these events happened, if that was before their own time.
    pub caused_ms: Option<u64>,
    /// Refuses it if the topics of its queue shard held this much when the call began.
    pub shard_cap_bytes: Option<u64>,
}

impl Append {
    pub fn new(topic: TopicName, claim: Claim, events: Packed) -> Self {
        Self { topic, claim, events, caused_ms: None, shard_cap_bytes: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Appended {
    /// `outcomes` says for each event whether it is `Appended` or a `Repeat`. `head` is the
    /// partition's last offset after them.
    Done { head: u64, outcomes: Vec<AppendResult> },
    /// The claim's epoch is not the slot's fence. Nothing was appended.
    Fenced,
    /// The cap is reached, or the server is out of memory. Nothing was appended.
    Full,
    /// Its queue shard failed while others answered. The events may have been appended.
    Failed(BackendError),
}

impl Appended {
    /// Turns answers that are all failures into the first of them.
    pub fn unless_all_failed(answers: Vec<Self>) -> Result<Vec<Self>> {
        let is_failure = |answer: &Self| matches!(answer, Self::Failed(_));
        match answers.first() {
            Some(Self::Failed(error)) if answers.iter().all(is_failure) => Err(error.clone()),
            _ => Ok(answers),
        }
    }
}

/// Up to `limit` items of a partition, past the offset `after`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadRequest {
    pub slot: Slot,
    pub after: u64,
    pub limit: usize,
}

/// The answer to a [`ReadRequest`]. It covers the offsets past both `after` and `trimmed`, up to `through`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventPage {
    /// The partition's last offset that is gone.
    pub trimmed: u64,
    pub through: u64,
    /// These leave out the events whose user was erased at or after their `received_ms`.
    pub events: Vec<(u64, Event)>,
}

/// Describes a *bundle*: events that were appended together, and are stored and trimmed as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BundleInfo {
    pub last: u64,
    pub received_ms: u64,
    pub bytes: u64,
}

/// How much of a partition's front may go. It stops at the first bundle that either bound keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trim {
    pub received_before_ms: u64,
    pub through: u64,
}

impl Trim {
    pub fn before(received_before_ms: u64) -> Self {
        Self { received_before_ms, through: u64::MAX }
    }

    pub fn through(through: u64) -> Self {
        Self { received_before_ms: u64::MAX, through }
    }
}

/// Totals over a topic's partitions. Hidden events count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub appended: u64,
    pub trimmed: u64,
    /// The size of the events that the topic retains.
    pub bytes: u64,
}

impl Size {
    pub fn retained(&self) -> u64 {
        self.appended.saturating_sub(self.trimmed)
    }
}

/// Durable logs, with a partition for each slot. Offsets count from 1, and each is given out.
/// A reader sees holes only where an erasure hides events. Pages and heads show only what a
/// failover would keep, so an offset that was read never comes to mean another event.
#[async_trait]
pub trait Topics: Send + Sync {
    /// Appends each event unless its partition retains one with the same user and id,
    /// or its user was erased at or after its `time_ms` or the append's `caused_ms`.
    /// Answers in the order asked. Only events that have an id make it safe to repeat.
    async fn append(&self, appends: &[Append]) -> Result<Vec<Appended>>;

    /// Answers in the order asked. The wants of one queue shard share about
    /// [`PAGE_BYTES`](crate::PAGE_BYTES), so all but the first may come short or cover nothing.
    async fn pages(&self, topic: &TopicName, wants: &[ReadRequest]) -> Result<Vec<EventPage>>;

    /// Up to `limit` visible events past the offset `after`.
    ///
    /// It may be short anywhere, but is empty only if nothing visible follows. So the last offset
    /// that a reader gets may stay below the head.
    async fn read(
        &self,
        topic: &TopicName,
        slot: Slot,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, Event)>> {
        let mut want = ReadRequest { slot, after, limit };
        loop {
            let EventPage { trimmed, through, mut events } =
                self.pages(topic, &[want]).await?.pop().unwrap_or_default();
            if !events.is_empty() || through <= want.after.max(trimmed) {
                events.truncate(limit);
                return Ok(events);
            }
            want = ReadRequest { slot, after: through, limit: limit.max(SKIP_EVENTS) };
        }
    }

    /// For each want, the bundles that end past `after`: up to `limit` of them, and of about
    /// [`PAGE_BYTES`](crate::PAGE_BYTES) at most.
    async fn outlines(
        &self,
        topic: &TopicName,
        wants: &[ReadRequest],
    ) -> Result<Vec<Vec<BundleInfo>>>;

    /// Each slot's last offset, or 0 if it has none, indexed by slot. Trimming and erasing leave
    /// it alone. It is meant for polling: its cost does not grow with the number of topics.
    async fn heads(&self, topic: &TopicName) -> Result<Vec<u64>>;

    /// As [`heads`](Self::heads), for each slot's last offset that was trimmed.
    async fn tails(&self, topic: &TopicName) -> Result<Vec<u64>>;

    /// For each partition, the last offset that is trimmed or was received before `time_ms`.
    async fn offsets_at(&self, topic: &TopicName, time_ms: u64) -> Result<Vec<u64>> {
        let mut lows = self.tails(topic).await?;
        let mut highs = self.heads(topic).await?;
        loop {
            let bounds = (0..).map(Slot).zip(lows.iter().copied().zip(highs.iter().copied()));
            let open = bounds.filter(|(_, (low, high))| low < high);
            let halve = |(slot, (low, high))| ReadRequest {
                slot,
                after: u64::midpoint(low, high),
                limit: 1,
            };
            let wants = Vec::from_iter(open.map(halve));
            if wants.is_empty() {
                // Retention may have passed the place meanwhile.
                let tails = self.tails(topic).await?;
                return Ok(lows.into_iter().zip(tails).map(|(low, tail)| low.max(tail)).collect());
            }
            for (want, outlines) in wants.iter().zip(self.outlines(topic, &wants).await?) {
                match outlines.first().filter(|bundle| bundle.received_ms < time_ms) {
                    Some(bundle) => lows[want.slot.index()] = bundle.last,
                    None => highs[want.slot.index()] = want.after,
                }
            }
        }
    }

    /// Returns the size of every topic that was ever appended to.
    async fn sizes(&self) -> Result<BTreeMap<TopicName, Size>>;

    /// [`Size::appended`] of each of these. It is meant for polling.
    async fn appended(&self, topics: &[TopicName]) -> Result<Vec<u64>>;

    /// Drops bundles, and their events' ids, from the front of a partition. One call drops about
    /// [`TRIM_EVENTS`] or [`PAGE_BYTES`](crate::PAGE_BYTES) at most. Returns how many events went.
    async fn trim(&self, topic: &TopicName, slot: Slot, trim: Trim) -> Result<u64>;

    /// Trims until nothing more may go. Returns how many events went.
    async fn trim_all(&self, topic: &TopicName, slot: Slot, trim: Trim) -> Result<u64> {
        let mut gone = 0;
        while let more @ 1.. = self.trim(topic, slot, trim).await? {
            gone += more;
        }
        Ok(gone)
    }

    /// Erases `user` up to `at_ms` from every topic, as [`append`](Self::append) and
    /// [`read`](Self::read) describe. The claim must be for the user's slot, which keeps for ever
    /// a digest of the id with its highest `at_ms`. False, with nothing changed, if it is fenced.
    async fn erase(&self, claim: Claim, user: &UserId, at_ms: u64) -> Result<bool>;

    /// The time up to which each user is erased, in the order asked.
    async fn erased_at(&self, users: &[UserId]) -> Result<Vec<Option<u64>>>;
}
