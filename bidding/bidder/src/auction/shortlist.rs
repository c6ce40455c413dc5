//! An auction in two halves, between which the app names the prices.

use super::search::Pricer;
use super::{Auction, Lot, MAX_BIDS, Winner};
use crate::campaigns::Offer;
use crate::money::Micros;
use crate::pricing::{Candidate, LotId};
use crate::reason::Reason;

const MAX_CANDIDATES: usize = 200;

impl<'a> Auction<'a> {
    /// For each lot, the dearest campaigns that pass every rule at some price up to their most.
    pub fn shortlist(
        &mut self,
        most_per_lot: usize,
        is_logged: bool,
    ) -> Result<Vec<Candidate>, Reason> {
        let lots = self.request.impressions.iter().filter_map(|it| it.terms.as_ref());
        let lots: usize = lots.map(|it| it.deals.len() + usize::from(!it.is_private)).sum();
        let (per_lot, mut all) =
            ((MAX_CANDIDATES / lots.max(1)).min(most_per_lot).max(1), Vec::new());
        self.for_each_lot(|auction, lot| {
            let found = auction.dearest(lot, per_lot.min(MAX_CANDIDATES - all.len()))?;
            let is_any = !found.is_empty();
            for (_, mut candidate) in found {
                let (campaign, _) = auction.active.campaigns.get(candidate.offer);
                candidate.evidence =
                    is_logged.then(|| auction.facts.evidence(campaign, lot.impression));
                all.push(candidate);
            }
            Ok(is_any)
        })?;
        Ok(all)
    }

    /// Each comes with its own price in the response's currency, by which they are sorted.
    fn dearest(&mut self, lot: Lot<'a>, wanted: usize) -> Result<Vec<(Micros, Candidate)>, Reason> {
        let mut found = Vec::<(Micros, Candidate)>::new();
        let Some(last) = wanted.checked_sub(1) else { return Ok(found) };
        self.search(lot, Pricer::App, |auction, offer| {
            if found.iter().all(|(_, it)| it.offer.rank() != offer.rank()) {
                let candidate = auction.check_candidate(lot, offer)?;
                let worth = auction.worth_of(candidate.price, offer, lot).unwrap_or_default();
                found.insert(found.partition_point(|it| it.0 >= worth), (worth, candidate));
                found.truncate(wanted);
            }
            Ok(found.get(last).map(|it| it.0))
        })?;
        Ok(found)
    }

    fn check_candidate(&mut self, lot: Lot<'a>, offer: Offer) -> Result<Candidate, Reason> {
        let (price, floor) = self.appraise(lot, offer)?;
        let campaigns = &self.active.campaigns;
        let (campaign, _) = campaigns.get(offer);
        let most = campaign.max_price.unwrap_or(price);
        let least =
            campaigns.rates.up(floor, lot.currency, campaign.currency).ok_or(Reason::Currency)?;
        self.check_price(lot, offer, price.max(least).min(most), floor)?;
        Ok(Candidate { lot: self.id_of(lot), offer, price, most, floor: least, evidence: None })
    }

    /// Picks the winners among the candidates that the app has priced. Caps and budgets are checked
    /// again, as other bids may have been made meanwhile.
    pub fn run_priced(
        &mut self,
        priced: &[(&Candidate, Micros)],
    ) -> Result<Vec<Winner<'a>>, Reason> {
        self.for_each_lot(|auction, lot| {
            let (id, mut best) = (auction.id_of(lot), None::<Winner>);
            for &(candidate, own) in priced.iter().filter(|(it, _)| it.lot == id) {
                let worth = auction.worth_of(own, candidate.offer, lot);
                if best.is_some_and(|it| worth <= Some(it.price.worth)) {
                    continue;
                }
                match auction.check_priced(lot, candidate.offer, own) {
                    Ok(winner) => best = Some(winner),
                    Err(reason) => auction.note_reason(reason),
                }
            }
            auction.winners.extend(best.filter(|_| auction.winners.len() < MAX_BIDS));
            Ok(best.is_some())
        })?;
        Ok(std::mem::take(&mut self.winners))
    }

    /// An offer's own price, in the response's currency.
    fn worth_of(&self, own: Micros, offer: Offer, lot: Lot<'a>) -> Option<Micros> {
        let campaigns = &self.active.campaigns;
        campaigns.rates.down(own, campaigns.ceilings[offer.rank()].currency, lot.currency)
    }

    fn check_priced(
        &mut self,
        lot: Lot<'a>,
        offer: Offer,
        own: Micros,
    ) -> Result<Winner<'a>, Reason> {
        let (campaign, _) = self.active.campaigns.get(offer);
        let floor = self.check_terms(lot, offer)?;
        self.check_caps(campaign)?;
        Ok(Winner { lot, offer, price: self.check_price(lot, offer, own, floor)? })
    }

    pub fn id_of(&self, lot: Lot<'a>) -> LotId {
        let mut impressions = self.request.impressions.iter();
        LotId {
            impression: impressions.position(|it| std::ptr::eq(it, lot.impression)).unwrap_or(0),
            deal: lot.deal.and_then(|deal| lot.terms.deals.iter().position(|it| it.id == deal.id)),
            currency: lot.currency,
        }
    }
}
