//! Carries the core's calls to other nodes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use roost_client::{CallTimeouts, ClusterClient, Target};
use roost_core::Peers;
use roost_failure::{Failure, Kind};
use roost_http::ServingThreads;
use roost_model::copies::{Notices, Poll};
use roost_model::wire::{Call, Changes, MoveStep};
use roost_model::{Claim, DecodeError, Entry, Session, Stored};

pub(crate) struct ClusterPeers {
    pub cluster: Arc<ClusterClient>,
    pub threads: ServingThreads,
    pub timeouts: CallTimeouts,
}

impl Peers for ClusterPeers {
    fn ask_giver(
        &self,
        giver: Session,
        claim: Claim,
        step: MoveStep,
    ) -> BoxFuture<'_, Result<Vec<Entry>, Failure>> {
        let (cluster, timeouts) = (self.cluster.clone(), self.timeouts);
        // Bids wait for the last step, and the other threads share links that a busy one may drive.
        let asking = self.threads.first().spawn(async move {
            cluster.call(Target::Node(giver), &Call::Move { claim, step }, timeouts).await
        });
        Box::pin(async move {
            Changes::decode(asking.await??.body())
                .and_then(Changes::into_entries)
                .map_err(unreadable)
        })
    }

    fn poll(&self, poll: Poll) -> BoxFuture<'_, Result<Notices, Failure>> {
        Box::pin(async move {
            let timeouts = CallTimeouts { hold: Duration::ZERO, ..self.timeouts };
            let reply =
                self.cluster.call(Target::Node(poll.owner), &Call::Poll(poll), timeouts).await?;
            Notices::decode(reply.body()).map_err(unreadable)
        })
    }
}

fn unreadable(error: DecodeError) -> Failure {
    Failure::unknown(Kind::BadGateway, error.to_string())
}
