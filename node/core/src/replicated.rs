//! Keeps this node's copy of the replicated keys in step with the master.

use std::sync::atomic::Ordering;
use std::time::Duration;

use roost_backend::{Backend, Result};
use roost_failure::LogLimiter;
use roost_model::{Area, Span};
use tokio::time::sleep;

use crate::Core;
use crate::loader::PAGE_ENTRIES;

/// A pull that finds nothing is one small call, so it need not wait for a whole flush interval.
const PULL_AT_LEAST_EVERY: Duration = Duration::from_secs(1);

impl Core {
    /// Loads all replicated keys, and returns the master's sequence number to go on from.
    pub async fn load_replicated(&self) -> u64 {
        let backend = self.backend.lane();
        let mut log = LogLimiter::new("load the replicated keys");
        loop {
            if let Some(pulled) = log.note(self.reload(&*backend).await) {
                return pulled;
            }
            sleep(PULL_AT_LEAST_EVERY / 4).await;
        }
    }

    /// Pulls the changes after the sequence number `pulled`, for ever.
    pub async fn pull_replicated(&self, mut pulled: u64) {
        let backend = self.backend.lane();
        let mut log = LogLimiter::new("pull the replicated keys");
        loop {
            sleep(self.settings.flush_every.min(PULL_AT_LEAST_EVERY)).await;
            log.note(self.pull(&*backend, &mut pulled).await);
            self.note_write();
        }
    }

    async fn pull(&self, backend: &dyn Backend, pulled: &mut u64) -> Result<()> {
        if !self.must_pull_anew.swap(false, Ordering::Relaxed) {
            return self.pull_changes(backend, pulled).await;
        }
        // A server that lost data gives its sequence numbers out again.
        let anew = async {
            self.pull_changes(backend, pulled).await?;
            self.pull_all(backend).await
        };
        let result = anew.await;
        let next = if result.is_ok() { &self.must_reship_replicated } else { &self.must_pull_anew };
        next.store(true, Ordering::Relaxed);
        result
    }

    async fn pull_changes(&self, backend: &dyn Backend, pulled: &mut u64) -> Result<()> {
        loop {
            let changes = backend.master().replicated_changes(*pulled, PAGE_ENTRIES).await?;
            if changes.head < *pulled {
                tracing::warn!("the master has lost data; shipping all keys again");
                self.note_lost_data();
                *pulled = changes.head;
                return Ok(());
            }
            if changes.horizon > *pulled {
                *pulled = self.reload(backend).await?;
                return Ok(());
            }
            self.store.merge_replicated(&changes.entries, true);
            *pulled = changes.next;
            if changes.next >= changes.head {
                return Ok(());
            }
        }
    }

    /// Also removes the keys whose tombstones we have missed.
    async fn reload(&self, backend: &dyn Backend) -> Result<u64> {
        // Going on from here shows a delete that is made and collected while the reload lasts.
        let head_at_start = backend.master().replicated_changes(0, 1).await?.head;
        self.store.begin_replicated_reload();
        self.merge_all_replicated(backend).await?;
        self.store.finish_replicated_reload();
        Ok(head_at_start)
    }

    /// Merges the queue's replicated keys first and the master's second, so that no flush hides one.
    pub(crate) async fn merge_all_replicated(&self, backend: &dyn Backend) -> Result<()> {
        let (span, mut after) = (Span::Area(Area::Replicated), None);
        loop {
            let page = backend.queue().scan(span, after.as_ref(), PAGE_ENTRIES).await?;
            self.store.merge_replicated(&page.entries, false);
            let Some(last) = page.next_after() else { break };
            after = Some(last.clone());
        }
        self.pull_all(backend).await
    }

    async fn pull_all(&self, backend: &dyn Backend) -> Result<()> {
        let mut pulled = 0;
        loop {
            let changes = backend.master().replicated_changes(pulled, PAGE_ENTRIES).await?;
            self.store.merge_replicated(&changes.entries, true);
            pulled = changes.next;
            if pulled >= changes.head {
                return Ok(());
            }
        }
    }
}
