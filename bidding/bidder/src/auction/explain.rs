//! Says of every campaign why it won or lost, by the auction's own rules.

use serde_json::{Map, Value, json};

use super::{Auction, Lot, Winner, lots_of};
use crate::campaigns::{Campaign, Offer};
use crate::log::Evidence;
use crate::money::Currency;
use crate::reason::Reason;
use crate::request::Impression;

/// Impressions past this many verdicts are left out.
const MAX_VERDICTS: usize = 50_000;

impl<'a> Auction<'a> {
    /// Gives a verdict on each campaign. With `only`, the others take part but are not listed.
    pub fn explain(mut self, only: Option<&str>) -> Value {
        self.is_dry_run = true;
        let outcome = self.run();
        let winners = outcome.as_deref().unwrap_or_default();
        let currency =
            winners.first().map(|it| it.lot.currency).or(self.currencies().first().copied());
        let mut listed = self.active.campaigns.in_file_order();
        listed.retain(|(_, campaign)| only.is_none_or(|id| id == campaign.id));
        let (all, most) = (&self.request.impressions, (MAX_VERDICTS / listed.len().max(1)).max(1));
        let impressions = Value::from_iter(all.iter().take(most).map(|impression| {
            let won = winners.iter().filter(|it| std::ptr::eq(it.lot.impression, impression));
            let won = Vec::from_iter(won.copied());
            let verdicts = Value::from_iter(listed.iter().map(|&(rank, campaign)| {
                let own = won.iter().find(|it| it.offer.rank() == rank);
                let best =
                    own.copied().map_or_else(|| self.best_attempt(impression, currency, rank), Ok);
                self.verdict(campaign, impression, best, own.is_some())
            }));
            // Caps count them for the impressions that follow.
            self.winners.extend(won);
            json!({"id": impression.id, "campaigns": verdicts})
        }));
        json!({
            "bids": winners.len(),
            "no_bid": outcome.as_ref().err().map(|reason| reason.name()),
            "currency": currency.as_ref().map(Currency::as_str),
            "impressions": impressions,
            "truncated": all.len() > most,
        })
    }

    /// The campaign's first bid that passes, or else the furthest that it gets.
    fn best_attempt(
        &mut self,
        impression: &'a Impression<'a>,
        currency: Option<Currency>,
        rank: usize,
    ) -> Result<Winner<'a>, Reason> {
        self.active.check_running(rank, self.context.now.wall_ms)?;
        let campaign = &self.active.campaigns.ranked[rank];
        let terms = impression.terms.as_ref().ok_or(Reason::Unreadable)?;
        let is_open_to_it = |lot: &Lot| match lot.deal {
            Some(deal) => campaign.deals.iter().any(|id| *id == deal.id),
            None => campaign.deals.is_empty(),
        };
        let mut furthest = None;
        for lot in
            lots_of(impression, terms, currency.ok_or(Reason::Currency)?).filter(is_open_to_it)
        {
            for offer in (0..campaign.creatives.len()).map(|index| Offer::new(rank, index)) {
                match self.check_offer(lot, offer) {
                    Ok(price) => return Ok(Winner { lot, offer, price }),
                    Err(reason) => furthest = furthest.max(Some(reason)),
                }
            }
        }
        let no_lot = if terms.is_private { Reason::PrivateAuction } else { Reason::Deal };
        Err(furthest.unwrap_or(no_lot))
    }

    fn verdict(
        &mut self,
        campaign: &'a Campaign,
        impression: &'a Impression<'a>,
        best: Result<Winner<'a>, Reason>,
        has_won: bool,
    ) -> Value {
        let (reason, why) = match best {
            Ok(_) if has_won => ("won", "it passes every rule, and no other bids more"),
            Ok(_) => (
                "outbid",
                "it passes every rule, but another bids more, or as much and comes first, or keeps a guaranteed deal",
            ),
            Err(reason) => (reason.name(), reason.meaning()),
        };
        let mut verdict =
            json!({"campaign": campaign.id, "won": has_won, "reason": reason, "why": why});
        if let Ok(Winner { lot, offer, price }) = best {
            verdict["creative"] = json!(campaign.creatives[offer.creative()].id);
            verdict["price"] = json!(price.bid.units());
            verdict["deal"] = json!(lot.deal.map(|deal| &deal.id));
        }
        let formula = match best {
            Err(Reason::When) => campaign.when.as_ref(),
            Err(Reason::Price) => campaign.computed_price.as_ref(),
            _ => None,
        };
        match formula.map(|formula| self.facts.value(formula, impression)) {
            Some(Ok(value)) => verdict["value"] = json!(value),
            Some(Err(cause)) => verdict["error"] = json!(cause.to_string()),
            None => {}
        }
        if let Some(holds) = self.context.holds.filter(|_| campaign.has_cap()) {
            let held = holds.get().count_of(&campaign.id);
            if held > 0 {
                verdict["held_bids"] = json!(held);
            }
        }
        verdict["features"] = self.features_used(campaign).into();
        if campaign.formulas().any(|it| it.has_calls) {
            let Evidence { keys, models, .. } = self.facts.evidence(campaign, impression);
            for (name, used) in [("keys", keys), ("models", models)] {
                if !used.fields().is_empty() {
                    verdict[name] = json!(used);
                }
            }
        }
        verdict
    }

    fn features_used(&mut self, campaign: &'a Campaign) -> Map<String, Value> {
        let formulas = campaign.when.iter().chain(&campaign.computed_price);
        let names = Vec::from_iter(formulas.flat_map(|formula| self.facts.features_of(formula)));
        let names =
            names.into_iter().chain(campaign.caps().into_iter().flatten().map(|cap| &cap.feature));
        names.map(|name| (name.clone(), json!(self.facts.feature(name)))).collect()
    }
}
