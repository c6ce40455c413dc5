//! Takes sampled bids, and their wins and losses, to the topic `auctions`. No bid or notice waits for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use roost_client::{CallTimeouts, Source};
use roost_failure::{Failure, LogLimiter};
use roost_metrics::Counters;
use roost_model::limits::MAX_EVENT_BYTES;
use roost_model::wire::AppendResult;
use roost_model::{AUCTIONS_TOPIC, Event, Packed, Slot, TopicName};
use roost_plugin::PublishOptions;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::Bidding;

const MAX_WAITING_BYTES: usize = 8 << 20;
const MAX_WAITING_EVENTS: usize = 32_768;
/// Redis runs one script at a time, so a longer append would hold up gates and leases.
const EVENTS_PER_APPEND: usize = 200;
const GATHER_FOR: Duration = Duration::from_millis(20);
const MAX_WAIT_AT_STOP: Duration = Duration::from_secs(2);

pub(crate) struct AuctionLog {
    queue: mpsc::Sender<Entry>,
    waiting_bytes: AtomicUsize,
    pub counts: Counters,
}

pub(crate) struct Entry {
    pub slot: Slot,
    pub event: Event,
    pub bid_at_ms: u64,
}

impl Entry {
    /// An append judges erasure by the event's own time, which a notice's is not the bid's.
    fn follows_its_bid(&self) -> bool {
        self.event.user.is_some() && self.event.time_ms != self.bid_at_ms as i64
    }
}

impl AuctionLog {
    pub fn new() -> (Self, mpsc::Receiver<Entry>) {
        let (queue, waiting) = mpsc::channel(MAX_WAITING_EVENTS);
        let counts = Counters::new(["logged", "dropped", "too_large"]);
        (Self { queue, waiting_bytes: AtomicUsize::new(0), counts }, waiting)
    }

    pub fn add(&self, entry: Entry) {
        let bytes = entry.event.json.len();
        if bytes > MAX_EVENT_BYTES {
            return self.counts.count("too_large");
        }
        if self.waiting_bytes.fetch_add(bytes, Relaxed) >= MAX_WAITING_BYTES
            || self.queue.try_send(entry).is_err()
        {
            self.waiting_bytes.fetch_sub(bytes, Relaxed);
            self.counts.count("dropped");
        }
    }

    /// Waits a little for what is queued.
    pub async fn drain(&self) {
        let emptied = async {
            while self.waiting_bytes.load(Relaxed) > 0 {
                sleep(GATHER_FOR).await;
            }
        };
        let _ = timeout(MAX_WAIT_AT_STOP, emptied).await;
    }

    fn count(&self, outcome: AppendResult) {
        match outcome {
            AppendResult::Appended(_) => self.counts.count("logged"),
            AppendResult::Refused | AppendResult::Full | AppendResult::Unknown => {
                self.counts.count("dropped")
            }
            _ => {}
        }
    }
}

impl Bidding {
    pub(crate) async fn keep_logging(self: Arc<Self>, mut waiting: mpsc::Receiver<Entry>) {
        let (mut log, mut entries) = (LogLimiter::new("write the auction log"), Vec::new());
        while waiting.recv_many(&mut entries, EVENTS_PER_APPEND).await > 0 {
            let (count, bytes) =
                (entries.len(), entries.iter().map(|it| it.event.json.len()).sum());
            if log.note(self.append(std::mem::take(&mut entries)).await).is_none() {
                (0..count).for_each(|_| self.log.counts.count("dropped"));
            }
            self.log.waiting_bytes.fetch_sub(bytes, Relaxed);
            if waiting.len() < EVENTS_PER_APPEND {
                sleep(GATHER_FOR).await;
            }
        }
    }

    /// Counts what becomes of each entry, unless it fails.
    async fn append(&self, entries: Vec<Entry>) -> Result<(), Failure> {
        let topic = TopicName::parse(AUCTIONS_TOPIC).map_err(Failure::bad_request)?;
        // The append refuses those who are erased after the look for the earlier ones.
        let options =
            PublishOptions { caused_ms: Some(self.node.clock().wall_ms()), is_from_outside: true };
        let mut by_slot = BTreeMap::<Slot, Vec<Entry>>::new();
        for entry in self.without_erased(entries).await? {
            by_slot.entry(entry.slot).or_default().push(entry);
        }
        let packed =
            by_slot.iter().map(|(slot, own)| (*slot, Packed::of(own.iter().map(|it| &it.event))));
        let outcomes = match self.node.publish(topic.clone(), packed.collect(), options).await {
            Err(failure) if failure.is_misdirected() => Vec::new(),
            published => published?.outcomes,
        };

        let (mut outcomes, mut moved) = (outcomes.into_iter(), Vec::new());
        for entry in by_slot.into_values().flatten() {
            match outcomes.next().unwrap_or(AppendResult::Refused) {
                AppendResult::Refused if !entry.follows_its_bid() => {
                    moved.push((entry.slot, entry.event))
                }
                outcome => self.log.count(outcome),
            }
        }
        let timeouts = CallTimeouts::for_calls(&self.node.settings().timeouts);
        let receipt = self.cluster.publish_to_slots(&topic, moved, Source::Outside, timeouts).await;
        receipt.outcomes.into_iter().for_each(|(_, outcome)| self.log.count(outcome));
        Ok(())
    }

    /// Leaves out the wins and losses of bids that were made before their user was erased.
    async fn without_erased(&self, mut entries: Vec<Entry>) -> Result<Vec<Entry>, Failure> {
        let notices = entries.iter().filter(|it| it.follows_its_bid());
        let users = Vec::from_iter(notices.filter_map(|it| it.event.user.clone()));
        if !users.is_empty() {
            let mut erased = self.node.backend().topics().erased_at(&users).await?.into_iter();
            entries.retain(|it| {
                !it.follows_its_bid()
                    || erased.next().flatten().is_none_or(|erased_ms| erased_ms < it.bid_at_ms)
            });
        }
        Ok(entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_passes_the_queues_bytes_is_dropped_and_counted() {
        let (log, waiting) = AuctionLog::new();
        for bytes in [MAX_EVENT_BYTES + 1].into_iter().chain([MAX_EVENT_BYTES; 130]) {
            let event = Event::own("x".repeat(bytes), None, None, 0);
            log.add(Entry { slot: Slot(0), event, bid_at_ms: 0 });
        }
        assert_eq!(waiting.len() * MAX_EVENT_BYTES, MAX_WAITING_BYTES);
        assert_eq!(
            Vec::from_iter(log.counts.counts()),
            [("logged", 0), ("dropped", 2), ("too_large", 1)]
        );
    }
}
