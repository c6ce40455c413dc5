//! A change of a prefix list moves the keys concerned.

use serde_json::json;

use crate::support::*;

const USERS: usize = 20;
const LISTS: [&str; 2] = ["cluster.user_key_prefixes", "cluster.replicated_key_prefixes"];

#[test]
fn keys_become_each_kind_and_back_and_later_writes_stay() {
    on_both_backends(Options::default().set("cluster.lease", "1s"), |up| {
        let cart = |user| format!("cart:u{user}");
        let mut written = String::new();
        for (round, lists) in
            [["", ""], ["cart:", ""], ["", "\"\""], ["", ""], ["", "cart:"]].iter().enumerate()
        {
            up.options = up.options.clone().set(LISTS[0], lists[0]).set(LISTS[1], lists[1]);
            up.restart();
            let mut store = up.store("node-2");
            for user in (0..USERS).filter(|_| round > 0) {
                let expected = (user != round - 1).then_some(&written);
                assert_eq!(store.get(&cart(user)).as_ref(), expected, "round {round}");
            }
            let keys = if lists[0].is_empty() { json!({}) } else { json!({ "cart:u9": written }) };
            assert_eq!(up.user("u9")["keys"], keys);
            written = format!("round {round}");
            (0..USERS).for_each(|user| store.set(&cart(user), &written));
            assert_eq!(store.ask(&format!("delete {}", cart(round))), "DELETED");
            store.sync();
            assert_eq!(up.export().matches(&written).count(), USERS - 1);
            assert_eq!(up.export().lines().count(), USERS - 1);
        }
    });
}

#[test]
fn other_prefixes_are_refused_while_a_node_runs_and_end_a_process_that_is_left_behind() {
    let mut cluster = Cluster::start(&["a"], Options::default().set("cluster.lease", "2s"));
    cluster.store("a").set("cart:ann", "tea");
    let changed = cluster.options.clone().set(LISTS[0], "cart:");
    let refusal = Process::spawn(&["node", "--name", "b"], &changed).finish().failure();
    let causes =
        [r#"is ["cart:"], but the cluster has []"#, "the node a is running", "stop every node"];
    assert_contains_all(&refusal, &causes);
    assert_eq!(cluster.store("a").get("cart:ann").unwrap(), "tea");

    cluster.stop_node("a");
    let up = Up::start(changed);
    assert_eq!(up.user("ann")["keys"], json!({ "cart:ann": "tea" }));
    assert!(!cluster.router.wait().success());
    assert_contains(&cluster.router.stderr(), "give this process the same prefixes");
}
