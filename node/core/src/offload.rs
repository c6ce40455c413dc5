//! Keeps long work on the store off the serving threads.

use std::sync::Arc;

use roost_failure::Failure;
use roost_store::Store;

use crate::Core;

impl Core {
    /// `work` gets the time. It runs to its end even if the caller gives up.
    pub async fn offload<R: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Store, u64) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        let core = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&core.store, core.clock.wall_ms()));
        done.await.map_err(Failure::from)
    }
}
