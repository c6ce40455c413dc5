//! One bid, joined with the parts of the request that it answers.

use std::ops::Index;

use serde_json::Value;

use super::lenient::Lenient;
use crate::bid::money::nanos;

/// The kinds of placement, in the order of `mtype`, which counts from 1.
const MEDIA: [&str; 4] = ["banner", "video", "audio", "native"];

/// A part that the request lacks is null. Indexing gives the bid's own fields.
pub struct Bid<'a> {
    pub request: &'a Value,
    pub response: &'a Value,
    pub imp: &'a Value,
    pub deal: &'a Value,
    pub seat: Option<&'a str>,
    fields: &'a Value,
}

impl Index<&str> for Bid<'_> {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        &self.fields[name]
    }
}

impl<'a> Bid<'a> {
    pub fn all(request: &'a Value, response: &'a Value) -> impl Iterator<Item = Self> {
        response["seatbid"].items().flat_map(move |seatbid| {
            seatbid["bid"].items().map(move |fields| {
                let imp = with_id(&request["imp"], &fields["impid"]);
                let deal = with_id(&imp["pmp"]["deals"], &fields["dealid"]);
                Self { request, response, imp, deal, seat: seatbid["seat"].as_str(), fields }
            })
        })
    }

    /// Returns the price in nanos, if it is positive.
    pub fn price(&self) -> Option<i128> {
        self["price"].as_f64().filter(|price| *price > 0.0).map(nanos)
    }

    pub fn currency(&self) -> String {
        currency_in(&self.response["cur"])
    }

    /// Names the impression's object that the bid is for. OpenRTB 2.5 has no `mtype` to say so.
    pub(super) fn medium(&self) -> Option<&'static str> {
        let mut offered = MEDIA.into_iter().zip(1..).filter(|(name, _)| self.imp[name].is_object());
        let medium = match &self["mtype"] {
            Value::Null => offered.next().filter(|_| offered.next().is_none()),
            mtype => offered.find(|(_, number)| mtype == number),
        };
        medium.map(|(name, _)| name)
    }

    pub(super) fn placement(&self) -> &'a Value {
        self.medium().map_or(&Value::Null, |name| &self.imp[name])
    }

    pub(super) fn is_timed(&self) -> bool {
        matches!(self.medium(), Some("video" | "audio"))
    }
}

fn with_id<'a>(list: &'a Value, id: &Value) -> &'a Value {
    let found = id.as_str().and_then(|id| {
        list.items().find(|item| item["id"].text().is_some_and(|listed| listed == id))
    });
    found.unwrap_or(&Value::Null)
}

pub fn currency_in(field: &Value) -> String {
    field.text().map_or("USD".into(), |code| code.trim().to_uppercase())
}

/// A response may hold no bid only if it gives a reason.
pub fn has_no_bids(response: &Value) -> Option<String> {
    let is_filled = |list: &Value| list.as_array().is_some_and(|items| !items.is_empty());
    let seatbids = &response["seatbid"];
    let has_bids = is_filled(seatbids) && seatbids.items().all(|each| is_filled(&each["bid"]));
    (!has_bids && response["nbr"].is_null()).then(|| "a seatbid or bid array is missing".into())
}

pub fn lacks_a_field(bid: &Bid) -> Option<String> {
    let is_complete = bid["id"].as_str().is_some_and(|id| !id.is_empty()) && bid.price().is_some();
    (!is_complete).then(|| format!("a bid has the id {} and the price {}", bid["id"], bid["price"]))
}
