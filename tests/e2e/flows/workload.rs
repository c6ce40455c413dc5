//! The tasks of examples/features on a cluster, against DuckDB.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::*;

fn duckdb_check(folder: &str) -> Output {
    finish(python("tests/e2e/flows/workload_check.py").arg(folder))
}

/// Returns a value that lies just outside the feature's bounds, wherever in them it was.
fn spoiled(feature: &str, value: &Value) -> Value {
    match (feature, value.as_f64()) {
        (_, None) => value.items()[1..].into(),
        ("interest", Some(sum)) => (sum * 1.023).into(),
        ("price_p90_14d", Some(price)) => (price * 1.017).into(),
        ("items_seen", Some(count)) => (count * 1.07 + 5.0).into(),
        (_, Some(number)) => value.as_i64().map_or((number + 0.001).into(), |it| (it + 1).into()),
    }
}

#[test]
fn the_values_are_duckdbs_and_a_wrong_one_of_any_feature_is_caught() {
    let dir = TempDir::default();
    let (folder, served) = (dir.path("kept"), dir.path("kept/served.jsonl"));
    // So many events put one in the last hour, and give the busiest user hundreds of items.
    let line = "bench flow --only values --users 40 --events 1500 \
                --server-env ROOST_CLUSTER_SLOTS=16 --server-env ROOST_CLUSTER_LEASE=10s \
                --server-env ROOST_TIMEOUTS_GATE=50s --keep";
    finish(roost(&Vec::from_iter(line.split_whitespace())).arg(&folder)).prints("passed true");
    duckdb_check(&folder).prints("items_seen: 0 wrong of 40");

    let (mut features, mut lines) = (BTreeSet::new(), String::new());
    for line in fs::read_to_string(&served).unwrap().lines() {
        let mut reading: Value = serde_json::from_str(line).unwrap();
        let feature = reading["feature"].text().to_owned();
        if !reading["value"].is_null() && features.insert(feature.clone()) {
            reading["value"] = spoiled(&feature, &reading["value"]);
        }
        lines += &format!("{reading}\n");
    }
    fs::write(&served, lines).unwrap();
    let output = duckdb_check(&folder);
    assert_eq!((output.code, features.len()), (Some(1), 15), "{output:?}");
    for feature in features {
        assert_contains(&output.stdout, &format!("{feature}: 1 wrong"));
    }
}
