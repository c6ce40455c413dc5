//! Makes an auction's winners into bids: it sets their money and their places in caps aside, and signs them.

use std::sync::atomic::Ordering;

use roost_model::ledger::{Day, Hour};

use super::{Audience, BidInput, Bidder, millis, stored_holds};
use crate::active::ActiveCampaigns;
use crate::auction::{Auction, Winner};
use crate::budget::Reserved;
use crate::caps::LazyHolds;
use crate::log::Entry;
use crate::notice::Claims;
use crate::pricing::Candidate;
use crate::request::BidRequest;
use crate::response::{self, Bid};
use crate::{Prices, Reason};

/// An impression's `exp` lengthens the time that a bid is in flight up to this.
const MAX_FLIGHT_MS: u64 = 3_600_000;

struct ReservedBid<'a> {
    winner: Winner<'a>,
    id: String,
    reserved: Option<Reserved>,
    /// How far the clocks of its campaign and of its advertiser are ahead of UTC.
    offsets_minutes: [i16; 2],
    flight_ms: u64,
    holds_cap: bool,
}

impl Bidder {
    /// Runs one auction. Returns `None`, with nothing reserved, if the user's holds changed meanwhile.
    pub(super) fn try_bid(
        &self,
        input: BidInput<'_>,
        active: &ActiveCampaigns,
        request: &BidRequest<'_>,
        prices: Option<&Prices>,
        with_caps: bool,
    ) -> Result<Option<Vec<u8>>, Reason> {
        // Read before any feature: a bill adds to the feature first, and gives up its hold second.
        let stored = if with_caps { stored_holds(input, active) } else { None };
        let (revision, json) =
            stored.as_ref().map_or((0, None), |(at, json)| (*at, json.as_deref()));
        let holds = LazyHolds::new(json, input.now.wall_ms);
        self.with_auction(input, active, request, stored.as_ref().map(|_| &holds), |mut auction| {
            let winners = match prices {
                Some(prices) => auction.run_priced(&prices.priced())?,
                None => auction.run()?,
            };
            let currency = winners.first().ok_or(Reason::Format)?.lot.currency;
            let reserved =
                winners.into_iter().map(|it| self.reserve(input, active, it, request.is_test));
            let reserved = Vec::from_iter(reserved.flatten());
            if reserved.is_empty() {
                return Err(Reason::Budget);
            }
            if reserved.iter().any(|it| it.holds_cap) {
                let mut holds = holds.get().clone();
                for ReservedBid { winner, id, flight_ms, .. } in
                    reserved.iter().filter(|it| it.holds_cap)
                {
                    let campaign = &active.campaigns.get(winner.offer).0.id;
                    holds.open(id, campaign, input.now.wall_ms + flight_ms);
                }
                if !input.holds.replace(revision, &holds) {
                    reserved.iter().for_each(|it| it.refund(active, input.now.wall_ms));
                    return Ok(None);
                }
            }
            let site = request.site();
            let bids = reserved.iter().map(|bid| {
                let claims = self.claims(input, active, request, site.as_deref(), bid);
                if claims.is_logged {
                    log(input, &mut auction, prices, bid.winner, &claims);
                }
                self.sign(input, active, bid, &claims)
            });
            Ok(Some(response::encode(&request.id, currency, bids.collect())))
        })
    }

