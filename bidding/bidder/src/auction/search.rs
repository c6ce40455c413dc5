//! Goes through a lot's offers by falling price, and passes over those that cannot matter.

use super::merge::Merged;
use super::{Auction, Lot};
use crate::campaigns::Offer;
use crate::money::Micros;
use crate::reason::Reason;

const OFFERS_PER_DEADLINE_CHECK: usize = 8;
/// A product can round otherwise in another order.
const ROUNDING: f64 = 1.0 + 1e-9;

/// Who has the last word on a price. The app may raise one to meet a floor.
#[derive(Clone, Copy)]
pub(super) enum Pricer {
    Campaign,
    App,
}

/// The numbers and values of some bases of [multiples](crate::campaigns::Campaigns::ceilings).
#[derive(Default)]
pub(super) struct Bases([Option<(usize, f64)>; 8]);

impl Bases {
    fn get(&self, base: usize) -> Option<f64> {
        self.0[base % self.0.len()].filter(|it| it.0 == base).map(|it| it.1)
    }

    pub fn set(&mut self, base: usize, value: f64) {
        self.0[base % self.0.len()] = Some((base, value));
    }
}

impl<'a> Auction<'a> {
    /// `consider` checks an offer, and returns the price that later ones must beat, if there is one yet.
    pub(super) fn search(
        &mut self,
        lot: Lot<'a>,
        pricer: Pricer,
        mut consider: impl FnMut(&mut Self, Offer) -> Result<Option<Micros>, Reason>,
    ) -> Result<(), Reason> {
        let campaigns = &*self.active.campaigns;
        let worth = |(price, currency)| campaigns.rates.down(price, currency, lot.currency);
        let floor = campaigns.rates.up(lot.terms.floor, lot.terms.currency, lot.currency);
        let least = floor.filter(|_| lot.deal.is_none()).unwrap_or_default();
        let (mut to_beat, mut considered) = (None, 0usize);
        self.bases = Bases::default();
        // A large request can make even the search slow.
        if (self.context.is_late)() {
            return Err(Reason::Deadline);
        }
        for offer in self.candidates(lot) {
            let ceiling = &campaigns.ceilings[offer.rank()];
            let is_beaten = |price| {
                to_beat.zip(worth((price, ceiling.currency))).is_some_and(|(bar, own)| own <= bar)
            };
            let most = match pricer {
                Pricer::Campaign => (ceiling.price, ceiling.currency),
                Pricer::App => ceiling.most_from_here,
            };
            if is_beaten(ceiling.price) {
                break;
            } else if worth(most).is_some_and(|most| most < least) {
                let running = self.active.check_running(offer.rank(), self.context.now.wall_ms);
                self.note_reason(running.err().unwrap_or(Reason::Floor));
                break;
            }
            let multiple = ceiling.multiple.filter(|_| !lot.is_guaranteed());
            let foreseen = multiple
                .and_then(|it| Micros::of_units(it.factor * self.bases.get(it.base)? * ROUNDING));
            if foreseen.is_some_and(is_beaten) {
                continue;
            }
            considered += 1;
            if considered.is_multiple_of(OFFERS_PER_DEADLINE_CHECK) && (self.context.is_late)() {
                return Err(Reason::Deadline);
            }
            match consider(self, offer) {
                Ok(bar) => to_beat = bar,
                Err(reason) => self.note_reason(reason),
            }
        }
        Ok(())
    }

    fn candidates(&mut self, lot: Lot<'a>) -> Merged<'a> {
        let index = &self.active.campaigns.index;
        let formats = lot.impression.media.iter().flat_map(|media| &media.formats);
        let open = formats.filter(|_| lot.deal.is_none()).flat_map(|it| index.for_format(*it));
        let mut found = Vec::new();
        for postings in open.chain(lot.deal.and_then(|deal| index.by_deal.get(&*deal.id))) {
            postings.find(&mut self.facts, lot.impression, &mut found);
        }
        if !found.is_empty() && found.iter().all(|list| list.is_empty()) {
            self.note_reason(Reason::When);
        }
        Merged::of(found)
    }
}
