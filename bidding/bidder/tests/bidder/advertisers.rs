//! Lifetime budgets, time zones, and what an advertiser's campaigns share.

use roost_bidder::{CapHolds, HoldStore};
use roost_model::ledger::{Draw, Grant, HOUR_MS, Hour, Spender};

use super::caps::Holds;
use super::*;

/// What a bid at 2.00 a thousand costs, in nanos.
const BID: u64 = 2_000_000;

fn ms(time: &str) -> u64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond() as u64
}

/// Grants each draw up to so many bids, and returns the draws.
fn renew(bidder: &Bidder, now_ms: u64, bids: impl Fn(&Draw) -> u64) -> Vec<Draw> {
    let renewal = bidder.allowances().due(at(now_ms)).unwrap();
    let draws = renewal.draws.clone();
    let grant = |draw: &Draw| Grant { more: draw.more.min(bids(draw) * BID), ..Grant::default() };
    bidder.allowances().take(renewal, &Vec::from_iter(draws.iter().map(grant)));
    draws
}

fn respond_at(bidder: &Bidder, now_ms: u64, extra: Value) -> Value {
    answer(bidder, BidInput { now: at(now_ms), ..input(request(extra).to_string().as_bytes()) })
}

/// `a` bids on the first impression, and `b` on the others.
fn shared(terms: &str, own: &str) -> Bidder {
    let advertiser = format!("[[advertiser]]\nid = 'x'\n{terms}\n");
    let first =
        campaign("a", 2.0, &format!("advertiser = 'x'\nwhen = 'string($.imp.id) == \"1\"'\n{own}"));
    bidder(&[advertiser, first, campaign("b", 2.0, "advertiser = 'x'")].concat())
}

#[test]
fn a_day_runs_from_midnight_to_midnight_through_changes_of_summer_time() {
    let days = [
        ("Europe/Paris", "2026-03-29T00:00+01:00", 23),
        ("Europe/Paris", "2026-10-25T00:00+02:00", 25),
        // Its clocks skip midnight.
        ("America/Havana", "2026-03-08T01:00-04:00", 23),
        ("Asia/Kathmandu", "2026-01-31T00:00+05:45", 24),
        ("-11:00", "2026-01-31T00:00-11:00", 24),
    ];
    for (zone, start, hours) in days {
        let bidder =
            bidder(&campaign("a", 2.0, &format!("daily_budget = 100\ntime_zone = '{zone}'")));
        let day = (ms(&format!("{}T00:00Z", &start[..10])) / (24 * HOUR_MS)) as u32;
        let (start, end) = (ms(start), ms(start) + hours * HOUR_MS);
        assert_eq!(renew(&bidder, start - 1, |_| 9)[0].account.day, day - 1, "{zone}");
        assert_eq!(respond_at(&bidder, start, json!({})), "budget");
        for now_ms in [start, end - 1] {
            let draw = renew(&bidder, now_ms, |_| 9).remove(0);
            assert_eq!((draw.account.day, draw.pace.unwrap().ends_ms), (day, end), "{zone}");
        }
        let response = respond_at(&bidder, end - 1, json!({}));
        let booking = notice_of(&bidder, first_bid(&response), "burl", "1").bookings.remove(0);
        assert_eq!(
            (booking.account.day, booking.hour.start_ms(day) as u64),
            (day, end - HOUR_MS),
            "{zone}"
        );
        assert_eq!(respond_at(&bidder, end, json!({})), "budget");
    }
}

#[test]
fn a_flights_dates_are_in_the_zone_of_the_campaign_or_its_advertiser() {
    let bidder = shared("time_zone = 'America/New_York'", "start = 2026-07-01\nend = 2026-07-01");
    let winner = |time| first_bid(&respond_at(&bidder, ms(time), json!({})))["cid"].clone();
    let times =
        ["2026-07-01T03:59Z", "2026-07-01T04:00Z", "2026-07-02T03:59Z", "2026-07-02T04:00Z"];
    assert_eq!(times.map(winner), ["b", "a", "a", "b"]);
}

#[test]
fn a_lifetime_allowance_is_paced_to_the_end_and_keeps_its_bids_over_midnight() {
    let bidder = bidder(&campaign("a", 2.0, "lifetime_budget = 100\nend = 2026-01-31"));
    let midnight = ms("2026-01-21T00:00Z");
    let draw = renew(&bidder, midnight - 1, |_| 2).remove(0);
    assert_eq!((draw.is_lifetime, draw.pace.unwrap().ends_ms), (true, ms("2026-02-01T00:00Z")));
    let bids =
        [midnight - 1, midnight, midnight].map(|it| respond_at(&bidder, it, json!({})).is_object());
    assert_eq!(bids, [true, true, false]);
    let next = renew(&bidder, midnight + 1000, |_| 0).remove(0);
    assert_eq!((next.account.day, next.keep), (draw.account.day + 1, 2 * BID));
}

