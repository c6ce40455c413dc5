//! Every rule that an offer must pass, in the order of [`Reason`].

use super::fit::check_creative;
use super::{Auction, Lot, Price};
use crate::campaigns::{Campaign, Creative, FrequencyCap, Offer};
use crate::caps::LazyHolds;
use crate::money::{Currency, Micros, Quantity};
use crate::reason::{Reason, require};
use crate::request::Media;

impl<'a> Auction<'a> {
    /// Returns the offer's price, or the first rule that it breaks. The lot must be one of the
    /// campaign's deals, or the open auction if it has none.
    pub(super) fn check_offer(&mut self, lot: Lot<'a>, offer: Offer) -> Result<Price, Reason> {
        let (own, floor) = self.appraise(lot, offer)?;
        self.check_price(lot, offer, own, floor)
    }

    /// Checks all but the floor and the budget. Returns what the campaign would bid, in its own
    /// currency, and the floor, in the response's.
    pub(super) fn appraise(
        &mut self,
        lot: Lot<'a>,
        offer: Offer,
    ) -> Result<(Micros, Micros), Reason> {
        let (campaign, _) = self.active.campaigns.get(offer);
        let check_when = |auction: &mut Self| {
            let holds = |when| auction.facts.value(when, lot.impression) == Ok(true.into());
            require(campaign.when.as_deref().is_none_or(holds), Reason::When)
        };
        // Most offers fail here. Once one has, an earlier rule would not change the no-bid's reason.
        let is_first = self.furthest_reason >= Some(Reason::When)
            && !self.is_dry_run
            && campaign.when.as_ref().is_some_and(|it| !it.has_calls);
        if is_first {
            self.active.check_running(offer.rank(), self.context.now.wall_ms)?;
            check_when(self)?;
        }
        let floor = self.check_terms(lot, offer)?;
        if !is_first {
            check_when(self)?;
        }
        self.check_caps(campaign)?;
        let own = self.price_of(offer, lot).unwrap_or_default();
        let own = self.keep_guarantee(lot, campaign, own, floor);
        require(own > Micros(0), Reason::Price).map(|()| (own, floor))
    }

    /// Checks what the request asks of the campaign and its creative, and returns the floor.
    pub(super) fn check_terms(&self, lot: Lot<'a>, offer: Offer) -> Result<Micros, Reason> {
        let (active, now) = (self.active, self.context.now);
        let (campaign, creative) = active.campaigns.get(offer);
        active.check_running(offer.rank(), now.wall_ms)?;
        let media = lot.impression.media_for(creative.format).ok_or(Reason::Format)?;
        let (floor, floor_currency) = floor_of(lot, media, creative).ok_or(Reason::Unreadable)?;
        self.check_buyer(lot, campaign)?;
        let rates = &active.campaigns.rates;
        require(rates.converts(campaign.currency, lot.currency), Reason::Currency)?;
        let floor = rates.up(floor, floor_currency, lot.currency).ok_or(Reason::Currency)?;
        self.check_advertiser(campaign)?;
        check_creative(creative, media, &self.request.blocks)?;
        let has_notices = creative.has_click_url || creative.has_bill_url;
        let has_secure_notices = self.context.has_secure_urls || !has_notices;
        require(
            !lot.impression.is_secure || creative.is_secure && has_secure_notices,
            Reason::Insecure,
        )?;
        Ok(floor)
    }

    /// Under a guaranteed deal, a price rises to the floor if `max_price` allows that.
    fn keep_guarantee(
        &self,
        lot: Lot<'_>,
        campaign: &Campaign,
        own: Micros,
        floor: Micros,
    ) -> Micros {
        let Some(most) = campaign.max_price.filter(|_| lot.is_guaranteed()) else { return own };
        let floor = self.active.campaigns.rates.up(floor, lot.currency, campaign.currency);
        own.max(floor.filter(|floor| *floor <= most).unwrap_or_default())
    }

