//! Answers bid requests.

mod notices;

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use roost_jsflow::Value;
use roost_model::ledger::day_of;
use roost_model::{Secret, UserHash, UserId, random_u64};

use crate::auction::{Auction, Circumstances, Winner};
use crate::budget::Flight;
use crate::caps::LazyHolds;
use crate::facts::Facts;
use crate::lineup::Lineup;
use crate::notice::Ticket;
use crate::privacy::Visibility;
use crate::request::{BidRequest, json_text};
use crate::response::{self, Bid};
use crate::{Allowances, BadRequest, Campaigns, HoldStore, Now, Reason};

/// How often an auction is held while other requests and notices change its user's holds. After
/// that it is held without the campaigns that have a cap.
const TRIES_WITH_CAPS: usize = 4;
/// An impression's `exp` lengthens a bid's flight up to this.
const MAX_FLIGHT_MS: u64 = 3_600_000;

#[derive(Clone, Debug)]
pub struct BidderOptions {
    /// Tells other nodes where a bid holds its money.
    pub node: String,
    pub secret: Secret,
    pub notice_lifetime: Duration,
    /// How long a bid counts against its budget and its cap while it awaits a notice.
    pub flight_time: Duration,
    /// How long allowances may be spent without a renewal.
    pub allowance_life: Duration,
}

/// Without a user, the hash stands in for one in picking the slot that gets the bid's notices.
#[derive(Clone, Copy, Debug)]
pub enum Audience<'a> {
    User(&'a UserId),
    Anonymous(UserHash),
    /// They have opted out, so formulas do not see who the request says that they are either.
    ContextOnly(UserHash),
}

#[derive(Clone, Copy)]
pub struct Ask<'a> {
    pub json: &'a [u8],
    pub audience: Audience<'a>,
    /// It is asked for each name at most once in an auction, and only for an [`Audience::User`].
    pub feature: &'a dyn Fn(&str) -> Option<Value>,
    /// It too is asked only for a user.
    pub holds: &'a dyn HoldStore,
    pub base_url: &'a str,
    pub now: Now,
    pub is_late: &'a dyn Fn() -> bool,
}

/// A winner with its money set aside.
struct Placed<'a> {
    winner: Winner<'a>,
    id: String,
    flight: Option<Flight>,
    flight_ms: u64,
    holds_cap: bool,
}

pub struct Bidder {
    options: BidderOptions,
    lineup: ArcSwap<Lineup>,
    allowances: Allowances,
    /// They are fetched for a formula that reads all of `$.features`.
    known_features: ArcSwap<Vec<String>>,
    /// Campaigns share a cap on one of these, also for a user who does not have it yet.
    unkeyed_features: ArcSwap<Vec<String>>,
    /// Starts each bid's id, to keep them apart across nodes and restarts.
    instance: String,
    next_bid: AtomicU64,
}

