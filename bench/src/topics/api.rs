//! The requests that publishers and subscribers send.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::launch::Admin;

const PROJECT: &str = "projects/bench";

pub fn topic_path(topic: &str) -> String {
    format!("/v1/{PROJECT}/topics/{topic}")
}

pub fn subscription_path(name: &str) -> String {
    format!("/v1/{PROJECT}/subscriptions/{name}")
}

/// One of the two APIs that publish to a topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PublishApi {
    Events,
    PubSub,
}

pub struct Event {
    pub user: String,
    /// The id by which Roost drops repeats. `json` holds it too.
    pub id: Option<String>,
    pub json: String,
}

impl PublishApi {
    pub fn path(self, topic: &str) -> String {
        match self {
            Self::Events => format!("/v1/events/{topic}"),
            Self::PubSub => topic_path(topic) + ":publish",
        }
    }

    pub fn body(self, events: impl Iterator<Item = Event>) -> Bytes {
        let as_message = |Event { user, id, json }| {
            let mut message = json!({ "data": STANDARD.encode(json), "orderingKey": user });
            if let Some(id) = id {
                message["attributes"] = json!({ "roost-id": id });
            }
            message
        };
        match self {
            Self::Events => String::from_iter(events.map(|event| event.json + "\n")).into(),
            Self::PubSub => {
                json!({ "messages": Vec::from_iter(events.map(as_message)) }).to_string().into()
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Overview {
    pub topics: Vec<Topic>,
    pub subscriptions: Vec<Subscription>,
}

#[derive(Deserialize)]
pub struct Topic {
    pub name: String,
    pub published: usize,
}

#[derive(Deserialize)]
pub struct Subscription {
    pub backlog: usize,
}

impl Overview {
    pub fn published(&self, topic: &str) -> usize {
        self.topics.iter().find(|it| it.name == topic).map_or(0, |it| it.published)
    }
}

impl Admin {
    pub async fn overview(&mut self) -> Result<Overview> {
        self.get("/v1/topics").await
    }

    pub async fn create_topic(&mut self, topic: &str) -> Result<()> {
        self.put(&topic_path(topic), String::new()).await
    }

    pub async fn subscribe(&mut self, name: &str, topic: &str, mut settings: Value) -> Result<()> {
        settings["topic"] = format!("{PROJECT}/topics/{topic}").into();
        self.put(&subscription_path(name), settings.to_string()).await
    }

    pub async fn delete(&mut self, path: &str) -> Result<()> {
        self.call(Method::DELETE, path, Bytes::new()).await.map(drop)
    }
}
