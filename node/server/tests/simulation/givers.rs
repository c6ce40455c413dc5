//! A taker's calls to its givers, which are delayed and lost as those to the backend are.

use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use roost_core::Givers;
use roost_failure::Failure;
use roost_model::wire::MoveStep;
use roost_model::{Claim, Entry, Session};

use crate::network::call;
use crate::node::unknown;
use crate::process::Process;

pub struct SimulatedGivers(pub Arc<Process>);

impl Givers for SimulatedGivers {
    fn ask(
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
        let asking = call(&self.0, name, move |world| async move {
            let nodes = Vec::from_iter(world.nodes.lock().iter().filter_map(Weak::upgrade));
            let Some(node) = nodes.into_iter().find(|node| node.core.session() == giver) else {
                return Ok(Err(Failure::misdirected("connection refused")));
            };
            let core = node.core.clone();
            let answer = node.process.spawn(async move { core.answer_taker(claim, step).await });
            Ok(answer.await.unwrap_or_else(|_| Err(unknown("the connection broke"))))
        });
        Box::pin(async { asking.await? })
    }
}
