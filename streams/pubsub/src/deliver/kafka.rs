//! Writes a subscription's messages to a Kafka topic, a batch at a time.

use std::time::Duration;

use foldhash::HashSet;
use roost_config::KafkaTopic;
use roost_failure::{Backoff, LogLimiter};
use roost_http::in_background;
use roost_kafka::{KafkaError, Outgoing, Topic, WRITE_TIMEOUT, Writer};
use roost_model::cursor::{Key, Verdict};

use super::Shutdown;
use crate::broker::Broker;
use crate::consumer::{Amount, Consumer, Delivered};
use crate::message::Message;

const THREAD: &str = "kafka";
const ID_HEADER: &str = "roost-message-id";
const BATCH: Amount = Amount { messages: 10_000, bytes: 4 << 20 };
/// A lease outlasts its write, to record the outcome.
const LEASE_MS: u64 = WRITE_TIMEOUT.as_millis() as u64 + 2000;
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

struct Sink<'s> {
    broker: &'s Broker,
    consumer: &'s Consumer,
    log: LogLimiter,
    backoff: Backoff,
    /// The outcome that the subscription shows, once this has stored one.
    shown: Option<Result<(), String>>,
}

pub async fn run(broker: &Broker, consumer: &Consumer, url: &str, stop: &Shutdown) {
    let log = LogLimiter::new(format!("write the messages of {} to Kafka", consumer.name));
    let mut sink = Sink { broker, consumer, log, backoff: RETRY, shown: None };
    while !stop.is_asked() {
        let opened = tokio::select! {
            opened = sink.open(url) => opened,
            () = stop.asked() => return,
        };
        let failure = match opened {
            Ok(writer) => {
                let outcome = sink.write_all(&writer, stop).await;
                let _ = in_background(THREAD, || drop(writer)).await;
                outcome.err()
            }
            Err(error) => Some(error),
        };
        if let Some(error) = failure {
            sink.show(Err(error)).await;
            stop.sleep(sink.backoff.next_pause()).await;
        }
    }
}

impl Sink<'_> {
    /// No message goes out before Kafka answers, so an outage uses up none of their attempts.
    async fn open(&self, url: &str) -> Result<Writer, String> {
        let (topic, settings) = (KafkaTopic::parse(url)?, self.broker.settings.kafka.clone());
        let opening = in_background(THREAD, move || {
            let topic = Topic::new(&topic, &settings)?;
            topic.partitions().and_then(|_| topic.writer())
        });
        opening.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    /// Fails after a batch of which Kafka took nothing.
    async fn write_all(&mut self, writer: &Writer, stop: &Shutdown) -> Result<(), String> {
        let mut log = LogLimiter::new(format!("read messages for {}", self.consumer.name));
        while !stop.is_asked() {
            let watch = self.broker.watcher.watch(self.consumer);
            let Some(batch) = log.note(self.consumer.lease(BATCH, LEASE_MS).await) else {
                stop.sleep(self.backoff.next_pause()).await;
                continue;
            };
            if !batch.messages.is_empty() {
                self.write(writer, &batch.messages).await?;
            } else if !batch.has_pending {
                self.show(Ok(())).await;
            }
            if !batch.has_more {
                tokio::select! {
                    () = stop.asked() => {}
                    () = watch.changed(batch.has_pending) => {}
                }
            }
        }
        Ok(())
    }

    async fn write(&mut self, writer: &Writer, batch: &[Delivered]) -> Result<(), String> {
        let mut outcomes = Vec::with_capacity(batch.len());
        for written in Vec::from_iter(batch.iter().map(|it| queue(writer, &it.message))) {
            outcomes.push(written.await);
        }
        let (mut written, mut failed, mut failed_keys) =
            (Vec::new(), Vec::new(), HashSet::default());
        for (delivered, outcome) in batch.iter().zip(&outcomes) {
            // What follows a failure goes again after it, so that a user's last message stays last.
            let key = Key::of(&delivered.message.event);
            if outcome.is_ok() && (key == Key::NONE || !failed_keys.contains(&key)) {
                written.push(delivered.ack_id);
            } else {
                failed_keys.insert(key);
                failed.push(delivered.ack_id);
            }
        }
        let is_any_written = !written.is_empty();
        for (ids, verdict) in [(written, Verdict::Ack), (failed, Verdict::Nack)] {
            if !ids.is_empty() {
                // If this fails, the leases run out and the messages go again.
                let _ = self.consumer.settle(ids, verdict).await;
            }
        }
        let outcome = outcomes.into_iter().collect::<Result<(), _>>().map_err(|it| it.to_string());
        if !is_any_written {
            return outcome;
        }
        self.backoff.reset();
        self.show(outcome).await;
        Ok(())
    }

    async fn show(&mut self, outcome: Result<(), String>) {
        self.log.note(outcome.clone());
        if self.shown.as_ref() != Some(&outcome)
            && self.consumer.store.set_error(outcome.clone().err()).await.is_ok()
        {
            self.shown = Some(outcome);
        }
    }
}

fn queue(
    writer: &Writer,
    message: &Message,
) -> impl Future<Output = Result<(), KafkaError>> + use<> {
    let (event, id) = (&message.event, message.id());
    let attributes = event.attributes().iter().map(|(name, value)| (&**name, &**value));
    let attributes = attributes.filter(|(name, _)| *name != ID_HEADER);
    writer.write(Outgoing {
        key: event.ordering_key(),
        value: &event.data(),
        headers: attributes.chain([(ID_HEADER, &*id)]).collect(),
        // Kafka's retention counts from this, so an event's own time could have it dropped at once.
        timestamp_ms: event.received_ms as i64,
    })
}
