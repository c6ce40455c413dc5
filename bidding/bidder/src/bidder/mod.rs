//! Answers bid requests.

mod notices;
mod placing;

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use arc_swap::ArcSwap;
use roost_jsflow::Value;
use roost_model::{Event, Secret, UserHash, UserId, random_u64};
use roost_openrtb::{BadRequest, Outline};

use crate::active::ActiveCampaigns;
use crate::auction::{Auction, AuctionContext};
use crate::caps::LazyHolds;
use crate::facts::Facts;
use crate::functions::Functions;
use crate::privacy::Visibility;
use crate::request::BidRequest;
use crate::{Allowances, Campaigns, HoldStore, Models, Now, Prices, Reason, Shortlist};

/// How often an auction is held while other requests and notices change its user's holds. After
/// that it is held without the campaigns that have a cap.
const TRIES_WITH_CAPS: usize = 4;

#[derive(Clone, Debug)]
pub struct BidderOptions {
    /// This node's name. Notice URLs carry it, to tell other nodes where a bid's money is reserved.
    pub node: String,
    pub secret: Secret,
    pub notice_lifetime: Duration,
    /// How long a bid counts against its budget and its cap while it awaits a notice.
    pub flight_time: Duration,
    /// How long allowances may be spent without a renewal.
    pub allowance_life: Duration,
}

/// Who a bid request is for. Without a user, the hash picks the slot that gets the bid's notices.
#[derive(Clone, Copy, Debug)]
pub enum Audience<'a> {
    User(&'a UserId),
    Anonymous(UserHash),
    /// The user has opted out, so formulas do not see the request's identifiers either.
    ContextOnly(UserHash),
}

impl<'a> Audience<'a> {
    fn user(self) -> Option<&'a UserId> {
        if let Self::User(user) = self { Some(user) } else { None }
    }
}

#[derive(Clone, Copy)]
pub struct BidInput<'a> {
    pub json: &'a [u8],
    /// Where a router has found the request's top-level fields.
    pub outline: Option<&'a [u8]>,
    pub audience: Audience<'a>,
    /// The exchange knows the user by this, and must not learn their id from a notice URL.
    pub alias: Option<&'a str>,
    /// Looks up a feature. An auction asks once for each name, and only for an [`Audience::User`].
    pub feature: &'a dyn Fn(&str) -> Option<Value>,
    /// Looks up a key that a formula names, in memory.
    pub key: &'a dyn Fn(&str) -> Option<Value>,
    /// Takes an event for each bid, if the request is in the auction log's sample.
    pub log: Option<&'a dyn Fn(Event)>,
    /// The store of the user's cap holds, which is also used only for an [`Audience::User`].
    pub holds: &'a dyn HoldStore,
    pub base_url: &'a str,
    pub now: Now,
    pub is_late: &'a dyn Fn() -> bool,
}

pub struct Bidder {
    options: BidderOptions,
    active: ArcSwap<ActiveCampaigns>,
    allowances: Allowances,
    models: ArcSwap<Models>,
    /// The features that are fetched for a formula that reads all of `$.features`.
    known_features: ArcSwap<Vec<String>>,
    /// The features that are one count for all campaigns, so that campaigns share a cap on them.
    unkeyed_features: ArcSwap<Vec<String>>,
    /// Starts each bid's id, to keep them apart across nodes and restarts.
    instance: String,
    next_bid: AtomicU64,
}

impl Bidder {
    /// Creates a bidder without campaigns.
    pub fn new(options: BidderOptions) -> Self {
        let instance = random_u64();
        let allowances =
            Allowances::new(instance, millis(options.allowance_life), millis(options.flight_time));
        Self {
            active: ArcSwap::from_pointee(ActiveCampaigns::new(Arc::default(), &[], &allowances)),
            models: ArcSwap::default(),
            known_features: ArcSwap::default(),
            unkeyed_features: ArcSwap::default(),
            instance: format!("{instance:016x}"),
            next_bid: AtomicU64::new(random_u64()),
            options,
            allowances,
        }
    }

    /// Each request sees either all of the old campaigns or all of the new.
    pub fn set_campaigns(&self, campaigns: Arc<Campaigns>, paused: &[String]) {
        self.active.store(ActiveCampaigns::new(campaigns, paused, &self.allowances).into());
    }

    pub fn campaigns(&self) -> Arc<Campaigns> {
        self.active.load().campaigns.clone()
    }

    pub fn set_models(&self, models: Models) {
        self.models.store(models.into());
    }

    pub fn models(&self) -> Arc<Models> {
        self.models.load_full()
    }

    /// The main terms of the `campaigns` and the `advertisers`, as a JSON object.
    pub fn list(&self, now_ms: u64) -> serde_json::Value {
        self.active.load().list(now_ms)
    }

    pub fn set_known_features(&self, names: Vec<String>) {
        self.known_features.store(names.into());
    }

    pub fn set_unkeyed_features(&self, names: Vec<String>) {
        self.unkeyed_features.store(names.into());
    }

