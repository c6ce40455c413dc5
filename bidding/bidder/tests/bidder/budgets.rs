//! A node's side of a budget. The backend's tests have the ledger's side.

use roost_model::ledger::{Draw, Grant};
use roost_openrtb::NoticeKind;

use super::*;

/// What a bid at 2.00 a thousand costs, in nanos.
const BID: u64 = 2_000_000;
const MIDNIGHT: u64 = 19_676 * 86_400_000;

fn budgeted() -> Bidder {
    bidder(&campaign("a", 2.0, "daily_budget = 100"))
}

fn grant(more: u64, excess: u64) -> Grant {
    Grant { more, excess, is_recalled: false }
}

/// Answers the renewal that is due after half a second.
fn answer_renewal(bidder: &Bidder, grant: Grant) {
    let renewal = bidder.allowances().due(at(NOW + 500)).unwrap();
    bidder.allowances().take(renewal, &[grant]);
}

/// Grants up to `more`, and returns what the node asked for.
fn renew(bidder: &Bidder, now_ms: u64, more: u64) -> Draw {
    let renewal = bidder.allowances().due(at(now_ms)).unwrap();
    let draw = renewal.draws[0].clone();
    bidder.allowances().take(renewal, &[grant(more.min(draw.more), 0)]);
    draw
}

fn bid_at(bidder: &Bidder, now_ms: u64, extra: Value) -> Option<Value> {
    let json = request(extra).to_string();
    let response = answer(bidder, BidInput { now: at(now_ms), ..input(json.as_bytes()) });
    assert!(response.is_object() || response == "budget", "{response}");
    bids_in(&response).next().cloned()
}

fn bids_left(bidder: &Bidder, now_ms: u64) -> usize {
    std::iter::from_fn(|| bid_at(bidder, now_ms, json!({}))).take(1000).count()
}

#[test]
fn a_node_bids_only_what_it_has_drawn_and_test_requests_take_none_of_it() {
    let bidder = budgeted();
    assert_eq!(bids_left(&bidder, NOW), 0);
    let draw = renew(&bidder, NOW, 3 * BID + 1);
    assert_eq!((draw.budget, draw.keep, draw.one_bid), (100_000_000_000, 0, BID));
    assert_eq!(draw.pace.unwrap().ends_ms, MIDNIGHT);
    assert!((0..9).all(|_| bid_at(&bidder, NOW, json!({"test": 1})).is_some()));
    assert_eq!(bid_at(&bidder, NOW, with_imp(json!({"qty": {"multiplier": 3.1}}))), None);
    assert_eq!(bids_left(&bidder, NOW), 3);
    assert_eq!(renew(&bidder, NOW + 1, 0).keep, 3 * BID, "the remainder goes back");
}

#[test]
fn a_bid_is_held_until_it_is_booked_or_its_flight_is_over() {
    let bidder = budgeted();
    renew(&bidder, NOW, 4 * BID);
    let [billed, audited, _lost] = [(); 3].map(|()| bid_at(&bidder, NOW, json!({})).unwrap());
    let slow = bid_at(&bidder, NOW, with_imp(json!({"exp": 30}))).unwrap();
    assert_eq!((&billed["exp"], &slow["exp"]), (&json!(10), &json!(30)));
    assert_eq!(renew(&bidder, NOW + 1000, 0).keep, 4 * BID);

    let settle = |bidder: &Bidder, bid, price| {
        bidder.settle(&bidder.notice(NoticeKind::Bill, &bill_query(bid, price), NOW).unwrap());
    };
    settle(&bidder, &billed, "1.5");
    settle(&bidder, &audited, "AUDIT");
    let other = budgeted();
    renew(&other, NOW, BID);
    settle(&bidder, &bid_at(&other, NOW, json!({})).unwrap(), "1");
    assert_eq!(renew(&bidder, NOW + 2000, 0).keep, 3 * BID);
    assert_eq!(renew(&bidder, NOW + 11_000, 0).keep, BID);
    assert!(bidder.allowances().due(at(NOW + 12_000)).unwrap().holder(5).holds_until_ms > 30_005);
    assert_eq!(renew(&bidder, NOW + 31_000, 0).keep, 0);
}

#[test]
fn a_node_that_cannot_renew_stops_and_later_draws_anew() {
    let bidder = budgeted();
    renew(&bidder, NOW, 100 * BID);
    assert!(bidder.allowances().due(at(NOW + 1000)).is_some(), "this renewal gets no answer");
    assert!(bid_at(&bidder, NOW + 1999, json!({})).is_some());
    assert_eq!(bids_left(&bidder, NOW + 2000), 0);
    assert_eq!(renew(&bidder, NOW + 5000, 2 * BID).keep, BID);
    assert_eq!(bids_left(&bidder, NOW + 5000), 2);
}

#[test]
fn yesterdays_allowance_buys_nothing_today() {
    let bidder = budgeted();
    let yesterday = renew(&bidder, MIDNIGHT - 1, 100 * BID).account.day;
    assert_eq!(bids_left(&bidder, MIDNIGHT), 0);
    let draw = renew(&bidder, MIDNIGHT, BID);
    assert_eq!((draw.account.day, draw.keep, bids_left(&bidder, MIDNIGHT)), (yesterday + 1, 0, 1));
}

