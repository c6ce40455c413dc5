//! The exchange against a small bidder, sound or with one planted fault.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use hyper::{Request, Response};
use roost_bench::Verdict;
use roost_bench::bid::exchange;
use serde_json::{Value, json};

use crate::mock::{reply, serve};

const CAP: u64 = 2;
const PRICE_MICROS: u64 = 30_000_000;

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    BooksRepeats,
    BooksTests,
    IgnoresBudget,
    IgnoresCap,
    NamesOptedOutUsers,
    RefusesClicks,
}

#[derive(Default)]
struct Bidder {
    fault: Fault,
    first_day: Option<String>,
    tried: BTreeSet<String>,
    booked: BTreeSet<String>,
    seen: BTreeMap<String, u64>,
    /// By campaign and figure.
    spend: BTreeMap<(String, &'static str), u64>,
}

impl Bidder {
    fn answer(&mut self, request: &Request<Bytes>) -> Option<Response<String>> {
        let fields = request.uri().query().unwrap_or_default().split('&');
        let fields: BTreeMap<_, _> = fields.filter_map(|pair| pair.split_once('=')).collect();
        let body = match request.uri().path() {
            "/openrtb2/bid" => self.bid(&serde_json::from_slice(request.body()).unwrap()),
            "/openrtb2/win" => Value::Null,
            "/openrtb2/bill" => return reply(self.bill(&fields), &[], ""),
            "/openrtb2/click" if self.fault == Fault::RefusesClicks => return reply(403, &[], ""),
            "/openrtb2/click" => return reply(if fields["b"] == "2" { 302 } else { 403 }, &[], ""),
            "/v1/cluster" => {
                json!({"slots": 0, "served": 0, "moving": 0, "queue_depth": 0, "nodes": []})
            }
            "/v1/campaigns" => {
                let budget = (self.fault == Fault::IgnoresBudget).then_some(0.1);
                let capped = json!({"id": "capped", "frequency_cap": {"max": CAP}});
                json!({"campaigns": [capped, {"id": "open", "daily_budget": budget}], "advertisers": []})
            }
            "/v1/spend" => self.spend(fields["day"]),
            path => panic!("{path}"),
        };
        if body.is_null() { reply(204, &[], "") } else { reply(200, &[], &body.to_string()) }
    }

    fn bid(&mut self, request: &Value) -> Value {
        let (imp, device) = (&request["imp"][0], &request["device"]);
        if imp["banner"]["w"].is_null() || !imp["pmp"].is_null() {
            return Value::Null;
        }
        let opts_out = request["regs"] != json!({}) || device["lmt"] == 1 || device["dnt"] == 1;
        let user = request["user"]["buyeruid"].as_str();
        let user = user.filter(|_| !opts_out || self.fault == Fault::NamesOptedOutUsers);
        let is_capped = user.and_then(|user| self.seen.get(user)).is_some_and(|seen| *seen >= CAP);
        let campaign = if is_capped && self.fault != Fault::IgnoresCap { "open" } else { "capped" };
        let (id, test) = (request["id"].as_str().unwrap(), &request["test"]);
        // It has no loss notices, so each bid takes a place for good.
        if let Some(user) = user.filter(|_| campaign == "capped" && test == 0) {
            *self.seen.entry(user.into()).or_default() += 1;
        }
        let user = user.map(|user| format!("&user={user}")).unwrap_or_default();
        // Nothing answers for this host, so a notice that went there would fail.
        let base = "https://bidder.invalid/behind/openrtb2";
        let query =
            format!("id={id}&campaign={campaign}&test={test}{user}&price=${{AUCTION_PRICE}}");
        let bid = json!({
            "id": id, "impid": "1", "cid": campaign, "price": PRICE_MICROS as f64 / 1e6,
            "w": imp["banner"]["w"], "h": imp["banner"]["h"],
            "nurl": format!("{base}/win?{query}"), "burl": format!("{base}/bill?{query}"),
            "adm": format!("<a href='{base}/click?a=1&amp;b=2'>"),
        });
        json!({"id": id, "seatbid": [{"bid": [bid]}]})
    }

    fn bill(&mut self, fields: &BTreeMap<&str, &str>) -> u16 {
        let id = fields["id"];
        let is_new = self.booked.insert(id.into()) || self.fault == Fault::BooksRepeats;
        if is_new && (fields["test"] == "0" || self.fault == Fault::BooksTests) {
            self.book(fields);
        }
        // Some are booked, and their acknowledgement is lost.
        if id.ends_with('7') && self.tried.insert(id.into()) { 503 } else { 204 }
    }

