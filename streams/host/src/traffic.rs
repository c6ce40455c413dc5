//! What to expect of a task that has no engine yet: its topics' rates, from a sample of the log.

use futures_util::future::try_join_all;
use roost_backend::{Backend, Result};
use roost_jsflow::{Measures, Traffic};
use roost_model::{Slot, TopicName};
use roost_plugin::NodeHandle;

use crate::deployment::{Deployed, Scope};

const SAMPLED_PARTITIONS: usize = 8;
const SAMPLED_EVENTS: u64 = 500;

/// Estimates the measures of this node's share of the task.
pub(crate) async fn expected(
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
    let horizon_ms = Traffic::horizon_ms(task.reach_ms()) as f64;
    for topic in task.topics() {
        let now_ms = node.clock().wall_ms();
        if let Some(mut traffic) = sample(backend, topic, now_ms, horizon_ms).await? {
            traffic.events_per_second *= share;
            measures.expect(task, topic, traffic);
        }
    }
    Ok(measures)
}

/// `None` if the topic has had no events within the horizon.
async fn sample(
    backend: &dyn Backend,
    topic: &TopicName,
    now_ms: u64,
    horizon_ms: f64,
) -> Result<Option<Traffic>> {
    let heads = backend.topics().heads(topic).await?;
    let used = (0..).map(Slot).zip(heads.iter().copied()).filter(|(_, head)| *head > 0);
    let sampled = Vec::from_iter(used.take(SAMPLED_PARTITIONS));
    let tails = sampled.iter().map(|(slot, head)| {
        let after = head.saturating_sub(SAMPLED_EVENTS);
        backend.topics().read(topic, *slot, after, SAMPLED_EVENTS as usize)
    });
    let (mut recent, mut seen, mut bytes) = (0.0, 0, 0);
    for (tail, (_, head)) in try_join_all(tails).await?.iter().zip(&sampled) {
        let age = |received_ms: u64| now_ms.saturating_sub(received_ms).max(1) as f64;
        let oldest = tail.iter().find(|(_, event)| age(event.received_ms) < horizon_ms);
        let Some((first, oldest)) = oldest else { continue };
        let count = (head + 1).saturating_sub(*first);
        // A sample that ends inside the horizon goes on as it was, as far as the partition does.
        let factor =
            if count >= SAMPLED_EVENTS { horizon_ms / age(oldest.received_ms) } else { 1.0 };
        recent += (count as f64 * factor).min(*head as f64);
        seen += tail.len();
        bytes += tail.iter().map(|(_, event)| event.json.len()).sum::<usize>();
    }
    let scale =
        heads.iter().sum::<u64>() as f64 / sampled.iter().map(|(_, head)| head).sum::<u64>() as f64;
    Ok((seen > 0).then(|| Traffic {
        events_per_second: recent * scale * 1000.0 / horizon_ms,
        event_bytes: bytes as f64 / seen as f64,
    }))
}
