//! A process's handle on one subscription.

mod backlog;
mod dead_letters;
mod drops;
mod settle;
mod take;

use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Backend, Document};
use roost_model::directory::{Directory, Subscription};
use roost_model::{Clock, TopicName};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::{Instant, sleep, timeout_at};

pub use self::backlog::{Backlog, first_received_ms};
pub use self::take::{Amount, Delivered, Taker};
use crate::error::{Code, Result, not_found};
use crate::filter::Filter;
use crate::progress::{Cursor, Progress, Rules};

/// How long a change may wait for others to the same subscription.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_CONFLICT_PAUSE_MS: u64 = 20;

/// A subscription as the directory had it a moment ago, while it receives from a topic.
#[derive(Clone)]
pub struct Attached {
    pub name: String,
    pub subscription: Subscription,
    pub topic: TopicName,
    pub feed: Arc<Feed>,
}

impl Attached {
    pub fn now_ms(&self) -> u64 {
        self.feed.clock.wall_ms()
    }

    pub fn rules(&self) -> Rules {
        Rules::of(&self.subscription)
    }

    pub async fn seek(&self, cursors: &[Cursor]) -> Result<()> {
        self.feed.change(|draft| draft.restart(cursors.iter().cloned())).await?;
        self.feed.nudge.send_replace(());
        Ok(())
    }
}

pub struct Feed {
    name: String,
    id: u64,
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    filter: Filter,
    /// What is stored, but for leases that have run out since.
    stored: Mutex<Progress>,
    verdicts: parking_lot::Mutex<Vec<settle::Batch>>,
    /// Where the next reader starts, so that partitions take turns.
    next_slot: parking_lot::Mutex<u16>,
    /// Held by the one pull that looks for messages while others wait.
    pub lookout: Mutex<()>,
    /// Sent when this process may have made a message due.
    pub nudge: watch::Sender<()>,
}

impl Feed {
    pub fn new(
        name: &str,
        id: u64,
        filter: Filter,
        backend: Arc<dyn Backend>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let slots = backend.cluster().layout.slots;
        Self {
            name: name.into(),
            id,
            clock,
            backend,
            filter,
            stored: Mutex::new(Progress::new(id, slots)),
            verdicts: parking_lot::Mutex::default(),
            next_slot: fastrand::u16(..slots).into(),
            lookout: Mutex::default(),
            nudge: watch::Sender::new(()),
        }
    }

    pub async fn lock(&self) -> Result<Turn<'_>> {
        let deadline = Instant::now() + PATIENCE;
        let stored = timeout_at(deadline, self.stored.lock()).await.map_err(|_| self.busy())?;
        Ok(Turn { feed: self, stored, deadline })
    }

    /// What is stored now.
    pub async fn progress(&self) -> Result<Progress> {
        self.lock().await?.begin().await
    }

    /// For a change that needs nothing more from the backend. It may run several times.
    pub async fn change<T>(&self, mut change: impl FnMut(&mut Progress) -> T) -> Result<T> {
        let mut turn = self.lock().await?;
        loop {
            let mut draft = turn.begin().await?;
            let result = change(&mut draft);
            if turn.commit(draft).await? {
                return Ok(result);
            }
        }
    }

    pub async fn set_trouble(&self, log: Option<String>) -> Result<()> {
        self.change(|draft| {
            if draft.summary().log != log {
                draft.summary_mut().log.clone_from(&log);
            }
        })
        .await
    }

    fn busy(&self) -> crate::error::ApiError {
        Code::Unavailable.because(format_args!("the subscription {:?} is too busy", self.name))
    }
}

/// The right to change a subscription, among the tasks of one process.
pub struct Turn<'f> {
    feed: &'f Feed,
    stored: MutexGuard<'f, Progress>,
    deadline: Instant,
}

impl Turn<'_> {
    pub async fn begin(&mut self) -> Result<Progress> {
        let Feed { backend, clock, name, id, .. } = self.feed;
        self.stored.refresh(&**backend).await?;
        if !self.stored.is_stored() {
            // Either it has just ended, or the queue's server lost its cursors with the log.
            let directory =
                Document::<Directory>::new(backend.clone(), clock.clone()).read().await?;
            if directory
                .subscriptions
                .get(name)
                .is_none_or(|it| it.id != *id || it.source().is_none())
            {
                return Err(not_found("subscription", name));
            }
        }
        Ok(self.stored.clone())
    }

    /// False if the change must begin again.
    pub async fn commit(&mut self, mut draft: Progress) -> Result<bool> {
        if draft.commit(&*self.feed.backend, self.feed.clock.wall_ms()).await? {
            *self.stored = draft;
            return Ok(true);
        }
        if Instant::now() >= self.deadline {
            return Err(self.feed.busy());
        }
        sleep(Duration::from_millis(fastrand::u64(..MAX_CONFLICT_PAUSE_MS))).await;
        Ok(false)
    }
}
