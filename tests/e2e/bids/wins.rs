//! What wins, losses and the bills in markup do to a budget.

use super::*;

/// A budget of one bid that nobody reports on. It bids again once a flight time has passed.
fn timer() -> String {
    budgeted("timer", 1, "when = '$.request.user.buyeruid == \"timer\"'")
}

fn shoes(bids: u32) -> String {
    budgeted("shoes", bids, "when = '$.request.user.buyeruid != \"timer\"'") + &timer()
}

/// Asks for as long as it takes money to come back from the bids that got no notice.
#[track_caller]
fn assert_no_bid_is_left(site: &impl Site, user: &str) {
    for _ in 0..3 {
        wait_until("the timer bids again", || {
            assert_eq!(bid_for(site, user), None);
            bid_for(site, "timer").is_some()
        });
    }
}

fn check_wins_without_bills(site: &impl Site) {
    put_campaigns(site, &shoes(3)).ok();
    let won = [(); 3].map(|()| {
        let bid = next_bid(site, "ann");
        (0..2).for_each(|_| win(site, &bid));
        bid
    });
    assert_no_bid_is_left(site, "ann");
    assert_eq!(spend(site), Value::Null);

    // At half the price, two of them leave room for one more.
    for bid in &won[..2] {
        bill(site, bid, "1").expect(204);
        win(site, bid);
    }
    lose(site, &won[2]);
    win(site, &next_bid(site, "ann"));
    assert_no_bid_is_left(site, "ann");
}

fn brief_flights() -> Options {
    Options::default().set("bidder.flight_time", "1s")
}

#[test]
fn wins_without_bills_spend_a_budget_once_on_files_and_across_a_restart() {
    let mut up = Up::start(brief_flights().set("cluster.lease", "2s"));
    check_wins_without_bills(&up);
    up.restart();
    assert_no_bid_is_left(&up, "ann");
}

#[test]
fn wins_without_bills_spend_a_budget_once_on_redis_and_outlast_their_node() {
    let mut cluster = Cluster::start(&["a", "b"], brief_flights().set("cluster.lease", "2s"));
    check_wins_without_bills(&cluster);
    let owner = cluster.user("ann")["node"].take();
    cluster.kill_node(owner.text());
    cluster.wait_settled();
    wait_until("the ledger has dropped the dead node's holds", || {
        assert_eq!(bid_for(&cluster, "ann"), None);
        cluster.redis.command(&["HLEN", "roost:{m0}:holders"]) == "1"
    });
    assert_no_bid_is_left(&cluster, "ann");
}

#[test]
fn a_win_frees_its_money_when_its_notice_expires() {
    let up = Up::start(Options::default().set("bidder.notice_lifetime", "3s"));
    put_campaigns(&up, &budgeted("shoes", 1, "")).ok();
    let won = next_bid(&up, "ann");
    win(&up, &won);
    next_bid(&up, "ann");
    bill(&up, &won, "1").expect(410);
}

#[test]
fn a_win_that_comes_while_the_backend_is_away_is_booked_later() {
    let options = Options::default().set("bidder.flight_time", "3s").set("backend.timeout", "2s");
    let mut cluster = Cluster::start(&["a"], options);
    put_campaigns(&cluster, &shoes(1)).ok();
    let won = next_bid(&cluster, "ann");
    cluster.redis.stop();
    notify(&cluster, won["nurl"].text()).expect(503);
    cluster.redis.restart();
    assert_no_bid_is_left(&cluster, "ann");
}

#[test]
fn a_loss_frees_its_money_once_also_after_its_user_has_moved() {
    let mut cluster = Cluster::start(&["a"], Options::default().set("bidder.flight_time", "1h"));
    put_campaigns(&cluster, &budgeted("shoes", 16, "")).ok();
    let users = Vec::from_iter((0..16).map(|number| format!("user{number}")));
    let mut bids = Vec::from_iter(users.iter().map(|user| next_bid(&cluster, user)));
    (0..2).for_each(|_| lose(&cluster, &bids[0]));
    bids[0] = next_bid(&cluster, &users[0]);
    assert_eq!(bid_for(&cluster, &users[0]), None);

    cluster.add_node("b");
    cluster.wait_settled();
    let mut moved = (0..16).filter(|at| cluster.user(&users[*at])["node"] == "b");
    let (lost, cheap) = (moved.next().unwrap(), moved.next().unwrap());
    lose(&cluster, &bids[lost]);
    next_bid(&cluster, &users[lost]);
    bill(&cluster, &bids[cheap], "0").expect(204);
    next_bid(&cluster, &users[lost]);
    assert_eq!(bid_for(&cluster, &users[lost]), None);
}

