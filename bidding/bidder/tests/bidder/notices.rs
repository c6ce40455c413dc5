use roost_bidder::{NoticeError, Outcome};
use roost_model::Event;
use roost_model::ledger::{Charge, Unpriced};
use roost_openrtb::NoticeKind::{Bill, Click, Win};
use roost_openrtb::{NoticeKind, notice_key};

use super::*;

fn example_bid(bidder: &Bidder, user: Option<&str>) -> Value {
    respond(bidder, &request(json!({})), user, &json!({}))["seatbid"][0]["bid"][0].take()
}

fn query_of(url: &str, kind: NoticeKind) -> String {
    let (path, query) = url.strip_prefix(BASE).unwrap().split_once('?').unwrap();
    assert_eq!(NoticeKind::from_path(path), Some(kind));
    query.to_owned()
}

#[test]
fn a_billing_notice_publishes_the_same_impression_from_any_node() {
    let user = UserId::parse("a+b/c=").unwrap();
    let bid = example_bid(&bidder(&campaign("é & co", 2.0, "")), Some(user.as_str()));
    let query = bill_query(&bid, "1.25");
    let notice = bidder("").notice(Bill, &query, NOW + 5).unwrap();
    assert_eq!(
        (notice.key, notice_key(&query, &options().secret)),
        (user.hash(), Some(user.hash()))
    );
    let (topic, event) = notice.event.unwrap();
    let expected = json!({
        "user": user, "campaign": "é & co", "price": 1.25, "ts": NOW + 5, "id": bid["id"],
        "auction": "r", "imp": "1", "site": null, "creative": "c",
        "deal": null, "bid_price": 2.0, "advertiser": null,
    });
    assert!(expected.as_object().unwrap().keys().eq(roost_model::NOTICE_FIELDS));
    assert_eq!((topic.as_str(), notice.redirect), ("impressions", None));
    assert_eq!(event, Event::from_json(&expected.to_string(), None, NOW + 5).unwrap());
    let (_, repeat) = bidder("").notice(Bill, &query, NOW + 9).unwrap().event.unwrap();
    assert_eq!((&repeat.user, &repeat.id), (&event.user, &event.id));
}

#[test]
fn only_a_plain_price_within_the_bid_is_booked_as_spend() {
    let bidder = bidder(EXAMPLE_CAMPAIGNS);
    let bid = example_bid(&bidder, Some("ann"));
    let cases = [
        ("2", 2_000_000, None),
        ("0.000001", 1, None),
        ("0", 0, None),
        ("", 2_000_000, Some(Unpriced::Empty)),
        ("AUDIT", 0, Some(Unpriced::Audit)),
        ("${AUCTION_PRICE}", 2_000_000, Some(Unpriced::Macro)),
        ("%24%7BAUCTION_PRICE%7D", 2_000_000, Some(Unpriced::Macro)),
        ("2.000001", 2_000_000, Some(Unpriced::AboveBid)),
        ("-1", 2_000_000, Some(Unpriced::Unreadable)),
        ("NaN", 2_000_000, Some(Unpriced::Unreadable)),
        ("1,5", 2_000_000, Some(Unpriced::Unreadable)),
    ];
    for (text, nanos, unpriced) in cases {
        let notice = bidder.notice(Bill, &bill_query(&bid, text), NOW).unwrap();
        let booking = notice.bookings[0].clone();
        let charge = unpriced.map_or(Charge::Priced(nanos), Charge::Unpriced);
        assert_eq!((booking.nanos(), booking.charge), (nanos, charge), "{text}");
        let event: Value = notice.event.unwrap().1.json.parse().unwrap();
        assert_eq!(event["price"].as_f64(), text.parse().ok().filter(|_| unpriced.is_none()));
    }
}

#[test]
fn spend_is_in_the_campaigns_currency_at_the_rate_and_on_the_day_of_the_bid() {
    let seller =
        Bidder::new(BidderOptions { notice_lifetime: Duration::from_hours(24), ..options() });
    let toml = format!("rates.EUR = 1.25\n{}", campaign("a", 2.0, ""));
    seller.set_campaigns(bidder(&toml).campaigns(), &[]);
    let response = respond_to(&seller, json!({"cur": "EUR"}));
    let query = bill_query(first_bid(&response), "0.8");
    let booking = bidder("").notice(Bill, &query, NOW + 7_200_000).unwrap().bookings[0].clone();
    assert_eq!(booking.nanos(), 1_000_000);
    assert_eq!((&*booking.account.currency, booking.account.day), ("USD", 19_675));
}

