//! A Redis at its `maxmemory`, and a disk with no room.

use std::process::Command;

use rustix::process::Resource;
use serde_json::json;

use super::{MIB, limit, metric};
use crate::failover::visitor_on;
use crate::support::*;

#[test]
fn a_full_redis_serves_reads_deletes_and_erasure_and_refuses_writes_whole() {
    let mut cluster = Cluster::start(&["a"], Options::default());
    let (mut visitor, mut store) = (visitor_on(&cluster, "a"), cluster.store("a"));
    ["{ann}:kept", "{ann}:gone", "{bob}:cart"].iter().for_each(|key| store.set(key, "1"));
    store.sync();
    cluster.redis.set_full(true);

    // A write that comes before the node knows is stored all the same.
    let mut count = 1;
    wait_until("writes are refused", || {
        let reply = visitor.post("/_roost/count", "");
        if reply.status() == 200 {
            count += 1;
            return false;
        }
        reply.refused(503, "full");
        true
    });
    assert_eq!(visitor.get("/_roost/count").ok().json()["count"], count);
    assert_contains(&store.try_set("{ann}:kept", "2"), "SERVER_ERROR");
    assert_contains(&store.ask("incr {ann}:kept 1"), "full");
    assert_eq!(store.get("{ann}:kept").as_deref(), Some("1"));
    assert_eq!(store.ask("delete {ann}:gone"), "DELETED");
    store.sync();
    cluster.erase("bob");
    assert_contains(&cluster.admin().get("/readyz").expect(503).text(), "full");
    cluster.admin().get("/healthz").ok();
    assert_eq!(metric(&cluster, "roost_backend_up"), Some(1.0));

    cluster.restart_node("a");
    cluster.wait_settled();
    assert_eq!(cluster.user("ann")["keys"].as_object().unwrap().len(), 1);
    assert_eq!(cluster.user("bob")["keys"], json!({}));
    cluster.redis.set_full(false);
    wait_until("it is ready", || cluster.admin().get("/readyz").status() == 200);
    assert_eq!(visitor.count(), count + 1);
}

#[test]
fn the_queue_stays_in_view_while_a_separate_master_takes_no_writes() {
    let mut master = Redis::start();
    let options = Options::default().set("master_redis", master.url()).set("flush_every", "200ms");
    let cluster = Cluster::start(&["a"], options.set("backend.timeout", "1s"));
    let mut store = cluster.store("a");
    let mut queue_one_more = |depth: u32| {
        store.set(&format!("{{ann}}:{depth}"), "1");
        store.sync();
        wait_until("the queue's depth and age are shown", || {
            metric(&cluster, "roost_queue_keys") == Some(depth.into())
                && metric(&cluster, "roost_oldest_unflushed_seconds") > Some(1.0)
        });
        assert_eq!(cluster.view()["queue_depth"], depth);
    };
    wait_until("a flush has run", || metric(&cluster, "roost_flush_timestamp_seconds").is_some());
    master.set_full(true);
    queue_one_more(1);
    master.demote();
    queue_one_more(2);
    master.stop();
    queue_one_more(3);
    assert_eq!(metric(&cluster, "roost_backend_up"), Some(0.0));
    master.restart();
    wait_until("the queue is flushed", || metric(&cluster, "roost_queue_keys") == Some(0.0));
}

#[test]
fn a_full_disk_ends_roost_up_and_a_restart_has_every_acknowledged_write() {
    let mut up = Up::start(Options::default().set("nodes", 1));
    up.process.kill();
    // Without this signal, a write past the limit fails as it would on a full disk.
    let mut launcher = Command::new("env");
    launcher.args(["--ignore-signal=XFSZ", env!("CARGO_BIN_EXE_roost"), "up"]);
    up.process = Process::serve(launcher, "up", &up.options);
    let mut store = up.store("node-1");
    store.set("{ann}:first", "1");
    store.sync();
    limit(&up.process, Resource::Fsize, MIB);
    let value = Vec::from_iter((0..200_000).map(|_| fastrand::alphanumeric() as u8));
    let mut is_acknowledged = |number: &u32| {
        let head = format!("set {{ann}}:{number} 0 0 {} noreply\r\n", value.len());
        store.wire.try_send([head.as_bytes(), &value, b"\r\nsync\r\n"].concat()).is_ok()
            && store.wire.line().is_ok_and(|line| line == "OK")
    };
    let acknowledged = Vec::from_iter((0..100).take_while(&mut is_acknowledged));
    assert_eq!(up.process.wait().code(), Some(1));
    assert_contains(&up.process.stderr(), "File too large");

    up.restart();
    let mut store = up.store("node-1");
    assert_eq!(store.get("{ann}:first").as_deref(), Some("1"));
    for number in acknowledged {
        assert_eq!(store.try_get(&format!("{{ann}}:{number}")), Ok(Some(value.clone())));
    }
    assert_eq!(up.browser().count(), 1);
}
