//! `roost bench subscribe` and `roost bench publish`, at a small scale.

use serde_json::json;

use super::files::duckdb;
use crate::support::*;

#[test]
fn subscribers_get_every_event_in_order_while_nodes_and_consumers_are_killed() {
    let dir = TempDir::default();
    let line = "bench subscribe --json --events 6000 --users 300 --node-kills 3 --consumer-kills 7 \
                --server-env ROOST_CLUSTER_SLOTS=16 --server-env ROOST_CLUSTER_LEASE=3s --keep-files";
    let output = run(&Vec::from_iter(line.split_whitespace().chain([dir.path("").as_str()])));
    let report = output.success_json();
    assert_eq!([&report["nodes_killed"], &report["consumers_killed"]], [3, 7]);
    for name in ["pull", "exactly-once", "push", "files"] {
        assert_eq!(report["subscriptions"][name]["handled"], 6000, "{report}");
    }
    let query = "SELECT count(*), count(DISTINCT event ->> 'id') FROM files";
    assert_eq!(duckdb(&dir.path("parquet"), query), json!([[6000, 6000]]));
}

#[test]
fn publishing_is_measured_beside_xadd() {
    let report = run_line("bench publish --json --events 2500 --rounds 1").json();
    let ratios = report["rows"][0]["findings"].items();
    assert_eq!(ratios.len(), 5, "{report}");
    assert!(ratios.iter().all(|ratio| ratio["median"].as_f64().unwrap() > 0.0), "{report}");
}
