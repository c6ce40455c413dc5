//! A page's advice keeps a user's data on their node: they are served while the other node is paused.

use super::hosts::Hosts;
use super::page::OWN_NODE;
use super::stack::Stack;
use super::visitor::Visitor;
use crate::support::*;

/// A key that the advice misses is on the paused node for about half of them.
const VISITORS: usize = 12;

/// `keys` are the starts of the keys that `visit` must leave with the user, who is written `USER`.
fn stays_on_the_node(stack: Stack, keys: &[&str], visit: impl Fn(&mut Visitor)) {
    // The paused node keeps its slots, so a command that is sent there gets no answer.
    let options = Options::default().set("cluster.lease", "10m").set("timeouts.app", "10s");
    let hosts = Hosts::start(stack, &[OWN_NODE], &["a", "b"], options);
    let mut visitors = Vec::from_iter((0..VISITORS).map(|_| hosts.visitor_on("a")));
    hosts.cluster.node("b").pause();
    visitors.iter_mut().for_each(visit);
    hosts.cluster.node("b").resume();

    for visitor in &visitors {
        let stored = hosts.cluster.user(visitor.user()).to_string();
        for key in keys {
            assert_contains(&stored, &format!("\"{}", key.replace("USER", visitor.user())));
        }
    }
}

fn count_visits(visitor: &mut Visitor) {
    for count in ["1", "2"] {
        assert_eq!(visitor.get("/visits").ok().text(), count);
    }
}

fn shop_and_count_visits(visitor: &mut Visitor) {
    for step in
        [Visitor::log_in, Visitor::log_out, Visitor::log_in, Visitor::add_item, Visitor::look]
    {
        step(visitor).unwrap();
    }
    count_visits(visitor);
}

#[test]
fn django_keeps_a_users_session_and_keys_on_their_node() {
    let keys = [":1:{USER}:session:", ":1:{USER}:visits", ":1:cart:USER"];
    stays_on_the_node(Stack::Django, &keys, |visitor| {
        shop_and_count_visits(visitor);
        visitor.get("/named_cart").ok();
    });
}

#[test]
fn php_keeps_a_users_session_and_keys_on_their_node() {
    stays_on_the_node(Stack::Php, &["{USER}:session:", "{USER}:visits"], shop_and_count_visits);
}

#[test]
fn rack_keeps_a_users_keys_on_their_node() {
    stays_on_the_node(Stack::Rack, &["{USER}:visits"], count_visits);
}

#[test]
fn express_keeps_a_users_session_and_keys_on_their_node() {
    stays_on_the_node(Stack::Express, &["{USER}:session:", "{USER}:visits"], shop_and_count_visits);
}