#[test]
fn a_screen_is_billed_for_the_impressions_that_it_stands_for() {
    let bidder = bidder(&campaign("a", 2.5, ""));
    let screen = |multiplier: Value| with_imp(json!({"qty": {"multiplier": multiplier}}));
    let response = respond_to(&bidder, screen(json!(30.3)));
    // The first is the example of the implementation notes, which comes to $0.07575.
    let cases = [
        ("30.3", 75_750_000, true),
        ("10", 25_000_000, true),
        ("", 75_750_000, true),
        ("31", 75_750_000, false),
    ];
    for (multiplier, nanos, is_priced) in cases {
        let query = bill_query(first_bid(&response), "2.50");
        let notice = bidder.notice(Bill, &query.replace("${AUCTION_MULTIPLIER}", multiplier), NOW);
        let booking = notice.unwrap().bookings[0].clone();
        assert_eq!(booking.nanos(), nanos, "{multiplier}");
        assert_eq!(booking.charge == Charge::Priced(nanos), is_priced, "{multiplier}");
    }
    check_bids(&campaign("a", 2.5, ""), &[(screen(json!("many")), "unreadable")]);
}

#[test]
fn a_test_request_gets_a_bid_whose_notices_book_and_publish_nothing() {
    let bidder = bidder(EXAMPLE_CAMPAIGNS);
    let response = respond(&bidder, &request(json!({"test": "1"})), Some("ann"), &json!({}));
    let query = bill_query(first_bid(&response), "1");
    let notice = bidder.notice(Bill, &query, NOW).unwrap();
    assert_eq!((notice.event, notice.bookings), (None, vec![]));
    let as_real = query.replace("&test=1", "");
    assert_eq!(bidder.notice(Bill, &as_real, NOW), Err(NoticeError::BadSignature));
}

#[test]
fn an_anonymous_notice_goes_back_to_the_slot_of_its_bid() {
    let query = bill_query(&example_bid(&bidder(EXAMPLE_CAMPAIGNS), None), "1");
    let notice = bidder("").notice(Bill, &query, NOW).unwrap();
    assert_eq!(
        (notice.key, notice_key(&query, &options().secret)),
        (UserHash(77), Some(UserHash(77)))
    );
    assert_eq!(
        (notice.event.unwrap().1.user, notice_key("price=1", &options().secret)),
        (None, None)
    );
}

#[test]
fn forged_altered_misdirected_and_expired_notices_are_refused() {
    let bidder = bidder(EXAMPLE_CAMPAIGNS);
    let query = bill_query(&example_bid(&bidder, Some("ann")), "1");
    let refused = Err(NoticeError::BadSignature);
    for at in 0..query.find("&price=").unwrap() {
        let mut altered = query.clone();
        altered.replace_range(at..=at, if query[at..].starts_with('1') { "2" } else { "1" });
        assert_eq!(bidder.notice(Bill, &altered, NOW), refused, "{altered}");
    }
    let stranger = Bidder::new(BidderOptions { secret: Secret([8; 32]), ..options() });
    assert_eq!(stranger.notice(Bill, &query, NOW), refused);
    assert_eq!(bidder.notice(Bill, "", NOW), refused);
    assert_eq!(bidder.notice(Win, &query, NOW), refused);
    assert_eq!(bidder.notice(Click, &query, NOW), refused);
    assert!(bidder.notice(Bill, &query, NOW + LIFETIME_MS - 1).is_ok());
    assert_eq!(bidder.notice(Bill, &query, NOW + LIFETIME_MS), Err(NoticeError::Expired));
}

#[test]
fn a_win_notice_publishes_nothing_and_books_the_whole_bid() {
    let bidder = bidder(EXAMPLE_CAMPAIGNS);
    let query = query_of(example_bid(&bidder, Some("ann"))["nurl"].as_str().unwrap(), Win);
    assert!(query.ends_with("=${AUCTION_PRICE}"));
    let notice = bidder.notice(Win, &query, NOW).unwrap();
    let booking = notice.bookings[0].clone();
    assert_eq!((notice.event, booking.charge, booking.nanos()), (None, Charge::Won, 2_000_000));
}