    fn book(&mut self, fields: &BTreeMap<&str, &str>) {
        let mut add = |figure, amount| {
            *self.spend.entry((fields["campaign"].into(), figure)).or_default() += amount;
        };
        let micros = fields["price"].parse().map(|price: f64| (price * 1e6).round() as u64);
        match (fields["price"], micros) {
            (_, Ok(micros @ ..=PRICE_MICROS)) => {
                add("spend_nanos", micros);
                add("impressions", 1);
            }
            (_, Ok(_)) => add("above_bid", 1),
            ("", _) => add("empty", 1),
            ("AUDIT", _) => add("audit", 1),
            ("${AUCTION_PRICE}", _) => add("macro", 1),
            _ => add("unreadable", 1),
        }
    }

    /// All of it belongs to the first day that is asked for.
    fn spend(&mut self, day: &str) -> Value {
        let is_first_day = self.first_day.get_or_insert_with(|| day.into()) == day || day == "all";
        let account = |campaign: &str| {
            let mut account =
                json!({"campaign": campaign, "spend_nanos": 0, "impressions": 0, "unpriced": {}});
            for ((_, figure), value) in
                self.spend.iter().filter(|it| is_first_day && it.0.0 == campaign)
            {
                match account.get_mut(figure) {
                    Some(field) => *field = (*value).into(),
                    None => account["unpriced"][figure] = (*value).into(),
                }
            }
            account
        };
        json!({"campaigns": [account("capped"), account("open")], "advertisers": []})
    }
}

/// Gives the report, once it has seen that exactly these checks found something.
#[track_caller]
fn check(fault: Fault, expected: &[&str]) -> Value {
    let mut bidder = Bidder { fault, ..Bidder::default() };
    let server = serve(move |request| bidder.answer(&request));
    // With one connection, requests and notices take turns however slow the machine is.
    let line = format!(
        "bid --exchange --router {0} --admin {0} --rate 2000 --duration 500ms --users 5 \
         --late 20ms --connections 1 --timeout 60s",
        server.address
    );
    let roost_bench::Command::Bid(options) = crate::parse(&line).unwrap() else { unreachable!() };
    let report = exchange::run(&options).unwrap();
    assert_eq!(report.passed(), expected.is_empty(), "{report:#?}");
    let report = serde_json::to_value(report).unwrap();
    let checks = [
        ("books", &report["spend"]["differences"]["count"]),
        ("budgets", &report["spend"]["budgets_passed"]["count"]),
        ("caps", &report["caps"]["bids_past_a_cap"]["count"]),
        ("impressions", &report["caps"]["caps_passed"]["count"]),
        ("validator", &report["validation"]["violations"]),
        ("notices", &report["notices"]["given_up"]),
    ];
    let broken: Vec<_> = checks.iter().filter(|check| *check.1 != 0).map(|check| check.0).collect();
    assert_eq!(broken, expected, "{report:#}");
    report
}

#[test]
fn a_sound_bidder_passes_a_run_that_tries_everything() {
    let report = check(Fault::None, &[]);
    let tried = [
        "/auctions/anonymous",
        "/auctions/opted_out",
        "/notices/clicks",
        "/notices/of_tests",
        "/notices/late",
        "/notices/repeated_at_once",
        "/notices/repeated_after_the_ack",
        "/notices/retried",
        "/caps/offered_again",
    ];
    for pointer in tried {
        assert!(report.pointer(pointer).unwrap().as_u64() > Some(0), "{pointer} in {report:#}");
    }
    assert_eq!(report["spend"]["unpriced"].as_object().unwrap().len(), 5, "{report:#}");
}

#[test]
fn a_repeat_or_a_test_that_is_booked_is_caught() {
    check(Fault::BooksRepeats, &["books"]);
    check(Fault::BooksTests, &["books"]);
}

#[test]
fn a_passed_budget_or_cap_is_caught() {
    check(Fault::IgnoresBudget, &["budgets"]);
    check(Fault::IgnoresCap, &["caps", "impressions"]);
}

#[test]
fn an_invalid_bid_or_a_refused_notice_is_caught() {
    check(Fault::NamesOptedOutUsers, &["validator"]);
    check(Fault::RefusesClicks, &["notices"]);
}
