//! A plugin's own requests to the app.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use hyper::Request;
use roost_failure::Failure;
use roost_http::{Body, HttpResult};
use roost_model::Place;

use crate::NodeHandle;

#[async_trait]
pub trait AppCaller: Send + Sync {
    async fn call(self: Arc<Self>, place: Place, request: Request<Body>) -> HttpResult;
}

impl NodeHandle {
    /// The node calls it once, before it has any slot.
    pub fn set_app(&self, app: Weak<dyn AppCaller>) {
        let _ = self.app.set(app);
    }

    /// Sends a request for the user at `place`, whose response passes the gate as a visitor's does.
    /// Run it to its end, as it guards the app's writes.
    pub async fn call_app(&self, place: Place, request: Request<Body>) -> HttpResult {
        let app = self.app.get().and_then(Weak::upgrade);
        app.ok_or_else(|| Failure::unavailable("the node has no app"))?.call(place, request).await
    }
}
