//! The routes and calls that a node hands to the bidder.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use hyper::http::request::Parts;
use roost_bidder::book::BidderCall;
use roost_failure::Failure;
use roost_http::{HttpResult, response};
use roost_metrics::Exposition;
use roost_model::Stored;
use roost_model::wire::Rpc;
use roost_openrtb::{BID_PATH, NoticeKind};
use roost_plugin::Plugin;
use serde_json::{Value, json};

use crate::Bidding;

#[async_trait]
impl Plugin for Bidding {
    fn service(&self) -> &'static str {
        BidderCall::SERVICE
    }

    async fn call(self: Arc<Self>, encoded: Bytes) -> HttpResult {
        let call = BidderCall::decode(&encoded).map_err(Failure::bad_request)?;
        let reply = match call {
            // These may load a user or a key, which the node's own threads do.
            BidderCall::Explain(_) | BidderCall::ReadKeys { .. } => self.answer(call).await?,
            _ => self.runtime.clone().spawn(self.answer(call)).await??,
        };
        Ok(response("application/json", reply))
    }

    fn serves(&self, path: &str) -> bool {
        path == BID_PATH
            || NoticeKind::from_path(path).is_some()
            || self.node.settings().bidder.app_path.as_deref() == Some(path)
    }

    async fn serve(self: Arc<Self>, head: Parts, body: Bytes) -> HttpResult {
        if head.uri.path() == BID_PATH {
            return self.bid(head, body).await;
        }
        // Only the bidder may ask the app for prices.
        let kind = NoticeKind::from_path(head.uri.path())
            .ok_or_else(|| Failure::not_found("no such route"))?;
        let _permit = self.node.requests.acquire()?;
        Box::pin(self.notice(kind, head.uri.query().unwrap_or_default())).await
    }

    fn measure(&self, metrics: &mut Exposition) {
        let node = ("node", self.node.name());
        for (reason, count) in self.no_bids.counts() {
            let help = "Requests that no campaign bid on.";
            metrics.counter("roost_no_bids_total", help, &[node, ("reason", reason)], count);
        }
        self.outcomes.measure(self.node.name(), metrics);
        for (outcome, count) in self.app.counts.counts() {
            let help = "Requests that the app was to price.";
            metrics.counter("roost_app_prices_total", help, &[node, ("outcome", outcome)], count);
        }
        for (outcome, count) in self.log.counts.counts() {
            let help = "Events for the topic auctions.";
            metrics.counter("roost_auction_log_total", help, &[node, ("outcome", outcome)], count);
        }
        for (kind, count) in self.notices.counts() {
            let labels = [node, ("kind", kind)];
            metrics.counter("roost_notices_total", "Notices received.", &labels, count);
        }
    }

    async fn drain(&self) {
        self.log.drain().await;
    }

    /// Gives back the allowances that are left.
    async fn stop(self: Arc<Self>) {
        self.bidder.allowances().close();
        let _ = self.runtime.clone().spawn(async move { self.renew_all().await }).await;
    }
}

impl Bidding {
    async fn answer(self: Arc<Self>, call: BidderCall) -> Result<String, Failure> {
        let reply = match call {
            BidderCall::IsPausedInText { campaign } => {
                json!(self.is_paused_in_text(&campaign).await?)
            }
            BidderCall::Refresh => json!(self.catch_up().await?),
            BidderCall::WarnOfLoss { features } => {
                json!(self.bidder.campaigns().warn_of_loss(&features))
            }
            BidderCall::List => self.list().await,
            BidderCall::Count => json!({
                "no_bids": self.no_bids,
                "notices": self.notices,
                "app": self.app.counts,
                "log": self.log.counts,
            }),
            BidderCall::ListModelCalls => {
                self.catch_up().await?;
                json!(self.bidder.campaigns().model_calls())
            }
            BidderCall::ListLocalDays => {
                json!(self.bidder.campaigns().local_days(self.now().wall_ms))
            }
            BidderCall::ReadKeys { keys } => json!(self.read_keys(&keys).await?),
            BidderCall::Explain(question) => return self.explain(question).await,
            BidderCall::Settle { path, query } => {
                let kind = NoticeKind::from_path(&path);
                let kind = kind.ok_or_else(|| Failure::bad_request("that is no notice"))?;
                let notice = self.bidder.notice(kind, &query, self.now().wall_ms);
                self.bidder.settle(&notice.map_err(Failure::bad_request)?);
                Value::Null
            }
        };
        Ok(reply.to_string())
    }
}
