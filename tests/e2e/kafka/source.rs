//! Messages that become events.

use super::*;

const COUNT: &str = r#"register task Count {
  window("t", range 1 day, every event)
  -> group by u = $.user into {user: u, value: count($)} -> tofeature("n");
}"#;

fn numbers(site: &impl Site, count: usize) -> Vec<Value> {
    column(&site.await_topic("t", count), "n")
}

#[test]
fn messages_count_once_across_a_crash_and_bad_ones_are_set_aside_with_their_offset() {
    let broker = Broker::start(1);
    let mut up = Up::start(broker.options(""));
    up.submit(COUNT);
    let (same, at) = (json!({ "id": 7, "n": 1 }), now_ms() - 1000);
    broker.send([
        record("ann", &same).timestamp(at),
        record("ann", &same).timestamp(at),
        record("ann", "{oops"),
        record("ann", json!({ "ts": 1_700_000_000 })),
        Record::tombstone("in", "ann"),
        record("ann", json!({ "n": 2 })),
    ]);
    let first = json!({ "id": 7, "n": 1, "user": "ann", "ts": at });
    assert_eq!(up.await_topic("t", 3)[..2], [first.clone(), first]);
    let notes = await_notes(&up, 3);
    assert_contains(&notes[0], "at partition 0, offset 2: invalid JSON");
    assert_contains_all(&notes[1], &["offset 3", "epoch seconds", "time_unit"]);
    assert_contains(&notes[2], "offset 4: the message has no value");

    up.restart();
    broker.send([record("ann", json!({ "n": 3 }))]);
    wait_until("the last is in", || numbers(&up, 4).contains(&json!(3)));
    assert_eq!(
        (numbers(&up, 4), up.feature("ann", "n")),
        ([1, 1, 2, 3].map(Value::from).into(), json!(4))
    );
    assert_eq!(up.topic("set-aside").len(), 3);
    up.erase("ann");
    assert_eq!(up.topic("set-aside"), [Value::Null; 0]);
}

