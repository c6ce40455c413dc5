//! Withdraws the bids in an answer that no exchange will see, so that they hold nothing.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::{Request, Response, StatusCode};
use roost_http::{Body, HttpResult, read_body};
use roost_model::Slot;
use roost_openrtb::withdrawals;
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::Router;

/// How long an answer that has missed its deadline still counts toward its node's backlog.
pub(crate) const AWAIT_OVERDUE: Duration = Duration::from_secs(1);
/// Requests that are awaited even longer, as their node has stalled, may take this much in all.
pub(crate) const MAX_STALLED_BYTES: usize = 32 << 20;
/// About what such a wait takes beside the request.
const WAIT_BYTES: usize = 4096;
const MAX_ANSWER_BYTES: usize = 32 << 20;

pub(crate) type Answer = Pin<Box<dyn Future<Output = HttpResult> + Send>>;

/// A bid request that is with its node. If this is dropped before the answer is taken, as it is
/// at the deadline and when the exchange hangs up, the answer's bids are withdrawn.
pub(crate) struct Awaited<'a> {
    pub router: &'a Arc<Router>,
    pub slot: Slot,
    pub request_bytes: usize,
    pub answer: Option<Answer>,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        let Some(mut answer) = self.answer.take() else { return };
        let Ok(runtime) = Handle::try_current() else { return };
        let (router, bytes) = (self.router.clone(), self.request_bytes + WAIT_BYTES);
        let node = router.owner_of(self.slot);
        node.inspect(|node| router.backlogs.add(*node));
        runtime.spawn(async move {
            let soon = timeout(AWAIT_OVERDUE, &mut answer).await;
            node.inspect(|node| router.backlogs.remove(*node));
            let answered = match soon {
                Ok(answered) => answered,
                Err(_) => {
                    let bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
                    let Ok(_room) = router.stalled.try_acquire_many(bytes) else { return };
                    answer.await
                }
            };
            if let Ok(response) = answered {
                router.withdraw(response).await;
            }
        });
    }
}

impl Router {
    /// A bid whose loss notice fails keeps its holds for its flight time, which is safe.
    async fn withdraw(&self, response: Response<Body>) {
        if response.status() != StatusCode::OK {
            return;
        }
        let json = read_body(response.into_body(), MAX_ANSWER_BYTES).await.unwrap_or_default();
        for target in withdrawals(&json) {
            if let Ok(request) = Request::get(target).body(()) {
                let _ = self.pass_notice(&request.into_parts().0).await;
            }
        }
    }
}
