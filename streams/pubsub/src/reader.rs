//! Subscriptions that Roost keeps for a reader of its own, which needs events and not messages.

use std::time::Duration;

use roost_failure::Failure;
use roost_model::cursor::{Cursor, Verdict};
use roost_model::directory::{Delivery, Subscription};
use roost_model::{Event, TopicName, random_u64};

use crate::PubSub;
use crate::consumer::Amount;
use crate::error::{Code, invalid};
use crate::message::{AckId, Message};

pub const READER_LEASE: Duration = Duration::from_secs(10);
const LEASE_MS: u64 = READER_LEASE.as_millis() as u64;
const PER_PULL: Amount = Amount { messages: 2000, bytes: 4 << 20 };
/// An event is dated a moment before it is in the log.
const APPEND_TIME_MS: u64 = 250;

pub struct Leased {
    pub ack_id: String,
    /// Holds its offset above the 16 bits of its partition.
    pub place: u64,
    pub event: Event,
}

impl PubSub {
    /// It delivers exactly once, from the oldest event that the topic retains.
    pub async fn add_reader(&self, name: String, topic: TopicName) -> Result<(), Failure> {
        let broker = self.broker.clone();
        let added = self.run_detached(async move {
            let tails = broker.backend.topics().tails(&topic).await?;
            let subscription = Subscription {
                id: random_u64(),
                project: "roost".into(),
                topic: Some(topic),
                is_detached: false,
                delivery: Delivery::Pull,
                ack_deadline_ms: LEASE_MS,
                filter: String::new(),
                is_ordered: false,
                is_exactly_once: true,
                backoff: None,
                dead_letters: None,
                retention_ms: None,
                retains_acked: false,
                labels: Default::default(),
            };
            broker
                .add_subscription(&name, subscription, tails.into_iter().map(Cursor::at).collect())
                .await
        });
        Ok(added.await.map(drop)?)
    }

    pub async fn remove_reader(&self, name: String) -> Result<(), Failure> {
        let broker = self.broker.clone();
        match self.run_detached(async move { broker.delete_subscription(&name).await }).await {
            Err(error) if error.code != Code::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Leases the next events, and does not wait if there are none.
    pub async fn lease(&self, name: String) -> Result<Vec<Leased>, Failure> {
        let broker = self.broker.clone();
        let lease = async move { broker.consumer(&name).await?.lease(PER_PULL, LEASE_MS).await };
        let events = self.run_cancellable(lease).await?.messages.into_iter().map(|delivered| {
            let Message { slot, offset, event } = delivered.message;
            let place = offset << u16::BITS | u64::from(slot.0);
            Leased { ack_id: delivered.ack_id.to_string(), place, event }
        });
        Ok(events.collect())
    }

    /// Renews their leases, unless they are done. One whose lease has ended is passed over.
    pub async fn settle(
        &self,
        name: String,
        ids: &[String],
        are_done: bool,
    ) -> Result<(), Failure> {
        let ids = ids.iter().map(|id| AckId::parse(id).ok_or_else(|| invalid("that is no ack id")));
        let (broker, ids) = (self.broker.clone(), ids.collect::<Result<_, _>>()?);
        let verdict = if are_done { Verdict::Ack } else { Verdict::Extend { by_ms: LEASE_MS } };
        let settled = self
            .run_detached(async move { broker.consumer(&name).await?.settle(ids, verdict).await });
        Ok(settled.await.map(drop)?)
    }

    /// The time through which every event that was received is acknowledged.
    pub async fn horizon_ms(&self, name: String) -> Result<u64, Failure> {
        let (broker, now_ms) = (self.broker.clone(), self.broker.clock.wall_ms());
        let backlog = self
            .run_cancellable(async move { broker.consumer(&name).await?.backlog().await })
            .await?;
        Ok(now_ms - APPEND_TIME_MS.max(backlog.oldest_age_ms + 1))
    }
}
