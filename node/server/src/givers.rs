//! Carries a taker's calls to the givers of its slots.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use roost_client::{CallTimeouts, ClusterClient, Target};
use roost_core::Givers;
use roost_failure::{Failure, Kind};
use roost_http::ServingThreads;
use roost_model::wire::{Call, Changes, MoveStep};
use roost_model::{Claim, Entry, Session, Stored};

pub(crate) struct ClusterGivers {
    pub cluster: Arc<ClusterClient>,
    pub threads: ServingThreads,
    pub timeouts: CallTimeouts,
}

impl Givers for ClusterGivers {
    fn ask(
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
            let changes = Changes::decode(asking.await??.body()).and_then(Changes::into_entries);
            changes.map_err(|error| Failure::unknown(Kind::BadGateway, error.to_string()))
        })
    }
}
