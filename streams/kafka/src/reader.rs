//! Reads some partitions of a topic, from given positions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use roost_config::Start;
use roost_model::source::Position;

use crate::client::{Causes, with};
use crate::{KafkaError, Message, Result, Topic};

const MAX_MESSAGES: usize = 16_384;
const MAX_BYTES: usize = 4 << 20;
const LONGEST_WAIT: Duration = Duration::from_millis(200);

/// The client needs a group's name, but never joins it: Roost shares the partitions and keeps the offsets.
const SETTINGS: [(&str, &str); 11] = [
    ("group.id", "roost"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    ("fetch.max.bytes", "2097152"),
    ("fetch.wait.max.ms", "100"),
    ("fetch.error.backoff.ms", "100"),
    ("queued.max.messages.kbytes", "8192"),
    ("fetch.queue.backoff.ms", "10"),
];

/// After these the client may fetch no more from a partition, even if it comes back.
const ENDS_FETCHING: [Code; 4] =
    [Code::UnknownPartition, Code::UnknownTopic, Code::UnknownTopicOrPartition, Code::Fatal];

/// Its calls block, and so does dropping it.
pub struct Reader {
    topic: Arc<Topic>,
    /// There is none while the positions are in doubt.
    consumer: Option<BaseConsumer<Causes>>,
    positions: BTreeMap<i32, Position>,
    /// The positions as the caller last heard them.
    reported: BTreeMap<i32, Position>,
    /// These partitions hold another message at the offset that was last read.
    rewritten: BTreeSet<i32>,
    /// The client meets a damaged batch again and again while no other follows it.
    last_damage: Option<KafkaError>,
}

#[derive(Default)]
pub struct Fetched {
    pub messages: Vec<Message>,
    pub gaps: Vec<Gap>,
    /// It has the partitions that have moved.
    pub positions: Vec<(i32, Position)>,
    /// Reading goes on after it, and loses nothing by it.
    pub failure: Option<KafkaError>,
}

/// Messages that may never be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// Retention has taken these offsets.
    Dropped { partition: i32, from: i64, to: i64 },
    /// The partition is not the one that was read before `from`. Reading goes on by time, at `to`.
    Rewritten { partition: i32, from: i64, to: i64 },
    /// The client cannot decode a batch. The cause names it.
    Damaged(KafkaError),
}

impl Reader {
    pub fn new(topic: Arc<Topic>, positions: BTreeMap<i32, Position>) -> Self {
        let (reported, rewritten) = (positions.clone(), BTreeSet::new());
        Self { topic, consumer: None, positions, reported, rewritten, last_damage: None }
    }

    /// Waits a moment for messages.
    pub fn fetch(&mut self, now_ms: u64) -> Fetched {
        let mut fetched = Fetched::default();
        match self.consumer.take() {
            Some(consumer) => {
                self.consumer = self.poll(&consumer, now_ms, &mut fetched).then_some(consumer)
            }
            None => fetched.failure = self.open(&mut fetched.gaps).err(),
        }
        let moved = self.positions.iter().filter(|(it, now)| self.reported.get(it) != Some(now));
        fetched.positions = moved.map(|(&partition, &position)| (partition, position)).collect();
        self.reported.extend(fetched.positions.iter().copied());
        fetched
    }

    /// It starts at the last message that was read, to see that it is still the same.
    fn open(&mut self, gaps: &mut Vec<Gap>) -> Result<()> {
        // One without a leader is looked at again if its offset proves to be out of range.
        let has_leader = self.topic.partitions()?;
        let is_led = |partition: &i32| has_leader.get(*partition as usize) == Some(&true);
        let led = Vec::from_iter(self.positions.keys().copied().filter(is_led));
        let firsts = self.topic.offsets(&led, Start::Beginning)?;
        let ends = self.topic.offsets(&led, Start::End)?;
        let (ranges, mut starts) =
            (BTreeMap::from_iter(led.into_iter().zip(firsts.into_iter().zip(ends))), Vec::new());
        for (&partition, position) in &mut self.positions {
            let (first, end) = ranges.get(&partition).copied().unwrap_or((0, i64::MAX));
            let from = position.next;
            if from > end || is_led(&partition) && self.rewritten.contains(&partition) {
                let time_ms = position.last.map_or(0, |last| last.newest_ms);
                let to = self.topic.offsets(&[partition], Start::Time(time_ms))?[0];
                gaps.push(Gap::Rewritten { partition, from, to });
                self.rewritten.remove(&partition);
                *position = Position::at(to);
            } else if from < first {
                gaps.push(Gap::Dropped { partition, from, to: first });
                *position = Position::at(first);
            }
            let start = position.last.map(|last| last.offset).filter(|last| *last >= first);
            starts.push((partition, Offset::Offset(start.unwrap_or(position.next))));
        }
        let consumer: BaseConsumer<_> =
            with(&self.topic.config, &SETTINGS).create_with_context(Causes::default())?;
        consumer.assign(&self.topic.list(starts.into_iter())?)?;
        self.consumer = Some(consumer);
        Ok(())
    }

    /// Says whether the consumer is still where the positions are.
    fn poll(
        &mut self,
        consumer: &BaseConsumer<Causes>,
        now_ms: u64,
        fetched: &mut Fetched,
    ) -> bool {
        let (mut wait, mut bytes) = (LONGEST_WAIT, 0);
        while fetched.messages.len() < MAX_MESSAGES && bytes < MAX_BYTES {
            let message = match consumer.poll(std::mem::take(&mut wait)) {
                None => break,
                Some(Ok(message)) => Message::from(&message),
                Some(Err(error)) => {
                    let code = error.rdkafka_error_code();
                    return self.note_failure(code, consumer.context().explain(error), fetched);
                }
            };
            let Some(position) = self.positions.get_mut(&message.partition) else { continue };
            if message.offset >= position.next {
                position.pass(message.offset, message.timestamp_ms, now_ms);
                bytes += message.bytes();
                fetched.messages.push(message);
            } else if position.last.is_some_and(|last| {
                last.offset == message.offset && last.timestamp_ms != message.timestamp_ms
            }) {
                self.rewritten.insert(message.partition);
                return false;
            }
        }
        self.pass_markers(consumer);
        true
    }

    /// Says whether the consumer may go on.
    fn note_failure(
        &mut self,
        code: Option<Code>,
        cause: KafkaError,
        fetched: &mut Fetched,
    ) -> bool {
        match code {
            Some(Code::AutoOffsetReset | Code::LogTruncation) => return false,
            Some(Code::BadMessage | Code::BadCompression | Code::NotImplemented) => {
                let is_new = self.last_damage.replace(cause.clone()).as_ref() != Some(&cause);
                fetched.gaps.extend(is_new.then_some(Gap::Damaged(cause)));
            }
            Some(Code::GroupAuthorizationFailed) => {}
            _ => fetched.failure = Some(cause),
        }
        code.is_none_or(|code| !ENDS_FETCHING.contains(&code))
    }

    /// The ends of transactions, and aborted messages, take offsets that no message shows.
    fn pass_markers(&mut self, consumer: &BaseConsumer<Causes>) {
        let Ok(reached) = consumer.position() else { return };
        for entry in reached.elements() {
            if let (Some(own), Offset::Offset(next)) =
                (self.positions.get_mut(&entry.partition()), entry.offset())
            {
                own.next = own.next.max(next);
            }
        }
    }
}