#[test]
fn a_message_that_breaks_its_streams_declaration_holds_up_no_other() {
    let broker = Broker::start(1);
    let up = Up::start(broker.options(""));
    up.try_submit("CREATE STREAM t (n integer);").ok();
    let is_known = || up.try_publish("t", r#"{"n":"x"}"#).status() == 400;
    wait_until("the declaration applies", is_known);
    broker.send([record("ann", json!({ "n": "x" })), record("ann", json!({ "n": 1 }))]);
    assert_contains(&await_notes(&up, 1)[0], "offset 0");
    wait_until("the next is in", || numbers(&up, 1).contains(&json!(1)));
}

#[test]
fn the_end_is_found_once_and_a_later_partition_is_read_from_its_beginning() {
    let broker = Broker::start(1);
    broker.send([record("ann", json!({ "n": "before" }))]);
    let mut up = Up::start(broker.options("?start=end"));
    await_readers(&up, 1);
    up.process.kill();
    broker.fake.add_partitions("in", 2);
    broker.send([0, 1].map(|n| record(&format!("u{n}"), json!({ "n": n })).partition(n)));
    up.restart();
    await_readers(&up, 2);
    broker.fake.add_partitions("in", 3);
    broker.send([record("u2", json!({ "n": 2 })).partition(2)]);
    let mut found = numbers(&up, 3);
    found.sort_by_key(Value::as_u64);
    assert_eq!(found, [0, 1, 2]);
}

#[test]
fn a_source_starts_at_a_time() {
    let broker = Broker::start(2);
    let at = |n: i64| record("ann", json!({ "n": n })).timestamp(n * 1000);
    broker.send([at(1).partition(0), at(1).partition(1), at(2).partition(1), at(3).partition(1)]);
    let up = Up::start(broker.options("?start=1970-01-01T00:00:02Z"));
    numbers(&up, 2);
    broker.send([at(4).partition(0)]);
    assert_eq!(numbers(&up, 3), [2, 3, 4]);
}

#[test]
fn aborted_and_open_transactions_do_not_count() {
    let broker = Broker::start(1);
    let up = Up::start(broker.options(""));
    broker.runtime.block_on(async {
        let producer = broker.client().await.producer().build_transactional("x").await.unwrap();
        for n in ["aborted", "committed", "aborted", "open"] {
            producer.begin().unwrap();
            let _ = producer.send(record("ann", json!({ "n": n }))).await.unwrap();
            match n {
                "aborted" => producer.abort().await.unwrap(),
                "committed" => producer.commit().await.unwrap(),
                _ => std::mem::forget(producer.flush().await),
            }
        }
    });
    assert_eq!(numbers(&up, 1), ["committed"]);
    await_readers(&up, 1);
    wait_until("nothing is left", || total(&up, "roost_source_lag_messages") == 0);
    assert_eq!(numbers(&up, 1), ["committed"]);
}

#[test]
fn a_topic_that_is_created_anew_is_reported_and_read_from_its_beginning() {
    // It is then shorter or longer than what was read.
    [3, 5].into_iter().for_each(check_a_new_topic);
}

fn check_a_new_topic(count: usize) {
    let broker = Broker::start(1);
    broker.send([0, 1].map(|n| record("ann", json!({ "n": n }))));
    let mut up = Up::start(broker.options(""));
    numbers(&up, 2);
    assert!(up.process.terminate().success());
    broker.fake.delete_topic("in");
    broker.fake.create_topic("in", 1);
    broker.send((2..count).map(|n| record("ann", json!({ "n": n }))));
    up.restart();
    assert_eq!(numbers(&up, count), Vec::from_iter(0..count));
    assert_contains(&await_notes(&up, 1)[0], "offset 2 is now 0");
}

#[test]
fn only_the_nodes_that_have_the_source_share_it_and_they_take_over_from_each_other() {
    let broker = Broker::start(4);
    let options = Options::default().set("cluster.lease", "2s").set("admin", "127.0.0.1:0");
    let mut cluster = Cluster::start(&["plain"], options);
    let with_source = cluster.options.clone().set("sources", format!("t={}", broker.url("in")));
    ["a", "b"].into_iter().for_each(|name| cluster.add_node_with(name, &with_source));
    cluster.wait_settled();
    let share = |cluster: &Cluster, node: &str| {
        let metrics = Client::new(cluster.node(node).address("/admin")).get("/metrics").text();
        series(&metrics, "roost_source_lag_messages").len()
    };
    let send =
        |n: i32| broker.send((0..4).map(|it| record("ann", json!({ "n": n })).partition(it)));
    wait_until("each has half", || [share(&cluster, "a"), share(&cluster, "b")] == [2, 2]);
    send(1);
    numbers(&cluster, 4);
    cluster.kill_node("a");
    send(2);
    assert_eq!(numbers(&cluster, 8), [1, 1, 1, 1, 2, 2, 2, 2]);
}

#[test]
fn lag_shows_what_a_full_log_has_not_taken() {
    let broker = Broker::start(1);
    let (redis, up) = Up::on_redis(broker.options(""));
    await_readers(&up, 1);
    redis.set_full(true);
    broker.send((0..5).map(|n| record("ann", json!({ "n": n }))));
    wait_until("the lag shows", || total(&up, "roost_source_lag_messages") == 5);
    up.process.wait_for_log("the log is full");
    redis.set_full(false);
    assert_eq!(numbers(&up, 5), [0, 1, 2, 3, 4]);
    wait_until("the lag is gone", || total(&up, "roost_source_lag_messages") == 0);
}

#[test]
fn a_wrong_login_or_topic_shows_and_no_password_does() {
    let broker = Broker::start(1);
    broker.send([record("ann", json!({ "n": 1 }))]);
    broker.fake.require_sasl_plain("roost", "sesame@2");
    let login = |password| {
        format!("kafka://roost:{password}@{}?mechanism=plain", broker.fake.bootstrap_servers())
    };
    let mut up = Up::start(broker.options("").set("kafka.logins", login("mistaken")));
    up.process.wait_for_log("SASL authentication error");
    wait_until("it is failing", || total(&up, "roost_source_failing") == 2);
    assert!(!up.process.stderr().contains("mistaken"));
    up.restart_with("kafka.logins", login("sesame%402"));
    assert_eq!(numbers(&up, 1), [1]);
    up.restart_with("sources", format!("t={}", broker.url("misspelt")));
    up.process.wait_for_log("misspelt");
    wait_until("it is failing", || total(&up, "roost_source_failing") == 2);
}