#[test]
fn a_price_that_is_the_bid_rounded_to_its_own_digits_is_booked() {
    let cases = [
        (1.234567, "1.23457", Some(1_234_570)),
        (1.234567, "1.2346", Some(1_234_600)),
        (1.234567, "1.235", Some(1_235_000)),
        (1.234567, "123.5e-2", Some(1_235_000)),
        (1.996, "2.00", Some(2_000_000)),
        (1.996, "2", Some(2_000_000)),
        (40.2, "40.20000076293945", Some(40_200_000)),
        (40.2, "40.200001", Some(40_200_001)),
        (1.234567, "1.234570", None),
        (1.234567, "1.23458", None),
        (1.234567, "1.24", None),
        (1.234567, "2", None),
        (1.996, "2.000", None),
    ];
    for (price, billed, nanos) in cases {
        let bidder = bidder(&campaign("a", price, ""));
        let notice = notice_of(&bidder, &example_bid(&bidder, None), "burl", billed);
        let expected = nanos.map_or(Charge::Unpriced(Unpriced::AboveBid), Charge::Priced);
        assert_eq!(notice.bookings[0].clone().charge, expected, "{price} as {billed}");
    }
}

#[test]
fn a_url_that_the_first_release_signed_is_honoured() {
    let fields = [
        ("user", "ann"),
        ("campaign", "a"),
        ("creative", "c"),
        ("bid", "00ff"),
        ("micros", "2000000"),
        ("cur", "USD"),
        ("at", "1700000000000"),
        ("expires", "1700000060000"),
        ("lands", "1700000120"),
    ];
    for (kind, outcome) in [(Win, Outcome::Won), (Bill, Outcome::Billed)] {
        let parts = [kind.path()].into_iter().chain(fields.iter().flat_map(|it| [it.0, it.1]));
        let signature = options().secret.sign(&Vec::from_iter(parts.map(str::as_bytes)));
        let signed = fields.map(|(name, value)| format!("{name}={value}")).join("&");
        let query = format!("{signed}&sig={signature}&price=2");
        let notice = bidder("").notice(kind, &query, NOW).unwrap();
        assert_eq!(
            (notice.outcome, notice.bookings[0].clone().nanos()),
            (Some(outcome), 2_000_000)
        );
    }
}

#[test]
fn a_click_is_published_and_goes_only_to_the_configured_landing() {
    let shop = bidder(EXAMPLE_CAMPAIGNS);
    let bid = example_bid(&shop, Some("ann"));
    let escaped = query_of(bid["adm"].as_str().unwrap().split('"').nth(1).unwrap(), Click);
    assert_eq!(escaped.matches('&').count(), escaped.matches("&amp;").count());
    let query = escaped.replace("&amp;", "&") + "&landing=https://other.example&price=1";
    let notice = shop.notice(Click, &query, NOW).unwrap();
    assert_eq!(shop.notice(Click, &escaped, NOW).as_ref(), Ok(&notice));
    assert_eq!(notice.redirect.unwrap(), "https://shop.example/shoes");
    let (topic, event) = notice.event.unwrap();
    let expected = json!({"user": "ann", "campaign": "shoes", "price": null, "ts": NOW, "id": bid["id"],
        "auction": "r", "imp": "1", "site": null, "creative": "shoes-300x250", "deal": null, "bid_price": 2.0, "advertiser": null});
    assert_eq!((topic.as_str(), event.json), ("clicks", expected.to_string()));
    assert_eq!(bidder("").notice(Click, &query, NOW).unwrap().redirect, None);
}

#[test]
fn the_base_url_cannot_break_out_of_the_markup() {
    let input = BidInput { base_url: "http://\"'><b>", ..input(EXAMPLE_REQUEST.as_bytes()) };
    let response = answer(&bidder(EXAMPLE_CAMPAIGNS), input);
    let markup = response["seatbid"][0]["bid"][0]["adm"].as_str().unwrap();
    assert!(markup.starts_with("<a href=\"http://&quot;&#39;&gt;&lt;b&gt;/openrtb2/click?"));
}

#[test]
fn an_impression_says_where_it_was_bought_whatever_those_texts_hold() {
    let (odd, long) = ("a&sig=1 é${AUCTION_PRICE}<", "x".repeat(257));
    let bidder = bidder(&campaign("a", 2.0, "deals = 'd&1'"));
    let cases = [
        (json!({"id": odd, "site": {"domain": odd}}), json!([odd, odd])),
        (json!({"id": 7, "app": {"bundle": "com.game", "domain": "no"}}), json!(["7", "com.game"])),
        (json!({"id": long, "site": {"domain": long}}), json!([null, null])),
    ];
    for (fields, expected) in cases {
        let offered = with_imp(json!({"id": odd, "pmp": {"deals": [{"id": "d&1"}]}}));
        let response = respond_to(&bidder, merged(offered, fields));
        let (_, event) = notice_of(&bidder, first_bid(&response), "burl", "1").event.unwrap();
        let event: Value = event.json.parse().unwrap();
        assert_eq!(json!([event["auction"], event["site"]]), expected);
        assert_eq!(json!([event["imp"], event["deal"], event["price"]]), json!([odd, "d&1", 1.0]));
    }
}
