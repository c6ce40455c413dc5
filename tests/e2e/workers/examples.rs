//! The examples, each by its one command.

use std::process::Command;

use crate::support::{Process, assert_contains};

fn run_example(name: &str) -> String {
    let mut command = Command::new(format!("{}/examples/{name}/run", env!("CARGO_MANIFEST_DIR")));
    command.env("ROOST", env!("CARGO_BIN_EXE_roost"));
    // For a debug build on a busy machine.
    command.envs([
        ("ROOST_CLUSTER_LEASE", "10s"),
        ("ROOST_BIDDER_DEADLINE", "30s"),
        ("ROOST_CLUSTER_SLOTS", "16"),
    ]);
    Process::start(&mut command).finish().success()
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
