//! The examples, each by its one command.

use std::process::Command;

use crate::support::*;

fn run_example(name: &str) -> String {
    let mut command = Command::new(project_file(&format!("examples/{name}/run")));
    command.env("ROOST", env!("CARGO_BIN_EXE_roost"));
    // These suit a debug build on a busy machine.
    command.env("ROOST_CLUSTER_LEASE", "10s").env("ROOST_BIDDER_DEADLINE", "30s");
    command.env("ROOST_CLUSTER_SLOTS", "16");
    finish(&mut command).success()
}

#[test]
fn the_fire_alarm_reaches_its_subscriber() {
    let printed = run_example("fire-alarm");
    assert_contains(&printed, r#"{"message":"Fire! The rooms are at 73, 64 and 58 degrees.""#);
    (1..=3).for_each(|room| {
        assert_contains(&printed, &format!("Sensor{room}, filtered on node-{room}"))
    });
}

#[test]
fn click_fraud_stops_that_users_bids() {
    let printed = run_example("click-fraud");
    assert_contains(&printed, "At first:\n  reader: a bid\n  bot: a bid\n");
    assert_contains(&printed, "by bot:\n  reader: a bid\n  bot: no bid\n");
}
