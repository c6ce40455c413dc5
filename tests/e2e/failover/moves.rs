//! Planned changes of owner: joins, drains and restarts.

use std::thread;

use super::{click, under_load, visitor_on};
use crate::support::*;

fn slots_by_node(cluster: &Cluster) -> Vec<u64> {
    cluster.view()["nodes"].items().iter().map(|node| node["slots"].number()).collect()
}

#[test]
fn growing_and_shrinking_fails_no_request_in_either_mode() {
    for durability in ["queued", "local"] {
        let options = Options::default().set("durability", durability);
        under_load(&mut Cluster::start(&["a", "b"], options), |cluster| {
            cluster.add_node("c");
            cluster.add_node("d");
            wait_until("the load is even", || slots_by_node(cluster) == [4, 4, 4, 4]);
            cluster.stop_node("c");
            cluster.stop_node("d");
            wait_until("the load is even again", || slots_by_node(cluster) == [8, 8]);
        });
    }
}

#[test]
fn a_rolling_restart_fails_no_request() {
    under_load(&mut Cluster::start(&["a", "b"], Options::default()), |cluster| {
        for name in ["a", "b"] {
            cluster.stop_node(name);
            cluster.add_node(name);
            cluster.wait_settled();
        }
    });
}

#[test]
fn a_slot_that_comes_back_shows_no_old_value_and_its_windows_follow_it() {
    let mut cluster = Cluster::start(&["a"], Options::default().with_examples());
    let users: Vec<String> = (0..20).map(|number| format!("user{number}")).collect();
    let mut store = cluster.store("a");
    for user in &users {
        store.set(&format!("{{{user}}}:kept"), "old");
        store.set(&format!("{{{user}}}:deleted"), "old");
        click(&cluster, user);
    }
    cluster.add_node("b");
    cluster.wait_settled();
    assert!(users.iter().any(|user| cluster.user(user)["node"] == "b"));
    for user in &users {
        store.set(&format!("{{{user}}}:kept"), "new");
        assert_eq!(store.ask(&format!("delete {{{user}}}:deleted")), "DELETED");
        click(&cluster, user);
    }
    cluster.stop_node("b");
    for user in &users {
        assert_eq!(store.get(&format!("{{{user}}}:kept")).as_deref(), Some("new"));
        assert_eq!(store.get(&format!("{{{user}}}:deleted")), None);
        click(&cluster, user);
        assert_eq!(cluster.user(user)["features"]["clicks_10m"], 3);
    }
}

#[test]
fn a_drained_node_forwards_and_its_cas_tokens_are_void() {
    let cluster = Cluster::start(&["a", "b"], Options::default());
    let key = cluster.key_on("a", "cart");
    let mut store = cluster.store("a");
    store.set(&key, "1");
    let token = store.ask(&format!("mg {key} c")).replace("HD c", "");
    cluster.run(&["drain", "a"]).success();
    assert_eq!(slots_by_node(&cluster), [0, 16]);
    assert_eq!(store.ask(&format!("cas {key} 0 0 1 {token}\r\n2")), "EXISTS");
    assert_eq!(store.get(&key).as_deref(), Some("1"));
    cluster.run(&["drain", "b"]).fails_with("no other node");
    cluster.run(&["drain", "z"]).fails_with("there are: a, b");
}

#[test]
fn a_move_waits_for_a_request_and_holds_a_large_upload() {
    let (arrived, go_on) = (Latch::default(), Latch::default());
    let app = App::start(move |exchange| {
        let (key, mut store) = (exchange.key("note"), exchange.store());
        if exchange.request.target() == "/slow" {
            arrived.open();
            go_on.wait();
            store.set_noreply(&key, "written");
            return exchange.ok("");
        }
        let length = exchange.body().len();
        exchange.ok(format!("{length} {:?}", store.get(&key)));
    });
    let options = Options::default().set("app", &app.address).set("counter", true);
    let cluster = Cluster::start(&["a", "b"], options);
    let mut visitor = visitor_on(&cluster, "a");
    let (mut uploader, router) = (visitor.at(cluster.router()), cluster.router());
    let idle = visitor.at(router);
    thread::scope(|scope| {
        scope.spawn(|| visitor.get("/slow").ok());
        arrived.wait();
        cluster.admin().post("/v1/nodes/a/drain", "").ok();
        wait_until("only the busy slot is left", || slots_by_node(&cluster) == [1, 15]);
        let upload = scope.spawn(|| uploader.post("/upload", vec![b'x'; 3 << 20]).ok());
        // A read through the admin API is not held, and shows that the slot has not moved.
        assert_eq!(cluster.user(idle.user())["node"], "a");
        go_on.open();
        let reply = upload.join().unwrap();
        assert_eq!(reply.header("x-roost-node"), Some("b"));
        assert_eq!(reply.text(), format!("{} Some(\"written\")", 3 << 20));
    });
}

#[test]
fn a_request_that_outstays_a_move_cannot_overwrite_the_new_owner() {
    let (arrived, go_on) = (Latch::default(), Latch::default());
    let app = App::start(move |exchange| {
        arrived.open();
        go_on.wait();
        exchange.store().set_noreply(&exchange.key("count"), "2");
        exchange.ok("");
    });
    let options = Options::default().set("app", &app.address).set("counter", true);
    let mut cluster = Cluster::start(&["b"], options.clone());
    cluster.add_node_with("a", &cluster.options.clone().set("timeouts.hold", "400ms"));
    cluster.wait_settled();
    let mut visitor = visitor_on(&cluster, "a");
    let mut same_visitor = visitor.at(cluster.router());
    thread::scope(|scope| {
        let slow = scope.spawn(|| visitor.get("/slow"));
        arrived.wait();
        cluster.run(&["drain", "a"]).success();
        assert_eq!([same_visitor.count(), same_visitor.count()], [2, 3]);
        go_on.open();
        slow.join().unwrap().failed(503, "unknown");
    });
    assert_eq!(same_visitor.count(), 4);
}