#[test]
fn an_edit_keeps_the_bids_in_flight_and_a_pause_or_a_cut_gives_the_rest_back() {
    let (cut, same) = (bidder(&campaign("a", 2.0, "daily_budget = 1")), budgeted());
    let edits: [(&Bidder, &[String], u64); 4] =
        [(&same, &[], 5), (&same, &["a".into()], 1), (&cut, &[], 1), (&bidder(""), &[], 1)];
    for (source, paused, kept) in edits {
        let bidder = budgeted();
        renew(&bidder, NOW, 5 * BID);
        bid_at(&bidder, NOW, json!({})).unwrap();
        bidder.set_campaigns(source.campaigns(), paused);
        assert_eq!(renew(&bidder, NOW + 500, 0).keep, kept * BID);
    }
}

#[test]
fn a_node_gives_back_what_the_ledger_calls_excess() {
    let bidder = budgeted();
    renew(&bidder, NOW, 5 * BID);
    answer_renewal(&bidder, grant(0, 4 * BID));
    assert_eq!((renew(&bidder, NOW + 501, 0).keep, bids_left(&bidder, NOW + 501)), (BID, 1));
}

#[test]
fn a_bid_that_is_too_dear_does_not_raise_what_the_ledger_must_have_left() {
    let bidder = budgeted();
    renew(&bidder, NOW, BID);
    for multiplier in [1_000_000, 40_000] {
        let screen = with_imp(json!({"qty": {"multiplier": multiplier}}));
        assert_eq!(bid_at(&bidder, NOW, screen), None);
    }
    let draw = renew(&bidder, NOW + 500, 0);
    assert_eq!((draw.one_bid, draw.keep), (BID, BID));
    assert!((39_999 * BID..=draw.budget).contains(&draw.more), "{draw:?}");
}

#[test]
fn the_next_campaign_gets_the_impressions_that_the_allowance_does_not_cover() {
    let bidder = bidder(&(campaign("a", 2.0, "daily_budget = 100") + &campaign("free", 1.0, "")));
    renew(&bidder, NOW, 2 * BID);
    assert_eq!(winners(&bidder, &request(with_imps(1..=3)), &json!({})), "a a free");
}

#[test]
fn a_loss_frees_its_bid_once_unless_that_has_won() {
    let bidder = budgeted();
    renew(&bidder, NOW, 4 * BID);
    let [lost, won, billed, told_won] = [(); 4].map(|()| bid_at(&bidder, NOW, json!({})).unwrap());
    let notices = [(&won, "nurl", "1"), (&billed, "burl", "1"), (&told_won, "lurl", "0")];
    for (bid, field, value) in notices {
        bidder.receive(&notice_of(&bidder, bid, field, value));
    }
    for bid in [&lost, &lost, &won, &billed, &told_won] {
        bidder.receive(&notice_of(&bidder, bid, "lurl", "102"));
    }
    assert_eq!(bids_left(&bidder, NOW), 1);
    // The ledger holds these now. The lost one has nothing left to give up here.
    for bid in [&lost, &won, &won] {
        bidder.settle(&notice_of(&bidder, bid, "nurl", "1"));
    }
    assert_eq!(renew(&bidder, NOW + 500, 0).keep, 3 * BID);
}

#[test]
fn a_loss_is_not_bid_again_past_a_budget_that_has_no_room() {
    let cut = bidder(&campaign("a", 2.0, "daily_budget = 0.001"));
    let overdrawn = |bidder: &Bidder| answer_renewal(bidder, grant(0, BID));
    let lowered = |bidder: &Bidder| bidder.set_campaigns(cut.campaigns(), &[]);
    for change in [&overdrawn as &dyn Fn(&Bidder), &lowered] {
        let bidder = budgeted();
        renew(&bidder, NOW, BID);
        let bid = bid_at(&bidder, NOW, json!({})).unwrap();
        change(&bidder);
        bidder.receive(&notice_of(&bidder, &bid, "lurl", "102"));
        assert_eq!(bids_left(&bidder, NOW + 500), 0);
        assert_eq!(renew(&bidder, NOW + 501, 0).keep, 0);
    }
}

#[test]
fn a_step_of_the_wall_clock_neither_ends_a_flight_nor_lengthens_an_allowance() {
    let bidder = budgeted();
    renew(&bidder, NOW, 2 * BID);
    bid_at(&bidder, NOW, json!({})).unwrap();
    let ahead = Now { wall_ms: NOW + 125_000, steady_ms: NOW + 500 };
    assert_eq!(bidder.allowances().due(ahead).unwrap().draws[0].keep, 2 * BID);
    let (now, json) = (Now { wall_ms: NOW - 125_000, steady_ms: NOW + 2000 }, request(json!({})));
    assert_eq!(answer(&bidder, BidInput { now, ..input(json.to_string().as_bytes()) }), "budget");
}

#[test]
fn a_loss_is_bid_again_at_once_also_near_the_end_of_a_budget() {
    let bidder = budgeted();
    renew(&bidder, NOW, BID);
    let bid = bid_at(&bidder, NOW, json!({})).unwrap();
    answer_renewal(&bidder, Grant { is_recalled: true, ..grant(0, BID) });
    bidder.receive(&notice_of(&bidder, &bid, "lurl", "102"));
    assert_eq!(bids_left(&bidder, NOW + 500), 1);
}
