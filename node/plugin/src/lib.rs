//! The interface through which streams and bidding plug into a node.
//!
//! The node calls a [`Plugin`] for its routes and calls. A plugin sees the node only through a
//! [`NodeHandle`]: slots gained and lost, keys, events, and the app.

mod app;
mod events;
mod handle;
mod keys;
mod request_limit;
mod state;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use hyper::http::request::Parts;
pub use roost_core::{Since, Ticket};
use roost_failure::Failure;
use roost_http::HttpResult;
use roost_metrics::Exposition;
pub use roost_store::{Blocked, Writer};

pub use crate::app::AppCaller;
pub use crate::events::{
    AppendQueue, AppendSender, Appender, Profile, PublishOptions, Subscriber, Subscription, Turn,
    Validator, hand_over,
};
pub use crate::handle::NodeHandle;
pub use crate::keys::Skipped;
pub use crate::request_limit::{RequestLimit, RequestPermit};
pub use crate::state::{Expiring, StoredKeys};

#[async_trait]
pub trait Plugin: Send + Sync {
    /// The `Rpc::SERVICE` of the calls that it answers.
    fn service(&self) -> &'static str;

    async fn call(self: Arc<Self>, encoded: Bytes) -> HttpResult;

    /// Says whether requests for this path are its own, and not the app's.
    fn serves(&self, _path: &str) -> bool {
        false
    }

    async fn serve(self: Arc<Self>, _head: Parts, _body: Bytes) -> HttpResult {
        Err(Failure::not_found("no such route"))
    }

    fn measure(&self, metrics: &mut Exposition);

    /// What keeps the node from being ready, if anything does.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// Ends the work that needs the slots' owners. The node still serves meanwhile.
    async fn drain(&self) {}

    /// The node calls it once its slots are closed.
    async fn stop(self: Arc<Self>) {}
}
