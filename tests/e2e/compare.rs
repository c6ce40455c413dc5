//! `roost bench compare` at a small scale. Its figures mean nothing here; that it gets them does.

use serde_json::Value;

use crate::support::*;

fn check(rows: &str, flags: &str) -> Vec<Value> {
    let line = format!(
        "bench compare --json --rounds 1 --duration 20ms --scale 0.001 --keys user \
         --durability queued --only {rows} {flags}"
    );
    let report = run_line(&line).json();
    let sections = report["rows"].items();
    assert_eq!(sections.len(), rows.split(',').count(), "{report}");
    for section in sections {
        assert!(!["failed", "not_run"].contains(&section["outcome"].text()), "{section}");
    }
    sections.to_vec()
}

#[test]
fn the_store_and_the_web_rows_run() {
    check("operations,pipeline-redis,counter,counter-app,redis-cost", "");
}

#[test]
fn a_row_of_the_store_and_one_of_the_web_run_beside_a_baseline() {
    let baseline = format!("--baseline {}", env!("CARGO_BIN_EXE_roost"));
    for section in check("latency,router", &baseline) {
        assert!(section.to_string().contains(" / baseline"), "{section}");
    }
}

#[test]
fn the_rows_with_a_distant_redis_judge_each_gate() {
    for (section, findings) in check("waits,page", "").iter().zip([6, 4]) {
        assert_eq!(section["findings"].items().len(), findings, "{section}");
        assert_contains_all(&section["findings"].to_string(), &["gate all", "gate user"]);
    }
}

#[test]
fn the_rows_of_plain_keys_run_and_a_resumed_holder_reads_nothing_stale() {
    let sections = check("copies,forwarded,dead-holder", "");
    let stale = sections[2]["findings"].items().last().unwrap();
    assert_contains(stale["case"].text(), "stale reads");
    assert_eq!(stale["median"], 0.0);
}

#[test]
fn the_rows_of_many_keys_run() {
    check("memory,stalls,flush,one-user,disk", "");
}
