//! Calls to nodes whose replies are JSON.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use hyper::StatusCode;
use roost_model::Slot;
use roost_model::wire::Call;
use roost_net::{Failure, Patience, Target};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::Console;

/// Short, so that a dead node does not hold up a listing.
pub(crate) const REPORT_PATIENCE: Patience =
    Patience { hold: Duration::from_millis(500), reply: Duration::from_secs(3) };

const MAX_WAIT: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// The first result that `is_done`, or the last before time ran out.
pub(crate) async fn poll_until<T, F: Future<Output = T>>(
    ask: impl Fn() -> F,
    is_done: impl Fn(&T) -> bool,
) -> T {
    let (give_up_at, mut pause) = (Instant::now() + MAX_WAIT, FIRST_PAUSE);
    loop {
        let result = ask().await;
        if is_done(&result) || Instant::now() >= give_up_at {
            return result;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

impl Console {
    /// For what every node can do.
    pub(crate) async fn ask_any<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Failure> {
        self.ask(Target::Slot(Slot(0)), call, self.patience()).await
    }

    /// Asks the node that answers a ping first. `None` if no node does.
    pub(crate) async fn ask_first<T: DeserializeOwned>(
        &self,
        call: &Call,
    ) -> Result<Option<T>, Failure> {
        let table = self.courier.table();
        let pings = table.members.iter().map(|member| async {
            let ping =
                self.courier.call(Target::Node(member.session), &Call::Ping, REPORT_PATIENCE);
            ping.await.map(|_| member.session)
        });
        let mut pings = FuturesUnordered::from_iter(pings);
        while let Some(ping) = pings.next().await {
            if let Ok(session) = ping {
                return self.ask(Target::Node(session), call, self.patience()).await.map(Some);
            }
        }
        Ok(None)
    }

    /// Each node's name, and its reply if it gave one.
    pub(crate) async fn ask_all<T: DeserializeOwned>(
        &self,
        call: &Call,
        patience: Patience,
    ) -> Vec<(String, Option<T>)> {
        let table = self.courier.table();
        let replies = table.members.iter().map(|member| async {
            (member.name.clone(), self.ask(Target::Node(member.session), call, patience).await.ok())
        });
        join_all(replies).await
    }

    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        target: Target,
        call: &Call,
        patience: Patience,
    ) -> Result<T, Failure> {
        let reply = self.courier.call(target, call, patience).await?;
        serde_json::from_slice(reply.body()).map_err(|error| {
            Failure::unknown(
                StatusCode::BAD_GATEWAY,
                format!("cannot read a node's reply: {error}"),
            )
        })
    }
}