impl Bidder {
    /// It has no campaigns yet.
    pub fn new(options: BidderOptions) -> Self {
        let instance = random_u64();
        let allowances =
            Allowances::new(instance, millis(options.allowance_life), millis(options.flight_time));
        Self {
            lineup: ArcSwap::from_pointee(Lineup::new(Arc::default(), &[], &allowances)),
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
        self.lineup.store(Lineup::new(campaigns, paused, &self.allowances).into());
    }

    pub fn campaigns(&self) -> Arc<Campaigns> {
        self.lineup.load().campaigns.clone()
    }

    /// Each campaign's main terms and its state, as a JSON array.
    pub fn list(&self, now_ms: u64) -> serde_json::Value {
        self.lineup.load().list(now_ms)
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
    pub fn bid(&self, ask: Ask<'_>) -> Result<Result<Vec<u8>, Reason>, BadRequest> {
        let text = json_text(ask.json)?;
        let (request, lineup) = (BidRequest::parse(&text)?, self.lineup.load());
        let tries = (0..=TRIES_WITH_CAPS).map(|tries| tries < TRIES_WITH_CAPS);
        let mut answers = tries.map(|with_caps| self.try_bid(ask, &lineup, &request, with_caps));
        Ok(answers.find_map(Result::transpose).unwrap_or(Err(Reason::Cap)))
    }

    /// `None`, with nothing held, if the user's holds have changed during the auction.
    fn try_bid(
        &self,
        ask: Ask<'_>,
        lineup: &Lineup,
        request: &BidRequest<'_>,
        with_caps: bool,
    ) -> Result<Option<Vec<u8>>, Reason> {
        // Read before any feature: a bill adds to the feature first, and gives up its hold second.
        let stored = if with_caps { stored_holds(ask, lineup) } else { None };
        let (revision, json) =
            stored.as_ref().map_or((0, None), |(at, json)| (*at, json.as_deref()));
        let holds = LazyHolds::new(json, ask.now.wall_ms);
        self.with_auction(ask, lineup, request, stored.as_ref().map(|_| &holds), |mut auction| {
            let winners = auction.run()?;
            let currency = winners.first().ok_or(Reason::Format)?.lot.currency;
            let placed = winners.into_iter().map(|it| self.place(ask, lineup, it, request.is_test));
            let placed = Vec::from_iter(placed.flatten());
            if placed.is_empty() {
                return Err(Reason::Budget);
            }
            if placed.iter().any(|it| it.holds_cap) {
                let mut holds = holds.get().clone();
                for Placed { winner, id, flight_ms, .. } in placed.iter().filter(|it| it.holds_cap)
                {
                    let campaign = &lineup.campaigns.get(winner.offer).0.id;
                    holds.open(id, campaign, ask.now.wall_ms + flight_ms);
                }
                if !ask.holds.replace(revision, &holds) {
                    placed.iter().for_each(|it| it.refund(lineup, ask.now));
                    return Ok(None);
                }
            }
            let bids = placed.into_iter().map(|it| self.sign(ask, lineup, it, request.is_test));
            Ok(Some(response::encode(&request.id, currency, bids.collect())))
        })
    }

    /// Why each campaign, or `only` one, would win or lose. It changes nothing.
    pub fn explain(
        &self,
        ask: Ask<'_>,
        only: Option<&str>,
    ) -> Result<serde_json::Value, BadRequest> {
        let text = json_text(ask.json)?;
        let (request, lineup) = (BidRequest::parse(&text)?, self.lineup.load());
        let json = stored_holds(ask, &lineup).and_then(|(_, json)| json);
        let holds = LazyHolds::new(json.as_deref(), ask.now.wall_ms);
        Ok(self.with_auction(ask, &lineup, &request, Some(&holds), |it| it.explain(only)))
    }

    fn with_auction<T>(
        &self,
        ask: Ask<'_>,
        lineup: &Lineup,
        request: &BidRequest<'_>,
        holds: Option<&LazyHolds<'_>>,
        hold: impl FnOnce(Auction<'_>) -> T,
    ) -> T {
        let (known_features, unkeyed) = (self.known_features.load(), self.unkeyed_features.load());
        let source = matches!(ask.audience, Audience::User(_)).then_some(ask.feature);
        let is_permitted = LazyCell::new(|| request.permits_precise_location());
        let permits_precise_location = &|| *is_permitted;
        let visibility = match ask.audience {
            Audience::ContextOnly(_) => Visibility::ContextOnly,
            _ => Visibility::Profile { permits_precise_location },
        };
        let facts = Facts::new(request.json, visibility, source, &known_features);
        let circumstances = Circumstances {
            now: ask.now,
            has_secure_urls: ask.base_url.starts_with("https://"),
            may_spend: self.allowances.are_valid(ask.now.steady_ms),
            holds,
            unkeyed_features: &unkeyed,
            is_late: ask.is_late,
        };
        hold(Auction::new(lineup, request, circumstances, facts))
    }

    /// `None` if another bid has taken the last of the allowance meanwhile.
    fn place<'a>(
        &self,
        ask: Ask<'_>,
        lineup: &Lineup,
        winner: Winner<'a>,
        is_test: bool,
    ) -> Option<Placed<'a>> {
        let Winner { lot, offer, price } = winner;
        let asked_ms = u64::from(lot.impression.billed_within_s.unwrap_or(0)) * 1000;
        let flight_ms = millis(self.options.flight_time).max(asked_ms.min(MAX_FLIGHT_MS));
        let mut flight = None;
        if let Some(purse) = lineup.purses[offer.rank()].as_ref().filter(|_| !is_test) {
            let lands_s = (ask.now.steady_ms + flight_ms).div_ceil(1000);
            self.allowances.note_flight(flight_ms);
            flight = Some(purse.reserve(price.cost(lot), ask.now, lands_s)?);
        }
        let has_cap = lineup.campaigns.get(offer).0.frequency_cap.is_some();
        let holds_cap = has_cap && !is_test && matches!(ask.audience, Audience::User(_));
        let id = format!("{}{:016x}", self.instance, self.next_bid.fetch_add(1, Ordering::Relaxed));
        Some(Placed { winner, id, flight, flight_ms, holds_cap })
    }

    fn sign<'a>(
        &self,
        ask: Ask<'_>,
        lineup: &'a Lineup,
        Placed { winner, id, flight, flight_ms, holds_cap }: Placed<'a>,
        is_test: bool,
    ) -> Bid<'a> {
        let Winner { lot, offer, price } = winner;
        let (campaign, creative) = lineup.campaigns.get(offer);
        let (user, home) = match ask.audience {
            Audience::User(user) => (Some(user.as_str()), None),
            Audience::Anonymous(home) | Audience::ContextOnly(home) => (None, Some(home)),
        };
        let ticket = Ticket {
            campaign: &campaign.id,
            creative: &creative.id,
            bid: &id,
            price: price.bid,
            own_price: price.own,
            currency: campaign.currency.as_str(),
            quantity: lot.terms.quantity,
            at_ms: ask.now.wall_ms,
            expires_ms: ask.now.wall_ms + millis(self.options.notice_lifetime),
            user,
            home,
            flight: flight.map(|flight| (flight, &*self.options.node)),
            is_test,
            bills_from_markup: creative.has_bill_url,
        };
        let stamped = ticket.stamp();
        let url = |kind| stamped.url(kind, ask.base_url, &self.options.secret);
        let flight_s = (holds_cap || flight.is_some()).then(|| flight_ms.div_ceil(1000));
        Bid::new(&id, &lineup.campaigns, winner, flight_s, url)
    }
}

impl Placed<'_> {
    fn refund(&self, lineup: &Lineup, now: Now) {
        let Winner { lot, offer, price } = self.winner;
        if let Some((purse, flight)) = lineup.purses[offer.rank()].as_ref().zip(self.flight) {
            purse.refund(flight, price.cost(lot), day_of(now.wall_ms));
        }
    }
}

/// Without a user there are none.
fn stored_holds(ask: Ask<'_>, lineup: &Lineup) -> Option<(u64, Option<Vec<u8>>)> {
    match ask.audience {
        Audience::User(_) if lineup.campaigns.has_caps => ask.holds.read(),
        _ => Some((0, None)),
    }
}

/// Small enough that no sum of times overflows.
fn millis(duration: Duration) -> u64 {
    duration.as_millis().min(1 << 50) as u64
}
