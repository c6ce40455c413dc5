//! What bounds each campaign's price. An auction reads these for many campaigns, so they lie together.

use foldhash::HashMap;

use super::Campaign;
use crate::money::{Currency, Micros, Rates};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ceiling {
    pub price: Micros,
    pub currency: Currency,
    pub multiple: Option<Multiple>,
    /// The most that the app may bid for this campaign or any that ranks below it.
    pub most_from_here: (Micros, Currency),
}

/// A price such as `20 * model(…)`. Once one campaign's is known, so is each of the same base.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Multiple {
    pub factor: f64,
    /// Numbers the formulas that are multiplied.
    pub base: usize,
}

pub(super) fn ceilings_of(ranked: &[Campaign], rates: &Rates) -> Vec<Ceiling> {
    let (mut bases, mut most) = (HashMap::default(), (Micros(0), Currency::USD));
    let mut ceilings = Vec::from_iter(ranked.iter().rev().map(|campaign| {
        let &Campaign { price, currency, .. } = campaign;
        let own = (campaign.max_price.unwrap_or(price), currency);
        most = std::cmp::max_by_key(most, own, |&(price, currency)| rates.rank_of(price, currency));
        let multiple = campaign.computed_price.as_ref().and_then(|it| it.expression.as_multiple());
        let multiple = multiple.map(|(factor, id)| {
            let next = bases.len();
            Multiple { factor, base: *bases.entry(id).or_insert(next) }
        });
        Ceiling { price, currency, multiple, most_from_here: most }
    }));
    ceilings.reverse();
    ceilings
}
