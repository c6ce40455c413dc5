//! Kafka as a source and as a target.

mod librdkafka;
mod sink;
mod source;
mod tables;

use krafka::testing::FakeBroker;
use krafka::{ConsumerRecord, Kafka, Record};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::*;

/// A broker with the topic `in`. Unlike librdkafka's, it has logins, transactions and new partitions.
pub struct Broker {
    fake: FakeBroker,
    runtime: Runtime,
}

impl Broker {
    pub fn start(partitions: i32) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.unwrap();
        let fake = runtime.block_on(FakeBroker::start()).unwrap();
        fake.with_state(|state| state.auto_create_topics = false);
        fake.create_topic("in", partitions);
        Self { fake, runtime }
    }

    fn url(&self, topic_and_options: &str) -> String {
        format!("kafka://{}/{topic_and_options}", self.fake.bootstrap_servers())
    }

    /// Roost reads `in` as `t`.
    pub fn options(&self, query: &str) -> Options {
        Options::default().set("sources", format!("t={}", self.url(&format!("in{query}"))))
    }

    /// A new one knows of the partitions that have been added.
    async fn client(&self) -> Kafka {
        self.fake.kafka().connect().await.unwrap()
    }

    fn send(&self, records: impl IntoIterator<Item = Record>) {
        self.runtime.block_on(async {
            let (producer, mut deliveries) =
                (self.client().await.producer().build().await.unwrap(), vec![]);
            for record in records {
                deliveries.push(producer.enqueue(record).await.unwrap());
            }
            for delivery in deliveries {
                let _ = delivery.await.unwrap();
            }
        });
    }

    fn await_records(&self, topic: &str, count: usize) -> Vec<ConsumerRecord> {
        let all = || self.fake.all_records(topic).ok().filter(|all| all.len() >= count);
        wait_for(&format!("Kafka's {topic} has {count} messages"), all)
    }
}

fn record(key: &str, value: impl ToString) -> Record {
    Record::new("in", value.to_string()).key(key.to_owned())
}

/// The value of each of a metric's series.
fn series(metrics: &str, name: &str) -> Vec<i64> {
    let lines = metrics.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{'));
    let parts = lines.filter_map(|line| line.split_once("} "));
    parts.map(|(_, value)| value.parse().unwrap()).collect()
}

fn total(site: &impl Site, name: &str) -> i64 {
    series(&site.metrics(), name).iter().sum()
}

/// Waits until the nodes read so many partitions.
pub fn await_readers(site: &impl Site, partitions: usize) {
    wait_until("each partition has a reader", || {
        series(&site.metrics(), "roost_source_lag_messages").len() == partitions
    });
}

/// Each note's detail and reason.
fn await_notes(site: &impl Site, count: usize) -> Vec<String> {
    let notes = site.await_topic("set-aside", count);
    let line = |note: &Value| format!("{}: {}", note["detail"].text(), note["reason"].text());
    let mut lines = Vec::from_iter(notes.iter().map(line));
    lines.sort();
    lines
}
