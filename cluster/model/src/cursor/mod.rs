//! One subscription's place in one partition. Nothing here waits, or reads a clock.

mod receipts;
mod rules;
#[cfg(test)]
mod tests;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::receipts::Receipts;
pub use self::rules::Rules;
use crate::{Event, Stored};

/// The first message of a partition that has failed this often no longer always goes first.
const FAILURES_TO_YIELD: u16 = 3;

/// A digest of an ordering key. Two keys that share one only wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(pub u32);

impl Key {
    pub const NONE: Self = Self(0);

    pub fn of(event: &Event) -> Self {
        let digest = |user: &str| Self((xxh3_64(user.as_bytes()) as u32).max(1));
        event.user.as_ref().map_or(Self::NONE, |user| digest(user.as_str()))
    }
}

/// A message that has been read and is not yet acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub offset: u64,
    pub key: Key,
    /// How often it has gone out.
    pub delivery: u32,
    /// How many of those count towards dead letters and backoff.
    pub failures: u16,
    pub is_leased: bool,
    /// The end of its lease, or else of its backoff.
    pub until_ms: u64,
}

impl Pending {
    /// The key within which the message must keep its order, if it must.
    pub fn order_key(&self, rules: &Rules) -> Option<Key> {
        Some(self.key).filter(|key| rules.is_ordered && *key != Key::NONE)
    }

    fn is_exhausted(&self, rules: &Rules) -> bool {
        !self.is_leased && rules.max_attempts.is_some_and(|most| self.failures >= most)
    }

    pub fn unsent(offset: u64, key: Key) -> Self {
        Self { offset, key, delivery: 0, failures: 0, is_leased: false, until_ms: 0 }
    }

    pub fn lease(&mut self, until_ms: u64) {
        (self.is_leased, self.until_ms) = (true, until_ms);
        self.delivery = self.delivery.saturating_add(1);
    }
}

/// What a subscriber says about a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ack,
    Nack,
    Extend { by_ms: u64 },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Each offset up to here is pending or done with.
    pub through: u64,
    /// These are in order of offset.
    pub pending: Vec<Pending>,
    receipts: Receipts,
}

impl Stored<'_> for Cursor {
    const WHAT: &'static str = "subscription's cursor";
    const FORMAT: u8 = 1;
}

impl Cursor {
    pub fn at(through: u64) -> Self {
        Self { through, ..Self::default() }
    }

    /// The same messages owed, as if none had gone out.
    pub fn unsent(&self) -> Self {
        let pending = self.pending.iter().map(|it| Pending::unsent(it.offset, it.key)).collect();
        Self { pending, ..Self::at(self.through) }
    }

    /// No message up to this offset is owed.
    pub fn done_through(&self) -> u64 {
        self.pending.first().map_or(self.through, |pending| pending.offset - 1)
    }

    pub fn position(&self, offset: u64) -> Option<usize> {
        self.pending.binary_search_by_key(&offset, |pending| pending.offset).ok()
    }

    pub fn has_lapsed(&self, now_ms: u64) -> bool {
        self.pending.iter().any(|pending| pending.is_leased && pending.until_ms <= now_ms)
    }

    /// Ends the leases that have run out. Call it before any other change.
    pub fn expire(&mut self, rules: &Rules, now_ms: u64) {
        if !self.has_lapsed(now_ms) {
            return;
        }
        // For each key, whether one of its messages has just failed.
        let mut lines = HashMap::<Key, bool>::default();
        for pending in &mut self.pending {
            let line = pending.order_key(rules);
            let ahead = line.and_then(|key| lines.get(&key).copied());
            // Those behind a failure go out again after it, so their leases serve nobody.
            let is_recalled = ahead == Some(true) && !rules.is_exactly_once;
            let has_failed = pending.is_leased && (pending.until_ms <= now_ms || is_recalled);
            if has_failed {
                pending.is_leased = false;
                pending.until_ms = pending.until_ms.min(now_ms);
            }
            // Only a key's first message can be at fault: the subscriber may not have seen the rest.
            if has_failed && ahead.is_none() {
                pending.failures = pending.failures.saturating_add(1);
                if !pending.is_exhausted(rules) {
                    pending.until_ms += rules.pause_ms(pending.failures);
                }
            }
            lines.extend(line.map(|key| (key, has_failed || ahead == Some(true))));
        }
    }

