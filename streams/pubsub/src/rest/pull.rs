//! `:pull`, `:acknowledge` and `:modifyAckDeadline`.

use std::time::Duration;

use roost_model::cursor::Verdict;
use roost_model::directory::Delivery;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::Call;
use super::fields::Fields;
use super::names::resource_name;
use super::subscriptions::MAX_DEADLINE_SECONDS;
use crate::consumer::{Amount, Consumer, Delivered};
use crate::error::{Code, Result, invalid};
use crate::message::{AckId, PubsubMessage};

const MAX_PULLED: Amount = Amount { messages: 1000, bytes: 4 << 20 };

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pulled<'m> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    received_messages: Vec<Received<'m>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Received<'m> {
    ack_id: String,
    message: PubsubMessage<'m>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery_attempt: Option<u32>,
}

impl Call {
    async fn pulled_from(&self, name: &str) -> Result<Consumer> {
        let consumer = self.broker.consumer(name).await?;
        let how = match consumer.subscription.delivery {
            Delivery::Pull => return Ok(consumer),
            Delivery::Push(_) | Delivery::Kafka(_) => "pushes its messages",
            Delivery::Files(_) => "writes files",
        };
        Err(Code::FailedPrecondition.because(format_args!("the subscription {name:?} {how}")))
    }

    pub async fn pull(&self, name: &str) -> Result<Vec<u8>> {
        let name = &resource_name("subscription", name)?;
        let mut fields = self.fields()?;
        fields.ignore(&["subscription"]);
        let is_immediate = fields.flag("returnImmediately")?;
        let most = fields.number("maxMessages", 1..=i32::MAX as u64)?;
        let most = most.ok_or_else(|| fields.wrong("maxMessages", "must be at least 1"))?;
        fields.finish()?;
        let amount = Amount { messages: MAX_PULLED.messages.min(most as usize), ..MAX_PULLED };
        let wait =
            if is_immediate { Duration::ZERO } else { self.broker.settings.topics.pull_wait };

        let consumer = self.pulled_from(name).await?;
        let counts_attempts = consumer.subscription.dead_letters.is_some();
        let messages = self.wait_for_messages(consumer, amount, wait).await?;
        let received = messages.iter().map(|delivered| Received {
            ack_id: delivered.ack_id.to_string(),
            message: delivered.message.as_pubsub(),
            delivery_attempt: counts_attempts.then_some(delivered.attempt),
        });
        super::encoded(&Pulled { received_messages: received.collect() })
    }

    async fn wait_for_messages(
        &self,
        mut consumer: Consumer,
        amount: Amount,
        wait: Duration,
    ) -> Result<Vec<Delivered>> {
        let (store, deadline) = (consumer.store.clone(), Instant::now() + wait);
        let give_up = || async {
            tokio::select! {
                () = sleep_until(deadline) => {}
                () = self.broker.watcher.closed() => {}
            }
        };
        let mut poller = None;
        loop {
            let watch = self.broker.watcher.watch(&consumer);
            let leased = consumer.lease(amount, consumer.subscription.ack_deadline_ms).await?;
            if !leased.messages.is_empty() || Instant::now() >= deadline {
                return Ok(leased.messages);
            }
            let change = async {
                // However many pulls wait, one of them looks.
                if poller.is_none() {
                    poller = Some(store.poller.lock().await);
                }
                if !leased.has_more {
                    watch.changed(leased.has_pending).await;
                }
            };
            tokio::select! {
                biased;
                () = give_up() => return Ok(Vec::new()),
                () = change => consumer = self.pulled_from(&consumer.name).await?,
            }
        }
    }

    pub async fn acknowledge(&self, name: &str) -> Result<Value> {
        self.settle(name, self.fields()?, Verdict::Ack).await
    }

    pub async fn modify_ack_deadline(&self, name: &str) -> Result<Value> {
        let mut fields = self.fields()?;
        let verdict = match fields.number("ackDeadlineSeconds", 0..=MAX_DEADLINE_SECONDS)? {
            Some(seconds) => Verdict::Extend { by_ms: seconds * 1000 },
            None => Verdict::Nack,
        };
        self.settle(name, fields, verdict).await
    }

    async fn settle(&self, name: &str, mut fields: Fields, verdict: Verdict) -> Result<Value> {
        fields.ignore(&["subscription"]);
        let texts = match fields.take("ackIds") {
            Some(Value::Array(texts)) if !texts.is_empty() => texts,
            _ => return Err(fields.wrong("ackIds", "must list at least one id")),
        };
        fields.finish()?;
        let parse = |(index, text): (usize, &Value)| {
            let fault = || invalid(format_args!("`ackIds[{index}]` is not an id that a pull gave"));
            text.as_str().and_then(AckId::parse).ok_or_else(fault)
        };
        let ids = texts.iter().enumerate().map(parse).collect::<Result<_>>()?;

        let consumer = self.broker.consumer(name).await?;
        if matches!(consumer.subscription.delivery, Delivery::Files(_)) {
            self.pulled_from(name).await?;
        }
        let stale = consumer.settle(ids, verdict).await?;
        if stale.is_empty() || !consumer.subscription.is_exactly_once {
            return Ok(json!({}));
        }
        let failure = || "PERMANENT_FAILURE_INVALID_ACK_ID".to_owned();
        let metadata = stale.iter().map(|id| (id.to_string(), failure())).collect();
        let (refused, given) = (stale.len(), texts.len());
        let message = format!("{refused} of {given} ack ids have expired; the others were taken");
        let error = invalid(message).with_info("EXACTLY_ONCE_ACKID_FAILURE", metadata);
        Err(if refused < given { error.after_an_effect() } else { error })
    }
}
