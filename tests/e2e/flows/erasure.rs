//! No task stores anything of an erased user again.

use serde_json::{Value, json};

use crate::support::*;

/// A large firing sends its records as it makes them, and stores its features at its end.
const LONG: &str = r#"register task Long {
  window("pings", range 1 hour, 1 second) -> group by $.user into {$.user, value: count($)}
  REST -> tofeature("n");
  window("pings", range 1 second) -> expand $.items -> transform {n: $}
  -> tostream("noise");
}"#;

fn erase_during_a_firing(rest: &str, scope: &str) {
    let up = Up::start(Options::default().set("cluster.slots", 1).set("nodes", 1));
    assert_eq!(up.submit(&LONG.replace("REST", rest))["scope"], scope);
    let noisy = json!({ "user": "bob", "items": vec![0; 20_000] });
    up.publish("pings", json!([{ "user": "ann" }, noisy, noisy]));
    wait_until("the firing is under way", || !up.admin().get("/v1/events/noise").body.is_empty());
    up.erase("ann");
    up.publish("pings", json!({ "user": "cy" }));
    wait_until("a later firing has ended", || {
        assert_eq!(up.feature("ann", "n"), Value::Null);
        !up.feature("cy", "n").is_null()
    });
}

#[test]
fn a_per_user_firing_under_way_stores_no_feature() {
    erase_during_a_firing("", "per user");
}

#[test]
fn a_firing_under_way_on_one_node_stores_no_feature() {
    erase_during_a_firing("-> top 10", "one node");
}

#[test]
fn users_who_are_erased_together_all_start_again_from_nothing() {
    let up = Up::start(Options::default().set("cluster.slots", 4).set("nodes", 1));
    up.submit(super::COUNT);
    let users = Vec::from_iter((0..40).map(|number| format!("user{number}")));
    let ping_all =
        || up.publish("pings", Value::from_iter(users.iter().map(|it| json!({ "user": it }))));
    ping_all();
    let (erased, kept) = users.split_at(32);
    std::thread::scope(|scope| {
        for user in erased {
            let mut admin = up.admin();
            scope.spawn(move || admin.delete(&format!("/v1/users/{user}")).ok());
        }
    });
    ping_all();
    for (users, count) in [(erased, 1), (kept, 2)] {
        wait_until("each has their count", || users.iter().all(|it| up.feature(it, "n") == count));
    }
}
