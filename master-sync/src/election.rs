//! The leader's lease. Safety never rests on its timing: the term fences all that a leader writes.

use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Backend, BackendError, Leadership, Term};
use roost_model::Clock;
use tokio::time::sleep;

const WATCH_EVERY: Duration = Duration::from_millis(50);
const RENEWALS_PER_LEASE: u32 = 6;

pub struct Election {
    pub backend: Arc<dyn Backend>,
    pub clock: Arc<dyn Clock>,
    pub lease: Duration,
}

impl Election {
    /// Waits until nobody leads, or the leader has been still for a lease, and takes over.
    pub async fn win(&self) -> Term {
        let control = self.backend.control();
        let mut last_seen: Option<(Leadership, Duration)> = None;
        loop {
            match control.leadership().await {
                Err(_) => last_seen = None,
                Ok(current) => {
                    let now = self.clock.elapsed();
                    let since = last_seen.filter(|seen| seen.0 == current).map_or(now, |s| s.1);
                    last_seen = Some((current, since));
                    let term = current.next_term(self.clock.wall_ms());
                    let is_vacant = current.beat == 0 || now - since >= self.lease;
                    if is_vacant && control.seize(current, term).await == Ok(true) {
                        return term;
                    }
                }
            }
            sleep(WATCH_EVERY).await;
        }
    }

    /// Renews until deposed.
    pub async fn keep(&self, term: Term) -> BackendError {
        loop {
            sleep(self.lease / RENEWALS_PER_LEASE).await;
            if self.backend.control().renew_leadership(term).await == Err(BackendError::Deposed) {
                return BackendError::Deposed;
            }
        }
    }

    /// A leader that could not do its work gives a standby, which may fare better, the first turn.
    pub async fn step_aside(&self, term: Term, cause: &BackendError) {
        if *cause != BackendError::Deposed {
            self.resign(term).await;
            sleep(WATCH_EVERY * 4).await;
        }
    }

    pub async fn resign(&self, term: Term) {
        if let Err(error) = self.backend.control().resign(term).await {
            tracing::debug!(%error, "cannot resign; a standby will wait out the lease");
        }
    }
}
