//! Checks currencies, floors, deals and the price macro.

use serde_json::Value;

use super::bid::{Bid, currency_in};
use super::lenient::{Lenient, allows};
use crate::bid::money::{nanos, nanos_text};

pub const PRICE_MACRO: &str = "${AUCTION_PRICE}";
const FIXED_PRICE: f64 = 3.0;
/// The tolerance of a fixed price in nanos, as a bid has six decimals and a floor may have more.
const MICRO: i128 = 1000;

pub struct Unreadable;

impl Bid<'_> {
    /// Returns the floor in nanos, or `None` if it is in a currency whose rate only the bidder
    /// knows.
    ///
    /// The first that gives one counts: the deal, the video or audio object, the impression. That
    /// order is from section 7.11 of the implementation notes.
    pub fn floor(&self) -> Result<Option<i128>, Unreadable> {
        let (floor, priced_by) = if let Some(floor) = self.floor_by_duration(self.deal)? {
            (floor, self.deal)
        } else if let Some(floor) = amount(&self.deal["bidfloor"])? {
            (floor, self.deal)
        } else if let Some(floor) = self.floor_by_duration(self.placement())? {
            (floor, self.imp)
        } else {
            (amount(&self.imp["bidfloor"])?.unwrap_or(0), self.imp)
        };
        Ok((currency_in(&priced_by["bidfloorcur"]) == self.currency()).then_some(floor))
    }

    pub fn has_fixed_price(&self) -> bool {
        self.deal["at"].number() == Some(FIXED_PRICE)
    }

    fn floor_by_duration(&self, terms: &Value) -> Result<Option<i128>, Unreadable> {
        let Some(seconds) = self["dur"].as_u64().filter(|_| self.is_timed()) else {
            return Ok(None);
        };
        if let Some(per_second) = amount(&terms["mincpmpersec"])? {
            return Ok(Some(per_second.saturating_mul(seconds.into())));
        }
        let covering = terms["durfloors"].items().filter(|range| {
            range["mindur"].number().is_none_or(|min| seconds as f64 >= min)
                && range["maxdur"].number().is_none_or(|max| seconds as f64 <= max)
        });
        let floors = covering.map(|range| Ok(amount(&range["bidfloor"])?.unwrap_or(0)));
        // The spec leaves overlapping ranges to the two parties, so only the lowest is certain.
        Ok(floors.collect::<Result<Vec<_>, _>>()?.into_iter().min())
    }
}

fn amount(field: &Value) -> Result<Option<i128>, Unreadable> {
    match field {
        Value::Null => Ok(None),
        _ => field.number().map(|amount| Some(denoised_nanos(amount))).ok_or(Unreadable),
    }
}

/// Converts to nanos. An amount of eight decimals or more that is within `f32` precision of a
/// shorter one is taken as that one, as the rest is floating-point noise.
fn denoised_nanos(amount: f64) -> i128 {
    let is_long = amount.to_string().split('.').nth(1).is_some_and(|decimals| decimals.len() > 7);
    let mut short = [1e2, 1e4, 1e6].into_iter().map(|scale| (amount * scale).round() / scale);
    let noise = amount * f64::from(2.0 * f32::EPSILON);
    nanos(short.find(|short| is_long && (amount - short).abs() <= noise).unwrap_or(amount))
}

pub fn currency(request: &Value, response: &Value) -> Option<String> {
    let (used, allowed) = (currency_in(&response["cur"]), request["cur"].texts());
    let is_allowed = allows(&allowed, |code| code.trim().eq_ignore_ascii_case(&used));
    (!is_allowed && !response["seatbid"].is_null()).then(|| format!("{used} is not in cur"))
}

pub fn floor(bid: &Bid) -> Option<String> {
    let Ok(floor) = bid.floor() else { return Some("a bid on an unreadable floor".into()) };
    let (floor, price) = (floor?, bid.price()?);
    (price < floor).then(|| format!("{} is under the floor {}", bid["price"], nanos_text(floor)))
}

pub fn fixed_price(bid: &Bid) -> Option<String> {
    let (agreed, price) = (bid.floor().ok()??, bid.price()?);
    (bid.has_fixed_price() && (price - agreed).abs() >= MICRO)
        .then(|| format!("{} is not the agreed price {}", bid["price"], nanos_text(agreed)))
}

pub fn deal(bid: &Bid) -> Option<String> {
    match &bid["dealid"] {
        Value::Null if bid.imp["pmp"]["private_auction"].is_set() => {
            Some("a bid with no dealid in a private auction".into())
        }
        Value::Null => None,
        id => bid.deal.is_null().then(|| format!("the impression does not list the deal {id}")),
    }
}

pub fn notice_macro(bid: &Bid) -> Option<String> {
    let lacks_it = |name: &&str| !bid[name].as_str().is_some_and(|url| url.contains(PRICE_MACRO));
    ["nurl", "burl"].into_iter().find(lacks_it).map(|name| format!("{name} lacks {PRICE_MACRO}"))
}