    pub fn known_features(&self) -> Arc<Vec<String>> {
        self.known_features.load_full()
    }

    pub fn allowances(&self) -> &Allowances {
        &self.allowances
    }

    /// The response's JSON, or why the campaign that came nearest made no bid.
    pub fn bid(&self, input: BidInput<'_>) -> Result<Result<Vec<u8>, Reason>, BadRequest> {
        self.bid_with(input, &self.active.load(), None)
    }

    /// The candidates for the app to price and the JSON that asks it to, or why there is none.
    pub fn shortlist(
        &self,
        input: BidInput<'_>,
        most_per_lot: usize,
    ) -> Result<Result<(Shortlist, Vec<u8>), Reason>, BadRequest> {
        let text = Outline::text_of(input.json);
        let request = BidRequest::read(Outline::read(&text, input.outline)?)?;
        let active = self.active.load_full();
        let stored = stored_holds(input, &active);
        let holds =
            stored.as_ref().map(|(_, json)| LazyHolds::new(json.as_deref(), input.now.wall_ms));
        Ok(self.with_auction(input, &active, &request, holds.as_ref(), |mut auction| {
            let candidates = auction.shortlist(most_per_lot, input.log.is_some())?;
            let restricted = auction.facts.restricted_request().map(|it| it.to_string());
            let (json, features) =
                (restricted.as_deref().unwrap_or(&text), auction.facts.all_features());
            Ok(Shortlist::new(
                active.clone(),
                candidates,
                &request,
                json,
                &features,
                input.now.wall_ms,
            ))
        }))
    }

    /// As [`bid`](Self::bid), for the request that the prices' shortlist was made from.
    pub fn bid_at(
        &self,
        input: BidInput<'_>,
        prices: &Prices,
    ) -> Result<Result<Vec<u8>, Reason>, BadRequest> {
        self.bid_with(input, &prices.shortlist.active, Some(prices))
    }

    fn bid_with(
        &self,
        input: BidInput<'_>,
        active: &ActiveCampaigns,
        prices: Option<&Prices>,
    ) -> Result<Result<Vec<u8>, Reason>, BadRequest> {
        let text = Outline::text_of(input.json);
        let request = BidRequest::read(Outline::read(&text, input.outline)?)?;
        let tries = (0..=TRIES_WITH_CAPS).map(|tries| tries < TRIES_WITH_CAPS);
        let mut answers =
            tries.map(|with_caps| self.try_bid(input, active, &request, prices, with_caps));
        Ok(answers.find_map(Result::transpose).unwrap_or(Err(Reason::Cap)))
    }

    /// Why each campaign, or `only` one, would win or lose. It changes nothing.
    pub fn explain(
        &self,
        input: BidInput<'_>,
        only: Option<&str>,
    ) -> Result<serde_json::Value, BadRequest> {
        let text = Outline::text_of(input.json);
        let request = BidRequest::read(Outline::read(&text, input.outline)?)?;
        let active = self.active.load();
        let json = stored_holds(input, &active).and_then(|(_, json)| json);
        let holds = LazyHolds::new(json.as_deref(), input.now.wall_ms);
        Ok(self.with_auction(input, &active, &request, Some(&holds), |it| it.explain(only)))
    }

    fn with_auction<T>(
        &self,
        input: BidInput<'_>,
        active: &ActiveCampaigns,
        request: &BidRequest<'_>,
        holds: Option<&LazyHolds<'_>>,
        hold: impl FnOnce(Auction<'_>) -> T,
    ) -> T {
        let (known_features, unkeyed) = (self.known_features.load(), self.unkeyed_features.load());
        let (user, models) = (input.audience.user(), self.models.load());
        let (source, functions) =
            (user.map(|_| input.feature), Functions::new(&models, input.key, user));
        let is_permitted = LazyCell::new(|| request.permits_precise_location());
        let permits_precise_location = &|| *is_permitted;
        let visibility = match input.audience {
            Audience::ContextOnly(_) => Visibility::ContextOnly,
            _ => Visibility::Profile { permits_precise_location },
        };
        let facts = Facts::new(
            &request.outline,
            visibility,
            source,
            &known_features,
            functions,
            input.now.wall_ms,
        );
        let context = AuctionContext {
            now: input.now,
            has_secure_urls: input.base_url.starts_with("https://"),
            may_spend: self.allowances.are_valid(input.now.steady_ms),
            holds,
            unkeyed_features: &unkeyed,
            is_late: input.is_late,
        };
        hold(Auction::new(active, request, context, facts))
    }
}

/// Reads the user's holds and their revision. Without a user or a cap, they are empty.
fn stored_holds(input: BidInput<'_>, active: &ActiveCampaigns) -> Option<(u64, Option<Vec<u8>>)> {
    match input.audience {
        Audience::User(_) if active.campaigns.has_caps => input.holds.read(),
        _ => Some((0, None)),
    }
}

/// Converts to milliseconds, capped so that no sum of times overflows.
fn millis(duration: Duration) -> u64 {
    duration.as_millis().min(1 << 50) as u64
}
