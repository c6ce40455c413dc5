use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

/// The delay is longer than the lease, so events stay on time while their node is being replaced.
const TASKS: &str = r#"
events = window("t", range 1 second, 500 ms, delay 10 seconds);
register task All { events -> group into {n: count($)} -> tostream }
register task Each { events -> group by $.user into {$.user, n: count($)} -> tostream }
register task Tens { window("t", range 10 events) -> group into {n: count($)} -> tostream }
register task Kept {
  window("t", range 1 hour, 1 second) -> group by $.user into {$.user, value: count($)} -> tofeature("n")
}"#;
const USERS: usize = 10;
const BATCH_EVERY_MS: i64 = 200;

#[test]
fn firings_are_neither_lost_nor_repeated_when_a_tasks_node_dies_and_another_joins() {
    let mut cluster = Cluster::start(&["a", "b"], Options::default().set("cluster.lease", "5s"));
    cluster.submit(TASKS);
    let mut times = Vec::new();
    let mut publish_until = |cluster: &Cluster, what: &str, holds: &dyn Fn() -> bool| {
        wait_until(what, || {
            let time = now_ms();
            // Each batch is a firing of `Tens`, and a busy machine must keep up with them.
            if times.last().is_some_and(|last| time < last + BATCH_EVERY_MS) {
                return false;
            }
            let id = times.len();
            let event = |user| json!({"user": user, "id": id, "ts": time});
            let batch = Value::from_iter((0..USERS).map(event));
            wait_until("the events are taken", || cluster.try_publish("t", &batch).status() == 200);
            times.push(time);
            holds()
        });
    };
    publish_until(&cluster, "windows fire", &|| !cluster.topic("All").is_empty());
    let home = cluster.task("All")["nodes"][0].text().to_owned();
    cluster.kill_node(&home);
    let fired = cluster.topic("All").len();
    publish_until(&cluster, "windows fire elsewhere", &|| cluster.topic("All").len() > fired + 2);
    cluster.add_node("c");
    publish_until(&cluster, "the new node has users", &|| {
        cluster.view()["nodes"].to_string().contains(r#""name":"c""#)
    });
    cluster.wait_settled();

    let ends = (times[0] / 500 + 1..=(times.last().unwrap() + 1000) / 500).map(|at| at * 500);
    let counts =
        ends.map(|end| (end, times.iter().filter(|time| (end - 1000..end).contains(time)).count()));
    let counts = BTreeMap::from_iter(counts.filter(|(_, count)| *count > 0));
    let all =
        Vec::from_iter(counts.iter().map(|(end, count)| json!({"n": count * USERS, "ts": end})));
    assert_eq!(cluster.await_topic("All", all.len()), all);

    let each = cluster.await_topic("Each", all.len() * USERS);
    for user in 0..USERS {
        let expected =
            counts.iter().map(|(end, count)| json!({"user": user, "n": count, "ts": end}));
        let own = each.iter().filter(|row| row["user"] == user).cloned();
        assert_eq!(Vec::from_iter(own), Vec::from_iter(expected));
        wait_until("the feature is whole", || {
            cluster.feature(&user.to_string(), "n") == times.len()
        });
    }
    let tens = cluster.await_topic("Tens", times.len());
    assert!(tens.len() == times.len() && tens.iter().all(|row| row["n"] == 10), "{tens:?}");
}
