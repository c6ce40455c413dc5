//! The resource `subscriptions`.

use roost_model::directory::{
    BACKLOG_MS, DeadLetters, Delivery, Directory, RetryPolicy, Subscription,
};
use roost_model::{TopicName, random_u64};
use serde_json::{Value, json};

use super::fields::{Fields, duration, without_blanks};
use super::names::{named_in, topic_name};
use super::patch::Patch;
use super::topics::RETENTION_SECONDS;
use super::{Call, delivery};
use crate::error::{Result, invalid, not_found, unsupported};
use crate::filter::Filter;

pub const MAX_DEADLINE_SECONDS: u64 = 600;
const DELETED_TOPIC: &str = "_deleted-topic_";
const UNSUPPORTED: [&str; 4] = ["bigqueryConfig", "bigtableConfig", "messageTransforms", "tags"];
const CHANGEABLE: [&str; 10] = [
    "pushConfig",
    "cloudStorageConfig",
    "ackDeadlineSeconds",
    "retainAckedMessages",
    "messageRetentionDuration",
    "labels",
    "expirationPolicy",
    "deadLetterPolicy",
    "retryPolicy",
    "enableExactlyOnceDelivery",
];

/// Who a subscription is. No update changes it.
struct Identity {
    id: u64,
    project: String,
    topic: Option<TopicName>,
    is_detached: bool,
}

fn read(mut fields: Fields, identity: Identity) -> Result<Subscription> {
    fields.ignore(&["name", "topic", "detached", "state", "topicMessageRetentionDuration"]);
    fields.ignore(&["analyticsHubSubscriptionInfo"]);
    fields.refuse(&UNSUPPORTED)?;
    fields.nested("expirationPolicy", |policy| policy.refuse(&["ttl"]))?;
    let is_exactly_once = fields.flag("enableExactlyOnceDelivery")?;
    let deadline = fields.number("ackDeadlineSeconds", 1..=MAX_DEADLINE_SECONDS)?;
    let subscription = Subscription {
        id: identity.id,
        project: identity.project,
        topic: identity.topic,
        is_detached: identity.is_detached,
        delivery: delivery::read(&mut fields)?,
        ack_deadline_ms: 1000 * deadline.unwrap_or(if is_exactly_once { 60 } else { 10 }),
        filter: fields.text("filter")?.unwrap_or_default(),
        is_ordered: fields.flag("enableMessageOrdering")?,
        is_exactly_once,
        backoff: fields.nested("retryPolicy", read_backoff)?,
        dead_letters: fields.nested("deadLetterPolicy", read_dead_letters)?.flatten(),
        retention_ms: fields.duration_ms("messageRetentionDuration", RETENTION_SECONDS)?,
        retains_acked: fields.flag("retainAckedMessages")?,
        labels: fields.labels()?,
    };
    fields.finish()?;
    check(&subscription).map(|()| subscription)
}

fn read_backoff(policy: &mut Fields) -> Result<RetryPolicy> {
    let minimum_ms = policy.duration_ms("minimumBackoff", 0..=600)?;
    let maximum_ms = policy.duration_ms("maximumBackoff", 0..=600)?.unwrap_or(600_000);
    match minimum_ms.unwrap_or(maximum_ms.min(10_000)) {
        minimum_ms if minimum_ms <= maximum_ms => Ok(RetryPolicy { minimum_ms, maximum_ms }),
        _ => Err(policy.wrong("minimumBackoff", "is longer than the maximum")),
    }
}

fn read_dead_letters(policy: &mut Fields) -> Result<Option<DeadLetters>> {
    if policy.is_empty() {
        return Ok(None);
    }
    let topic = topic_name(named_in("topics", &policy.required_text("deadLetterTopic")?)?)?;
    let max_attempts = policy.number("maxDeliveryAttempts", 1..=100)?.unwrap_or(5) as u16;
    Ok(Some(DeadLetters { topic, max_attempts }))
}

fn check(subscription: &Subscription) -> Result<()> {
    Filter::parse(&subscription.filter).map_err(invalid)?;
    let dead_letter_topic = subscription.dead_letters.as_ref().map(|policy| &policy.topic);
    match subscription.delivery {
        Delivery::Push(_) | Delivery::Kafka(_) if subscription.is_exactly_once => {
            Err(invalid("a push cannot be delivered exactly once: its reply may be lost"))
        }
        Delivery::Files(_) if dead_letter_topic.is_some() => {
            Err(unsupported("`deadLetterPolicy` for files: every message fits in one"))
        }
        _ if dead_letter_topic.is_some() && dead_letter_topic == subscription.topic.as_ref() => {
            Err(invalid("the dead-letter topic must not be the subscription's own"))
        }
        _ => Ok(()),
    }
}

