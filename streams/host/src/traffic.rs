//! What to expect of a task that has no engine yet: its topics' rates, from a sample of the log.
//!
//! A rate goes by the events' own times, so a backfill is not taken for the present.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use roost_backend::{Backend, Result};
use roost_jsflow::{Measures, Traffic};
use roost_model::{Slot, TopicName};
use roost_plugin::NodeHandle;

use crate::deployment::{Deployed, Scope};

const SAMPLED_PARTITIONS: usize = 8;
const SAMPLED_EVENTS: u64 = 500;

/// Holds each topic's sample, for the tasks that are judged together to share.
#[derive(Default)]
pub(crate) struct Samples(BTreeMap<TopicName, Sample>);

struct Sample {
    /// Each sampled partition has its head, and the times of its last events.
    partitions: Vec<(u64, Vec<i64>)>,
    /// The topic has this many events for each one in those partitions.
    scale: f64,
    event_bytes: f64,
}

impl Samples {
    /// Estimates the measures of this node's share of the task.
    pub async fn expected(
        &mut self,
        node: &NodeHandle,
        backend: &dyn Backend,
        deployed: &Deployed,
    ) -> Result<Measures> {
        let (task, mut measures) = (&deployed.task, Measures::default());
        let own_slots = node.open_slots().len().max(1) as u32;
        let share = match deployed.scope {
            Scope::OneNode => 1.0,
            _ => f64::from(own_slots) / f64::from(node.layout().slots),
        };
        let horizon_ms = Traffic::horizon_ms(task.reach_ms());
        for topic in &deployed.topics {
            if !self.0.contains_key(topic) {
                self.0.insert(topic.clone(), Sample::of(backend, topic).await?);
            }
            if let Some(mut traffic) =
                self.0[topic].traffic(node.clock().wall_ms() as i64, horizon_ms)
            {
                traffic.events_per_second *= share;
                measures.expect(task, topic, traffic);
            }
        }
        Ok(measures)
    }
}

impl Sample {
    async fn of(backend: &dyn Backend, topic: &TopicName) -> Result<Self> {
        let heads = backend.topics().heads(topic).await?;
        let used = (0..).map(Slot).zip(heads.iter().copied()).filter(|(_, head)| *head > 0);
        let sampled = Vec::from_iter(used.take(SAMPLED_PARTITIONS));
        let tails = sampled.iter().map(|(slot, head)| {
            let after = head.saturating_sub(SAMPLED_EVENTS);
            backend.topics().read(topic, *slot, after, SAMPLED_EVENTS as usize)
        });
        let tails = try_join_all(tails).await?;
        let sizes = Vec::from_iter(tails.iter().flatten().map(|(_, event)| event.json.len()));
        let partitions = sampled.iter().zip(tails).map(|((_, head), tail)| {
            (*head, tail.iter().map(|(_, it)| it.time_ms.min(it.received_ms as i64)).collect())
        });
        Ok(Self {
            partitions: partitions.collect(),
            scale: heads.iter().sum::<u64>() as f64
                / sampled.iter().map(|it| it.1).sum::<u64>() as f64,
            event_bytes: sizes.iter().sum::<usize>() as f64 / sizes.len() as f64,
        })
    }

    /// `None` if no event has happened within the horizon.
    fn traffic(&self, now_ms: i64, horizon_ms: i64) -> Option<Traffic> {
        let recent = self.partitions.iter().map(|(head, times)| {
            let ages = times.iter().map(|time| now_ms.saturating_sub(*time).max(1));
            let ages = Vec::from_iter(ages.filter(|age| *age < horizon_ms));
            // A sample that ends inside the horizon goes on as it was, as far as the partition does.
            let oldest = ages.iter().max().filter(|_| ages.len() as u64 >= SAMPLED_EVENTS);
            let factor = oldest.map_or(1.0, |age| horizon_ms as f64 / *age as f64);
            (ages.len() as f64 * factor).min(*head as f64)
        });
        let recent = Some(recent.sum::<f64>()).filter(|recent| *recent > 0.0)?;
        let events_per_second = recent * self.scale * 1000.0 / horizon_ms as f64;
        Some(Traffic { events_per_second, event_bytes: self.event_bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backfill_has_the_rate_of_its_own_time() {
        let rate = |every_ms: i64, ended_ms: i64| {
            let times = (0..500).map(|back| ended_ms - back * every_ms).collect();
            let sample =
                Sample { partitions: vec![(1_000_000, times)], scale: 1.0, event_bytes: 1.0 };
            sample.traffic(0, 3_600_000).map(|it| it.events_per_second.round())
        };
        assert_eq!(rate(10, 0), Some(100.0));
        assert_eq!(rate(60_000, 0), Some(0.0));
        assert_eq!(rate(10, -86_400_000), None);
    }
}
