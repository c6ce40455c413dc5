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
