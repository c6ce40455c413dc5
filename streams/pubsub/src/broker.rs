//! What the API and the deliveries of one process share.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use roost_backend::{Backend, Document};
use roost_client::{CallTimeouts, ClusterClient};
use roost_config::Settings;
use roost_model::Clock;
use roost_model::directory::{Directory, Subscription};

use crate::consumer::{Consumer, CursorStore};
use crate::error::{Code, Result, not_found};
use crate::filter::Filter;
use crate::watcher::TopicWatcher;

pub struct Broker {
    pub backend: Arc<dyn Backend>,
    pub cluster: Arc<ClusterClient>,
    pub settings: Settings,
    pub watcher: Arc<TopicWatcher>,
    pub clock: Arc<dyn Clock>,
    pub directory: Document<Directory>,
    stores: Mutex<CursorStores>,
}

#[derive(Default)]
struct CursorStores {
    by_id: HashMap<u64, Arc<CursorStore>>,
    /// They were last pruned by this version of the directory.
    version: u64,
}

impl Broker {
    /// Use it on one runtime only, which then drives its connections.
    pub fn new(
        backend: &dyn Backend,
        clock: Arc<dyn Clock>,
        cluster: Arc<ClusterClient>,
        settings: &Settings,
        watcher: Arc<TopicWatcher>,
    ) -> Arc<Self> {
        let (backend, settings) = (backend.lane(), settings.clone());
        let (directory, stores) = (Document::new(backend.clone(), clock.clone()), Mutex::default());
        Arc::new(Self { backend, cluster, settings, watcher, clock, directory, stores })
    }

    pub fn timeouts(&self) -> CallTimeouts {
        CallTimeouts::for_calls(&self.settings.timeouts)
    }

    pub fn default_retention_ms(&self) -> u64 {
        self.settings.topics.retention.as_millis() as u64
    }

    pub async fn directory(&self) -> Result<Arc<Directory>> {
        let directory = self.directory.read().await?;
        let mut stores = self.stores.lock();
        if std::mem::replace(&mut stores.version, directory.version) != directory.version {
            let ids = HashSet::from_iter(directory.subscriptions.values().map(|it| it.id));
            stores.by_id.retain(|id, _| ids.contains(id));
        }
        drop(stores);
        Ok(directory)
    }

    pub async fn consumer(&self, name: &str) -> Result<Consumer> {
        let directory = self.directory().await?;
        let subscription = directory.subscriptions.get(name);
        self.consumer_of(name, subscription.ok_or_else(|| not_found("subscription", name))?)
    }

    pub fn consumer_of(&self, name: &str, subscription: &Subscription) -> Result<Consumer> {
        let Some(topic) = subscription.source().cloned() else {
            let cause = if subscription.is_detached { "is detached" } else { "has lost its topic" };
            let message = format!("the subscription {name:?} {cause}");
            return Err(Code::FailedPrecondition.because(message));
        };
        let store = match self.stores.lock().by_id.entry(subscription.id) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(vacant) => {
                let filter = Filter::parse(&subscription.filter);
                let filter = filter.map_err(|cause| Code::FailedPrecondition.because(cause))?;
                let (backend, clock) = (self.backend.clone(), self.clock.clone());
                let store = CursorStore::new(name, subscription.id, filter, backend, clock);
                vacant.insert(Arc::new(store)).clone()
            }
        };
        Ok(Consumer { name: name.into(), subscription: subscription.clone(), topic, store })
    }
}
