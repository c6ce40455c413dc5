//! `flush_all`: real deletes of this node's user keys and of all shared keys.

use std::sync::Arc;
use std::time::Duration;

use roost_net::Failure;
use roost_store::Blocked;

use super::Sockets;
use crate::core::Core;

impl Sockets {
    /// As in memcached, a later `flush_all` replaces one that is still waiting.
    pub(super) async fn flush_after(&self, delay: Duration) -> Result<(), Failure> {
        let core = self.core.clone();
        let delayed = (!delay.is_zero()).then(|| {
            let flushing = tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                if let Err(failure) = flush(&core).await {
                    tracing::warn!(%failure, "a delayed flush_all failed");
                }
            });
            flushing.abort_handle()
        });
        if let Some(earlier) = std::mem::replace(&mut *self.delayed_flush.lock(), delayed) {
            earlier.abort();
        }
        if delay.is_zero() {
            flush(&self.core).await.map_err(Failure::after_an_effect)
        } else {
            Ok(())
        }
    }
}

async fn flush(core: &Arc<Core>) -> Result<(), Failure> {
    let give_up_at = core.clock.elapsed() + core.settings.timeouts.hold;
    for partition in 0..core.store.partitions() {
        loop {
            let flushed = core.aside(move |store, now_ms| store.flush_partition(partition, now_ms));
            match flushed.await? {
                Ok(true) => break,
                Ok(false) => {
                    core.note_write();
                    return Err(Failure::unavailable("a slot moved while it was being flushed"));
                }
                Err(Blocked::NotLoaded(place)) => {
                    core.operate(Some(place), |_| core.store.admit(place)).await?;
                }
                Err(_) if core.clock.elapsed() < give_up_at => {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
                Err(_) => return Err(Failure::unavailable("slots are still loading")),
            }
        }
        core.note_write();
    }
    Ok(())
}
