//! Waiting for messages. One poll of the backend serves everyone in a process who waits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Backend, Size};
use roost_model::TopicName;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::feed::Attached;

const POLL_EVERY: Duration = Duration::from_millis(25);
/// For what other processes do to pending messages, and for leases that run out.
const RECHECK_PENDING_EVERY: Duration = Duration::from_millis(200);
/// For a seek or a deletion in another process.
const RECHECK_IDLE_EVERY: Duration = Duration::from_secs(1);

type Sizes = BTreeMap<TopicName, Size>;

#[derive(Default)]
pub struct Growth {
    sizes: watch::Sender<Sizes>,
    wanted: Notify,
    is_closing: watch::Sender<bool>,
}

impl Growth {
    pub async fn poll(self: Arc<Self>, backend: Arc<dyn Backend>) {
        loop {
            while self.sizes.is_closed() {
                self.wanted.notified().await;
            }
            // Those who wait meet a failure in their own calls.
            if let Ok(sizes) = backend.topics().sizes().await {
                self.sizes.send_if_modified(|known| {
                    *known != sizes && {
                        *known = sizes;
                        true
                    }
                });
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Call it before looking at the topic, so that nothing slips between the look and the wait.
    pub fn mark(&self, topic: &TopicName) -> Mark {
        let sizes = self.sizes.subscribe();
        let appended = appended(&sizes.borrow(), topic);
        self.wanted.notify_one();
        Mark { topic: topic.clone(), appended, sizes }
    }

    /// As [`mark`](Self::mark), for anything that may make a subscription's messages due.
    pub fn watch(&self, attached: &Attached) -> Watch {
        Watch { mark: self.mark(&attached.topic), nudges: attached.feed.nudge.subscribe() }
    }

    /// Ends all waits for requests, now and from now on.
    pub fn close(&self) {
        self.is_closing.send_replace(true);
    }

    pub async fn closed(&self) {
        let _ = self.is_closing.subscribe().wait_for(|is_closing| *is_closing).await;
    }
}

fn appended(sizes: &Sizes, topic: &TopicName) -> u64 {
    sizes.get(topic).map_or(0, |size| size.appended)
}

pub struct Mark {
    topic: TopicName,
    appended: u64,
    sizes: watch::Receiver<Sizes>,
}

impl Mark {
    pub async fn passed(mut self) {
        let _ = self.sizes.wait_for(|sizes| appended(sizes, &self.topic) != self.appended).await;
    }
}

pub struct Watch {
    mark: Mark,
    nudges: watch::Receiver<()>,
}

impl Watch {
    /// Returns when another look is worth its cost.
    pub async fn changed(mut self, has_pending: bool) {
        let most = if has_pending { RECHECK_PENDING_EVERY } else { RECHECK_IDLE_EVERY };
        let change = async {
            tokio::select! {
                () = self.mark.passed() => {}
                _ = self.nudges.changed() => {}
            }
        };
        let _ = timeout(most, change).await;
    }
}
