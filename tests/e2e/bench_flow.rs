//! `roost bench flow` at a small scale. Its figures mean nothing here; that it gets them does.

use serde_json::Value;

use crate::support::*;

/// Gives the row whether it meets its targets or not.
fn row(name: &str) -> Value {
    let line = format!(
        "bench flow --json --rounds 1 --duration 600ms --scale 0.001 --only {name} \
         --server-env ROOST_CLUSTER_SLOTS=16"
    );
    let mut report = run_line(&line).json();
    assert_eq!(report["rows"].items().len(), 1, "{report}");
    let row = report["rows"][0].take();
    assert!(["reached", "missed"].contains(&row["outcome"].text()), "{row}");
    row
}

fn figure(row: &Value, case: &str) -> f64 {
    let finding = row["findings"].items().iter().find(|it| it["case"] == case);
    finding.and_then(|it| it["median"].as_f64()).unwrap_or_else(|| panic!("no {case} in {row}"))
}

#[test]
fn every_case_runs_in_three_modes_and_the_mixed_budget_fits_only_some() {
    let row = row("modes");
    for case in ["hopping-1", "hopping-5", "tumbling-1", "tumbling-5", "mixed"] {
        assert!(figure(&row, &format!("{case}: firing, batch / stream")) > 0.0);
    }
    let mut notes = row["notes"].items().iter().filter_map(Value::as_str);
    let choices = notes.find(|note| note.starts_with("mixed: auto chose")).unwrap();
    assert_contains_all(choices, &["s stream", "s batch"]);
}

#[test]
fn a_file_is_run_in_three_modes() {
    let row = row("throughput");
    for mode in ["auto", "stream", "batch"] {
        assert!(figure(&row, &format!("{mode}, records a second")) > 0.0);
    }
}

#[test]
fn features_are_read_back_and_bids_find_them() {
    let row = row("live");
    let measured =
        ["publish to readable, p99, ms", "features read back", "bids with events, p99, ms"];
    for case in measured {
        assert!(figure(&row, case) > 0.0);
    }
    for case in ["failed events", "wrong features", "bids that missed the feature", "failed bids"] {
        assert_eq!(figure(&row, case), 0.0, "{row}");
    }
}

#[test]
fn the_workload_is_measured_on_a_node_and_over_files() {
    assert!(figure(&row("user-bytes"), "node bytes a user") > 0.0);
    assert!(figure(&row("training"), "rows a second") > 0.0);
}
