//! Waiting for messages. One poll of the backend serves everyone in a process who waits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use roost_backend::Backend;
use roost_model::TopicName;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::consumer::Consumer;

const POLL_EVERY: Duration = Duration::from_millis(25);
/// A waiter looks again this often, as other processes change pending messages and leases run out.
const RECHECK_PENDING_EVERY: Duration = Duration::from_millis(200);
/// With nothing pending, it looks only for a seek or a deletion in another process.
const RECHECK_IDLE_EVERY: Duration = Duration::from_secs(1);
/// A topic stays watched this long after its last wait, as the next one usually follows.
const KEEP_WATCHING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct TopicWatcher {
    watched: Mutex<BTreeMap<TopicName, Watched>>,
    wanted: Notify,
    is_closing: watch::Sender<bool>,
}

struct Watched {
    /// `None` until the first poll, which therefore counts as growth.
    appended: watch::Sender<Option<u64>>,
    last_used: Instant,
}

impl TopicWatcher {
    pub async fn poll(self: Arc<Self>, backend: Arc<dyn Backend>) {
        loop {
            let topics = self.awaited_topics();
            if topics.is_empty() {
                self.wanted.notified().await;
                continue;
            }
            // Those who wait meet a failure in their own calls.
            let counts = backend.topics().appended(&topics).await.unwrap_or_default();
            for (topic, count) in topics.iter().zip(counts) {
                if let Some(watched) = self.watched.lock().get(topic) {
                    watched.appended.send_if_modified(|known| known.replace(count) != Some(count));
                }
            }
            sleep(POLL_EVERY).await;
        }
    }

    fn awaited_topics(&self) -> Vec<TopicName> {
        let mut watched = self.watched.lock();
        watched.retain(|_, it| !it.appended.is_closed() || it.last_used.elapsed() < KEEP_WATCHING);
        let awaited = watched.iter().filter(|(_, it)| !it.appended.is_closed());
        awaited.map(|(topic, _)| topic.clone()).collect()
    }

    /// Call it before looking at the topic, so that nothing slips between the look and the wait.
    pub fn watch_appends(&self, topic: &TopicName) -> AppendWatch {
        let (mut watched, last_used) = (self.watched.lock(), Instant::now());
        let own = (watched.entry(topic.clone()).and_modify(|it| it.last_used = last_used))
            .or_insert_with(|| Watched { appended: watch::Sender::default(), last_used });
        self.wanted.notify_one();
        AppendWatch(own.appended.subscribe())
    }

    /// Also watches for anything else that may make a subscription's messages due.
    pub fn watch(&self, consumer: &Consumer) -> Watch {
        Watch {
            appends: self.watch_appends(&consumer.topic),
            wakeups: consumer.store.wakeup.subscribe(),
        }
    }

    /// Ends all waits for requests, now and from now on.
    pub fn close(&self) {
        self.is_closing.send_replace(true);
    }

    pub async fn closed(&self) {
        let _ = self.is_closing.subscribe().wait_for(|is_closing| *is_closing).await;
    }
}

pub struct AppendWatch(watch::Receiver<Option<u64>>);

impl AppendWatch {
    pub async fn changed(mut self) {
        let _ = self.0.changed().await;
    }
}

pub struct Watch {
    appends: AppendWatch,
    wakeups: watch::Receiver<()>,
}

impl Watch {
    /// Returns when another look is worth its cost.
    pub async fn changed(mut self, has_pending: bool) {
        let most = if has_pending { RECHECK_PENDING_EVERY } else { RECHECK_IDLE_EVERY };
        let change = async {
            tokio::select! {
                () = self.appends.changed() => {}
                _ = self.wakeups.changed() => {}
            }
        };
        let _ = timeout(most, change).await;
    }
}
