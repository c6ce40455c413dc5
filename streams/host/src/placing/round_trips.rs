//! How long a call to each other node takes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use roost_client::{CallTimeouts, Target};
use roost_model::Session;
use roost_model::wire::Call;

use crate::context::Context;

const MEASURE_EVERY: Duration = Duration::from_secs(2);
/// The shortest of so many counts, as the others include waits for a busy thread.
const KEPT: usize = 8;
/// The first call to a node also opens the connection.
const FIRST_CALLS: usize = 3;
const TIMEOUTS: CallTimeouts =
    CallTimeouts { hold: Duration::ZERO, reply: Duration::from_millis(250) };

#[derive(Default)]
pub(super) struct RoundTrips {
    /// Holds each node's latest round trips, in milliseconds.
    latest: Mutex<BTreeMap<Session, VecDeque<f64>>>,
    measured: Mutex<Option<Instant>>,
}

impl RoundTrips {
    /// It waits only to measure a node for the first time.
    pub async fn report(self: &Arc<Self>, context: &Arc<Context>) -> Vec<(Session, f64)> {
        let (table, own) = (context.cluster.table(), context.node.session());
        let others = table.members.iter().map(|it| it.session).filter(|it| *it != own);
        self.latest.lock().retain(|node, _| table.member(*node).is_some());
        let (known, new): (Vec<_>, Vec<_>) =
            others.partition(|it| self.latest.lock().contains_key(it));
        join_all(new.into_iter().map(|node| self.measure(context, node, FIRST_CALLS))).await;
        if self.is_due() {
            let (this, context) = (self.clone(), context.clone());
            tokio::spawn(async move {
                join_all(known.iter().map(|it| this.measure(&context, *it, 1))).await
            });
        }
        let shortest = |all: &VecDeque<f64>| all.iter().copied().reduce(f64::min);
        self.latest.lock().iter().filter_map(|(node, all)| Some((*node, shortest(all)?))).collect()
    }

    fn is_due(&self) -> bool {
        let mut measured = self.measured.lock();
        let is_due = measured.is_none_or(|at| at.elapsed() >= MEASURE_EVERY);
        if is_due {
            *measured = Some(Instant::now());
        }
        is_due
    }

    async fn measure(&self, context: &Context, node: Session, calls: usize) {
        self.latest.lock().entry(node).or_default();
        for _ in 0..calls {
            let started = Instant::now();
            if context.cluster.call(Target::Node(node), &Call::Ping, TIMEOUTS).await.is_err() {
                return;
            }
            let mut latest = self.latest.lock();
            let own = latest.entry(node).or_default();
            own.push_front(started.elapsed().as_secs_f64() * 1000.0);
            own.truncate(KEPT);
        }
    }
}
