//! How a node's core calls other nodes.

use futures_util::future::BoxFuture;
use roost_failure::Failure;
use roost_model::copies::{Notices, Poll};
use roost_model::wire::MoveStep;
use roost_model::{Claim, Entry, Session};

type Answer<'a, T> = BoxFuture<'a, Result<T, Failure>>;

/// Each call ends in bounded time, and arrives at most once.
pub trait Peers: Send + Sync {
    fn ask_giver(&self, giver: Session, claim: Claim, step: MoveStep) -> Answer<'_, Vec<Entry>>;

    fn poll(&self, poll: Poll) -> Answer<'_, Notices>;
}

/// Stands in where a node has no way to call others. Its slots come cold, and it holds no copies.
pub struct NoPeers;

impl Peers for NoPeers {
    fn ask_giver(&self, _: Session, _: Claim, _: MoveStep) -> Answer<'_, Vec<Entry>> {
        refusal()
    }

    fn poll(&self, _: Poll) -> Answer<'_, Notices> {
        refusal()
    }
}

fn refusal<T: Send + 'static>() -> Answer<'static, T> {
    Box::pin(std::future::ready(Err(Failure::unavailable("this node calls no others"))))
}
