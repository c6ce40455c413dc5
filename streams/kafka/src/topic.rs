//! A topic, and what its brokers say about it.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use roost_config::{KafkaSettings, KafkaTopic, Start};

use crate::client::{Causes, LOOKUP_TIMEOUT, config_for};
use crate::{KafkaError, Result};

/// Its calls block, and so does dropping it.
pub struct Topic {
    pub(crate) config: ClientConfig,
    pub(crate) name: String,
    lookups: BaseConsumer<Causes>,
}

impl Topic {
    /// It fails only on its settings, as it connects when it is first asked.
    pub fn new(topic: &KafkaTopic, settings: &KafkaSettings) -> Result<Self> {
        let config = config_for(&topic.brokers, settings);
        let lookups = config.create_with_context(Causes::default())?;
        Ok(Self { config, name: topic.name.clone(), lookups })
    }

    /// Says for each partition whether it has a leader. One without fails any call that names it.
    pub fn partitions(&self) -> Result<Vec<bool>> {
        let metadata =
            self.explained(self.lookups.fetch_metadata(Some(&self.name), LOOKUP_TIMEOUT))?;
        let topic = metadata.topics().first();
        match topic.map(|it| (it.error().map(RDKafkaErrorCode::from), it.partitions())) {
            Some((None, all @ [_, ..])) => {
                let led =
                    BTreeSet::from_iter(all.iter().filter(|it| it.leader() >= 0).map(|it| it.id()));
                Ok((0..all.len() as i32).map(|partition| led.contains(&partition)).collect())
            }
            Some((Some(code), _)) if code != RDKafkaErrorCode::UnknownTopicOrPartition => {
                Err(KafkaError(code.to_string()))
            }
            _ => Err(KafkaError(format!("Kafka has no topic {}", self.name))),
        }
    }

    /// Answers in the order asked. The end lies before any transaction that is still open.
    pub fn offsets(&self, partitions: &[i32], at: Start) -> Result<Vec<i64>> {
        match at {
            Start::Beginning => self.offsets_at(partitions, Offset::Beginning),
            Start::End => self.offsets_at(partitions, Offset::End),
            Start::Time(time_ms) => {
                // The ends come first, so that a message that arrives in between is not passed.
                let ends = self.offsets_at(partitions, Offset::End)?;
                let found = self.offsets_at(partitions, Offset::Offset(time_ms))?;
                Ok(found
                    .into_iter()
                    .zip(ends)
                    .map(|(it, end)| if it < 0 { end } else { it })
                    .collect())
            }
        }
    }

    fn offsets_at(&self, partitions: &[i32], time: Offset) -> Result<Vec<i64>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let asked = self.list(partitions.iter().map(|&partition| (partition, time)))?;
        let found = self.explained(self.lookups.offsets_for_times(asked, LOOKUP_TIMEOUT))?;
        let offset = |&partition: &i32| {
            let missing = || KafkaError(format!("Kafka gives no offset for partition {partition}"));
            let entry = found.find_partition(&self.name, partition).ok_or_else(missing)?;
            entry.error()?;
            let offset = entry.offset().to_raw().ok_or_else(missing)?;
            // Only a time may have no message.
            (offset >= 0 || matches!(time, Offset::Offset(_))).then_some(offset).ok_or_else(missing)
        };
        partitions.iter().map(offset).collect()
    }

    pub(crate) fn list(
        &self,
        offsets: impl Iterator<Item = (i32, Offset)>,
    ) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            list.add_partition_offset(&self.name, partition, offset)?;
        }
        Ok(list)
    }

    /// The client reports its failures only while it is polled.
    fn explained<T>(&self, outcome: KafkaResult<T>) -> Result<T> {
        while self.lookups.poll(Duration::ZERO).is_some() {}
        outcome.map_err(|error| self.lookups.context().explain(error))
    }
}
