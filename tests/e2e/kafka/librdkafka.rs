//! Roost between librdkafka's producer, mock cluster and consumer.

use super::*;

const ROOST: &str = env!("CARGO_BIN_EXE_roost");

fn check(name: &str) {
    let mut command = python("tests/e2e/kafka/librdkafka_check.py");
    finish(command.args([ROOST, name]).env("PYTHONPATH", project_file("bench/kafka"))).success();
}

#[test]
fn each_compression_is_read_over_tls_with_a_client_certificate() {
    check("compressions");
}

#[test]
fn offsets_that_kafka_has_dropped_are_reported() {
    check("dropped");
}

#[test]
fn a_partition_without_a_leader_holds_up_no_other() {
    check("leaderless");
}

#[test]
fn the_round_trips_checker_catches_each_planted_fault() {
    check("planted");
}

#[test]
fn events_go_through_tasks_and_back_while_a_node_is_killed_and_brokers_hang_up() {
    let flags = "--events 3000 --users 100 --rate 1000 --kills 1 --partitions 6 --slots 16";
    let report = finish(python("bench/kafka/round_trip.py").arg(ROOST).args(flags.split(' ')));
    let expected = json!({ "in_topic": 3000, "came_back": 3000, "nodes_killed": 1, "faults": {} });
    assert_has(&report.success_json(), expected);
}

#[test]
fn the_rate_of_ingest_is_measured() {
    let flags = "--events 40000 --rounds 1".split(' ');
    let report = finish(python("bench/kafka/ingest.py").arg(ROOST).args(flags)).json();
    assert!(report["http_per_second"].number() > 0 && report["ratio"].is_number(), "{report}");
}
