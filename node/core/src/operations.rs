//! Runs store operations, and waits out what blocks them.

use std::sync::Arc;
use std::time::Duration;

use roost_failure::Failure;
use roost_model::Place;
use roost_store::{Blocked, Shortage, Store};
use tokio::time::{Instant, sleep};

use crate::Core;
use crate::lender::Recall;
use crate::slots::UserActivity;

const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(2);
/// Eviction makes room well within this, unless nothing can be evicted.
const MAX_WAIT_FOR_MEMORY: Duration = Duration::from_millis(500);

impl Core {
    /// As [`attempt`](Self::attempt), for an operation that holds no ticket. `None` is a replicated key.
    pub async fn operate<R>(
        &self,
        place: Option<Place>,
        mut operation: impl FnMut(u64) -> Result<R, Blocked>,
    ) -> Result<R, Failure> {
        let Some(place) = place else { return self.attempt(operation).await };
        self.check_lease()?;
        // Asked before each try, as the slot may be lost and regained during a wait.
        let guarded = |now_ms| match self.slots.activity(place) {
            UserActivity::InStaleRequest => Err(Blocked::NotHeld(place.slot)),
            _ => operation(now_ms),
        };
        self.attempt(guarded).await
    }

    /// Runs a store operation with the time, loading its user, recalling copies or waiting for room
    /// as needed.
    pub async fn attempt<R>(
        &self,
        mut operation: impl FnMut(u64) -> Result<R, Blocked>,
    ) -> Result<R, Failure> {
        let (mut first_blocked, mut recall) = (None, None);
        loop {
            match operation(self.clock.wall_ms()) {
                Ok(result) => return Ok(result),
                Err(blocked) => {
                    let since = *first_blocked.get_or_insert_with(Instant::now);
                    Box::pin(self.unblock(blocked, since, &mut recall)).await?;
                }
            }
        }
    }

    /// Keeps long work off the serving threads. `work` gets the time.
    /// It runs to its end even if the caller gives up.
    pub async fn offload<R: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Store, u64) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        let core = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&core.store, core.clock.wall_ms()));
        done.await.map_err(Failure::from)
    }

    /// `recall` keeps the key from being lent again before the operation has run.
    async fn unblock<'a>(
        &'a self,
        blocked: Blocked,
        since: Instant,
        recall: &mut Option<Recall<'a>>,
    ) -> Result<(), Failure> {
        let deadline = since + self.settings.timeouts.hold;
        match blocked {
            Blocked::NotHeld(_) => Err(self.not_serving()),
            Blocked::NotLoaded(place) => {
                // Else loads could outrun the eviction that makes room for them.
                while self.store.is_overfull() && since.elapsed() < MAX_WAIT_FOR_MEMORY {
                    sleep(LOOK_FOR_ROOM_EVERY).await;
                }
                self.load_by(deadline, place).await
            }
            Blocked::InDoubt => {
                Err(Failure::unavailable("its owner died, and the key has changed since"))
            }
            Blocked::Lent(place) => {
                *recall = self.recall_key(place);
                let Some(recall) = recall else { return Ok(()) };
                recall.finish_by(deadline).await?;
                // The wait may have outlasted the lease.
                self.check_lease()
            }
            Blocked::Full(shortage) => {
                let has_unshipped = self.store.unshipped_bytes() > 0;
                let (deadline, message) = match shortage {
                    Shortage::Unshipped { .. } => {
                        (deadline, "too many writes wait for the backend")
                    }
                    // What is shipped can be evicted, which is worth the longer wait.
                    Shortage::Memory if has_unshipped => (deadline, "out of memory"),
                    Shortage::Memory => (since + MAX_WAIT_FOR_MEMORY, "out of memory"),
                    Shortage::Backend => (since, "the backend is full"),
                    Shortage::Stalled => (since, "the backend takes no writes"),
                };
                // A healthy backend only slows a fast writer down.
                let is_hopeless = match shortage {
                    Shortage::Unshipped { shard } => self.is_failing(shard),
                    _ => self.failing_shards() == self.shards().len(),
                };
                if is_hopeless || Instant::now() >= deadline {
                    return Err(Failure::unavailable(message));
                }
                sleep(LOOK_FOR_ROOM_EVERY).await;
                Ok(())
            }
        }
    }
}
