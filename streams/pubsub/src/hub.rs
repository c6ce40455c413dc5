//! What the API and the deliveries of one process share.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use roost_backend::{Backend, Document};
use roost_client::{CallTimeouts, ClusterClient};
use roost_config::Settings;
use roost_model::Clock;
use roost_model::directory::{Directory, Subscription};

use crate::error::{Code, Result, not_found};
use crate::feed::{Attached, Feed};
use crate::filter::Filter;
use crate::growth::Growth;

pub struct Hub {
    pub backend: Arc<dyn Backend>,
    pub cluster: Arc<ClusterClient>,
    pub settings: Settings,
    pub growth: Arc<Growth>,
    pub clock: Arc<dyn Clock>,
    pub directory: Document<Directory>,
    feeds: Mutex<Feeds>,
}

#[derive(Default)]
struct Feeds {
    by_id: HashMap<u64, Arc<Feed>>,
    /// Of the directory that they were last pruned by.
    version: u64,
}

impl Hub {
    /// Use it on one runtime only, which then drives its connections.
    pub fn new(
        backend: &dyn Backend,
        clock: Arc<dyn Clock>,
        cluster: Arc<ClusterClient>,
        settings: &Settings,
        growth: Arc<Growth>,
    ) -> Arc<Self> {
        let (backend, settings) = (backend.lane(), settings.clone());
        let (directory, feeds) = (Document::new(backend.clone(), clock.clone()), Mutex::default());
        Arc::new(Self { backend, cluster, settings, growth, clock, directory, feeds })
    }

    pub fn patience(&self) -> CallTimeouts {
        CallTimeouts::for_calls(&self.settings.timeouts)
    }

    pub fn default_retention_ms(&self) -> u64 {
        self.settings.topics.retention.as_millis() as u64
    }

    pub async fn directory(&self) -> Result<Arc<Directory>> {
        let directory = self.directory.read().await?;
        let mut feeds = self.feeds.lock();
        if std::mem::replace(&mut feeds.version, directory.version) != directory.version {
            let ids = HashSet::from_iter(directory.subscriptions.values().map(|it| it.id));
            feeds.by_id.retain(|id, _| ids.contains(id));
        }
        drop(feeds);
        Ok(directory)
    }

    pub async fn attached(&self, name: &str) -> Result<Attached> {
        let directory = self.directory().await?;
        let subscription = directory.subscriptions.get(name);
        self.attach(name, subscription.ok_or_else(|| not_found("subscription", name))?)
    }

    pub fn attach(&self, name: &str, subscription: &Subscription) -> Result<Attached> {
        let Some(topic) = subscription.source() else {
            let cause = if subscription.is_detached { "is detached" } else { "has lost its topic" };
            return Err(
                Code::FailedPrecondition.because(format!("the subscription {name:?} {cause}"))
            );
        };
        let mut feeds = self.feeds.lock();
        let feed = match feeds.by_id.get(&subscription.id) {
            Some(feed) => feed.clone(),
            None => {
                let filter = Filter::parse(&subscription.filter)
                    .map_err(|cause| Code::FailedPrecondition.because(cause))?;
                let feed = Feed::new(
                    name,
                    subscription.id,
                    filter,
                    self.backend.clone(),
                    self.clock.clone(),
                );
                feeds.by_id.entry(subscription.id).or_insert(Arc::new(feed)).clone()
            }
        };
        Ok(Attached {
            name: name.into(),
            subscription: subscription.clone(),
            topic: topic.clone(),
            feed,
        })
    }
}
