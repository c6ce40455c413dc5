//! Reads, edits and watches a value that the whole cluster shares.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use roost_failure::{Backoff, Failure, LogLimiter};
use roost_model::{Clock, Versioned, version_after};
use tokio::time::{Instant, sleep};

use crate::{Backend, BackendError, Result};

/// An edit gives up if others keep coming first for this long.
const MAX_EDIT_TIME: Duration = Duration::from_secs(10);
const AFTER_CONFLICT: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(50));
/// An edit also gives up after this many writes without an answer.
const MAX_UNANSWERED: u32 = 3;

/// A handle on a stored `T`, with a copy of the last version that it has read.
pub struct Document<T> {
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    copy: Mutex<Arc<T>>,
    /// One fetch runs at a time, so that an older version never replaces a newer.
    fetching: tokio::sync::Mutex<()>,
}

pub struct Edited<T> {
    pub before: Arc<T>,
    pub after: T,
}

impl<T: Versioned> Document<T> {
    pub fn new(backend: Arc<dyn Backend>, clock: Arc<dyn Clock>) -> Self {
        Self { backend, clock, copy: Mutex::default(), fetching: Default::default() }
    }

    /// The last version that was read, without a call to the backend.
    pub fn cached(&self) -> Arc<T> {
        self.copy.lock().clone()
    }

    /// Shows every edit that was made before the call. If there was none, it costs one small call.
    pub async fn read(&self) -> Result<Arc<T>> {
        // The version also goes down, if the backend has lost its data.
        let version = self.backend.documents().version(T::KEY).await?;
        let current = || Some(self.cached()).filter(|copy| copy.version() == version);
        if let Some(copy) = current() {
            return Ok(copy);
        }
        let _turn = self.fetching.lock().await;
        if let Some(copy) = current() {
            return Ok(copy);
        }
        let stored = self.backend.documents().get(T::KEY).await?;
        let stored = Arc::new(stored.as_deref().map(T::decode).transpose()?.unwrap_or_default());
        *self.copy.lock() = Arc::clone(&stored);
        Ok(stored)
    }

    /// Stores what `change` makes of the current version, unless that is the same. If another edit
    /// comes first, `change` runs again, so what it checks is what gets stored.
    pub async fn edit<E: From<Failure>>(
        &self,
        mut change: impl FnMut(&mut T) -> Result<(), E>,
    ) -> Result<Edited<T>, E> {
        self.edit_async(|mut value| std::future::ready(change(&mut value).map(|()| value))).await
    }

    /// As [`edit`](Self::edit), for a change that has to wait for something.
    pub async fn edit_async<E: From<Failure>, F: Future<Output = Result<T, E>>>(
        &self,
        mut change: impl FnMut(T) -> F,
    ) -> Result<Edited<T>, E> {
        let (give_up_at, mut backoff) = (Instant::now() + MAX_EDIT_TIME, AFTER_CONFLICT);
        let (mut in_doubt, mut doubt, mut unanswered) = (None::<Edited<T>>, None::<Failure>, 0);
        while Instant::now() < give_up_at && unanswered < MAX_UNANSWERED {
            let before = self.read().await.map_err(|it| doubt.clone().unwrap_or(it.into()))?;
            // A write whose answer was lost may have been stored after all.
            if let Some(edited) = in_doubt.take_if(|tried| tried.after == *before) {
                return Ok(edited);
            }
            let changed = change(T::clone(&before)).await;
            let mut after = changed.map_err(|refusal| doubt.clone().map_or(refusal, E::from))?;
            if after == *before {
                return Ok(Edited { before, after });
            }
            after.set_version(version_after(before.version(), self.clock.wall_ms()));
            let documents = self.backend.documents();
            match documents.put(T::KEY, before.version(), after.version(), after.encode()).await {
                Ok(true) => return Ok(Edited { before, after }),
                Ok(false) => {}
                Err(error @ BackendError::Unavailable(_)) => {
                    doubt = Some(Failure::from(error).after_an_effect());
                    (unanswered, in_doubt) = (unanswered + 1, Some(Edited { before, after }));
                }
                Err(error) => return Err(doubt.unwrap_or(error.into()).into()),
            }

            // At random, so that rivals do not meet again.
            sleep(backoff.next_pause().mul_f64(fastrand::f64())).await;
        }
        let busy =
            || Failure::unavailable(format!("others keep changing the {}; try again", T::NOUN));
        Err(doubt.unwrap_or_else(busy).into())
    }

    pub fn watch(&self, every: Duration) -> Watch<'_, T> {
        let log = LogLimiter::new(format!("read the {}", T::NOUN));
        Watch { document: self, every, has_read: false, log }
    }
}

/// Follows a document through outages of the backend.
pub struct Watch<'d, T> {
    document: &'d Document<T>,
    every: Duration,
    has_read: bool,
    log: LogLimiter,
}

impl<T: Versioned> Watch<'_, T> {
    /// Gives the current version, changed or not: the first time at once, and then after a pause.
    pub async fn next(&mut self) -> Arc<T> {
        loop {
            if std::mem::replace(&mut self.has_read, true) {
                sleep(self.every).await;
            }
            if let Some(current) = self.log.note(self.document.read().await) {
                return current;
            }
        }
    }
}
