use roost_bidder::NoticeKind::{Bill, Click, Win};
use roost_bidder::{NoticeError, NoticeKind, notice_key};
use roost_model::Event;

use super::*;

fn example_bid(bidder: &Bidder, user: Option<&str>) -> Value {
    respond(bidder, &request(json!({})), user, &json!({}))["seatbid"][0]["bid"][0].take()
}

fn query_of(url: &str, kind: NoticeKind) -> String {
    let (path, query) = url.strip_prefix(BASE).unwrap().split_once('?').unwrap();
    assert_eq!(NoticeKind::from_path(path), Some(kind));
    query.to_owned()
}

fn bill_query(bid: &Value, price: &str) -> String {
    let query = query_of(bid["burl"].as_str().unwrap(), Bill);
    format!("{}{price}", query.strip_suffix("${AUCTION_PRICE}").unwrap())
}

#[test]
fn a_billing_notice_publishes_the_same_impression_from_any_node() {
    let user = UserId::parse("a+b/c=").unwrap();
    let bid = example_bid(&bidder(&campaign("é & co", 2.0, "")), Some(user.as_str()));
    let query = bill_query(&bid, "1.25");
    let notice = bidder("").notice(Bill, &query, NOW + 5).unwrap();
    assert_eq!((notice.key, notice_key(&query)), (user.hash(), Some(user.hash())));
    let (topic, event) = notice.event.unwrap();
    let expected =
        json!({"user": user, "campaign": "é & co", "price": 1.25, "ts": NOW + 5, "id": bid["id"]});
    assert_eq!((topic.as_str(), notice.redirect), ("impressions", None));
    assert_eq!(event, Event::from_json(&expected.to_string(), None, NOW + 5).unwrap());
    let (_, repeat) = bidder("").notice(Bill, &query, NOW + 9).unwrap().event.unwrap();
    assert_eq!(repeat.once_key(), event.once_key());
}

#[test]
fn a_doubtful_price_counts_the_impression_without_a_price() {
    let bidder = bidder(EXAMPLE_CAMPAIGNS);
    let bid = example_bid(&bidder, Some("ann"));
    let price = |text| {
        let notice = bidder.notice(Bill, &bill_query(&bid, text), NOW).unwrap();
        notice.event.unwrap().1.json.parse::<Value>().unwrap()["price"].as_f64()
    };
    assert_eq!((price("2"), price("0")), (Some(2.0), Some(0.0)));
    for text in ["", "${AUCTION_PRICE}", "AUDIT", "2.000001", "-1", "NaN", "inf", "1,5"] {
        assert_eq!(price(text), None, "{text}");
    }
}

#[test]
fn an_anonymous_notice_is_keyed_by_its_bid() {
    let (first, second) = (bidder(EXAMPLE_CAMPAIGNS), bidder(EXAMPLE_CAMPAIGNS));
    let queries = [&first, &first, &second].map(|it| bill_query(&example_bid(it, None), "1"));
    let keys = queries.each_ref().map(|query| notice_key(query).unwrap());
    assert!(keys[0] != keys[1] && keys[0] != keys[2]);
    let notice = second.notice(Bill, &queries[0], NOW).unwrap();
    assert_eq!((notice.key, notice.event.unwrap().1.user), (keys[0], None));
    assert_eq!(notice_key("price=1"), None);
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
    let stranger = Bidder::new(Campaigns::default(), Secret([8; 32]), Duration::MAX, Vec::new());
    assert_eq!(stranger.notice(Bill, &query, NOW), refused);
    assert_eq!(bidder.notice(Bill, "", NOW), refused);
    assert_eq!(bidder.notice(Win, &query, NOW), refused);
    assert_eq!(bidder.notice(Click, &query, NOW), refused);
    assert!(bidder.notice(Bill, &query, NOW + LIFETIME_MS - 1).is_ok());
    assert_eq!(bidder.notice(Bill, &query, NOW + LIFETIME_MS), Err(NoticeError::Expired));
}

#[test]
fn a_win_notice_publishes_nothing() {
    let bidder = bidder(EXAMPLE_CAMPAIGNS);
    let query = query_of(example_bid(&bidder, Some("ann"))["nurl"].as_str().unwrap(), Win);
    assert!(query.ends_with("=${AUCTION_PRICE}"));
    assert_eq!(bidder.notice(Win, &query, NOW).unwrap().event, None);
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
    let expected =
        json!({"user": "ann", "campaign": "shoes", "price": null, "ts": NOW, "id": bid["id"]});
    assert_eq!((topic.as_str(), event.json), ("clicks", expected.to_string()));
    assert_eq!(bidder("").notice(Click, &query, NOW).unwrap().redirect, None);
}

#[test]
fn the_base_url_cannot_break_out_of_the_markup() {
    let json = EXAMPLE_REQUEST.as_bytes();
    let response = bidder(EXAMPLE_CAMPAIGNS).bid(json, None, &|_| None, "http://\"'><b>", NOW);
    let response: Value = serde_json::from_slice(&response.unwrap().unwrap()).unwrap();
    let markup = response["seatbid"][0]["bid"][0]["adm"].as_str().unwrap();
    assert!(markup.starts_with("<a href=\"http://&quot;&#39;&gt;&lt;b&gt;/openrtb2/click?"));
}
