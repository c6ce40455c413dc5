//! Logins, logouts and carts outlive their nodes, with the default settings of Roost and of the
//! stack.

use std::sync::{Mutex, PoisonError};

use super::crowd::{Crowd, assert_none_failed};
use super::hosts::Hosts;
use super::stack::Stack;
use crate::support::*;

const NODES: [&str; 3] = ["a", "b", "c"];

/// Several of these clusters at once starve each other's moves, and take longer than in turn.
static TURN: Mutex<()> = Mutex::new(());

fn sessions_survive(stack: Stack) {
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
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
    hosts.expire_php_locks();
    crowd.check_everyone("the kill");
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
