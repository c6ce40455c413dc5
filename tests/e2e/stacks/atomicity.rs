//! Django's rate limits and locks are exact when requests race on different nodes.

use std::sync::Barrier;
use std::thread;

use super::hosts::Hosts;
use super::stack::Stack;
use crate::support::*;

const NODES: [&str; 2] = ["a", "b"];
const RACERS_ON_EACH_NODE: usize = 2;

/// For each path, visitors on every node ask for it at once. Gives the sorted statuses of each.
fn race(hosts: &Hosts, paths: &[String]) -> Vec<Vec<u16>> {
    let nodes = NODES.repeat(RACERS_ON_EACH_NODE);
    let mut racers = Vec::from_iter(nodes.iter().map(|node| hosts.visitor_on(node)));
    let start = &Barrier::new(racers.len());
    let run = |path: &String| {
        let mut statuses: Vec<u16> = thread::scope(|scope| {
            let threads = Vec::from_iter(racers.iter_mut().map(|racer| {
                scope.spawn(move || {
                    start.wait();
                    racer.get(path).status()
                })
            }));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        statuses.sort_unstable();
        statuses
    };
    paths.iter().map(run).collect()
}

#[test]
fn django_ratelimit_and_a_lock_by_add_are_exact_across_nodes() {
    let hosts = Hosts::start(Stack::Django, &["Rate limits and locks"], &NODES, Options::none());

    let statuses = race(&hosts, &vec!["/search".into(); 25]).concat();
    assert_eq!(statuses, [[200; 50], [403; 50]].concat());

    let coupons = Vec::from_iter((0..50).map(|number| format!("/redeem?coupon={number}")));
    assert_eq!(race(&hosts, &coupons), [[200, 409, 409, 409]; 50]);
}
