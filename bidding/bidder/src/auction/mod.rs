//! Picks a campaign for each impression's open auction, and for each of its deals.

mod explain;
mod fit;
mod merge;
mod rules;
mod search;
mod shortlist;

use self::search::{Bases, Pricer};
use crate::Now;
use crate::active::ActiveCampaigns;
use crate::campaigns::Offer;
use crate::caps::LazyHolds;
use crate::facts::Facts;
use crate::log::Evidence;
use crate::money::{Currency, Micros};
use crate::reason::Reason;
use crate::request::{BidRequest, Deal, Impression, Terms};

/// Bounds a response's size, however many deals its impressions have.
const MAX_BIDS: usize = 200;

/// One thing to bid for: an impression in the open auction, or under one deal.
#[derive(Clone, Copy)]
pub(crate) struct Lot<'a> {
    pub impression: &'a Impression<'a>,
    pub terms: &'a Terms<'a>,
    pub deal: Option<&'a Deal<'a>>,
    /// The currency of the response.
    pub currency: Currency,
}

impl Lot<'_> {
    fn is_guaranteed(&self) -> bool {
        self.deal.is_some_and(|deal| deal.is_guaranteed)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Winner<'a> {
    pub lot: Lot<'a>,
    pub offer: Offer,
    pub price: Price,
}

#[derive(Clone, Copy)]
pub(crate) struct Price {
    /// The bid, in the response's currency.
    pub bid: Micros,
    /// The bid, in the campaign's currency.
    pub own: Micros,
    /// What the campaign would have paid, in the response's currency. Only a fixed price is less.
    worth: Micros,
}

pub(crate) struct AuctionContext<'a> {
    pub now: Now,
    pub has_secure_urls: bool,
    /// The node's allowances were renewed in time.
    pub may_spend: bool,
    /// The user's cap holds. `None` means they cannot be changed now, so no capped campaign may bid.
    pub holds: Option<&'a LazyHolds<'a>>,
    pub unkeyed_features: &'a [String],
    pub is_late: &'a dyn Fn() -> bool,
}

pub(crate) struct Auction<'a> {
    active: &'a ActiveCampaigns,
    request: &'a BidRequest<'a>,
    context: AuctionContext<'a>,
    pub facts: Facts<'a>,
    /// The auction is only explained, so a campaign without money does not ask for any.
    is_dry_run: bool,
    winners: Vec<Winner<'a>>,
    /// What the multiples of this lot's prices have come to so far.
    bases: Bases,
    /// The reason of the offer that passed the most rules.
    furthest_reason: Option<Reason>,
}

impl<'a> Auction<'a> {
    pub fn new(
        active: &'a ActiveCampaigns,
        request: &'a BidRequest<'a>,
        context: AuctionContext<'a>,
        mut facts: Facts<'a>,
    ) -> Self {
        facts.keeps_all_values = request.impressions.len() > 1;
        let (is_dry_run, winners, bases, furthest_reason) = Default::default();
        Self { active, request, context, facts, is_dry_run, winners, bases, furthest_reason }
    }

