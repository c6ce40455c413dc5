use crate::harness::Node;

#[track_caller]
fn assert_reports(node: &Node, command: &str, expected: &[&str]) {
    let reply = node.send(command);
    assert!(reply.ends_with("|END|"), "{reply}");
    for stat in expected {
        assert!(reply.contains(&format!("STAT {stat}|")), "no `{stat}` in {reply}");
    }
}

#[test]
fn stats_count_commands_and_items() {
    let node = Node::new();
    node.send("set a 0 0 1|1|add a 0 0 1|2|cas a 0 0 1 0|3|cas b 0 0 1 1|4|set c 0 0 0||");
    node.send("get a b|mg a|incr a 1|decr b 1|touch a 0|delete c|");
    let general = |expected: &[&str]| assert_reports(&node, "stats|", expected);
    general(&["cmd_set 5", "cas_badval 1", "cas_misses 1", "cmd_get 3", "get_hits 2"]);
    general(&["incr_hits 1", "decr_misses 1", "cmd_touch 1", "delete_hits 1"]);
    general(&["curr_items 1", "total_items 2", "evictions 0"]);
    general(&["time 1700000000", "rusage_user 0.000000", "version 1.6.18"]);
    assert_reports(&node, "stats items|", &["items:1:number 1", "items:1:age 0"]);
    assert_reports(&node, "stats slabs|", &["1:cmd_set 4", "1:get_hits 2", "active_slabs 1"]);
    assert_reports(&node, "stats settings|", &["maxconns 0", "item_size_max 1048576"]);

    assert_eq!(node.send("stats reset|"), "RESET|");
    assert_reports(&node, "stats|", &["cmd_get 0", "cmd_set 0", "curr_items 1"]);
}
