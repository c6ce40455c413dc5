//! The bidder as a plugin of a node. Bids and notices run on the serving threads. Campaigns,
//! models, allowances, spend, the auction log and other nodes' keys have a thread of their own.

mod app;
mod auction_log;
mod bids;
mod campaigns;
mod caps;
mod features;
mod file;
mod keys;
mod models;
mod notices;
mod outcomes;
mod plugin;
mod spend;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures_util::future::BoxFuture;
use roost_backend::{Backend, Document};
use roost_bidder::book::{Book, StoredModels};
use roost_bidder::{Bidder, BidderOptions, Now, Reason};
use roost_client::ClusterClient;
use roost_http::spawn_runtime;
use roost_metrics::Counters;
use roost_plugin::NodeHandle;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc};

use self::app::AppPricing;
use self::auction_log::AuctionLog;
use self::campaigns::Sources;
pub use self::file::{CampaignFile, FileError};
use self::keys::RemoteKeys;
use self::outcomes::Outcomes;
use self::spend::{MAX_WAITING_BOOKINGS, WaitingBooking};

pub struct Bidding {
    bidder: Bidder,
    no_bids: Counters,
    notices: Counters,
    outcomes: Outcomes,
    app: AppPricing,
    log: AuctionLog,
    remote_keys: RemoteKeys,
    node: Arc<NodeHandle>,
    cluster: Arc<ClusterClient>,
    /// The wall clock at the start, less the time that had elapsed by then.
    steady_origin_ms: u64,
    /// These have lanes of their own, so that a large book of campaigns delays no renewal.
    book: Document<Book>,
    models: Document<StoredModels>,
    /// What the bidder's models were parsed from.
    parsed_models: Mutex<Arc<StoredModels>>,
    ledger_backend: Arc<dyn Backend>,
    runtime: Handle,
    /// One refresh at a time, so that an older book never replaces a newer.
    sources: Mutex<Sources>,
    parsing: Mutex<()>,
    renewing: Mutex<()>,
    bookings: mpsc::Sender<WaitingBooking>,
    /// Some wins or bills are not in the ledger, as it has failed to take them.
    owes_bookings: AtomicBool,
}

impl Bidding {
    pub fn new(
        node: &Arc<NodeHandle>,
        cluster: Arc<ClusterClient>,
        file: CampaignFile,
    ) -> io::Result<Arc<Self>> {
        let settings = node.settings();
        if settings.bidder.app_path.is_some() && settings.app.is_empty() {
            return Err(io::Error::other(
                "`bidder.app_path` is set, but this node has no app: add --app",
            ));
        }
        let bidder = Bidder::new(BidderOptions {
            node: node.name().to_owned(),
            secret: node.backend().cluster().secret.clone(),
            notice_lifetime: settings.bidder.notice_lifetime,
            flight_time: settings.bidder.flight_time,
            allowance_life: settings.cluster.lease,
        });
        // Routers count the bids that run out of time.
        let choices = Reason::ALL.iter().filter(|reason| **reason != Reason::Deadline);
        let (bookings, waiting) = mpsc::channel(MAX_WAITING_BOOKINGS);
        let ((log, logged), (remote_keys, wanted_keys)) = (AuctionLog::new(), RemoteKeys::new());
        let bidding = Arc::new(Self {
            bidder,
            no_bids: Counters::new(choices.map(|reason| reason.name())),
            notices: Counters::new(["win", "loss", "bill", "click", "forged", "expired"]),
            outcomes: Outcomes::default(),
            app: AppPricing::default(),
            log,
            remote_keys,
            node: node.clone(),
            cluster,
            steady_origin_ms: node.clock().wall_ms().saturating_sub(elapsed_ms(node)),
            book: Document::new(node.backend().lane(), node.clock().clone()),
            models: Document::new(node.backend().lane(), node.clock().clone()),
            parsed_models: Mutex::default(),
            ledger_backend: node.backend().lane(),
            runtime: spawn_runtime("bidding")?,
            sources: Mutex::new(Sources::new(file)),
            parsing: Mutex::default(),
            renewing: Mutex::default(),
            bookings,
            owes_bookings: AtomicBool::new(false),
        });
        bidding.runtime.spawn(bidding.clone().keep_booking(waiting));
        bidding.runtime.spawn(bidding.clone().keep_logging(logged));
        bidding.runtime.spawn(bidding.clone().keep_fetching_keys(wanted_keys));
        Ok(bidding)
    }

    /// The campaigns are checked against these: all features, and those that have no keys.
    pub fn set_features(&self, known: Vec<String>, unkeyed: Vec<String>) {
        self.bidder.set_known_features(known);
        self.bidder.set_unkeyed_features(unkeyed);
    }

    fn now(&self) -> Now {
        let steady_ms = self.steady_origin_ms + elapsed_ms(&self.node);
        Now { wall_ms: self.node.clock().wall_ms(), steady_ms }
    }

    /// Returns once it knows the cluster's models and campaigns, so that a paused one never bids.
    pub fn start(self: &Arc<Self>) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            let bidding = self.clone();
            let started = self.runtime.spawn(async move {
                bidding.clone().follow_models().await;
                bidding.clone().follow_campaigns().await?;
                bidding.renew_all().await;
                tokio::spawn(bidding.keep_renewing());
                Ok(())
            });
            started.await?
        })
    }
}

fn elapsed_ms(node: &NodeHandle) -> u64 {
    node.clock().elapsed().as_millis() as u64
}