    pub(super) fn check_price(
        &self,
        lot: Lot<'a>,
        offer: Offer,
        own: Micros,
        floor: Micros,
    ) -> Result<Price, Reason> {
        let (active, rates) = (self.active, &self.active.campaigns.rates);
        let (campaign, _) = active.campaigns.get(offer);
        let worth = rates.down(own, campaign.currency, lot.currency);
        let worth =
            worth.filter(|it| (Micros(1)..=Micros::MAX).contains(it)).ok_or(Reason::Price)?;
        require(worth >= floor, Reason::Floor)?;
        let price = match lot.deal.is_some_and(|deal| deal.is_fixed_price) {
            false => Price { bid: worth, own, worth },
            true => {
                let own =
                    rates.up(floor, lot.currency, campaign.currency).ok_or(Reason::Currency)?;
                Price { bid: floor, own, worth }
            }
        };
        let funding = &active.fundings[offer.rank()];
        if !funding.is_unlimited() {
            let taken = self
                .winners
                .iter()
                .map(|it| (&active.fundings[it.offer.rank()], it.price.cost(it.lot)));
            let records_demand = !self.is_dry_run && !self.request.is_test;
            let covers = funding.covers(price.cost(lot), taken, self.context.now, records_demand);
            require(covers && self.context.may_spend, Reason::Budget)?;
        }
        Ok(price)
    }

    fn check_buyer(&self, lot: Lot<'_>, campaign: &Campaign) -> Result<(), Reason> {
        let seat = campaign.seat.as_deref();
        require(self.request.blocks.allows_seat(seat), Reason::Seat)?;
        let Some(deal) = lot.deal else { return Ok(()) };
        require(deal.seats.allows(seat), Reason::Seat)?;
        let advertisers = &deal.advertisers;
        require(
            advertisers.is_empty() || advertisers.covers_domain(&campaign.adomain),
            Reason::DealAdvertiser,
        )
    }

    fn check_advertiser(&self, campaign: &Campaign) -> Result<(), Reason> {
        let blocks = &self.request.blocks;
        require(!blocks.blocks_any(&campaign.categories), Reason::BlockedCategory)?;
        require(blocks.allows_all(&campaign.categories), Reason::UnlistedCategory)?;
        require(!blocks.advertisers.covers_domain(&campaign.adomain), Reason::BlockedAdvertiser)?;
        require(
            campaign.bundle.as_ref().is_none_or(|(app, _)| !blocks.apps.has(app)),
            Reason::BlockedApp,
        )
    }

    pub(super) fn check_caps(&mut self, campaign: &'a Campaign) -> Result<(), Reason> {
        require(campaign.caps().into_iter().flatten().all(|cap| self.is_under(cap)), Reason::Cap)
    }

    fn is_under(&mut self, cap: &'a FrequencyCap) -> bool {
        let Some(holds) = self.context.holds.map(LazyHolds::get).filter(|it| !it.is_full()) else {
            return false;
        };
        let (campaigns, feature) = (&self.active.campaigns, self.facts.feature(&cap.feature));
        let Some(count) = campaigns.count_in(feature, cap) else { return false };
        let is_unkeyed = feature.as_f64().is_some()
            || feature.is_null() && self.context.unkeyed_features.contains(&cap.feature);
        let shared = |other: &str| campaigns.shared_cap(cap, is_unkeyed, other);
        let in_response =
            self.winners.iter().filter_map(|it| shared(&campaigns.get(it.offer).0.id));
        holds.max_count(count, &shared) + (in_response.count() as f64) < f64::from(cap.max)
    }

    fn price_of(&mut self, offer: Offer, lot: Lot<'a>) -> Option<Micros> {
        let (campaigns, (campaign, _)) = (&self.active.campaigns, self.active.campaigns.get(offer));
        let Some(formula) = &campaign.computed_price else { return Some(campaign.price) };
        let units = self.facts.value(formula, lot.impression).ok()?.as_f64()?;
        if let Some(multiple) = campaigns.ceilings[offer.rank()].multiple {
            self.bases.set(multiple.base, units / multiple.factor);
        }
        Micros::of_units(units.min(campaign.price.units()))
    }
}

impl Price {
    /// The most that the bid can cost, in nanos of the campaign's currency.
    pub fn cost(self, lot: Lot<'_>) -> u64 {
        lot.terms.quantity.unwrap_or(Quantity::ONE).cost_at(self.own)
    }
}

/// Returns the floor, or `None` if it cannot be read. A deal's own floor replaces all others.
fn floor_of(lot: Lot<'_>, media: &Media<'_>, creative: &Creative) -> Option<(Micros, Currency)> {
    if let Some(deal) = lot.deal {
        let (floors, currency) = deal.floors.as_ref()?;
        match floors.highest(creative.duration) {
            None | Some(Micros(0)) if deal.is_fixed_price => return None,
            Some(floor) => return Some((floor, *currency)),
            None => {}
        }
    }
    let by_duration = media.floors.as_ref()?.highest(creative.duration).unwrap_or_default();
    Some((by_duration.max(lot.terms.floor), lot.terms.currency))
}
