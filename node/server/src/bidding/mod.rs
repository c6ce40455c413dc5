//! Ties the bidder to the backend, on a thread of its own: campaigns, allowances and spend.

mod campaigns;
mod file;
mod money;
mod outcomes;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use roost_backend::Backend;
use roost_bidder::{Bidder, BidderOptions, NoticeKind, Now, Reason, Tally};
use roost_model::campaigns::BidderCall;
use roost_net::{Courier, Failure, spawn_runtime};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc};

use self::campaigns::Sources;
pub use self::file::{CampaignFile, FileError};
use self::money::{MAX_WAITING_BOOKINGS, WaitingBooking};
use self::outcomes::Outcomes;
use crate::core::Core;

pub(crate) struct Bidding {
    pub bidder: Arc<Bidder>,
    pub no_bids: Tally,
    pub notices: Tally,
    pub outcomes: Outcomes,
    core: Arc<Core>,
    courier: Arc<Courier>,
    /// The wall clock at the start, less the time that had elapsed by then.
    steady_origin_ms: u64,
    /// Lanes of their own, so that a large book of campaigns delays no renewal.
    book_backend: Arc<dyn Backend>,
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
        core: &Arc<Core>,
        courier: Arc<Courier>,
        file: CampaignFile,
    ) -> io::Result<Arc<Self>> {
        let settings = &core.settings;
        let bidder = Bidder::new(BidderOptions {
            node: core.options.name.clone(),
            secret: core.backend.cluster().secret.clone(),
            notice_lifetime: settings.bidder.notice_lifetime,
            flight_time: settings.bidder.flight_time,
            allowance_life: settings.cluster.lease,
        });
        // Routers count the bids that run out of time.
        let choices = Reason::ALL.iter().filter(|reason| **reason != Reason::Deadline);
        let (bookings, waiting) = mpsc::channel(MAX_WAITING_BOOKINGS);
        let bidding = Arc::new(Self {
            bidder: bidder.into(),
            no_bids: Tally::new(choices.map(|reason| reason.name())),
            notices: Tally::new(["win", "loss", "bill", "click", "forged", "expired"]),
            outcomes: Outcomes::default(),
            core: core.clone(),
            courier,
            steady_origin_ms: core.clock.wall_ms().saturating_sub(elapsed_ms(core)),
            book_backend: core.backend.lane(),
            ledger_backend: core.backend.lane(),
            runtime: spawn_runtime("bidding")?,
            sources: Mutex::new(Sources::new(file)),
            parsing: Mutex::default(),
            renewing: Mutex::default(),
            bookings,
            owes_bookings: AtomicBool::new(false),
        });
        bidding.runtime.spawn(bidding.clone().keep_booking(waiting));
        Ok(bidding)
    }

    pub fn now(&self) -> Now {
        let steady_ms = self.steady_origin_ms + elapsed_ms(&self.core);
        Now { wall_ms: self.core.clock.wall_ms(), steady_ms }
    }

    /// Returns once it knows the cluster's campaigns, so that a paused one never bids.
    pub async fn start(self: &Arc<Self>) -> io::Result<()> {
        let bidding = self.clone();
        let started = self.runtime.spawn(async move {
            let following = bidding.clone().follow_campaigns().await?;
            bidding.renew_all().await;
            tokio::spawn(following);
            tokio::spawn(bidding.keep_renewing());
            Ok(())
        });
        started.await?
    }

    /// Gives back the allowances that are left.
    pub async fn stop(self: &Arc<Self>) {
        self.bidder.allowances().close();
        let bidding = self.clone();
        let _ = self.runtime.spawn(async move { bidding.renew_all().await }).await;
    }

    pub async fn answer(self: &Arc<Self>, call: BidderCall) -> Result<Vec<u8>, Failure> {
        let bidding = self.clone();
        let answered = self.runtime.spawn(async move {
            let reply = match call {
                BidderCall::IsPausedInText { campaign } => {
                    json!(bidding.is_paused_in_text(&campaign).await?)
                }
                BidderCall::Refresh => json!(bidding.catch_up().await?),
                BidderCall::List => bidding.list().await,
                BidderCall::Count => bidding.counts(),
                BidderCall::Settle { path, query } => {
                    let kind = NoticeKind::from_path(&path);
                    let kind = kind.ok_or_else(|| Failure::bad_request("that is no notice"))?;
                    let notice = bidding.bidder.notice(kind, &query, bidding.now().wall_ms);
                    bidding.bidder.settle(&notice.map_err(Failure::bad_request)?);
                    Value::Null
                }
            };
            Ok(reply.to_string().into_bytes())
        });
        answered.await.map_err(Failure::from)?
    }

    fn counts(&self) -> Value {
        json!({"no_bids": self.no_bids.to_json(), "notices": self.notices.to_json()})
    }
}

fn elapsed_ms(core: &Core) -> u64 {
    core.clock.elapsed().as_millis() as u64
}