    /// Picks the winners. As a response has one currency, they use the first that yields a bid.
    pub fn run(&mut self) -> Result<Vec<Winner<'a>>, Reason> {
        self.for_each_lot(|auction, lot| {
            let winner =
                if auction.winners.len() < MAX_BIDS { auction.best_offer(lot)? } else { None };
            auction.winners.extend(winner);
            Ok(winner.is_some())
        })?;
        Ok(std::mem::take(&mut self.winners))
    }

    /// Offers each lot to `take`, which says whether it has any use for it. Fails unless it has for one.
    fn for_each_lot(
        &mut self,
        mut take: impl FnMut(&mut Self, Lot<'a>) -> Result<bool, Reason>,
    ) -> Result<(), Reason> {
        let currencies = self.currencies();
        if currencies.is_empty() && !self.active.campaigns.is_empty() {
            let is_readable = self.request.impressions.iter().any(|it| it.terms.is_some());
            self.note_reason(if is_readable { Reason::Currency } else { Reason::Unreadable });
        }
        for currency in currencies {
            let mut is_any_taken = false;
            for impression in &self.request.impressions {
                is_any_taken |= self.offer_lots(impression, currency, &mut take)?;
            }
            if is_any_taken {
                return Ok(());
            }
        }
        Err(self.furthest_reason.unwrap_or(Reason::Format))
    }

    /// Lists the currencies to try. Of those that convert into each other, one is enough.
    fn currencies(&self) -> Vec<Currency> {
        let terms = self.request.impressions.iter().filter_map(|it| it.terms.as_ref());
        let of_deals = terms.clone().flat_map(|it| &it.deals).filter_map(|it| it.floors.as_ref());
        let of_floors = terms.map(|it| it.currency).chain(of_deals.map(|(_, currency)| *currency));
        let listed = self.request.currencies.as_ref();
        let (campaigns, mut usable) = (&self.active.campaigns, Vec::new());
        for currency in
            listed.into_iter().flatten().copied().chain(of_floors.filter(|_| listed.is_none()))
        {
            let is_new = !usable.iter().any(|it| campaigns.rates.converts(*it, currency));
            usable.extend((is_new && campaigns.can_bid_in(currency)).then_some(currency));
        }
        usable
    }

    fn offer_lots(
        &mut self,
        impression: &'a Impression<'a>,
        currency: Currency,
        take: &mut impl FnMut(&mut Self, Lot<'a>) -> Result<bool, Reason>,
    ) -> Result<bool, Reason> {
        let Some(terms) = &impression.terms else {
            self.note_reason(Reason::Unreadable);
            return Ok(false);
        };
        if terms.is_private {
            self.note_reason(Reason::PrivateAuction);
        }
        let (mut is_taken, mut is_promised) = (false, false);
        for lot in lots_of(impression, terms, currency) {
            let bids = self.winners.len();
            // Another bid of ours could take the impression from its guaranteed deal.
            if (lot.is_guaranteed() || !is_promised) && take(self, lot)? {
                (is_taken, is_promised) = (true, lot.is_guaranteed() && self.winners.len() > bids);
            }
        }
        Ok(is_taken)
    }

    fn best_offer(&mut self, lot: Lot<'a>) -> Result<Option<Winner<'a>>, Reason> {
        let mut best = None::<Winner>;
        self.search(lot, Pricer::Campaign, |auction, offer| {
            let price = auction.check_offer(lot, offer)?;
            if best.is_none_or(|best| price.worth > best.price.worth) {
                best = Some(Winner { lot, offer, price });
            }
            Ok(best.map(|best| best.price.worth))
        })?;
        Ok(best)
    }

    /// What a winner's formulas saw.
    pub fn evidence(&mut self, winner: Winner<'a>) -> Evidence {
        self.facts.evidence(self.active.campaigns.get(winner.offer).0, winner.lot.impression)
    }

    /// The floor that a winner has met, in its campaign's currency.
    pub fn own_floor(&self, Winner { lot, offer, .. }: Winner<'a>) -> Micros {
        let campaigns = &self.active.campaigns;
        let floor = self.check_terms(lot, offer).unwrap_or_default();
        campaigns.rates.up(floor, lot.currency, campaigns.get(offer).0.currency).unwrap_or_default()
    }

    fn note_reason(&mut self, reason: Reason) {
        self.furthest_reason = self.furthest_reason.max(Some(reason));
    }
}

/// Lists an impression's lots. The deals go first, as OpenRTB's notes advise.
fn lots_of<'a>(
    impression: &'a Impression<'a>,
    terms: &'a Terms<'a>,
    currency: Currency,
) -> impl Iterator<Item = Lot<'a>> {
    let deals = terms.deals.iter().map(Some).chain((!terms.is_private).then_some(None));
    deals.map(move |deal| Lot { impression, terms, deal, currency })
}
