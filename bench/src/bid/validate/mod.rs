//! Checks a response against its request. It shares no code with the bidder, so that one
//! misreading of OpenRTB 2.6 does not pass on both sides.

mod bid;
mod blocks;
mod creative;
mod lenient;
pub mod markup;
mod native;
mod price;
mod privacy;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

pub use self::bid::Bid;
use self::lenient::Lenient;
pub use self::price::PRICE_MACRO;
use crate::stats::excerpt;

const EXAMPLES_OF_EACH_RULE: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    WellFormed,
    ResponseId,
    Currency,
    Impression,
    MediaType,
    Size,
    Floor,
    Deal,
    DealSeat,
    DealAdvertiser,
    FixedPrice,
    Seat,
    BlockedCategory,
    AllowedCategory,
    BlockedAdvertiser,
    BlockedApp,
    BlockedAttribute,
    Duration,
    Protocol,
    Secure,
    Native,
    PriceMacro,
    Privacy,
}

/// Says how the rule is broken, if it is.
type Check = fn(&Bid) -> Option<String>;

const BID_RULES: [(Rule, Check); 19] = [
    (Rule::WellFormed, bid::lacks_a_field),
    (Rule::MediaType, creative::media_type),
    (Rule::Size, creative::size),
    (Rule::Floor, price::floor),
    (Rule::Deal, price::deal),
    (Rule::DealSeat, blocks::deal_seat),
    (Rule::DealAdvertiser, blocks::deal_advertiser),
    (Rule::FixedPrice, price::fixed_price),
    (Rule::Seat, blocks::seat),
    (Rule::BlockedCategory, blocks::blocked_category),
    (Rule::AllowedCategory, blocks::allowed_category),
    (Rule::BlockedAdvertiser, blocks::advertiser),
    (Rule::BlockedApp, blocks::app),
    (Rule::BlockedAttribute, blocks::attribute),
    (Rule::Duration, creative::duration),
    (Rule::Protocol, creative::protocol),
    (Rule::Secure, creative::secure),
    (Rule::Native, native::assets),
    (Rule::PriceMacro, price::notice_macro),
];

#[derive(Debug, Default, Serialize)]
pub struct Validation {
    pub responses: u64,
    pub violations: u64,
    pub by_rule: BTreeMap<Rule, u64>,
    pub examples: Vec<String>,
}

impl Validation {
    pub fn check(&mut self, request: &[u8], response: &[u8]) {
        self.responses += 1;
        let request = roost_text::decode_lossy(request);
        let [request, response] = [request.as_bytes(), response]
            .map(|body| serde_json::from_slice(body).unwrap_or(Value::Null));
        for (rule, how) in violations(&request, &response) {
            self.violations += 1;
            let count = self.by_rule.entry(rule).or_default();
            *count += 1;
            if *count <= EXAMPLES_OF_EACH_RULE {
                let [id, how] = [request["id"].to_string(), how].map(|it| excerpt(it.as_bytes()));
                self.examples.push(format!("request {id}: {how}"));
            }
        }
    }
}

fn violations(request: &Value, response: &Value) -> Vec<(Rule, String)> {
    if !request.is_object() || !response.is_object() {
        return vec![(Rule::WellFormed, "the request or the response is not a JSON object".into())];
    }
    let id = response["id"].as_str();
    let has_other_id = id.is_none() || id != request["id"].text().as_deref();
    let mut found = vec![
        (Rule::WellFormed, bid::has_no_bids(response)),
        (
            Rule::ResponseId,
            has_other_id.then(|| format!("the response's id is {}", response["id"])),
        ),
        (Rule::Currency, price::currency(request, response)),
        (Rule::Privacy, privacy::leak(request, response)),
    ];
    for bid in Bid::all(request, response) {
        if bid.imp.is_null() {
            found.push((Rule::Impression, Some(format!("no imp has the id {}", bid["impid"]))));
        } else {
            found.extend(BID_RULES.map(|(rule, check)| (rule, check(&bid))));
        }
    }
    found.into_iter().filter_map(|(rule, how)| Some((rule, how?))).collect()
}
