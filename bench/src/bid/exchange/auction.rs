//! A second-price auction for each impression, against invented rivals.

use std::collections::BTreeMap;

use fastrand::Rng;
use roost_demo::LOSS_OUTBID;
use serde_json::Value;

use crate::bid::market::generator::Traits;
use crate::bid::money::micros_from;
use crate::bid::validate::{Bid, markup};

const RIVALS: usize = 3;
/// The range of a rival's bid, in percent of Roost's, so that Roost wins about four in five.
const RIVAL_PERCENT: (u64, u64) = (30, 106);

/// A winning bid. Prices are CPMs in millionths, and the URLs lack only the price.
pub struct Win {
    pub traits: Traits,
    pub campaign: String,
    pub bid: u64,
    pub clearing: u64,
    pub nurl: String,
    pub burl: String,
    /// The billing URL in the markup.
    pub pixel: Option<String>,
    pub click: Option<String>,
    /// Seeds the choice of which notices are sent, delayed or repeated.
    pub seed: u64,
}

#[derive(Default)]
pub struct AuctionResult {
    /// The campaign of each bid.
    pub bidders: Vec<String>,
    pub wins: Vec<Win>,
    /// The `lurl` of each bid that took part and lost.
    pub losses: Vec<String>,
}

/// Runs a request's auctions. It skips malformed bids, because the validator reports them.
pub fn run(traits: Traits, request: &[u8], response: &[u8], random: &mut Rng) -> AuctionResult {
    let [request, response] =
        [request, response].map(|body| serde_json::from_slice(body).unwrap_or(Value::Null));
    let (mut bidders, mut by_impression) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for bid in Bid::all(&request, &response) {
        bidders.push(text(&bid["cid"]).to_owned());
        if let (Some(price), Ok(floor)) = (bid.price(), bid.floor())
            && price >= floor.unwrap_or(0)
            && !bid.imp.is_null()
        {
            let entry = (micros_from(price), micros_from(floor.unwrap_or(0)), bid);
            by_impression.entry(text(&entry.2.imp["id"])).or_default().push(entry);
        }
    }
    let mut losses = Vec::new();
    let wins = by_impression.into_values().filter_map(|mut entries| {
        entries.sort_by_key(|entry| entry.0);
        let (price, floor, bid) = entries.pop()?;
        let [lowest, highest] =
            [RIVAL_PERCENT.0, RIVAL_PERCENT.1].map(|percent| price / 100 * percent);
        let rivals = [(); RIVALS].map(|()| random.u64(lowest..=highest));
        let second = rivals.into_iter().chain(entries.last().map(|entry| entry.0)).max()?;
        let losers = entries.iter().map(|entry| &entry.2).chain((second > price).then_some(&bid));
        losses.extend(losers.filter_map(|loser| {
            Some(
                with_macros(loser["lurl"].as_str()?, loser).replace("${AUCTION_LOSS}", LOSS_OUTBID),
            )
        }));
        let clearing = if bid.has_fixed_price() { floor } else { second.max(floor) };
        let urls = markup::urls(text(&bid["adm"]));
        let url_of = |route| Some(with_macros(urls.iter().find(|it| it.contains(route))?, &bid));
        (second <= price).then(|| Win {
            traits,
            campaign: text(&bid["cid"]).into(),
            bid: price,
            clearing,
            nurl: with_macros(text(&bid["nurl"]), &bid),
            burl: with_macros(text(&bid["burl"]), &bid),
            pixel: url_of("/openrtb2/bill"),
            click: url_of("/openrtb2/click"),
            seed: random.u64(..),
        })
    });
    let wins = wins.collect();
    AuctionResult { bidders, wins, losses }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn with_macros(url: &str, bid: &Bid) -> String {
    let macros = [
        ("${AUCTION_ID}", text(&bid.request["id"])),
        ("${AUCTION_BID_ID}", text(&bid.response["bidid"])),
        ("${AUCTION_IMP_ID}", text(&bid["impid"])),
        ("${AUCTION_SEAT_ID}", bid.seat.unwrap_or_default()),
        ("${AUCTION_AD_ID}", text(&bid["adid"])),
        ("${AUCTION_CURRENCY}", &bid.currency()),
    ];
    macros.iter().fold(url.into(), |url, (name, value)| url.replace(name, value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bid::market::generator::Identity;

    fn wins(bids: Value) -> Vec<Win> {
        outcomes(bids).into_iter().flat_map(|outcome| outcome.wins).collect()
    }

    fn outcomes(bids: Value) -> Vec<AuctionResult> {
        let deals = json!([{"id": "fixed", "at": 3, "bidfloor": 3}]);
        let request =
            json!({"id": "r", "imp": [{"id": "1", "bidfloor": 1.5, "pmp": {"deals": deals}}]});
        let [request, response] =
            [request, json!({"seatbid": [{"bid": bids}]})].map(|it| it.to_string());
        let (traits, random) =
            (Traits { identity: Identity::Anonymous, is_test: false }, &mut Rng::with_seed(1));
        (0..200).map(|_| run(traits, request.as_bytes(), response.as_bytes(), random)).collect()
    }

    #[test]
    fn most_auctions_are_won_at_a_price_between_the_floor_and_the_bid() {
        let burl = "/b?r=${AUCTION_ID}&p=${AUCTION_PRICE}";
        let won = wins(json!([{"impid": "1", "price": 2.0, "burl": burl}]));
        assert!((120..190).contains(&won.len()), "{}", won.len());
        assert_eq!(won.iter().map(|win| win.clearing).min(), Some(1_500_000));
        assert!(won.iter().all(|win| win.clearing <= 2_000_000));
        assert!(won.iter().any(|win| win.clearing % 10 != 0));
        assert_eq!(won[0].burl, "/b?r=r&p=${AUCTION_PRICE}");
        assert!(wins(json!([{"impid": "1", "price": 1.4}])).is_empty());
    }

    #[test]
    fn each_bid_either_wins_or_is_told_of_its_loss() {
        let bid = |price| json!({"impid": "1", "price": price, "lurl": "/l?why=${AUCTION_LOSS}"});
        for AuctionResult { wins, losses, .. } in outcomes(json!([bid(2.0), bid(1.9)])) {
            assert_eq!(losses, vec!["/l?why=102"; 2 - wins.len()]);
        }
    }

    #[test]
    fn only_the_dearest_bid_can_win_and_a_fixed_price_is_paid_in_full() {
        let won = wins(json!([
            {"impid": "1", "price": 3.0, "cid": "deal", "dealid": "fixed"},
            {"impid": "1", "price": 2.0, "cid": "open"},
        ]));
        assert!(!won.is_empty());
        assert!(won.iter().all(|win| win.campaign == "deal" && win.clearing == 3_000_000));
    }
}
