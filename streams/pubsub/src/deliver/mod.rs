//! The work that Roost does for a subscription by itself: pushes, Kafka, files and dead letters.
//!
//! It falls to the node that owns the slot of the subscription's name. That only spreads the work:
//! if two nodes both do it for a while, the cursors' versions keep them right.

mod files;
mod kafka;
mod push;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use roost_failure::LogLimiter;
use roost_model::UserHash;
use roost_model::directory::{Delivery, Directory, Subscription};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub use self::files::folder_of;
use crate::IsLocal;
use crate::broker::Broker;
use crate::consumer::Consumer;

const POLL_EVERY: Duration = Duration::from_millis(250);
const COUNT_DROPS_EVERY: Duration = Duration::from_secs(2);
/// A job gets this long to close a file, or to hear back from pushes.
const TIME_TO_STOP: Duration = Duration::from_secs(3);

/// Asks a job to end soon.
#[derive(Clone)]
pub struct Shutdown(watch::Receiver<()>);

impl Shutdown {
    pub fn new() -> (watch::Sender<()>, Self) {
        let (on_drop, receiver) = watch::channel(());
        (on_drop, Self(receiver))
    }

    async fn asked(&self) {
        let _ = self.0.clone().changed().await;
    }

    fn is_asked(&self) -> bool {
        self.0.has_changed().is_err()
    }

    /// Says whether the job goes on.
    async fn sleep(&self, time: Duration) -> bool {
        timeout(time, self.asked()).await.is_err()
    }
}

struct Job {
    subscription: Subscription,
    is_owner: bool,
    stop_on_drop: watch::Sender<()>,
    running: JoinHandle<()>,
}

impl Job {
    async fn end(mut self) {
        drop(self.stop_on_drop);
        if timeout(TIME_TO_STOP, &mut self.running).await.is_err() {
            self.running.abort();
        }
    }
}

pub async fn supervise(broker: Arc<Broker>, is_local: IsLocal, stop: Shutdown) {
    let mut jobs = BTreeMap::<String, Job>::new();
    let mut log = LogLimiter::new("read the subscriptions");
    loop {
        if let Some(directory) = log.note(broker.directory().await) {
            let table = broker.cluster.table();
            let is_owner = |name: &str| {
                let slot = broker.cluster.layout().place(UserHash::of(name.as_bytes())).slot;
                table.owner(slot).is_some_and(|member| is_local(member.session))
            };
            reconcile(&broker, &directory, &mut jobs, is_owner);
        }
        if !stop.sleep(POLL_EVERY).await {
            join_all(jobs.into_values().map(Job::end)).await;
            return;
        }
    }
}

fn reconcile(
    broker: &Arc<Broker>,
    directory: &Directory,
    jobs: &mut BTreeMap<String, Job>,
    is_owner: impl Fn(&str) -> bool,
) {
    let is_outdated = |name: &String, job: &mut Job| {
        directory.subscriptions.get(name) != Some(&job.subscription)
            || job.is_owner != is_owner(name)
    };
    let mut ending = BTreeMap::from_iter(
        jobs.extract_if(.., is_outdated).map(|(name, job)| (name, tokio::spawn(job.end()))),
    );
    for (name, subscription) in &directory.subscriptions {
        if !jobs.contains_key(name)
            && let Ok(consumer) = broker.consumer_of(name, subscription)
        {
            let (is_owner, (stop_on_drop, stop)) = (is_owner(name), Shutdown::new());
            let (broker, before) = (broker.clone(), ending.remove(name));
            let running = tokio::spawn(async move {
                join_all(before).await;
                work(&broker, &consumer, is_owner, &stop).await;
            });
            let subscription = subscription.clone();
            jobs.insert(name.clone(), Job { subscription, is_owner, stop_on_drop, running });
        }
    }
}

async fn work(broker: &Broker, consumer: &Consumer, is_owner: bool, stop: &Shutdown) {
    match (&consumer.subscription.delivery, is_owner) {
        (Delivery::Files(files), true) => files::write(broker, consumer, files, stop).await,
        (Delivery::Files(files), false) => files::sweep_often(broker, consumer, files, stop).await,
        (Delivery::Push(push), true) => {
            tokio::join!(push::run(broker, consumer, push, stop), maintain(broker, consumer, stop));
        }
        (Delivery::Kafka(url), true) => {
            tokio::join!(kafka::run(broker, consumer, url, stop), maintain(broker, consumer, stop));
        }
        (Delivery::Pull, true) => {
            // It may have pushed until now.
            let _ = consumer.store.set_error(None).await;
            maintain(broker, consumer, stop).await;
        }
        (_, false) => {}
    }
}

async fn maintain(broker: &Broker, consumer: &Consumer, stop: &Shutdown) {
    let drops = async {
        let mut log = LogLimiter::new(format!("count what {} has lost", consumer.name));
        while stop.sleep(COUNT_DROPS_EVERY).await {
            log.note(consumer.count_drops().await);
        }
    };
    let dead_letters = async {
        let mut log = LogLimiter::new(format!("move the dead letters of {}", consumer.name));
        while consumer.subscription.dead_letters.is_some() && !stop.is_asked() {
            let moved = consumer.move_dead_letters(&broker.cluster, broker.timeouts()).await;
            if log.note(moved) != Some(true) {
                sleep(POLL_EVERY).await;
            }
        }
    };
    tokio::join!(drops, dead_letters);
}
