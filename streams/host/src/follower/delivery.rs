//! Takes a followed task's results to the owners of their users.

use std::io;

use roost_client::{CallTimeouts, Source};
use roost_failure::Failure;
use roost_model::wire::KeyValue;
use roost_model::{Event, Slot, TopicName};
use roost_streams_model::StreamsCall;

use super::Context;
use crate::key_writes::{KeyWrite, KeyWrites};
use crate::outbox::Outbox;
use crate::placing::Tenure;

const KEYS_PER_CALL: usize = 500;
/// With one more item, a call stays within the limit on a body.
pub(super) const BYTES_PER_CALL: usize = 256 << 10;

impl Context {
    pub(super) fn send_events(&self, outbox: &mut Outbox) -> io::Result<()> {
        for (topic, events) in outbox.drain() {
            self.publish(&topic, events)?;
        }
        Ok(())
    }

    pub fn publish(&self, topic: &TopicName, events: Vec<(Slot, Event)>) -> io::Result<()> {
        let sent = self.cluster.publish_to_slots(topic, events, Source::Roost, self.patience());
        self.block_on(async { sent.await.into_result() })
    }

    /// For a task that runs on one node. It waits until they are in the queue, as the users' next
    /// owners could not make them anew.
    pub(super) fn send_keys(
        &self,
        writes: &mut KeyWrites,
        tenure: Tenure,
        erasures_seen: impl Fn(Slot) -> Option<u64>,
    ) -> io::Result<()> {
        let own_slot = tenure.slot();
        let keys = std::mem::take(&mut writes.0).into_iter().map(
            |(key, KeyWrite { place, json, expires_at })| {
                let pair = KeyValue::of_task(key, json, expires_at);
                (place.map_or(own_slot, |place| place.slot), pair)
            },
        );
        for some in
            in_calls(keys.collect(), KEYS_PER_CALL, |(_, pair)| pair.key.len() + pair.value.len())
        {
            // The task's next node may have written newer values by now.
            if !self.holds(tenure) {
                return Err(io::Error::other("the task has moved to another node"));
            }
            let call = |keys: &[_]| StreamsCall::store_results(keys, &erasures_seen);
            self.block_on(self.cluster.deliver(some, self.patience(), call))?;
        }
        Ok(())
    }

    /// For a task or a version that is gone. Values that it cannot remove are left to expire.
    pub(super) fn remove_keys(&self, mut removals: KeyWrites, tenure: Tenure) {
        if let Tenure::Slot(claim) = tenure {
            removals.store_own(&self.node, claim);
        }
        if let Err(error) = self.send_keys(&mut removals, tenure, |_| None) {
            tracing::warn!(%error, "cannot remove an earlier task's features or keys");
        }
    }

    fn patience(&self) -> CallTimeouts {
        CallTimeouts::for_calls(&self.node.settings().timeouts)
    }

    fn block_on<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> io::Result<T> {
        self.runtime.block_on(call).map_err(|failure| io::Error::other(failure.to_string()))
    }
}

fn in_calls<T>(
    items: Vec<T>,
    most: usize,
    bytes_of: impl Fn(&T) -> usize,
) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter().peekable();
    std::iter::from_fn(move || {
        let (mut some, mut bytes) = (Vec::new(), 0);
        while let Some(item) = items.next_if(|it| {
            some.is_empty() || some.len() < most && bytes + bytes_of(it) <= BYTES_PER_CALL
        }) {
            bytes += bytes_of(&item);
            some.push(item);
        }
        (!some.is_empty()).then_some(some)
    })
}
