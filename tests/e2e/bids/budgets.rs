//! Spend and budgets across nodes.

use super::*;

#[test]
fn a_bill_is_booked_once_also_when_it_is_repeated_on_a_new_owner() {
    let mut cluster = Cluster::start(&["a", "b"], Options::default().set("cluster.lease", "3s"));
    put_campaigns(&cluster, &campaign("shoes", 2.0, "")).ok();
    let user = cluster.user_on("a");
    let [early, late, audited, empty, dear] = [(); 5].map(|()| bid_for(&cluster, &user).unwrap());
    let test = bid_in(auction(&cluster, &[], banner(json!({"test": 1})))).unwrap();
    bill(&cluster, &early, "1.000001").expect(204);
    bill(&cluster, &audited, "AUDIT").expect(204);
    cluster.kill_node("a");
    cluster.wait_settled();
    let bills = [(&early, "2"), (&late, "0.5"), (&audited, "0.25")];
    let odd_bills = [(&empty, ""), (&dear, "2.01"), (&test, "1")];
    for (bid, price) in [bills, odd_bills].concat().repeat(2) {
        bill(&cluster, bid, price).expect(204);
    }
    let unpriced = json!({"empty": 1, "audit": 1, "macro": 0, "above_bid": 1, "unreadable": 0});
    let expected = json!({
        "campaign": "shoes", "currency": "USD", "spend": "0.001750001", "spend_nanos": 1_750_001,
        "impressions": 3, "unpriced": unpriced, "doubtful_nanos": 4_000_000,
    });
    assert_has(&spend(&cluster), expected);
    let idle_day = cluster.get_json("/v1/spend?day=2020-02-29");
    assert_eq!(idle_day, json!({"day": "2020-02-29", "campaigns": [], "advertisers": []}));
    cluster.admin().get("/v1/spend?day=29.02.2020").failed(400, "refused");
}

#[test]
fn bids_in_flight_count_and_one_node_can_spend_the_whole_budget() {
    let up = Up::start(Options::default());
    put_campaigns(&up, &campaign("shoes", 2.0, "daily_budget = 0.02\npacing = 'asap'")).ok();
    let (user, other) = (up.user_on("node-1"), up.user_on("node-2"));
    let next = || next_bid(&up, &user);
    let bids = Vec::from_iter((0..10).map(|_| next()));
    assert_eq!((bid_for(&up, &user), bid_for(&up, &other)), (None, None));

    // At half the price, they leave room for five more.
    bids.iter().for_each(|bid| drop(bill(&up, bid, "1").expect(204)));
    (0..5).for_each(|_| drop(bill(&up, &next(), "2").expect(204)));
    assert_eq!(spend(&up)["spend"], "0.020000000");
    assert_eq!((bid_for(&up, &user), bid_for(&up, &other)), (None, None));
}

#[test]
fn only_campaigns_without_a_budget_go_on_while_the_backend_is_away() {
    let options = Options::default().set("cluster.lease", "2s").set("durability", "local");
    let mut cluster = Cluster::start(&["a"], options);
    let toml = campaign("budgeted", 2.0, "daily_budget = 1_000_000") + &campaign("free", 1.0, "");
    put_campaigns(&cluster, &toml).ok();
    let wins = |cluster: &Cluster, id| bid_for(cluster, "ann").unwrap()["cid"] == id;
    wait_until("it has an allowance", || wins(&cluster, "budgeted"));
    cluster.redis.stop();
    wait_until("its allowance has lapsed", || wins(&cluster, "free"));
    cluster.redis.restart();
    wait_until("it has drawn anew", || wins(&cluster, "budgeted"));
}
