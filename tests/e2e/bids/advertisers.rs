//! Lifetime budgets, time zones and advertisers, across nodes.

use super::*;

/// Its date is never UTC's, and does not change within the hour.
fn far_zone() -> (&'static str, &'static str) {
    match now_ms() / 3_600_000 % 24 {
        0..12 => ("-13:30", ":00:00-13:30"),
        _ => ("+13:30", ":00:00+13:30"),
    }
}

#[test]
fn an_advertisers_budget_holds_across_its_campaigns_and_nodes_and_is_reported_by_its_own_hours() {
    let (cluster, (zone, hour_ends)) =
        (Cluster::start(&["a", "b"], Options::default()), far_zone());
    let users = ["a", "b"].map(|node| cluster.user_on(node));
    let advertiser = format!(
        "[[advertiser]]\nid = 'x'\ndaily_budget = 0.008\npacing = 'asap'\ntime_zone = '{zone}'\n"
    );
    let own = |user: &String| {
        campaign(
            user,
            2.0,
            &format!("advertiser = 'x'\nwhen = '$.request.user.buyeruid == \"{user}\"'"),
        )
    };
    put_campaigns(&cluster, &(advertiser + &users.each_ref().map(own).concat())).ok();
    for user in users.iter().cycle().take(4) {
        bill(&cluster, &next_bid(&cluster, user), "2").expect(204);
    }
    assert_eq!(users.each_ref().map(|user| bid_for(&cluster, user)), [None, None]);

    let today = cluster.get_json("/v1/spend?by=hour");
    assert_eq!(column(today["campaigns"].items(), "spend_nanos"), [4_000_000; 2]);
    let advertiser = &today["advertisers"][0];
    assert_has(advertiser, json!({"advertiser": "x", "spend": "0.008000000", "impressions": 4}));
    assert_ne!(advertiser["day"], today["day"]);
    let hours = advertiser["hours"].items();
    assert_eq!(hours.iter().map(|it| it["spend_nanos"].as_u64().unwrap()).sum::<u64>(), 8_000_000);
    assert_contains_all(hours[0]["start"].text(), &[advertiser["day"].text(), hour_ends]);
    assert_eq!(cluster.get_json("/v1/spend?day=all")["advertisers"][0]["impressions"], 4);
    cluster.admin().get("/v1/spend?day=all&by=hour").failed(400, "refused");
}

#[test]
fn a_lifetime_budget_counts_earlier_days_and_a_new_zone_does_not_stop_a_campaign() {
    on_both_backends(Options::default(), |up| {
        let with = |terms: &str| put_campaigns(up, &budgeted("a", 9, terms)).ok();
        for zone in ["+13:30", "-13:30"] {
            with(&format!("time_zone = '{zone}'"));
            bill(up, &next_bid(up, "ann"), "2").expect(204);
        }
        with("lifetime_budget = 0.006");
        bill(up, &next_bid(up, "ann"), "2").expect(204);
        assert_eq!(bid_for(up, "ann"), None);
        assert_eq!(up.get_json("/v1/spend?day=all")["campaigns"][0]["spend"], "0.006000000");
    });
}

#[test]
fn an_advertisers_cap_needs_only_the_task_that_counts_by_campaign() {
    let up = Up::start(Options::default());
    let advertiser = format!("[[advertiser]]\nid = 'x'\n{}\n", caps::cap("impressions_24h", 3));
    let first =
        campaign("a", 2.0, &format!("advertiser = 'x'\n{}", caps::cap("impressions_24h", 2)));
    put_campaigns(&up, &[advertiser, first, campaign("b", 1.5, "advertiser = 'x'")].concat()).ok();
    let billed = std::iter::from_fn(|| {
        bid_for(&up, "ann").inspect(|bid| drop(bill(&up, bid, "1").expect(204)))
    });
    assert_eq!(column(&Vec::from_iter(billed.take(9)), "cid"), ["a", "a", "b"]);
    assert_eq!(up.topic("impressions")[0]["advertiser"], "x");
}
