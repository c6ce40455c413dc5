//! Calls between nodes, which are delayed and lost as those to the backend are.

use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use roost_core::{Core, Peers};
use roost_failure::Failure;
use roost_model::copies::{Notices, Poll};
use roost_model::wire::MoveStep;
use roost_model::{Claim, Entry, Session};

use crate::network::call_through;
use crate::node::unknown;
use crate::process::Process;

pub struct SimulatedPeers(pub Arc<Process>);

impl SimulatedPeers {
    /// Has the node of that `session` run `work`. A failure on the way has an unknown outcome.
    pub async fn call<T: Send + 'static, F>(
        &self,
        session: Session,
        name: &'static str,
        work: impl FnOnce(Arc<Core>) -> F + Send + 'static,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let nodes = Vec::from_iter(self.0.world.nodes.lock().iter().filter_map(Weak::upgrade));
        let callee = nodes.into_iter().find(|node| node.core.session() == session);
        let Some(node) = callee.filter(|node| !node.process.is_dead()) else {
            return Err(Failure::misdirected("connection refused"));
        };
        let process = node.process.clone();
        let is_blocked = || self.0.is_isolated() || process.is_isolated();
        let calling = call_through(&self.0, name, &is_blocked, move |_| async move {
            let answer = node.process.spawn(work(node.core.clone())).await;
            Ok(answer.unwrap_or_else(|_| Err(unknown("the connection broke"))))
        });
        calling.await.unwrap_or_else(|_| Err(unknown("the node did not answer")))
    }
}

impl Peers for SimulatedPeers {
    fn ask_giver(
        &self,
        giver: Session,
        claim: Claim,
        step: MoveStep,
    ) -> BoxFuture<'_, Result<Vec<Entry>, Failure>> {
        let name = match step {
            MoveStep::Prepare { .. } => "giver.prepare",
            MoveStep::Release => "giver.release",
            MoveStep::HandOver => "giver.hand_over",
        };
        Box::pin(self.call(
            giver,
            name,
            move |core| async move { core.answer_taker(claim, step).await },
        ))
    }

    fn poll(&self, poll: Poll) -> BoxFuture<'_, Result<Notices, Failure>> {
        Box::pin(
            self.call(
                poll.owner,
                "poll",
                move |core| async move { core.answer_holder(poll).await },
            ),
        )
    }
}
