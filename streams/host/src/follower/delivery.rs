//! Takes a followed task's results to the owners of their users.

use std::io;

use roost_client::Source;
use roost_model::wire::KeyValue;
use roost_model::{Event, Slot, TopicName};
use roost_streams_model::StreamsCall;

use super::Context;
use crate::key_writes::KeyWrites;
use crate::outbox::Outbox;
use crate::placements::Tenure;

const KEYS_PER_CALL: usize = 500;
/// With one more item, a call stays within the limit on a body.
pub(super) const BYTES_PER_CALL: usize = 256 << 10;

impl Context {
    pub(super) fn send_events(&self, outbox: &mut Outbox) -> io::Result<()> {
        outbox.drain().into_iter().try_for_each(|(topic, events)| self.publish(&topic, events))
    }

    pub fn publish(&self, topic: &TopicName, events: Vec<(Slot, Event)>) -> io::Result<()> {
        let sent = self.cluster.publish_to_slots(topic, events, Source::Roost, self.timeouts());
        self.block_on(async { sent.await.into_result() })
    }

    /// Sends a one-node task's keys. It waits until they are in the queue, as the users' next
    /// owners could not make them anew.
    pub(super) fn send_keys(
        &self,
        writes: &mut KeyWrites,
        tenure: Tenure,
        erasures_seen: impl Fn(Slot) -> Option<u64>,
    ) -> io::Result<()> {
        let mut keys = std::mem::take(&mut writes.0).into_iter().peekable();
        while keys.peek().is_some() {
            let (mut some, mut bytes) = (Vec::new(), 0);
            while let Some((key, write)) = keys.next_if(|(key, write)| {
                bytes += key.len() + write.bytes();
                some.is_empty() || some.len() < KEYS_PER_CALL && bytes <= BYTES_PER_CALL
            }) {
                let slot = write.place.map_or(tenure.slot(), |place| place.slot);
                some.push((slot, KeyValue::of_task(key, write.json, write.expires_at)));
            }
            // The task's next node may have written newer values by now.
            if !self.holds(tenure) {
                return Err(io::Error::other("the task has moved to another node"));
            }
            let call = |keys: &[_]| StreamsCall::store_results(keys, &erasures_seen);
            self.block_on(self.cluster.deliver(some, self.timeouts(), call))?;
        }
        Ok(())
    }

    /// Removes the keys of a task or a version that is gone, or else leaves them to expire.
    pub(super) fn remove_keys(&self, mut removals: KeyWrites, tenure: Tenure) {
        if let Tenure::Slot(claim) = tenure {
            removals.store_own(&self.node, claim);
        }
        if let Err(error) = self.send_keys(&mut removals, tenure, |_| None) {
            tracing::warn!(%error, "cannot remove an earlier task's features or keys");
        }
    }
}