    /// Up to `limit` pending messages that may go out now, by offset. Those that have waited
    /// longest are chosen, so one that always fails starves no other.
    pub fn due(&self, rules: &Rules, now_ms: u64, limit: usize) -> Vec<Pending> {
        let is_held = |it: &Pending| it.is_leased || it.until_ms > now_ms || it.is_exhausted(rules);
        if self.pending.iter().all(is_held) {
            return Vec::new();
        }
        // For each key, since when its first message has waited, or `None` if no more may go.
        let mut lines = HashMap::<Key, Option<u64>>::default();
        let held = self.pending.iter().filter(|pending| is_held(pending));
        lines.extend(held.filter_map(|pending| Some((pending.order_key(rules)?, None))));
        let mut due = Vec::new();
        for pending in self.pending.iter().filter(|pending| !is_held(pending)) {
            let since_ms = match pending.order_key(rules) {
                None => Some(pending.until_ms),
                Some(key) => {
                    let line = lines.entry(key).or_insert(Some(pending.until_ms));
                    let goes_alone =
                        rules.is_one_per_key || rules.retries_alone && pending.failures > 0;
                    if goes_alone { line.take() } else { *line }
                }
            };
            due.extend(since_ms.map(|since_ms| (since_ms, *pending)));
        }
        if due.len() > limit {
            due.sort_by_key(|(since_ms, _)| *since_ms);
            due.truncate(limit);
            due.sort_by_key(|(_, pending)| pending.offset);
        }
        due.into_iter().map(|(_, pending)| pending).collect()
    }

    /// Whether these should sometimes make way for messages that were never read.
    pub fn keep_failing(due: &[Pending]) -> bool {
        due.iter().any(|pending| pending.failures >= FAILURES_TO_YIELD)
    }

    pub fn exhausted<'c>(&'c self, rules: &'c Rules) -> impl Iterator<Item = &'c Pending> {
        self.pending.iter().filter(|pending| pending.is_exhausted(rules))
    }

    /// Takes verdicts on deliveries, each an offset and its delivery's number. Says for each
    /// whether that delivery still stood, or had already been acknowledged.
    pub fn settle(
        &mut self,
        deliveries: &[(u64, u32)],
        verdict: Verdict,
        rules: &Rules,
        now_ms: u64,
    ) -> Vec<bool> {
        self.expire(rules, now_ms);
        let mut acked = Vec::new();
        let stood = deliveries.iter().map(|&(offset, delivery)| {
            let Some(at) = self.position(offset) else {
                let is_done = verdict == Verdict::Ack && offset <= self.through;
                return is_done && self.receipts.acknowledged_by(offset) == Some(delivery);
            };
            let pending = &mut self.pending[at];
            let stands = pending.is_leased && pending.delivery == delivery;
            match verdict {
                Verdict::Ack if stands => acked.push(offset),
                Verdict::Ack if !rules.is_exactly_once && delivery <= pending.delivery => {
                    acked.push(offset);
                }
                Verdict::Nack if stands => pending.until_ms = now_ms,
                Verdict::Extend { by_ms } if stands => pending.until_ms = now_ms + by_ms,
                _ => {}
            }
            stands
        });
        let stood = stood.collect();
        acked.sort_unstable();
        self.remove(rules, now_ms, true, |pending| acked.binary_search(&pending.offset).is_ok());
        self.expire(rules, now_ms);
        stood
    }

    /// Ends messages that nobody has acknowledged. Returns how many.
    pub fn discard(&mut self, rules: &Rules, now_ms: u64, goes: impl Fn(&Pending) -> bool) -> u64 {
        self.remove(rules, now_ms, false, goes)
    }

    fn remove(
        &mut self,
        rules: &Rules,
        now_ms: u64,
        is_acked: bool,
        goes: impl Fn(&Pending) -> bool,
    ) -> u64 {
        let mut count = 0;
        for pending in self.pending.extract_if(.., |pending| goes(pending)) {
            count += 1;
            if rules.is_exactly_once && pending.delivery > 0 {
                self.receipts.note(pending.offset, is_acked.then_some(pending.delivery), now_ms);
            }
        }
        self.receipts.forget_old(now_ms);
        count
    }

    /// How many owed messages are gone, if the partition is trimmed up to `tail`. One that is out
    /// may yet be acknowledged.
    pub fn lost(&self, tail: u64, now_ms: u64) -> u64 {
        let trimmed = self.pending.iter().take_while(|pending| pending.offset <= tail);
        let idle = trimmed.filter(|pending| !pending.is_leased || pending.until_ms <= now_ms);
        idle.count() as u64 + tail.saturating_sub(self.through)
    }

    /// Gives up what is [`lost`](Self::lost), and returns how much that is.
    pub fn drop_through(&mut self, tail: u64, rules: &Rules, now_ms: u64) -> u64 {
        self.expire(rules, now_ms);
        let unread = tail.saturating_sub(self.through);
        self.through += unread;
        unread + self.discard(rules, now_ms, |it| it.offset <= tail && !it.is_leased)
    }
}
