//! Nodes and master-syncs that die or stand still.

use std::thread;

use super::{click, short_lease, visitor_on};
use crate::support::*;

#[test]
fn requests_for_a_dead_nodes_users_wait_and_succeed() {
    let mut cluster = Cluster::start(&["a", "b"], short_lease().with_examples());
    let mut visitor = visitor_on(&cluster, "a");
    let user = visitor.user().to_owned();
    click(&cluster, &user);
    let mut store = cluster.store("a");
    store.set(&format!("{{{user}}}:synced"), "yes");
    store.sync();
    cluster.kill_node("a");
    // A read is safe to lose, and lets the router see that its connections have closed.
    let _ = visitor.get("/_roost/count");
    assert_eq!(visitor.count(), 2);
    click(&cluster, &user);
    let view = cluster.user(&user);
    assert_eq!((&view["node"], &view["features"]["clicks_10m"]), (&"b".into(), &2.into()));
    assert_eq!(view["keys"][format!("{{{user}}}:synced")], "yes");
}

#[test]
fn a_node_paused_past_its_lease_reads_nothing_stale_and_overwrites_nothing() {
    let (arrived, go_on, wrote) = (Latch::default(), Latch::default(), Latch::default());
    let app = App::start(move |exchange| {
        let mut store = exchange.store();
        arrived.open();
        go_on.wait();
        store.set_noreply(&exchange.key("count"), "2");
        exchange.ok("");
        wrote.open();
    });
    let cluster =
        Cluster::start(&["a", "b"], short_lease().set("app", &app.address).set("counter", true));
    let (mut writer, mut reader) = (visitor_on(&cluster, "a"), visitor_on(&cluster, "a"));
    let mut same_writer = writer.at(cluster.router());
    let mut store = cluster.store("a");
    thread::scope(|scope| {
        let slow = scope.spawn(|| writer.get("/slow"));
        arrived.wait();
        cluster.node("a").pause();
        cluster.wait_settled_on(&["b"]);
        assert_eq!([same_writer.count(), same_writer.count(), reader.count()], [2, 3, 2]);
        // Both wait in the paused node's sockets, to be read before it learns anything.
        store.wire.send(format!("get {{{}}}:count\r\n", reader.user()));
        go_on.open();
        wrote.wait();
        cluster.node("a").resume();
        assert_eq!(slow.join().unwrap().header("x-roost-outcome"), Some("unknown"));
    });
    assert_contains(&store.wire.line().unwrap(), "VALUE");
    assert_eq!(store.wire.line().unwrap(), "2");
    cluster.wait_settled();
    assert_eq!([same_writer.count(), reader.count()], [4, 3]);
}

#[test]
fn requests_at_a_paused_node_fail_once_it_has_lost_its_lease() {
    let release = Latch::default();
    let app = App::start(release.holding_replies());
    let options = short_lease().set("app", &app.address).set("counter", true);
    let cluster = Cluster::start(&["a", "b"], options.set("timeouts.app", "1h"));
    let (mut on_link, mut by_http) = (visitor_on(&cluster, "a"), visitor_on(&cluster, "a"));
    thread::scope(|scope| {
        let small = scope.spawn(|| on_link.get("/"));
        let large = scope.spawn(|| by_http.post("/", vec![0; 1 << 20]));
        wait_until("the app has both", || app.requests().len() == 2);
        cluster.node("a").pause();
        for request in [small, large] {
            request.join().unwrap().failed(504, "unknown");
        }
    });
    release.open();
}

#[test]
fn a_standby_master_sync_takes_over_the_flush_and_the_table() {
    let mut cluster = Cluster::start(&["a", "b"], short_lease().set("flush_every", "200ms"));
    let standby = cluster.spawn_role("master-sync");
    standby.ready();
    let mut visitor = visitor_on(&cluster, "a");
    cluster.master_sync.kill();
    assert_eq!(visitor.count(), 2, "serving needs no master-sync");
    cluster.kill_node("a");
    cluster.wait_settled();
    assert_eq!(visitor.count(), 3);
    let line = format!(r#"{{"key":"{{{}}}:count","value":"3","expires_at""#, visitor.user());
    wait_until("the master has the count", || {
        cluster.run(&["export", "--master-only"]).success().contains(&line)
    });
}
