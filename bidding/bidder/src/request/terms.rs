//! The commercial terms of an impression: floors, deals and quantity.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use roost_openrtb::{Field, fields};

use super::ImpressionFields;
use super::blocks::List;
use crate::money::{Currency, Micros, Quantity};

/// Deals past this many get no bid.
const MAX_DEALS: usize = 100;
/// The `at` of a deal whose floor is its price.
const FIXED_PRICE: u32 = 3;

pub(crate) struct Terms<'a> {
    pub floor: Micros,
    pub currency: Currency,
    pub is_private: bool,
    /// The guaranteed ones come first.
    pub deals: Vec<Deal<'a>>,
    /// The multiplier from `qty`, or `None` for one impression.
    pub quantity: Option<Quantity>,
}

pub(crate) struct Deal<'a> {
    pub id: Cow<'a, str>,
    /// The deal's floors and their currency, or `None` if one cannot be read.
    pub floors: Option<(Floors, Currency)>,
    pub is_fixed_price: bool,
    /// The buyer has promised to bid on it.
    pub is_guaranteed: bool,
    pub seats: List<'a>,
    pub advertisers: List<'a>,
}

pub(crate) struct Floors {
    flat: Option<Micros>,
    per_second: Option<Micros>,
    by_duration: Vec<(RangeInclusive<u32>, Micros)>,
}

fields! {
    struct MarketplaceFields { private_auction, deals }
    struct DealFields {
        id, bidfloor, bidfloorcur, at, guar, wseat, wadomain, mincpmpersec, durfloors,
    }
    struct DurationFloorFields { mindur, maxdur, bidfloor }
    struct ExtensionFields { qty }
    struct QuantityFields { multiplier }
}

impl<'a> Terms<'a> {
    pub(super) fn read(impression: &ImpressionFields<'a>) -> Option<Self> {
        let (mut is_private, mut deals) = (false, Vec::<Deal>::new());
        for marketplace in impression.pmp.items() {
            let marketplace: MarketplaceFields = marketplace.object()?;
            is_private |= !marketplace.private_auction.is_off();
            let listed = marketplace.deals.items().take(MAX_DEALS - deals.len());
            for deal in listed.filter_map(Deal::read) {
                deals.extend(Some(deal).filter(|new| deals.iter().all(|it| it.id != new.id)));
            }
        }
        deals.sort_by_key(|deal| !deal.is_guaranteed);
        let quantity = match impression.qty.is_absent() {
            true => impression.ext.object::<ExtensionFields>().unwrap_or_default().qty,
            false => impression.qty,
        };
        let multiplier = quantity.object().map_or(quantity, |it: QuantityFields| it.multiplier);
        Some(Self {
            floor: impression.bidfloor.optional(Micros::rounded_up)?.unwrap_or_default(),
            currency: currency_in(impression.bidfloorcur)?,
            quantity: multiplier.optional(Quantity::parse)?,
            is_private,
            deals,
        })
    }
}

impl<'a> Deal<'a> {
    fn read(field: Field<'a>) -> Option<Self> {
        let fields: DealFields = field.object()?;
        let floors = Floors::read(fields.bidfloor, fields.mincpmpersec, fields.durfloors);
        Some(Self {
            id: fields.id.text()?,
            // It does not inherit the impression's currency.
            floors: floors.zip(currency_in(fields.bidfloorcur)),
            is_fixed_price: fields.at.whole_number() == Some(FIXED_PRICE),
            is_guaranteed: fields.guar.whole_number() == Some(1) || fields.guar.json() == "true",
            seats: List::of_seats(fields.wseat),
            advertisers: List::of_domains(fields.wadomain),
        })
    }
}

impl Floors {
    pub(super) fn read(flat: Field<'_>, per_second: Field<'_>, ranges: Field<'_>) -> Option<Self> {
        let by_duration = ranges.items().map(|range| {
            let range: DurationFloorFields = range.object()?;
            let end = |field: Field<'_>, open| match field.is_absent() {
                true => Some(open),
                false => field.whole_number(),
            };
            let floor = range.bidfloor.optional(Micros::rounded_up)?.unwrap_or_default();
            Some((end(range.mindur, 0)?..=end(range.maxdur, u32::MAX)?, floor))
        });
        Some(Self {
            flat: flat.optional(Micros::rounded_up)?,
            per_second: per_second.optional(Micros::rounded_up)?,
            by_duration: by_duration.collect::<Option<_>>()?,
        })
    }

    /// Returns the highest floor that applies to a creative of this duration, if any does.
    pub fn highest(&self, seconds: Option<u32>) -> Option<Micros> {
        let Some(seconds) = seconds else { return self.flat };
        let in_all = self.per_second.map(|rate| Micros(rate.0.saturating_mul(seconds.into())));
        let ranges = self.by_duration.iter().filter(|(range, _)| range.contains(&seconds));
        ranges.map(|(_, floor)| *floor).chain(in_all).chain(self.flat).max()
    }
}

fn currency_in(field: Field<'_>) -> Option<Currency> {
    if field.is_blank() { Some(Currency::USD) } else { Currency::parse(&field.text()?) }
}