#[test]
fn an_advertiser_is_paced_to_the_last_end_of_its_campaigns_that_are_not_paused() {
    let ends = [
        "paused = true",
        "end = 2026-01-31",
        "end = 2026-01-25",
        "end = 2027-01-01\npaused = true",
    ];
    let campaigns = ends.iter().zip(["a", "b", "c", "d"]);
    let campaigns =
        campaigns.map(|(end, id)| campaign(id, 2.0, &format!("advertiser = 'x'\n{end}")));
    let advertiser = "[[advertiser]]\nid = 'x'\nlifetime_budget = 100\n".to_owned();
    let bidder = bidder(&(advertiser + &String::from_iter(campaigns)));
    let draw = renew(&bidder, ms("2026-01-21T00:00Z"), |_| 2).remove(0);
    assert_eq!(draw.pace.unwrap().ends_ms, ms("2026-02-01T00:00Z"));
}

#[test]
fn a_bid_needs_all_of_its_four_budgets_and_a_loss_frees_them_all() {
    let budgets = "daily_budget = 100\nlifetime_budget = 100";
    for short in 0..4 {
        let bidder = shared(budgets, budgets);
        let place = |draw: &Draw| {
            usize::from(draw.is_lifetime) + if draw.account.spender.id() == "x" { 2 } else { 0 }
        };
        assert_eq!(renew(&bidder, NOW, |draw| if place(draw) == short { 1 } else { 9 }).len(), 4);
        let next = || winners(&bidder, &request(json!({})), &json!({}));
        let first = respond_to(&bidder, json!({}));
        assert_eq!(
            (&first_bid(&first)["cid"], next()),
            (&json!("a"), if short < 2 { "b" } else { "" }.into())
        );
        bidder.receive(&notice_of(&bidder, first_bid(&first), "lurl", "102"));
        assert_eq!(next(), "a", "{short}");
    }
}

#[test]
fn one_response_does_not_pass_an_advertisers_budget_and_a_bill_is_booked_for_both() {
    let bidder = shared("daily_budget = 100\ntime_zone = 'Asia/Tokyo'", "time_zone = 'UTC'");
    renew(&bidder, NOW, |_| 2);
    let response = respond_to(&bidder, with_imps(1..=3));
    assert_eq!(Vec::from_iter(bids_in(&response).map(|bid| &bid["cid"])), ["a", "b"]);
    let bookings = notice_of(&bidder, first_bid(&response), "burl", "1").bookings;
    let found = Vec::from_iter(
        bookings.iter().map(|it| (it.account.spender.clone(), (it.account.day, it.hour))),
    );
    assert_eq!(
        found,
        [
            (Spender::Campaign("a".into()), Hour::at(NOW, 0)),
            (Spender::Advertiser("x".into()), Hour::at(NOW, 540))
        ]
    );
    assert_ne!(bookings[0].bid, bookings[1].bid);
}

const CAP: &str = "frequency_cap = { feature = 'seen', max = 3 }";

fn winners_with(bidder: &Bidder, holds: &Holds, seen: Value) -> String {
    let response =
        with_input(&request(with_imps(1..=4)), Some("ann"), &json!({"seen": seen}), |input| {
            answer(bidder, BidInput { holds, ..input })
        });
    Vec::from_iter(bids_in(&response).map(|bid| bid["cid"].as_str().unwrap())).join(" ")
}

#[test]
fn an_advertisers_cap_counts_the_impressions_and_the_bids_of_all_its_campaigns() {
    let bidder = shared(CAP, "");
    let cases = [
        (json!({"other": 9}), "a b b"),
        (json!({"a": 1, "b": 1}), "a"),
        (json!({"x": 2}), "a"),
        (json!(3), ""),
    ];
    for (seen, expected) in cases {
        let holds = Holds::default();
        assert_eq!(winners_with(&bidder, &holds, seen.clone()), expected, "{seen}");
        assert_eq!(winners_with(&bidder, &holds, seen), "");
    }
}

#[test]
fn a_billed_bid_stands_in_for_an_advertisers_feature_that_lags() {
    let (bidder, holds) =
        (shared(CAP, "frequency_cap = { feature = 'own', max = 9 }"), Holds::default());
    let response = with_input(&request(json!({})), Some("ann"), &json!({}), |input| {
        answer(&bidder, BidInput { holds: &holds, ..input })
    });
    let (revision, stored) = holds.read().unwrap();
    let mut changed = CapHolds::decode(stored.as_deref(), NOW);
    let counts = json!([[null, {"b": 1}], [{"a": 1}, {"b": 1}]]);
    let notice = notice_of(&bidder, first_bid(&response), "burl", "1");
    bidder.count_bill(&notice, &mut changed, &serde_json::from_value(counts).unwrap(), NOW);
    holds.replace(revision, &changed);
    assert_eq!(winners_with(&bidder, &holds, json!({"b": 1})), "a");
}