    /// Reserves a winner's cost. Returns `None` if another bid has just used up an allowance.
    fn reserve<'a>(
        &self,
        input: BidInput<'_>,
        active: &ActiveCampaigns,
        winner: Winner<'a>,
        is_test: bool,
    ) -> Option<ReservedBid<'a>> {
        let (Winner { lot, offer, price }, now) = (winner, input.now);
        let (campaign, funding) = (active.campaigns.get(offer).0, &active.fundings[offer.rank()]);
        let asked_ms = u64::from(lot.impression.billed_within_s.unwrap_or(0)) * 1000;
        let flight_ms = millis(self.options.flight_time).max(asked_ms.min(MAX_FLIGHT_MS));
        let budgets = [Some(&campaign.budgets), campaign.advertiser.as_ref().map(|it| &it.budgets)];
        let offsets_minutes =
            budgets.map(|it| it.map_or(0, |it| it.zone.offset_minutes(now.wall_ms)));
        let mut reserved = None;
        if !is_test && !funding.is_unlimited() {
            let (expires_s, days) =
                ((now.steady_ms + flight_ms).div_ceil(1000), days_at(now.wall_ms, offsets_minutes));
            self.allowances.note_flight(flight_ms);
            reserved = Some(funding.reserve(price.cost(lot), now, expires_s, days)?);
        }
        let holds_cap = campaign.has_cap() && !is_test && input.audience.user().is_some();
        let id = format!("{}{:016x}", self.instance, self.next_bid.fetch_add(1, Ordering::Relaxed));
        Some(ReservedBid { winner, id, reserved, offsets_minutes, flight_ms, holds_cap })
    }

    fn claims<'a>(
        &'a self,
        input: BidInput<'a>,
        active: &'a ActiveCampaigns,
        request: &'a BidRequest<'_>,
        site: Option<&'a str>,
        bid: &'a ReservedBid<'_>,
    ) -> Claims<'a> {
        let Winner { lot, offer, price } = bid.winner;
        let (campaign, creative) = active.campaigns.get(offer);
        let (user, routing_key) = match input.audience {
            Audience::User(user) => (Some(input.alias.unwrap_or(user.as_str())), None),
            Audience::Anonymous(routing_key) | Audience::ContextOnly(routing_key) => {
                (None, Some(routing_key))
            }
        };
        Claims {
            campaign: &campaign.id,
            creative: &creative.id,
            bid: &bid.id,
            price: price.bid,
            own_price: price.own,
            currency: campaign.currency.as_str(),
            quantity: lot.terms.quantity,
            at_ms: input.now.wall_ms,
            expires_ms: input.now.wall_ms + millis(self.options.notice_lifetime),
            user,
            routing_key,
            reservation: bid.reserved.map(|reserved| (reserved, &*self.options.node)),
            is_test: request.is_test,
            bills_from_markup: creative.has_bill_url,
            auction: Some(&request.id),
            imp: Some(&lot.impression.id),
            site,
            deal: lot.deal.map(|deal| &*deal.id),
            advertiser: campaign.advertiser.as_ref().map(|it| &*it.id),
            offsets_minutes: bid.offsets_minutes,
            is_logged: input.log.is_some() && !request.is_test,
        }
    }

    fn sign<'a>(
        &self,
        input: BidInput<'_>,
        active: &'a ActiveCampaigns,
        bid: &ReservedBid<'a>,
        claims: &Claims<'_>,
    ) -> Bid<'a> {
        let encoded = claims.encode();
        let url = |kind| encoded.url(kind, input.base_url, &self.options.secret);
        let flight_s =
            (bid.holds_cap || bid.reserved.is_some()).then(|| bid.flight_ms.div_ceil(1000));
        Bid::new(&bid.id, &active.campaigns, bid.winner, flight_s, url)
    }
}

impl ReservedBid<'_> {
    fn refund(&self, active: &ActiveCampaigns, now_ms: u64) {
        let (Winner { lot, offer, price }, days) =
            (self.winner, days_at(now_ms, self.offsets_minutes));
        if let Some(reserved) = self.reserved {
            active.fundings[offer.rank()].refund(reserved, price.cost(lot), days);
        }
    }
}

fn days_at(time_ms: u64, offsets_minutes: [i16; 2]) -> [Day; 2] {
    offsets_minutes.map(|offset| Hour::at(time_ms, offset).0)
}

/// A bid that the app has priced is logged with what the app was shown, and as of then,
/// so that an erasure during the app's call hides it.
fn log<'a>(
    input: BidInput<'_>,
    auction: &mut Auction<'a>,
    prices: Option<&Prices>,
    winner: Winner<'a>,
    claims: &Claims<'_>,
) {
    let is_own = |it: &&Candidate| it.offer == winner.offer && it.lot == auction.id_of(winner.lot);
    let shown = prices.and_then(|it| it.shortlist.candidates.iter().find(is_own)?.evidence.clone());
    let evidence = &shown.unwrap_or_else(|| auction.evidence(winner));
    let entry = Entry::Bid {
        currency: claims.currency,
        floor: auction.own_floor(winner).units(),
        evidence,
    };
    let time_ms = prices.map_or(input.now.wall_ms, |it| it.shortlist.made_ms);
    input.log.inspect(|log| log(entry.event(claims, input.audience.user(), time_ms)));
}
