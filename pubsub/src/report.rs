//! Every topic and subscription at a glance, as JSON and as metrics.

use std::fmt::Write;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use roost_model::TopicName;
use roost_model::directory::{Delivery, Subscription};
use roost_net::Patience;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Result};
use crate::feed::Backlog;
use crate::hub::Hub;

/// Short, so that a report does not wait for a cluster without nodes.
const TASKS_PATIENCE: Patience =
    Patience { hold: Duration::from_millis(200), reply: Duration::from_secs(1) };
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

impl Hub {
    pub async fn report(&self) -> Result<Report> {
        let uses = self.topic_uses(TASKS_PATIENCE).await.unwrap_or_default();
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
        let state = async { self.attach(name, it)?.backlog().await };
        let state = match state.await {
            Err(error) if error.code == Code::Unavailable => return Err(error),
            Err(error) => Backlog { error: Some(error.to_string()), ..Backlog::default() },
            Ok(state) => state,
        };
        let delivery = match it.delivery {
            Delivery::Pull => "pull",
            Delivery::Push(_) => "push",
            Delivery::Files(_) => "files",
        };
        let topic = it.source().cloned();
        Ok(SubscriptionReport { name: name.into(), topic, delivery: delivery.into(), state })
    }
}

/// A name, its help, and how to read it. Counters end in `_total`.
type Metric<T> = (&'static str, &'static str, fn(&T) -> f64);

const OF_TOPICS: [Metric<TopicReport>; 3] = [
    ("published_total", "Messages ever appended.", |it| it.published as f64),
    ("retained_messages", "Messages in the log.", |it| it.retained as f64),
    ("retained_bytes", "Their size.", |it| it.bytes as f64),
];

const OF_SUBSCRIPTIONS: [Metric<Backlog>; 6] = [
    ("backlog_messages", "Messages not yet acknowledged.", |it| it.backlog as f64),
    ("outstanding_messages", "Those that a subscriber holds.", |it| it.outstanding as f64),
    ("oldest_unacked_age_seconds", "The age of the oldest.", |it| it.oldest_age_ms as f64 / 1e3),
    ("dropped_total", "Messages that retention took unread.", |it| it.dropped as f64),
    ("dead_lettered_total", "Messages sent to the dead-letter topic.", |it| {
        it.dead_lettered as f64
    }),
    ("failing", "1 while it cannot deliver.", |it| it.error.is_some().into()),
];

impl Report {
    /// In Prometheus's text format. No name has a character that needs an escape there.
    pub fn metrics(&self) -> String {
        let topics = self.topics.iter().map(|it| (format!("topic=\"{}\"", it.name), it));
        let subscriptions = self.subscriptions.iter().map(|it| {
            let topic = it.topic.as_ref().map_or("", TopicName::as_str);
            (format!("subscription=\"{}\",topic=\"{topic}\"", it.name), &it.state)
        });
        let mut text = String::new();
        write_metrics(&mut text, "topic", &OF_TOPICS, &Vec::from_iter(topics));
        write_metrics(&mut text, "subscription", &OF_SUBSCRIPTIONS, &Vec::from_iter(subscriptions));
        text
    }
}

fn write_metrics<T>(text: &mut String, of: &str, metrics: &[Metric<T>], items: &[(String, &T)]) {
    for (name, help, value) in metrics {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let name = format!("roost_{of}_{name}");
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for (labels, item) in items {
            let _ = writeln!(text, "{name}{{{labels}}} {}", value(item));
        }
    }
}