#[test]
fn markup_vast_and_native_trackers_bill_once_beside_burl() {
    let up = Up::start(Options::default().set("bidder.public_url", "https://ads.example"));
    let creatives = r#"
        [[campaign.creative]]
        id = "pixel"
        w = 1
        h = 1
        markup = '<img src="${ROOST_BILL_URL}">'
        [[campaign.creative]]
        id = "film"
        kind = "video"
        mimes = ["video/mp4"]
        duration = 15
        markup = '<VAST><Impression><![CDATA[${ROOST_BILL_URL}]]></Impression></VAST>'
        [[campaign.creative]]
        id = "story"
        kind = "native"
        title = "Shoes"
        landing = "https://shop.example/""#;
    put_campaigns(&up, &(campaign("shoes", 2.0, "") + creatives)).ok();
    let native = |trackers: Value| {
        let request = json!({"assets": [{"id": 1, "title": {}}], "eventtrackers": trackers});
        json!({"request": request.to_string()})
    };
    let in_html = |adm: &str| adm.split('"').nth(1).unwrap().replace("&amp;", "&");
    let in_cdata = |adm: &str| adm.split(['[', ']']).nth(2).unwrap().to_owned();
    let in_native = |adm: &str, pointer: &str| {
        let markup: Value = adm.parse().unwrap();
        assert_eq!(markup.as_object().unwrap().len(), 3, "one kind of tracker in {markup}");
        markup.pointer(pointer).unwrap().text().to_owned()
    };
    let as_event = |adm: &str| in_native(adm, "/eventtrackers/0/url");
    let as_old = |adm: &str| in_native(adm, "/imptrackers/0");
    type FindUrl<'a> = &'a dyn Fn(&str) -> String;
    let cases: [(_, _, FindUrl); 5] = [
        ("banner", json!({"w": 1, "h": 1}), &in_html),
        ("video", json!({"mimes": ["video/mp4"]}), &in_cdata),
        ("native", native(json!([{"event": 1, "methods": [2, 1]}])), &as_event),
        ("native", native(json!([{"event": 2, "methods": [1]}])), &as_old),
        ("native", native(Value::Null), &as_old),
    ];
    for (count, (kind, offer, url_in)) in (1..).zip(cases) {
        let request = banner(json!({"imp": [{"id": "i", kind: offer}]}));
        let bid = bid_in(auction(&up, &[], request)).unwrap();
        let url = url_in(bid["adm"].text());
        assert_contains(&url, "https://ads.example/openrtb2/bill?");
        notify(&up, &url).expect(204);
        assert_eq!(spend(&up)["spend_nanos"], count * 1_250_000, "{url}");
        bill(&up, &bid, "1.25").expect(204);
        assert_eq!(spend(&up)["impressions"], count);
    }
    assert_eq!(up.first_page("impressions").lines().count(), 5);

    // This exchange fills in no macro in markup.
    let bid = bid_for(&up, "ann").unwrap();
    bill(&up, &bid, "%24%7BAUCTION_PRICE%7D").expect(204);
    assert_eq!(spend(&up)["doubtful_nanos"], 2_000_000);
    bill(&up, &bid, "1.25").expect(204);
    assert_eq!(spend(&up)["doubtful_nanos"], 0);
}

#[test]
fn a_device_that_lowers_the_price_is_corrected_by_the_exchanges_bill() {
    let up = Up::start(Options::default());
    put_campaigns(&up, &campaign("shoes", 2.0, "").replace("<p>", "${ROOST_BILL_URL}")).ok();
    let bid = bid_for(&up, "ann").unwrap();
    for (price, nanos) in [("0", 0), ("1.25", 1_250_000), ("0.5", 1_250_000)] {
        bill(&up, &bid, price).expect(204);
        assert_eq!([&spend(&up)["spend_nanos"], &spend(&up)["impressions"]], [nanos, 1]);
    }
}

#[test]
fn a_bill_that_comes_once_while_the_backend_is_away_is_booked_later() {
    let options = Options::default().set("backend.timeout", "2s").set("timeouts.gate", "3s");
    let mut cluster = Cluster::start(&["a"], options.set("cluster.lease", "1m"));
    put_campaigns(&cluster, &campaign("shoes", 2.0, "")).ok();
    let bid = next_bid(&cluster, "ann");
    cluster.redis.stop();
    bill(&cluster, &bid, "1").failed(503, "unknown");
    cluster.redis.restart();
    wait_until("it is booked", || {
        let reply = cluster.admin().get("/v1/spend");
        reply.status() == 200 && reply.json()["campaigns"][0]["spend_nanos"] == 1_000_000
    });
}

#[test]
fn markup_that_bills_over_http_stays_out_of_secure_impressions() {
    let up = Up::start(Options::default());
    put_campaigns(&up, &campaign("shoes", 2.0, "").replace("<p>", "${ROOST_BILL_URL}")).ok();
    for (secure, status) in [(0, 200), (1, 204)] {
        let imp = json!({"id": "i", "banner": {"w": 300, "h": 250}, "secure": secure});
        auction(&up, &[], banner(json!({"imp": [imp]}))).expect(status);
    }
}

#[test]
fn each_campaigns_wins_and_bills_are_counted_for_the_alert() {
    let up = Up::start(Options::default());
    let [billed, unbilled] = [(); 2].map(|()| bid_for(&up, "ann").unwrap());
    [&billed, &unbilled].into_iter().for_each(|bid| win(&up, bid));
    notify(&up, &unbilled["lurl"].text().replace("${AUCTION_LOSS}", "0")).expect(204);
    (0..2).for_each(|_| drop(bill(&up, &billed, "1").expect(204)));
    let (metrics, node) = (up.metrics(), up.user("ann")["node"].take());
    assert_contains(&metrics, &format!("roost_wins_total{{node={node},campaign=\"shoes\"}} 2\n"));
    assert_contains(&metrics, &format!("roost_bills_total{{node={node},campaign=\"shoes\"}} 1\n"));
}
