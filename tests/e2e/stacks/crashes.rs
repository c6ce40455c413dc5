//! A node dies while apps are saving their sessions. Stock clients hide the errors that follow.

use std::os::unix::net::UnixListener;
use std::thread;

use super::crowd::assert_none_failed;
use super::hosts::Hosts;
use super::page::CRASHES;
use super::stack::Stack;
use super::visitor::Visitor;
use crate::support::*;

/// The dying node owns the sessions of about half of them. PHP needs a worker for each.
const VISITORS_ON_A_NODE: usize = 8;

/// Logs visitors in on the `nodes`, and kills `b` while each of them is adding an item.
fn kill_during_saves(hosts: &mut Hosts, nodes: &[&str]) -> Vec<Visitor> {
    let nodes = nodes.repeat(VISITORS_ON_A_NODE);
    let mut visitors = Vec::from_iter(nodes.iter().map(|node| hosts.visitor_on(node)));
    visitors.iter_mut().for_each(|visitor| visitor.log_in().unwrap());

    let hold = &hosts.cluster.dir.path("hold");
    let listener = UnixListener::bind(hold).unwrap();
    listener.set_nonblocking(true).unwrap();
    thread::scope(|scope| {
        let held = Vec::from_iter(visitors.iter_mut().map(|visitor| {
            // The request may fail. If it does not, the visitor expects the item from then on.
            scope.spawn(move || visitor.add_item_held_by(hold));
            wait_for("the app has read the session", || listener.accept().ok())
        }));
        // The pause makes sure that the node dies with commands that it has not run.
        let mut node = hosts.cluster.take_node("b");
        node.pause();
        drop(held);
        hosts.cluster.wait_settled();
        node.kill();
    });
    visitors
}

fn check_visitors_and_a_newcomer(hosts: &Hosts, mut visitors: Vec<Visitor>) {
    // A newcomer has no session to read, so a client that has given up hides that from them.
    let mut newcomer = hosts.visitor_on("a");
    newcomer.add_item().unwrap();
    visitors.push(newcomer);
    let failures = Vec::from_iter(visitors.iter_mut().filter_map(|visitor| visitor.look().err()));
    assert_none_failed(&failures, "after the failover");
}

/// Roost and the stack have their default settings.
fn another_node_dies(stack: Stack) {
    let mut hosts = Hosts::start(stack, &[], &["a", "b"], Options::none());
    let visitors = kill_during_saves(&mut hosts, &["a"]);
    hosts.expire_php_locks();
    check_visitors_and_a_newcomer(&hosts, visitors);
}

/// The apps have the settings that their page gives for a crash, and are not restarted.
fn the_apps_own_node_dies_and_returns(stack: Stack) {
    let mut hosts = Hosts::start(stack, &[CRASHES], &["a", "b"], Options::none());
    let visitors = kill_during_saves(&mut hosts, &["a", "b"]);
    hosts.start_node("b");
    hosts.cluster.wait_settled();
    check_visitors_and_a_newcomer(&hosts, visitors);
}

#[test]
fn django_loses_no_confirmed_item_when_another_node_dies() {
    another_node_dies(Stack::Django);
}

#[test]
fn php_loses_no_confirmed_item_when_another_node_dies() {
    another_node_dies(Stack::Php);
}

#[test]
fn rack_loses_no_confirmed_item_when_another_node_dies() {
    another_node_dies(Stack::Rack);
}

#[test]
fn express_loses_no_confirmed_item_when_another_node_dies() {
    another_node_dies(Stack::Express);
}

#[test]
fn rack_outlives_its_node_with_the_settings_of_its_page() {
    the_apps_own_node_dies_and_returns(Stack::Rack);
}

#[test]
fn express_outlives_its_node_with_the_settings_of_its_page() {
    the_apps_own_node_dies_and_returns(Stack::Express);
}
