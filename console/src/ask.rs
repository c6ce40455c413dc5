//! Calls to nodes whose replies are JSON.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use roost_client::{CallTimeouts, Target};
use roost_failure::{Backoff, Failure};
use roost_model::wire::{Call, Rpc};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::Console;

/// Short, so that a dead node does not hold up a listing.
pub(crate) const REPORT_PATIENCE: CallTimeouts =
    CallTimeouts { hold: Duration::from_millis(500), reply: Duration::from_secs(3) };

const MAX_WAIT: Duration = Duration::from_secs(20);
const POLL: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(200));

/// The first result that `is_done`, or the last before time ran out.
pub(crate) async fn poll_until<T, F: Future<Output = T>>(
    ask: impl Fn() -> F,
    is_done: impl Fn(&T) -> bool,
) -> T {
    let (give_up_at, mut backoff) = (Instant::now() + MAX_WAIT, POLL);
    loop {
        let result = ask().await;
        if is_done(&result) || Instant::now() >= give_up_at {
            return result;
        }
        tokio::time::sleep(backoff.next_pause()).await;
    }
}

impl Console {
    /// Asks for what every node can do.
    pub(crate) async fn ask_any<T: DeserializeOwned>(&self, call: &impl Rpc) -> Result<T, Failure> {
        self.cluster.ask(Target::ANY, call, self.patience()).await
    }

    /// Asks the node that answers a ping first. `None` if no node does.
    pub(crate) async fn ask_first<T: DeserializeOwned>(
        &self,
        call: &impl Rpc,
    ) -> Result<Option<T>, Failure> {
        let table = self.cluster.table();
        let pings = table.members.iter().map(|member| async {
            let ping =
                self.cluster.call(Target::Node(member.session), &Call::Ping, REPORT_PATIENCE);
            ping.await.map(|_| member.session)
        });
        let mut pings = FuturesUnordered::from_iter(pings);
        while let Some(ping) = pings.next().await {
            if let Ok(session) = ping {
                return self
                    .cluster
                    .ask(Target::Node(session), call, self.patience())
                    .await
                    .map(Some);
            }
        }
        Ok(None)
    }

    /// Each node's name, and its reply if it gave one.
    pub(crate) async fn ask_all<T: DeserializeOwned>(
        &self,
        call: &impl Rpc,
        patience: CallTimeouts,
    ) -> Vec<(String, Option<T>)> {
        let table = self.cluster.table();
        let replies = table.members.iter().map(|member| async {
            (
                member.name.clone(),
                self.cluster.ask(Target::Node(member.session), call, patience).await.ok(),
            )
        });
        join_all(replies).await
    }
}
