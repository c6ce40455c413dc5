//! Decides when to give up on a node that has not answered.

use std::pin::pin;
use std::time::Duration;

use roost_http::Payload;
use roost_model::Session;
use tokio::time::{Instant, timeout};

use crate::routing::Routes;

/// How often a request in flight checks its deadline.
pub(crate) const CHECK_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Deadline<'a> {
    pub routes: &'a Routes,
    pub node: Session,
    pub payload: &'a Payload,
    /// When the request set out, or was last seen to be uploading.
    pub since: Instant,
    pub allowed: Duration,
}

impl Deadline<'_> {
    /// It passes early if the node leaves the cluster.
    pub fn has_passed(&mut self) -> bool {
        if self.payload.is_flowing() {
            self.since = Instant::now();
        }
        self.since.elapsed() >= self.allowed || self.routes.current.load().peer(self.node).is_none()
    }

    /// Returns `None` if the deadline passes first.
    pub async fn within<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            match timeout(CHECK_EVERY, &mut work).await {
                Ok(done) => return Some(done),
                Err(_) if self.has_passed() => return None,
                Err(_) => {}
            }
        }
    }
}
