//! Calls to nodes whose replies are JSON.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use roost_client::{CallTimeouts, Target};
use roost_failure::{Backoff, Failure};
use roost_model::Member;
use roost_model::wire::{Call, Rpc};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::Console;

/// These are short, so that a dead node does not hold up a listing.
pub(crate) const REPORT_TIMEOUTS: CallTimeouts =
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

/// What the nodes said when all were asked at once.
pub(crate) struct Replies<T> {
    /// Each reply comes with its node's name.
    pub answers: Vec<(String, T)>,
    pub unreachable: Vec<String>,
}

impl<T> FromIterator<(String, Option<T>)> for Replies<T> {
    fn from_iter<I: IntoIterator<Item = (String, Option<T>)>>(replies: I) -> Self {
        let (mut answers, mut unreachable) = (Vec::new(), Vec::new());
        for (node, reply) in replies {
            match reply {
                Some(reply) => answers.push((node, reply)),
                None => unreachable.push(node),
            }
        }
        Self { answers, unreachable }
    }
}

impl<T> Replies<T> {
    pub fn sorted_by_node(mut self) -> Self {
        self.answers.sort_by(|left, right| left.0.cmp(&right.0));
        self.unreachable.sort();
        self
    }
}

impl Console {
    /// Asks for what every node can do.
    pub(crate) async fn ask_any<T: DeserializeOwned>(&self, call: &impl Rpc) -> Result<T, Failure> {
        self.cluster.ask(Target::ANY, call, self.timeouts()).await
    }

    /// Asks the node that answers a ping first. `None` if no node does.
    pub(crate) async fn ask_first<T: DeserializeOwned>(
        &self,
        call: &impl Rpc,
    ) -> Result<Option<T>, Failure> {
        let table = self.cluster.table();
        let pings = table.members.iter().map(|member| async {
            let node = Target::Node(member.session);
            self.cluster.call(node, &Call::Ping, REPORT_TIMEOUTS).await.map(|_| node)
        });
        let mut pings = FuturesUnordered::from_iter(pings);
        while let Some(ping) = pings.next().await {
            if let Ok(node) = ping {
                return self.cluster.ask(node, call, self.timeouts()).await.map(Some);
            }
        }
        Ok(None)
    }

    pub(crate) async fn ask_all<T: DeserializeOwned>(
        &self,
        call: &impl Rpc,
        timeouts: CallTimeouts,
    ) -> Replies<T> {
        let table = self.cluster.table();
        let replies = table.members.iter().map(|Member { name, session, .. }| async {
            (name.clone(), self.cluster.ask(Target::Node(*session), call, timeouts).await.ok())
        });
        join_all(replies).await.into_iter().collect()
    }
}
