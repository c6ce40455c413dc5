//! The topic `auctions`.

use super::*;

fn kinds(events: &[Value]) -> Vec<String> {
    let mut kinds = Vec::from_iter(
        events.iter().map(|it| format!("{} {}", it["user"].text(), it["type"].text())),
    );
    kinds.sort();
    kinds
}

#[test]
fn bids_and_their_outcomes_are_logged_once_and_go_with_an_erased_user() {
    on_both_backends(Options::default().set("bidder.log_sample", 1), |up| {
        let [won, late] = [(); 2].map(|()| bid_for(up, "ann").unwrap());
        bill(up, &won, "1").expect(204);
        win(up, &won);
        lose(up, &bid_for(up, "bob").unwrap());
        let events = up.await_topic("auctions", 5);
        assert_eq!(kinds(&events), ["ann bid", "ann bid", "ann win", "bob bid", "bob loss"]);
        assert_eq!(
            events.iter().filter(|it| it["bid"] == up.topic("impressions")[0]["id"]).count(),
            2
        );

        up.erase("ann");
        win(up, &late);
        // It shares a node's queue with that win, and comes after it.
        wait_until("a later bid is logged", || {
            bid_for(up, "ann").is_some() && up.topic("auctions").len() > 2
        });
        let mut kinds = kinds(&up.topic("auctions"));
        kinds.dedup();
        assert_eq!(kinds, ["ann bid", "bob bid", "bob loss"]);
    });
}

#[test]
fn only_a_sample_is_logged_and_none_by_default() {
    let mut up = Up::start(Options::default().set("bidder.log_sample", "25%"));
    let bid = |up: &Up| (0..200).for_each(|_| drop(auction(up, &[], banner(json!({}))).ok()));
    bid(&up);
    // A stop waits for the log.
    up.process.terminate();
    up.restart_with("bidder.log_sample", "");
    let logged = up.topic("auctions").len();
    assert!((15..95).contains(&logged), "{logged}");
    bid(&up);
    up.process.terminate();
    up.restart();
    assert_eq!(up.topic("auctions").len(), logged);
}

#[test]
fn a_full_log_drops_and_counts_and_costs_no_bid() {
    let up =
        Up::start(Options::default().set("bidder.log_sample", 1).set("topics.max_bytes", "1MiB"));
    let formula = format!("log = '\"{}\"'", "x".repeat(50_000));
    put_campaigns(&up, &campaign("a", 2.0, &formula)).ok();
    wait_until("events are dropped", || {
        bid_for(&up, "ann").unwrap();
        up.get_json("/v1/bids")["log"]["dropped"] != 0
    });
}
