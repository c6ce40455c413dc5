//! A planned move loses no bid, and no bid's place in a cap.

use std::sync::atomic::{AtomicBool, Ordering};

use super::caps::cap;
use super::*;

#[test]
fn through_a_join_and_a_stop_each_user_gets_exactly_the_one_bid_that_the_cap_allows() {
    check(Options::default());
}

#[test]
fn the_same_holds_while_the_app_prices() {
    let app = App::start(app::halve);
    check(app::priced_by(&app.address));
}

fn check(options: Options) {
    let options = options.with_examples().set("bidder.deadline", "10s");
    let mut cluster = Cluster::start(&["a"], options.set("bidder.flight_time", "10m"));
    put_campaigns(&cluster, &campaign("shoes", 2.0, &cap("impressions_24h", 1))).ok();
    let (mut exchange, is_over) = (cluster.browser(), AtomicBool::new(false));
    let mut ask = |user: usize| {
        let request = banner(json!({"user": {"buyeruid": format!("user{user}")}}));
        let reply = exchange.request("POST", "/openrtb2/bid", &[], &request);
        assert_eq!(reply.header("x-roost-no-bid"), None, "user{user}");
        reply.status()
    };
    let users = std::thread::scope(|scope| {
        let bidding = scope.spawn(|| {
            let users = (0..).take_while(|_| !is_over.load(Ordering::Relaxed));
            users.inspect(|&user| assert_eq!(ask(user), 200, "user{user}")).count()
        });
        let moving = scope.spawn(|| {
            cluster.add_node("b");
            cluster.wait_settled();
            cluster.stop_node("a");
            cluster.wait_settled();
        });
        let moved = moving.join();
        is_over.store(true, Ordering::Relaxed);
        moved.and(bidding.join()).unwrap()
    });
    assert!(users > 16);
    (0..users).for_each(|user| assert_eq!(ask(user), 204, "user{user}"));
}
