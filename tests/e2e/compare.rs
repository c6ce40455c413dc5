//! `roost bench compare` at a small scale. Its figures mean nothing here; that it gets them does.

use serde_json::Value;

use crate::support::run;

fn check(rows: &str) {
    let line = format!(
        "bench compare --json --rounds 1 --duration 20ms --scale 0.001 --keys user \
         --durability queued --only {rows}"
    );
    let output = run(&line.split_whitespace().collect::<Vec<_>>());
    let report: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    let sections = report["rows"].as_array().unwrap();
    assert_eq!(sections.len(), rows.split(',').count(), "{report}");
    for section in sections {
        assert!(
            !["failed", "not_run"].contains(&section["outcome"].as_str().unwrap()),
            "{section}"
        );
    }
}

#[test]
fn the_store_and_the_web_rows_run() {
    check("latency,operations,pipeline-redis,router,counter,counter-app");
}

#[test]
fn the_rows_of_many_keys_run() {
    check("memory,stalls,flush,one-user");
}
