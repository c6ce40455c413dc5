//! Every rule that an offer must pass, in the order of [`Reason`].

use super::fit::check_creative;
use super::{Auction, Lot, Price};
use crate::campaigns::{Campaign, Creative, Offer};
use crate::caps::{LazyHolds, count_in};
use crate::money::{Currency, Micros, Quantity};
use crate::reason::{Reason, require};
use crate::request::Media;

impl<'a> Auction<'a> {
    /// Returns the offer's price, or the first rule that it breaks. The lot must be one of the
    /// campaign's deals, or the open auction if it has none.
    pub(super) fn check_offer(&mut self, lot: Lot<'a>, offer: Offer) -> Result<Price, Reason> {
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
        if let Some(when) = &campaign.when {
            require(self.facts.value(when, lot.impression) == Ok(true.into()), Reason::When)?;
        }
        require(self.is_under_cap(campaign), Reason::Cap)?;

        let own = self.price_of(campaign, lot).ok_or(Reason::Price)?;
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
        if let Some(allowance) = &active.allowances[offer.rank()] {
            let own = self.winners.iter().filter(|it| it.offer.rank() == offer.rank());
            let taken = own.map(|it| it.price.cost(it.lot)).sum();
            let records_demand = !self.is_dry_run && !self.request.is_test;
            let covers = allowance.covers(price.cost(lot), taken, now, records_demand);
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

    fn is_under_cap(&mut self, campaign: &'a Campaign) -> bool {
        let Some(cap) = &campaign.frequency_cap else { return true };
        let Some(holds) = self.context.holds.map(LazyHolds::get).filter(|it| !it.is_full()) else {
            return false;
        };
        let feature = self.facts.feature(&cap.feature);
        let Some(count) = count_in(feature, &campaign.id) else { return false };
        let is_unkeyed = feature.as_f64().is_some()
            || feature.is_null() && self.context.unkeyed_features.contains(&cap.feature);
        let campaigns = &self.active.campaigns;
        let is_shared = |other: &str| campaigns.shares_cap(&campaign.id, is_unkeyed, other);
        let in_response = self.winners.iter().filter(|it| is_shared(&campaigns.get(it.offer).0.id));
        holds.max_count(count, is_shared) + (in_response.count() as f64) < f64::from(cap.max)
    }

    fn price_of(&mut self, campaign: &'a Campaign, lot: Lot<'a>) -> Option<Micros> {
        let Some(formula) = &campaign.computed_price else { return Some(campaign.price) };
        let units = self.facts.value(formula, lot.impression).ok()?.as_f64()?;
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
