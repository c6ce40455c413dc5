//! What the console and other nodes ask of this one.

use std::sync::Arc;

use hyper::{Request, Response, StatusCode};
use roost_model::schema::Schema;
use roost_model::wire::{Call, KeyValue};
use roost_model::{Packed, Slot, Stored};
use roost_net::{Body, Failure, empty_response, json_response, response};
use roost_store::Store;

use super::{Front, Seat};
use crate::core::Since;
use crate::tasks::{ErasureWatch, Terms};

const MAX_USER_REPLY_BYTES: usize = 8 << 20;
/// Probes, operators' commands and the tasks' own calls are counted apart from `limits.requests`.
/// So they take no user's place, and a full node can still be watched and managed.
const MAX_OWN_CALLS: usize = 4096;

impl Front {
    pub(super) async fn answer_call(
        self: &Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<Body>, Failure> {
        let body = self.read_body(request.into_body()).await?;
        let call = Call::decode(&body).map_err(Failure::bad_request)?;
        let _seat = match is_users_traffic(&call) {
            true => self.seat()?,
            false => Seat::among(&self.own_calls, MAX_OWN_CALLS)?,
        };
        let core = &self.core;
        let since = core.since();
        let encoded = |reply: Vec<u8>| Ok(response("application/octet-stream", reply));
        let once_queued =
            || async { core.sync(since).await.map(|()| empty_response(StatusCode::NO_CONTENT)) };
        match call {
            Call::Forward { commands, room } => {
                encoded(self.sockets.run_forwarded(&commands, room as usize).await?.encode())
            }
            Call::Publish { topic, events, is_capped } => {
                // What Roost derives has been checked where it was made.
                let events = match self.flows.schema_of(&topic).filter(|_| is_capped) {
                    Some(schema) => core.aside(move |_, _| fitting(events, &schema)).await??,
                    None => events,
                };
                let terms = Terms { is_capped, ..Terms::default() };
                encoded(self.publisher.publish(topic, events, terms).await?.encode())
            }
            Call::ReadUser { user } => {
                let place = core.layout().place(user.hash());
                core.operate(Some(place), |_| core.store.admit(place)).await?;
                let read =
                    move |store: &Store, now_ms| store.keys_of(&user, now_ms, MAX_USER_REPLY_BYTES);
                // The caller sends this refusal again.
                let keys = core.aside(read).await?.map_err(|_| core.not_serving())?;
                core.check_lease()?;
                core.pass(since).await?;
                encoded(keys.encode())
            }
            Call::Import { keys } => {
                self.import(&keys, &ErasureWatch::default()).await?;
                once_queued().await
            }
            Call::Results { keys, erasures_seen } => {
                let (erased, _tickets) = self.flows.watch_erasures(erasures_seen).await?;
                self.import(&keys, &erased).await?;
                once_queued().await
            }
            Call::FlushSlots { slots } => {
                core.flush_slots(&slots).await?;
                once_queued().await
            }
            Call::CancelFlush => {
                self.sockets.cancel_delayed_flush();
                Ok(empty_response(StatusCode::NO_CONTENT))
            }
            Call::FlushShared => {
                core.flush_shared().await?;
                once_queued().await
            }
            Call::Tasks(call) => Ok(json_response(&self.flows.answer_on_tasks(call).await?)),
            Call::Workers(call) => Ok(json_response(&self.flows.answer_on_workers(call).await?)),
            Call::Vitals { is_for_people } => {
                Ok(json_response(&self.flows.vitals(is_for_people).await?))
            }
            Call::Sift(request) => encoded(self.flows.sift(&request).await?),
            Call::Pull(request) => encoded(self.flows.pull(request).await?),
            Call::Ping => Ok(empty_response(StatusCode::NO_CONTENT)),
            Call::Ready => match core.obstacle() {
                Some(obstacle) => Err(Failure::unavailable(obstacle)),
                None => Ok(empty_response(StatusCode::NO_CONTENT)),
            },
            Call::Bidder(call) => {
                Ok(response("application/json", self.bidding.answer(call).await?))
            }
            Call::Explain(question) => {
                Ok(response("application/json", self.explain(question).await?))
            }
            Call::Erase { user } => {
                self.publisher.erase(user).await?;
                once_queued().await
            }
            Call::Sync { since: earlier } => {
                core.sync_everything(earlier.map_or(since, Since::of_losses)).await?;
                Ok(empty_response(StatusCode::NO_CONTENT))
            }
        }
    }

    /// Setting a key twice is harmless, so a batch cut short by a move may be sent again whole.
    async fn import(&self, keys: &[KeyValue], erased: &ErasureWatch) -> Result<(), Failure> {
        let core = &self.core;
        for (index, pair) in keys.iter().enumerate() {
            let user = core.layout().user_of_key(&pair.key);
            let put = |now_ms| {
                let erased = erased.lock();
                match user.is_some_and(|user| erased.contains(&user)) {
                    true => Ok(()),
                    false => core.store.put(pair, now_ms),
                }
            };
            let put = core.operate(user.map(|user| core.layout().place(user)), put).await;
            core.note_write();
            put.map_err(|failure| if index > 0 { failure.after_an_effect() } else { failure })?;
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}

fn is_users_traffic(call: &Call) -> bool {
    matches!(call, Call::Forward { .. } | Call::Sync { .. } | Call::Publish { is_capped: true, .. })
}

fn fitting(events: Vec<(Slot, Packed)>, schema: &Schema) -> Result<Vec<(Slot, Packed)>, Failure> {
    for event in events.iter().flat_map(|(_, packed)| packed.iter()) {
        let event = event.decode().map_err(Failure::bad_request)?;
        schema.check(&event.json).map_err(Failure::bad_request)?;
    }
    Ok(events)
}
