//! Every topic and subscription at a glance, as JSON and as metrics.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use roost_client::CallTimeouts;
use roost_metrics::Exposition;
use roost_model::TopicName;
use roost_model::directory::{Delivery, Subscription};
use serde::{Deserialize, Serialize};

use crate::broker::Broker;
use crate::consumer::Backlog;
use crate::error::{Code, Result};

/// These are short, so that a report does not wait for a cluster without nodes.
const TASKS_TIMEOUTS: CallTimeouts =
    CallTimeouts { hold: Duration::from_millis(200), reply: Duration::from_secs(1) };
const BACKLOGS_AT_ONCE: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub topics: Vec<TopicReport>,
    pub subscriptions: Vec<SubscriptionReport>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicReport {
    pub name: TopicName,
    pub published: u64,
    pub retained: u64,
    pub bytes: u64,
    pub retention_ms: u64,
    pub retention_bytes: Option<u64>,
    pub tasks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscriptionReport {
    pub name: String,
    /// `None` once it is detached, or its topic deleted.
    pub topic: Option<TopicName>,
    /// `pull`, `push` or `files`.
    pub delivery: String,
    #[serde(flatten)]
    pub state: Backlog,
}

impl Broker {
    pub async fn report(&self) -> Result<Report> {
        let uses = self.topic_uses(TASKS_TIMEOUTS).await.unwrap_or_default();
        let directory = self.directory().await?;
        let sizes = self.backend.topics().sizes().await?;
        let default_bytes = self.settings.topics.retention_bytes.map(|bytes| bytes as u64);
        let topics = self.topic_names(&directory, &uses).await?.into_iter().map(|name| {
            let size = sizes.get(&name).copied().unwrap_or_default();
            let tasks = uses.iter().filter(|it| it.topic == name);
            let mut tasks = Vec::from_iter(tasks.map(|it| it.task.clone()));
            tasks.dedup();
            TopicReport {
                published: size.appended,
                retained: size.retained(),
                bytes: size.bytes,
                retention_ms: directory.retention_ms(&name, self.default_retention_ms()),
                retention_bytes: directory.retention_bytes(&name, default_bytes),
                tasks,
                name,
            }
        });
        let topics = topics.collect();
        let each = directory.subscriptions.iter().map(|(name, it)| self.report_on(name, it));
        let reports = stream::iter(Vec::from_iter(each)).buffered(BACKLOGS_AT_ONCE);
        Ok(Report { topics, subscriptions: reports.try_collect().await? })
    }

    async fn report_on(&self, name: &str, it: &Subscription) -> Result<SubscriptionReport> {
        let state = async { self.consumer_of(name, it)?.backlog().await };
        let state = match state.await {
            Err(error) if error.code == Code::Unavailable => return Err(error),
            Err(error) => Backlog { error: Some(error.to_string()), ..Backlog::default() },
            Ok(state) => state,
        };
        let delivery = match it.delivery {
            Delivery::Pull => "pull",
            Delivery::Push(_) => "push",
            Delivery::Files(_) => "files",
            Delivery::Kafka(_) => "kafka",
        };
        let topic = it.source().cloned();
        Ok(SubscriptionReport { name: name.into(), topic, delivery: delivery.into(), state })
    }
}

impl Report {
    pub fn measure(&self, metrics: &mut Exposition) {
        for it in &self.topics {
            let of = &[("topic", it.name.as_str())];
            let help = "Messages ever appended.";
            metrics.counter("roost_topic_published_total", help, of, it.published);
            metrics.gauge("roost_topic_retained_messages", "Messages in the log.", of, it.retained);
            metrics.gauge("roost_topic_retained_bytes", "Their size.", of, it.bytes);
        }
        for SubscriptionReport { name, topic, state: it, .. } in &self.subscriptions {
            let topic = topic.as_ref().map_or("", TopicName::as_str);
            let of = &[("subscription", &**name), ("topic", topic)];
            let mut gauge = |name, help, value: f64| metrics.gauge(name, help, of, value);
            let (backlog, outstanding) = (it.backlog as f64, it.outstanding as f64);
            let (age, fails) = (it.oldest_age_ms as f64 / 1e3, it.error.is_some().into());
            gauge("roost_subscription_backlog_messages", "Not yet acknowledged.", backlog);
            gauge("roost_subscription_outstanding_messages", "Held by a subscriber.", outstanding);
            gauge("roost_subscription_oldest_unacked_age_seconds", "Of the backlog.", age);
            gauge("roost_subscription_failing", "1 while it cannot deliver.", fails);
            let help = "Taken unread by retention.";
            metrics.counter("roost_subscription_dropped_total", help, of, it.dropped);
            let help = "Sent to the dead-letter topic.";
            metrics.counter("roost_subscription_dead_lettered_total", help, of, it.dead_lettered);
        }
    }
}
