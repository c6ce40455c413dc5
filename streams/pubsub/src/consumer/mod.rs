//! A process's handle on one subscription.

mod backlog;
mod dead_letters;
mod drops;
mod settle;
mod take;

use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Backend, Document};
use roost_model::cursor::{Cursor, Rules};
use roost_model::directory::{Directory, Subscription};
use roost_model::{Clock, TopicName};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::{Instant, sleep, timeout_at};

pub use self::backlog::{Backlog, first_received_ms};
pub use self::take::{Amount, Delivered, Taker};
use crate::error::{Code, Result, not_found};
use crate::filter::Filter;
use crate::progress::Progress;

/// How long a change may wait for others to the same subscription.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONFLICT_PAUSE_MS: u64 = 20;

/// A subscription as the directory had it a moment ago, while it receives from a topic.
#[derive(Clone)]
pub struct Consumer {
    pub name: String,
    pub subscription: Subscription,
    pub topic: TopicName,
    pub store: Arc<CursorStore>,
}

impl Consumer {
    pub fn now_ms(&self) -> u64 {
        self.store.clock.wall_ms()
    }

    pub fn rules(&self) -> Rules {
        Rules::of(&self.subscription)
    }

    pub async fn seek(&self, cursors: &[Cursor]) -> Result<()> {
        self.store.change(|draft| draft.restart(cursors.iter().cloned())).await?;
        self.store.wakeup.send_replace(());
        Ok(())
    }
}

/// A process's copy of one subscription's stored cursors, through which all its changes go.
pub struct CursorStore {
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
    /// The one pull that looks for messages holds this, while others wait.
    pub poller: Mutex<()>,
    /// This fires when this process may have made a message due.
    pub wakeup: watch::Sender<()>,
}

impl CursorStore {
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
            poller: Mutex::default(),
            wakeup: watch::Sender::new(()),
        }
    }

    pub async fn lock(&self) -> Result<Transaction<'_>> {
        let deadline = Instant::now() + TIMEOUT;
        let stored = timeout_at(deadline, self.stored.lock()).await.map_err(|_| self.busy())?;
        Ok(Transaction { store: self, stored, deadline })
    }

    /// Reads what is stored now.
    pub async fn progress(&self) -> Result<Progress> {
        self.lock().await?.begin().await
    }

    /// Commits a change that needs nothing more from the backend. It may run several times.
    pub async fn change<T>(&self, mut change: impl FnMut(&mut Progress) -> T) -> Result<T> {
        let mut transaction = self.lock().await?;
        loop {
            let mut draft = transaction.begin().await?;
            let result = change(&mut draft);
            if transaction.commit(draft).await? {
                return Ok(result);
            }
        }
    }

    pub async fn set_error(&self, error: Option<String>) -> Result<()> {
        let set = |draft: &mut Progress| {
            if draft.summary().error != error {
                draft.summary_mut().error.clone_from(&error);
            }
        };
        self.change(set).await
    }

    fn busy(&self) -> crate::error::ApiError {
        Code::Unavailable.because(format_args!("the subscription {:?} is too busy", self.name))
    }
}

/// The right to change a subscription, among the tasks of one process.
pub struct Transaction<'f> {
    store: &'f CursorStore,
    stored: MutexGuard<'f, Progress>,
    deadline: Instant,
}

impl Transaction<'_> {
    pub async fn begin(&mut self) -> Result<Progress> {
        let CursorStore { backend, clock, name, id, .. } = self.store;
        self.stored.refresh(&**backend).await?;
        if !self.stored.is_stored() {
            // Either it has just ended, or the queue's server lost its cursors with the log.
            let directory = Document::<Directory>::new(backend.clone(), clock.clone());
            let is_this = |it: &Subscription| it.id == *id && it.source().is_some();
            if !directory.read().await?.subscriptions.get(name).is_some_and(is_this) {
                return Err(not_found("subscription", name));
            }
        }
        Ok(self.stored.clone())
    }

    /// False if the change must begin again.
    pub async fn commit(&mut self, mut draft: Progress) -> Result<bool> {
        if draft.commit(&*self.store.backend, self.store.clock.wall_ms()).await? {
            *self.stored = draft;
            return Ok(true);
        }
        if Instant::now() >= self.deadline {
            return Err(self.store.busy());
        }
        sleep(Duration::from_millis(fastrand::u64(..MAX_CONFLICT_PAUSE_MS))).await;
        Ok(false)
    }
}
