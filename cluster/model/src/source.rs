//! How far the sources have read their Kafka topics.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Stored, TopicName, versioned};

/// A message is stamped by another host than the one that sent it.
const CLOCK_MARGIN_MS: u64 = 5000;
/// A source that has not come back after this long is taken for removed.
const LONGEST_HOLD_MS: u64 = 7 * 86_400_000;

/// Names a source on every node, whatever its brokers' addresses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceId {
    pub topic: TopicName,
    pub name: String,
}

impl SourceId {
    /// Its key among the checkpoints.
    pub fn bookmark_key(&self, partition: i32) -> String {
        format!("kafka:{self}:{partition}")
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.topic, self.name)
    }
}

/// Every source that has ever reached its Kafka topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KafkaSources {
    pub version: u64,
    /// The first offset to read in each of a source's partitions.
    pub starts: BTreeMap<SourceId, Vec<i64>>,
}

versioned!(KafkaSources, noun: "sources", name: "sources", field: "sources");

impl Stored<'_> for KafkaSources {
    const WHAT: &'static str = "list of sources";
}

impl KafkaSources {
    pub fn bookmark_keys(&self, topic: &TopicName) -> Vec<String> {
        let own = self.starts.iter().filter(|(source, _)| source.topic == *topic);
        let keys = own.flat_map(|(source, starts)| {
            (0..starts.len() as i32).map(|it| source.bookmark_key(it))
        });
        keys.collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub next: i64,
    /// It shows whether the offsets still mean the same messages.
    pub last: Option<LastRead>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastRead {
    pub offset: i64,
    pub timestamp_ms: i64,
    /// The latest timestamp so far that did not lie in the future.
    pub newest_ms: i64,
}

impl Position {
    pub fn at(next: i64) -> Self {
        Self { next, last: None }
    }

    /// Moves past a message.
    pub fn pass(&mut self, offset: i64, timestamp_ms: i64, now_ms: u64) {
        let earlier_ms = self.last.map_or(0, |last| last.newest_ms);
        let is_newest = (earlier_ms..=now_ms as i64).contains(&timestamp_ms);
        let newest_ms = if is_newest { timestamp_ms } else { earlier_ms };
        self.last = Some(LastRead { offset, timestamp_ms, newest_ms });
        self.next = offset.saturating_add(1);
    }
}

/// A source's place in one partition. It is stored before each batch is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionBookmark {
    /// Each reader that takes the partition raises it, which shuts out the one before.
    pub rank: u64,
    /// Every message before it is in Roost.
    pub position: Position,
    pub sending: Option<Sending>,
}

/// Messages that may be in Roost already, and that are sent again after a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sending {
    /// They lie before this offset.
    pub end: i64,
    pub since_ms: u64,
    /// Names the one batch whose rows may be stored.
    pub batch: u64,
}

impl Stored<'_> for PartitionBookmark {
    const WHAT: &'static str = "bookmark of a partition";
}

impl PartitionBookmark {
    /// Notes that all before `position` is in Roost. It goes back only if the offsets have changed.
    pub fn finish(&mut self, position: Position) {
        let has_gone_back = position.next < self.position.next;
        self.sending.take_if(|sending| sending.end <= position.next || has_gone_back);
        self.position = position;
    }

    /// Notes that the messages before `end` go out now.
    pub fn begin(&mut self, end: i64, batch: u64, now_ms: u64) {
        let earlier = self.sending.unwrap_or(Sending { end, since_ms: now_ms, batch });
        self.sending = Some(Sending { end: end.max(earlier.end), batch, ..earlier });
    }

    /// The log must keep what it received from then on, as it knows a repeat only by the first.
    pub fn held_from_ms(&self, now_ms: u64) -> Option<u64> {
        let sending = self.sending.filter(|it| it.since_ms + LONGEST_HOLD_MS > now_ms)?;
        Some(sending.since_ms.saturating_sub(CLOCK_MARGIN_MS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_missing_or_future_timestamp_does_not_move_the_time_that_was_reached() {
        let mut position = Position::at(0);
        (0..).zip([50, 20, -1, 999]).for_each(|(offset, time)| position.pass(offset, time, 100));
        assert_eq!(position.last, Some(LastRead { offset: 3, timestamp_ms: 999, newest_ms: 50 }));
    }

    #[test]
    fn the_log_is_held_until_a_replay_has_passed_all_that_may_have_been_sent() {
        let mut bookmark = PartitionBookmark { rank: 1, position: Position::at(0), sending: None };
        bookmark.begin(100, 1, 60_000);
        bookmark.begin(40, 2, 90_000);
        bookmark.finish(Position::at(40));
        assert_eq!(bookmark.held_from_ms(90_000), Some(55_000));
        assert_eq!(bookmark.held_from_ms(60_000 + LONGEST_HOLD_MS), None);
        bookmark.begin(100, 3, 91_000);
        bookmark.finish(Position::at(100));
        assert_eq!(bookmark.held_from_ms(91_000), None);
    }
}
