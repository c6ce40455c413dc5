//! `sync`: confirms that a connection's writes are in the queue.

use std::time::Duration;

use roost_client::{CallTimeouts, Target};
use roost_failure::{Failure, Kind};
use roost_model::wire::{Call, Unsynced};
use roost_store::protocol::ReplyFormat;

use super::Client;
use crate::sockets::outbox::write_server_error;

impl Client<'_> {
    pub async fn sync(&mut self, format: ReplyFormat) {
        let confirmed = self.confirm_writes().await;
        self.write_outcome(&confirmed, format);
        self.begin_batch();
    }

    pub(super) fn write_outcome(&mut self, outcome: &Result<(), Failure>, format: ReplyFormat) {
        match outcome {
            Ok(()) => format.write_ok(&mut self.out),
            Err(failure) => write_server_error(failure, format, &mut self.out),
        }
    }

    /// Writes that are only slow stay noted for the next `sync`. A loss is reported once.
    async fn confirm_writes(&mut self) -> Result<(), Failure> {
        let (core, cluster) = (self.core, &self.sockets.cluster);
        if std::mem::take(&mut self.lost_a_write) {
            self.unsynced_since = self.unsynced_since.map(|_| core.since());
            return Err(Failure::unknown(
                Kind::Unavailable,
                "a quiet or a noreply write was refused",
            ));
        }
        if let Some(since) = self.unsynced_since {
            self.unsynced_since = Some(core.since());
            core.sync_together(since, &self.unsynced_shards).await?;
            self.unsynced_shards.clear();
            self.unsynced_since = None;
        }
        let timeouts = CallTimeouts { hold: Duration::ZERO, ..self.call_timeouts() };
        while let Some(owner) = self.unsynced_owners.pop() {
            let call = Call::Sync { since: owner.since };
            if let Err(failure) = cluster.call(Target::Node(owner.session), &call, timeouts).await {
                if cluster.table().member(owner.session).is_some() {
                    self.unsynced_owners.push(Unsynced { since: None, ..owner });
                }
                return Err(failure.after_an_effect());
            }
        }
        Ok(())
    }
}
