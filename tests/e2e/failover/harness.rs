//! The fault harness, on a sound cluster and on one that breaks its promises.

use crate::support::*;

fn harness(faults: &str, more: &[&str]) -> Output {
    let common = ["bench", "consistency", "--seed", "1", "--clients", "20", "--faults", faults];
    run(&[&common, &["--server-env", "ROOST_CLUSTER_SLOTS=16"][..], more].concat())
}

#[test]
fn a_kill_a_pause_and_partitions_break_no_promise() {
    let flags = ["--await-trim", "--retention", "1s", "--json"];
    let report = harness("kill,pause,partition-redis,partition-nodes", &flags).success_json();
    assert!(report["plain_keys"][0]["copy_hits"].is_u64(), "{report}");
    assert_eq!(report["trimmed_log"]["faults_after_a_trim"], 4, "{report}");
}

#[test]
fn a_killed_kvrocks_breaks_no_promise() {
    harness("redis-restart", &["--kvrocks", "--plain-keys", "0"]).prints("redis-restart");
}

/// A busy machine must not turn a planned change into a fault.
fn patient<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    let settings = [
        "ROOST_CLUSTER_LEASE=10s",
        "ROOST_TIMEOUTS_HOLD=30s",
        "ROOST_TIMEOUTS_GATE=30s",
        "ROOST_TIMEOUTS_UNREADY=4s",
        "ROOST_BACKEND_TIMEOUT=10s",
    ];
    let variables = settings.into_iter().flat_map(|it| ["--server-env", it]);
    variables.chain(["--timeout", "50s"]).chain(flags.iter().copied()).collect()
}

#[test]
fn running_a_site_fails_no_request_and_a_killed_app_only_its_own() {
    let faults = "app-deploy,join,undrain,reload,haproxy-restart,app-kill";
    harness(faults, &patient(&["--slow-requests", "1s", "--plain-keys", "2"]))
        .prints("haproxy-restart");
}

#[test]
fn it_catches_a_request_that_fails_during_a_planned_change() {
    let impatient = ["--server-env", "ROOST_TIMEOUTS_UNREADY=0", "--plain-keys", "0"];
    let output = harness("haproxy-restart", &patient(&impatient));
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_contains(&output.stdout, "no-failed-request");
}

#[test]
fn it_catches_keys_that_are_only_eventually_consistent() {
    let replicated = "ROOST_CLUSTER_REPLICATED_KEY_PREFIXES=plain:";
    let output = harness("router-restart", &["--server-env", replicated]);
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_contains_all(&output.stdout, &["linearizable", "no order explains"]);
}

#[test]
fn a_dead_primary_of_a_redis_cluster_fails_only_its_own_users() {
    // Every reply waits for the writes to plain keys that it overlaps, whatever the gate.
    let flags = ["--gate", "user", "--outage", "2s", "--plain-keys", "0"];
    harness("cluster-primary-kill", &flags).prints("cluster-primary-kill");
}

#[test]
fn it_catches_nodes_that_acknowledge_writes_before_shipping_them() {
    assert_catches_a_loss(&["--server-env", "ROOST_DURABILITY=local"]);
}

#[test]
fn it_catches_a_gate_that_leaves_out_another_users_key() {
    let report = assert_catches_a_loss(&["--server-env", "ROOST_GATE=user", "--fault-count", "6"]);
    assert_contains(&report, "PutOther");
}

fn assert_catches_a_loss(flags: &[&str]) -> String {
    let output = harness("partition-redis", &[flags, &["--plain-keys", "0"]].concat());
    assert_eq!(output.code, Some(1), "{output:?}");
    let report = output.stdout + &output.stderr;
    assert_contains(&report, "seed 1");
    let lost_writes = ["read-your-writes", "no-lost-write", "no-revived-delete"];
    assert!(lost_writes.iter().any(|check| report.contains(check)), "{report}");
    report
}
