//! Bids that await their notices count against a frequency cap.

use super::*;

const IMPRESSIONS: &str = include_str!("../../../examples/tasks/impressions.jsflow");

pub fn cap(feature: &str, max: u32) -> String {
    format!("frequency_cap = {{ feature = '{feature}', max = {max} }}")
}

/// The bids of ten auctions.
fn bids_for(site: &impl Site, user: &str) -> Vec<Value> {
    (0..10).filter_map(|_| bid_for(site, user)).collect()
}

#[test]
fn ten_auctions_and_then_their_bills_make_three_impressions() {
    let up = Up::start(Options::default());
    let bids = bids_for(&up, "ann");
    assert_eq!(bids.len(), 3);
    let request = banner(json!({"user": {"buyeruid": "ann"}}));
    let explained = up.admin().post("/v1/bids/explain?campaign=shoes", request).ok().json();
    let verdict = &explained["impressions"][0]["campaigns"][0];
    assert_has(verdict, json!({"reason": "cap", "held_bids": 3}));
    for bid in &bids {
        bill(&up, bid, "1").expect(204);
        assert_eq!(bid_for(&up, "ann"), None);
    }
    assert_eq!(up.feature("ann", "impressions_24h")["shoes"], 3);
    assert_eq!(up.user("ann")["keys"], json!({}));
}

#[test]
fn requests_at_once_with_several_impressions_and_prompt_bills_share_one_cap() {
    let up = Up::start(Options::default());
    put_campaigns(&up, &campaign("shoes", 2.0, &cap("impressions_24h", 7))).ok();
    let imp = |id| json!({"id": id, "banner": {"w": 300, "h": 250}});
    for user in (0..10).map(|number| format!("user{number}")) {
        let request = banner(json!({"user": {"buyeruid": user}, "imp": [imp(1), imp(2)]}));
        let buy_all = || {
            loop {
                let reply = auction(&up, &[], &request);
                if reply.status() == 204 {
                    return;
                }
                for bid in reply.json()["seatbid"][0]["bid"].items() {
                    std::thread::scope(|scope| {
                        scope.spawn(|| win(&up, bid));
                        bill(&up, bid, "1").expect(204);
                    });
                }
            }
        };
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(buy_all))));
        // A bid counts twice while its bill is under way, which may have turned the others away.
        buy_all();
        let view = up.user(&user);
        assert_eq!(view["features"]["impressions_24h"]["shoes"], 7, "{view}");
        assert_eq!(view["keys"], json!({}));
    }
}

#[test]
fn a_loss_frees_its_place_once_and_a_win_keeps_it_in_any_order() {
    let up = Up::start(Options::default());
    let [lost, won, billed] = [(); 3].map(|()| bid_for(&up, "ann").unwrap());
    win(&up, &won);
    bill(&up, &billed, "1").expect(204);
    win(&up, &billed);
    [&lost, &lost, &won, &billed].into_iter().for_each(|bid| lose(&up, bid));
    let again = bids_for(&up, "ann");
    assert_eq!(again.len(), 1);

    lose(&up, &again[0]);
    win(&up, &lost);
    assert_eq!(bid_for(&up, "ann"), None);
    assert_eq!(up.admin().get("/v1/bids").json()["notices"]["loss"], 5);
}

#[test]
fn a_bid_without_a_notice_times_out_and_a_won_one_lasts_until_its_notice_expires() {
    let up = Up::start(Options::default().set("bidder.flight_time", "1s"));
    put_campaigns(&up, &campaign("shoes", 2.0, &cap("impressions_24h", 1))).ok();
    win(&up, &bid_for(&up, "ann").unwrap());
    assert_eq!(bid_for(&up, "bob").unwrap()["exp"], 1);
    next_bid(&up, "bob");
    assert_eq!(bid_for(&up, "ann"), None);

    let brief = Up::start(Options::default().set("bidder.notice_lifetime", "3s"));
    put_campaigns(&brief, &campaign("shoes", 2.0, &cap("impressions_24h", 1))).ok();
    let won = bid_for(&brief, "ann").unwrap();
    win(&brief, &won);
    next_bid(&brief, "ann");
    bill(&brief, &won, "1").expect(410);
}