impl Call {
    fn subscription_json(&self, name: &str, it: &Subscription) -> Value {
        let topic_path = |topic: &TopicName| self.project.path("topics", topic.as_str());
        let (push, files) = delivery::write(&it.delivery);
        without_blanks(json!({
            "name": self.project.path("subscriptions", name),
            "topic": it.topic.as_ref().map_or(DELETED_TOPIC.into(), topic_path),
            "pushConfig": push,
            "cloudStorageConfig": files,
            "ackDeadlineSeconds": it.ack_deadline_ms / 1000,
            "retainAckedMessages": it.retains_acked,
            "messageRetentionDuration": it.retention_ms.map(duration),
            "labels": it.labels,
            "enableMessageOrdering": it.is_ordered,
            "expirationPolicy": {},
            "filter": it.filter,
            "deadLetterPolicy": it.dead_letters.as_ref().map(|policy| json!({
                "deadLetterTopic": topic_path(&policy.topic),
                "maxDeliveryAttempts": policy.max_attempts,
            })),
            "retryPolicy": it.backoff.map(|backoff| json!({
                "minimumBackoff": duration(backoff.minimum_ms),
                "maximumBackoff": duration(backoff.maximum_ms),
            })),
            "detached": it.is_detached,
            "enableExactlyOnceDelivery": it.is_exactly_once,
            "state": "ACTIVE",
        }))
    }

    fn subscription_in(&self, directory: &Directory, name: &str) -> Result<Value> {
        let found = directory.subscriptions.get(name);
        let subscription = found.ok_or_else(|| not_found("subscription", name))?;
        let mut json = self.subscription_json(name, subscription);
        json["messageRetentionDuration"] =
            duration(subscription.retention_ms.unwrap_or(BACKLOG_MS)).into();
        if let Some(topic) = subscription.source() {
            let retention_ms = directory.retention_ms(topic, self.broker.default_retention_ms());
            json["topicMessageRetentionDuration"] = duration(retention_ms).into();
        }
        Ok(json)
    }

    pub async fn create_subscription(&self, name: &str) -> Result<Value> {
        let mut fields = self.fields()?;
        let topic = Some(topic_name(named_in("topics", &fields.required_text("topic")?)?)?);
        let project = self.project.0.clone();
        let new = read(fields, Identity { id: random_u64(), project, topic, is_detached: false })?;
        self.subscription_in(&self.broker.create_subscription(name, new).await?, name)
    }

    pub async fn get_subscription(&self, name: &str) -> Result<Value> {
        self.subscription_in(&*self.broker.directory().await?, name)
    }

    pub async fn list_subscriptions(&self) -> Result<Value> {
        let directory = self.broker.directory().await?;
        let json = |name| self.subscription_in(&directory, name).ok();
        let each = directory.subscriptions.keys().filter_map(|name| Some((&**name, json(name)?)));
        self.query.page("subscriptions", each)
    }

    pub async fn update_subscription(&self, name: &str) -> Result<Value> {
        let (changeable, mask) =
            ([&CHANGEABLE[..], &UNSUPPORTED].concat(), self.query.get("updateMask"));
        self.patch(name, Patch::read(self.fields()?, "subscription", mask, &changeable)?).await
    }

    pub async fn modify_push_config(&self, name: &str) -> Result<Value> {
        let mut fields = self.fields()?;
        fields.ignore(&["subscription"]);
        let patch = Patch::of_field("pushConfig", fields.take("pushConfig").unwrap_or_default());
        fields.finish()?;
        self.patch(name, patch).await.map(|_| json!({}))
    }

    async fn patch(&self, name: &str, patch: Patch) -> Result<Value> {
        let update = |old: &Subscription| {
            let Subscription { id, project, topic, is_detached, .. } = old.clone();
            let fields = patch.apply(self.subscription_json(name, old))?;
            read(fields, Identity { id, project, topic, is_detached })
        };
        self.subscription_in(&self.broker.update_subscription(name, update).await?, name)
    }

    pub async fn detach(&self, name: &str) -> Result<Value> {
        let detach = |old: &Subscription| Ok(Subscription { is_detached: true, ..old.clone() });
        self.broker.update_subscription(name, detach).await.map(|_| json!({}))
    }
}
