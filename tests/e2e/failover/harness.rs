//! The fault harness, on a sound cluster and on one that breaks its promises.

use crate::support::*;

fn harness(faults: &str, more: &[&str]) -> Output {
    let common = ["bench", "consistency", "--seed", "1", "--clients", "20", "--faults", faults];
    run(&[&common, &["--server-env", "ROOST_CLUSTER_SLOTS=16"][..], more].concat())
}

#[test]
fn a_kill_a_pause_and_a_partition_break_no_promise() {
    harness("kill,pause,partition-redis", &[]).prints("partition-redis");
}

#[test]
fn it_catches_nodes_that_acknowledge_writes_before_shipping_them() {
    let output = harness("partition-redis", &["--server-env", "ROOST_DURABILITY=local"]);
    assert_eq!(output.code, Some(1), "{output:?}");
    let report = output.stdout + &output.stderr;
    assert_contains(&report, "seed 1");
    let lost_writes = ["read-your-writes", "no-lost-write", "no-revived-delete"];
    assert!(lost_writes.iter().any(|check| report.contains(check)), "{report}");
}
