//! What the console and other nodes ask of this one.

use std::sync::Arc;

use hyper::{Request, StatusCode};
use roost_client::headers;
use roost_core::Since;
use roost_failure::Failure;
use roost_http::{Body, HttpResult, empty_response, response};
use roost_model::Stored;
use roost_model::wire::{Call, Changes, Rpc};
use roost_plugin::{PublishOptions, Skipped};
use roost_store::Store;

use super::Front;

const MAX_USER_REPLY_BYTES: usize = 8 << 20;

impl Front {
    pub(super) async fn answer_call(self: &Arc<Self>, request: Request<Body>) -> HttpResult {
        let (head, body) = request.into_parts();
        let (service, body) = (&head.headers[headers::CALL], self.read_body(body).await?);
        if service == Call::SERVICE {
            return self.answer_own(Call::decode(&body).map_err(Failure::bad_request)?).await;
        }
        let plugin = self.plugins.iter().find(|plugin| service == plugin.service());
        let plugin = plugin.ok_or_else(|| Failure::bad_request("the node has no such service"))?;
        let _permit = self.own_calls.acquire()?;
        plugin.clone().call(body).await
    }

    async fn answer_own(&self, call: Call) -> HttpResult {
        let limit = if is_users_traffic(&call) { &self.handle.requests } else { &self.own_calls };
        let (_permit, core, since) = (limit.acquire()?, &self.core, self.core.since());
        let encoded = |reply: Vec<u8>| Ok(response("application/octet-stream", reply));
        match call {
            Call::Forward { commands, room, holder } => {
                let counters = self.sockets.counters();
                let forwarded =
                    core.run_forwarded(&commands, room as usize, holder, counters).await?;
                return encoded(forwarded.encode());
            }
            Call::Publish { topic, events, is_capped } => {
                let options =
                    PublishOptions { is_from_outside: is_capped, ..PublishOptions::default() };
                return encoded(self.handle.publish(topic, events, options).await?.encode());
            }
            Call::ReadUser { user } => {
                self.handle.load_user(core.layout().place(user.hash())).await?;
                let read = move |store: &Store, now_ms| {
                    let keys = store.keys_of(&user, now_ms, MAX_USER_REPLY_BYTES);
                    keys.map(|keys| (keys, store.dependency_on_user(&user)))
                };
                // The caller sends this refusal again.
                let (keys, dependency) =
                    core.offload(read).await?.map_err(|_| core.not_serving())?;
                core.check_lease()?;
                core.pass(since, dependency.as_slice()).await?;
                return encoded(keys.encode());
            }
            Call::ReadFeatures { users, names } => {
                return encoded(self.read_features(users, names).await?.encode());
            }
            Call::Move { claim, step } => {
                return encoded(Changes::new(&core.answer_taker(claim, step).await?).encode());
            }
            Call::Poll(poll) => return encoded(core.answer_holder(poll).await?.encode()),
            Call::Import { keys } => self.handle.import(&keys, &Skipped::default()).await?,
            Call::FlushSlots { slots, is_cache_only } => {
                core.flush_slots(&slots, is_cache_only).await?;
                let stored = slots.iter().filter(|_| !is_cache_only);
                core.sync(since, &stored.map(|&it| core.shard_of_slot(it)).collect()).await?;
            }
            Call::FlushReplicated => {
                core.flush_replicated().await?;
                core.sync(since, &[core.shard_of(None)].into()).await?;
            }
            Call::Sync { since: earlier } => {
                let since = earlier.map_or(since, |losses| Since { losses });
                core.confirm(since, &core.all_writes()).await?
            }
            Call::LogIn { user, at_ms, former } => self.log_in(&user, at_ms, former).await?,
            Call::CheckUnsigned { user } => {
                core.check_lease()?;
                self.check_unsigned(&user, core.layout().place(user.hash())).await?
            }
            Call::CancelFlush => self.sockets.cancel_delayed_flush(),
            Call::Ready => roost_metrics::Monitored::obstacle(self)
                .map_or(Ok(()), |it| Err(Failure::unavailable(it)))?,
            Call::Ping => {}
        }
        Ok(empty_response(StatusCode::NO_CONTENT))
    }
}

fn is_users_traffic(call: &Call) -> bool {
    matches!(
        call,
        Call::Forward { .. }
            | Call::Sync { .. }
            | Call::Publish { is_capped: true, .. }
            | Call::ReadFeatures { .. }
            | Call::LogIn { .. }
            | Call::CheckUnsigned { .. }
    )
}
