//! Takes a followed task's results to the owners of their users.

use std::io;

use roost_model::wire::{Call, KeyValue};
use roost_model::{Claim, Slot};
use roost_net::{Failure, Patience, Source};

use super::Context;
use crate::tasks::results::{KeyWrite, KeyWrites, Outbox};

const KEYS_PER_CALL: usize = 500;
/// With one more item, a call stays within the limit on a body.
pub(super) const BYTES_PER_CALL: usize = 256 << 10;
/// An expiry in the past, which removes a key.
const LONG_AGO: u64 = 1;

impl Context {
    pub(super) fn send_events(&self, outbox: &mut Outbox) -> io::Result<()> {
        for (topic, events) in outbox.drain() {
            let sent =
                self.courier.publish_to_slots(&topic, events, Source::Roost, self.patience());
            self.block_on(async { sent.await.into_result() })?;
        }
        Ok(())
    }

    /// For a task that runs on one node. It waits until they are in the queue, as the users' next
    /// owners could not make them anew.
    pub(super) fn send_keys(&self, writes: &mut KeyWrites, claim: Claim) -> io::Result<()> {
        let own_slot = claim.slot;
        let keys = std::mem::take(&mut writes.0).into_iter().map(
            |(key, KeyWrite { place, json, expires_at })| {
                let expires_at = if json.is_some() { expires_at } else { LONG_AGO };
                let pair = KeyValue {
                    key: key.into(),
                    value: json.unwrap_or_default().into(),
                    flags: 0,
                    expires_at,
                };
                (place.map_or(own_slot, |place| place.slot), pair)
            },
        );
        for some in
            in_calls(keys.collect(), KEYS_PER_CALL, |(_, pair)| pair.key.len() + pair.value.len())
        {
            // The task's next node may have written newer values by now.
            if !self.holds(claim) {
                return Err(io::Error::other("the task has moved to another node"));
            }
            let call = |keys: &[(Slot, KeyValue)]| Call::Import {
                keys: keys.iter().map(|(_, pair)| pair.clone()).collect(),
            };
            self.block_on(
                self.courier
                    .scatter(some, self.patience(), call, |_, reply| reply.map(|_| Vec::new())),
            )?;
        }
        Ok(())
    }

    fn patience(&self) -> Patience {
        Patience::for_calls(&self.core.settings.timeouts)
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