#[test]
fn places_move_with_their_user_and_outlast_their_node() {
    let mut cluster = Cluster::start(&["a", "b"], Options::default().set("cluster.lease", "3s"));
    cluster.submit(IMPRESSIONS);
    put_campaigns(&cluster, &campaign("shoes", 2.0, &cap("impressions_24h", 3))).ok();
    let user = cluster.user_on("a");
    let [open, billed, won] = [(); 3].map(|()| bid_for(&cluster, &user).unwrap());
    bill(&cluster, &billed, "1").expect(204);
    win(&cluster, &won);
    cluster.kill_node("a");
    cluster.wait_settled();
    assert_eq!(bid_for(&cluster, &user), None);
    lose(&cluster, &open);
    lose(&cluster, &won);
    let again = bids_for(&cluster, &user);
    assert_eq!(again.len(), 1);

    cluster.add_node("c");
    cluster.wait_settled();
    cluster.stop_node("b");
    cluster.wait_settled();
    assert_eq!(bid_for(&cluster, &user), None);
    lose(&cluster, &again[0]);
    assert_eq!(bids_for(&cluster, &user).len(), 1);
}

#[test]
fn campaigns_share_their_places_only_if_their_feature_has_no_keys() {
    let up = Up::start(Options::default());
    let task = r#"register task All { window("impressions", range 1 hour, every event)
        -> group by $.user into {$.user, value: count($)} -> tofeature("all"); }"#;
    up.submit(task);
    let cases = [("all", &["a", "a"][..]), ("impressions_24h", &["a", "a", "b", "b"])];
    for (feature, expected) in cases {
        let toml = campaign("a", 2.0, &cap(feature, 2)) + &campaign("b", 1.0, &cap(feature, 2));
        put_campaigns(&up, &toml).ok();
        assert_eq!(column(&bids_for(&up, feature), "cid"), expected);
    }
}

#[test]
fn a_bill_keeps_its_place_until_a_slow_task_has_counted_it() {
    let up = Up::start(Options::default());
    let task = r#"register task Slow { window("impressions", range 1 hour, 2 seconds)
        -> group by $.user into {$.user, value: count($)} -> tofeature("slow"); }"#;
    up.submit(task);
    put_campaigns(&up, &campaign("shoes", 2.0, &cap("slow", 3))).ok();
    for _ in 0..2 {
        bill(&up, &bid_for(&up, "ann").unwrap(), "1").expect(204);
    }
    let last = bids_for(&up, "ann");
    assert_eq!(last.len(), 1);
    wait_until("the task has counted both", || up.user("ann")["features"]["slow"] == 2);
    lose(&up, &last[0]);
    assert_eq!(bids_for(&up, "ann").len(), 1);
}

#[test]
fn no_notice_brings_back_the_places_of_an_erased_user() {
    let up = Up::start(Options::default());
    let [won, billed, lost] = [(); 3].map(|()| bid_for(&up, "ann").unwrap());
    assert_ne!(up.user("ann")["keys"], json!({}));
    up.erase("ann");
    win(&up, &won);
    bill(&up, &billed, "1").expect(204);
    lose(&up, &lost);
    assert_eq!(up.user("ann")["keys"], json!({}));
    assert_eq!(bids_for(&up, "ann").len(), 3);
}

#[test]
fn a_win_that_fails_after_its_bill_leaves_no_place_taken_once_it_is_sent_again() {
    let cluster = Cluster::start(&["a"], Options::default());
    cluster.submit(IMPRESSIONS);
    put_campaigns(&cluster, &campaign("shoes", 2.0, &cap("impressions_24h", 3))).ok();
    let bid = next_bid(&cluster, "ann");
    bill(&cluster, &bid, "1").expect(204);
    cluster.redis.set_full(true);
    notify(&cluster, bid["nurl"].text()).expect(503);
    cluster.redis.set_full(false);
    win(&cluster, &bid);
    assert_eq!(bids_for(&cluster, "ann").len(), 2);
}
