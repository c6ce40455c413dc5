//! Calls many nodes at once: each owner of some slots, or all of them.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use hyper::Response;
use roost_failure::{Failure, Outcome};
use roost_model::wire::{Call, KeyValue, Rpc};
use roost_model::{Session, Slot};
use tokio::time::{Instant, sleep};

use crate::{CallTimeouts, ClusterClient, Target};

const RETRY_AFTER: Duration = Duration::from_millis(10);

impl ClusterClient {
    /// Returns once the keys are in the queue. They must fit in one call.
    pub async fn import(
        &self,
        keys: Vec<(Slot, KeyValue)>,
        timeouts: CallTimeouts,
    ) -> Result<(), Failure> {
        let call = |keys: &[(Slot, KeyValue)]| Call::Import {
            keys: keys.iter().map(|(_, pair)| pair.clone()).collect(),
        };
        self.deliver(keys, timeouts, call).await
    }

    /// As [`scatter`](Self::scatter), for calls whose replies say nothing.
    pub async fn deliver<T, C: Rpc>(
        &self,
        items: Vec<(Slot, T)>,
        timeouts: CallTimeouts,
        call: impl Fn(&[(Slot, T)]) -> C,
    ) -> Result<(), Failure> {
        self.scatter(items, timeouts, call, |_, reply| reply.map(|_| Vec::new())).await
    }

    /// Fails unless all nodes that are still in the cluster afterwards have succeeded. Says whether
    /// there were any.
    pub async fn broadcast(
        &self,
        call: &impl Rpc,
        timeouts: CallTimeouts,
    ) -> Result<bool, Failure> {
        let table = self.table();
        let calls = table.members.iter().map(|member| async {
            match self.call(Target::Node(member.session), call, timeouts).await {
                Err(_) if self.table().member(member.session).is_none() => Ok(false),
                reply => reply.map(|_| true),
            }
        });
        join_all(calls).await.into_iter().try_fold(false, |any, took_it| Ok(any | took_it?))
    }

    /// `taken` gets a call's items and its reply, and returns those to send again. So are all the
    /// items of a node that no longer owns them. A slot's items keep their order.
    pub async fn scatter<T, C: Rpc>(
        &self,
        mut items: Vec<(Slot, T)>,
        timeouts: CallTimeouts,
        call: impl Fn(&[(Slot, T)]) -> C,
        mut taken: impl FnMut(Vec<(Slot, T)>, Result<Bytes, Failure>) -> Result<Vec<(Slot, T)>, Failure>,
    ) -> Result<(), Failure> {
        let give_up_at = Instant::now() + timeouts.hold;
        let mut had_an_effect = false;
        loop {
            let table = self.table();
            let mut by_owner: BTreeMap<Option<Session>, Vec<(Slot, T)>> = BTreeMap::new();
            for (slot, item) in std::mem::take(&mut items) {
                let owner = table.owner(slot).map(|member| member.session);
                by_owner.entry(owner).or_default().push((slot, item));
            }
            items = by_owner.remove(&None).unwrap_or_default();
            let calls = by_owner.iter().filter_map(|(owner, items)| {
                let (target, call) = (Target::Node((*owner)?), call(items));
                let timeouts = CallTimeouts { hold: Duration::ZERO, ..timeouts };
                Some(async move { self.call(target, &call, timeouts).await })
            });
            let replies = join_all(calls).await;
            let mut fatal = None;
            for (reply, sent) in replies.into_iter().zip(by_owner.into_values()) {
                if reply.as_ref().is_err_and(Failure::is_misdirected) {
                    items.extend(sent);
                    continue;
                }
                had_an_effect |= reply.as_ref().err().is_none_or(|f| f.outcome == Outcome::Unknown);
                match taken(sent, reply.map(Response::into_body)) {
                    Ok(again) => items.extend(again),
                    Err(failure) => fatal = Some(failure),
                }
            }
            let is_late = !items.is_empty() && Instant::now() >= give_up_at;
            let late = || is_late.then(|| Failure::unavailable("no node serves some of the users"));
            if let Some(failure) = fatal.or_else(late) {
                return Err(if had_an_effect { failure.after_an_effect() } else { failure });
            }
            if items.is_empty() {
                return Ok(());
            }
            self.routes.hurry.notify_one();
            sleep(RETRY_AFTER).await;
        }
    }
}
