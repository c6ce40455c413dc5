//! Logins, logouts and carts outlive their nodes, with the default settings of Roost and of the
//! stack.

use super::crowd::{Crowd, assert_none_failed};
use super::hosts::Hosts;
use super::page::CRASHES;
use super::stack::Stack;
use crate::support::*;

const NODES: [&str; 3] = ["a", "b", "c"];

fn sessions_survive(stack: Stack) {
    let mut hosts = Hosts::start(stack, &[], &NODES, Options::none());
    let mut crowd = Crowd::arrive(hosts.cluster.router());

    let failures = crowd.shop_during(|| drop(hosts.cluster.run(&["drain", "a"]).success()));
    assert_none_failed(&failures, "during the drain");
    crowd.check_everyone("the drain");

    let failures = crowd.shop_during(|| {
        for name in NODES {
            hosts.cluster.stop_node(name);
            hosts.start_node(name);
            hosts.cluster.wait_settled();
        }
    });
    assert_none_failed(&failures, "during the rolling restart");
    crowd.check_everyone("the rolling restart");

    crowd.shop_during(|| {
        hosts.cluster.kill_node("b");
        hosts.cluster.wait_settled();
    });
    if stack == Stack::Php {
        expire_php_locks(&hosts.cluster);
    }
    crowd.check_everyone("the kill");
}

/// A request that died with its node leaves its session locked for 30 seconds. This checks that each
/// lock would expire, and deletes it to save the wait.
fn expire_php_locks(cluster: &Cluster) {
    const LOCKS: &str = "memc.sess.key.lock.";
    assert_contains(&project_text(Stack::Php.page()), &format!("`{LOCKS}ID`"));
    let mut store = cluster.store("a");
    for record in json_lines(&cluster.export()) {
        let key = record["key"].text();
        if key.starts_with(LOCKS) {
            let reply = store.ask(&format!("mg {key} t"));
            let seconds: i64 = reply.strip_prefix("HD t").expect(&reply).parse().unwrap();
            assert!((0..=30).contains(&seconds), "{key}: {reply}");
            assert_eq!(store.ask(&format!("delete {key}")), "DELETED");
        }
    }
}

#[test]
fn django_sessions_survive_a_drain_a_rolling_restart_and_a_kill() {
    sessions_survive(Stack::Django);
}

#[test]
fn php_sessions_survive_a_drain_a_rolling_restart_and_a_kill() {
    sessions_survive(Stack::Php);
}

#[test]
fn rack_sessions_survive_a_drain_a_rolling_restart_and_a_kill() {
    sessions_survive(Stack::Rack);
}

#[test]
fn express_sessions_survive_a_drain_a_rolling_restart_and_a_kill() {
    sessions_survive(Stack::Express);
}

/// These apps have the settings that their page gives for a crash, and are not restarted.
fn the_app_outlives_its_node(stack: Stack) {
    let mut hosts = Hosts::start(stack, &[CRASHES], &["a", "b"], Options::none());
    let mut crowd = Crowd::arrive(hosts.cluster.router());
    crowd.shop_during(|| {
        // The pause makes sure that the node dies with commands that it has not read.
        let mut node = hosts.cluster.take_node("b");
        node.pause();
        hosts.cluster.wait_settled();
        node.kill();
        hosts.start_node("b");
        hosts.cluster.wait_settled();
    });
    crowd.check_everyone("the node's return");
}

#[test]
fn a_rack_app_outlives_its_node() {
    the_app_outlives_its_node(Stack::Rack);
}

#[test]
fn an_express_app_outlives_its_node() {
    the_app_outlives_its_node(Stack::Express);
}
