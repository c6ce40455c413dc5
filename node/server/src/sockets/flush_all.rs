//! `flush_all`: real deletes of every key on every node, or where that is not allowed, of cache keys.

use std::time::Duration;

use roost_client::{CallTimeouts, ClusterClient};
use roost_failure::Failure;
use roost_model::Slot;
use roost_model::wire::Call;
use tokio::task::AbortHandle;

use super::Sockets;

/// Each call must get its deletes into the queue within the gate's time.
const SLOTS_AT_ONCE: usize = 16;

impl Sockets {
    pub(super) fn takes_flush_all(&self) -> bool {
        self.allows_flush_all || !self.core.layout().cache_key_prefixes.is_empty()
    }

    /// As in memcached, a later `flush_all` replaces one that is still waiting, on whichever node.
    pub(super) async fn flush_after(&self, delay: Duration) -> Result<(), Failure> {
        let timeouts = CallTimeouts::for_calls(&self.core.settings.timeouts);
        let (cluster, is_cache_only) = (self.cluster.clone(), !self.allows_flush_all);
        cluster.broadcast(&Call::CancelFlush, timeouts).await.map_err(Failure::after_an_effect)?;
        if delay.is_zero() {
            return flush(&cluster, timeouts, is_cache_only).await;
        }
        let flushing = tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            if let Err(failure) = flush(&cluster, timeouts, is_cache_only).await {
                tracing::warn!(%failure, "a delayed flush_all failed");
            }
        });
        self.delayed_flush.lock().replace(flushing.abort_handle()).inspect(AbortHandle::abort);
        Ok(())
    }

    pub fn cancel_delayed_flush(&self) {
        self.delayed_flush.lock().take().inspect(AbortHandle::abort);
    }
}

async fn flush(
    cluster: &ClusterClient,
    timeouts: CallTimeouts,
    is_cache_only: bool,
) -> Result<(), Failure> {
    let slots = Vec::from_iter(cluster.layout().all_slots().map(|slot| (slot, ())));
    let call = |own: &[(Slot, ())]| Call::FlushSlots {
        slots: own.iter().map(|it| it.0).collect(),
        is_cache_only,
    };
    let flushing = async {
        for some in slots.chunks(SLOTS_AT_ONCE) {
            cluster.deliver(some.to_vec(), timeouts, call).await?;
        }
        if !is_cache_only {
            cluster.broadcast(&Call::FlushReplicated, timeouts).await?;
        }
        Ok(())
    };
    flushing.await.map_err(Failure::after_an_effect)
}
