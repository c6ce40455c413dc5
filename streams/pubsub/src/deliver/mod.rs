//! The work that Roost does for a subscription by itself: pushes, files and dead letters.
//!
//! It falls to the node that owns the slot of the subscription's name. That only spreads the work:
//! if two nodes both do it for a while, the cursors' versions keep them right.

mod files;
mod push;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use roost_failure::LogLimiter;
use roost_model::directory::{Delivery, Directory, Subscription};
use roost_model::{Session, UserHash};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub use self::files::folder_of;
use crate::feed::Attached;
use crate::hub::Hub;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const COUNT_DROPS_EVERY: Duration = Duration::from_secs(2);
/// To close a file, or to hear back from pushes.
const TIME_TO_STOP: Duration = Duration::from_secs(3);

/// Asks a job to end soon.
#[derive(Clone)]
pub struct Stop(watch::Receiver<()>);

impl Stop {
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
    async fn rest(&self, time: Duration) -> bool {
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

pub async fn supervise(hub: Arc<Hub>, is_local: impl Fn(Session) -> bool, stop: Stop) {
    let mut jobs = BTreeMap::<String, Job>::new();
    let mut log = LogLimiter::new("read the subscriptions");
    loop {
        if let Some(directory) = log.note(hub.directory().await) {
            let table = hub.cluster.table();
            let is_owner = |name: &str| {
                let slot = hub.cluster.layout().place(UserHash::of(name.as_bytes())).slot;
                table.owner(slot).is_some_and(|member| is_local(member.session))
            };
            reconcile(&hub, &directory, &mut jobs, is_owner);
        }
        if !stop.rest(LOOK_EVERY).await {
            join_all(jobs.into_values().map(Job::end)).await;
            return;
        }
    }
}

fn reconcile(
    hub: &Arc<Hub>,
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
            && let Ok(attached) = hub.attach(name, subscription)
        {
            let (is_owner, (stop_on_drop, stop)) = (is_owner(name), Stop::new());
            let (hub, before) = (hub.clone(), ending.remove(name));
            let running = tokio::spawn(async move {
                join_all(before).await;
                work(&hub, &attached, is_owner, &stop).await;
            });
            let subscription = subscription.clone();
            jobs.insert(name.clone(), Job { subscription, is_owner, stop_on_drop, running });
        }
    }
}

async fn work(hub: &Hub, attached: &Attached, is_owner: bool, stop: &Stop) {
    match (&attached.subscription.delivery, is_owner) {
        (Delivery::Files(files), true) => files::write(hub, attached, files, stop).await,
        (Delivery::Files(files), false) => files::sweep_often(hub, attached, files, stop).await,
        (Delivery::Push(push), true) => {
            tokio::join!(push::run(hub, attached, push, stop), tend(hub, attached, stop));
        }
        (Delivery::Pull, true) => {
            // It may have pushed until now.
            let _ = attached.feed.set_trouble(None).await;
            tend(hub, attached, stop).await;
        }
        (_, false) => {}
    }
}

async fn tend(hub: &Hub, attached: &Attached, stop: &Stop) {
    let drops = async {
        let mut log = LogLimiter::new(format!("count what {} has lost", attached.name));
        while stop.rest(COUNT_DROPS_EVERY).await {
            log.note(attached.count_drops().await);
        }
    };
    let dead_letters = async {
        let mut log = LogLimiter::new(format!("move the dead letters of {}", attached.name));
        while attached.subscription.dead_letters.is_some() && !stop.is_asked() {
            let moved = attached.move_dead_letters(&hub.cluster, hub.patience()).await;
            if log.note(moved) != Some(true) {
                sleep(LOOK_EVERY).await;
            }
        }
    };
    tokio::join!(drops, dead_letters);
}
