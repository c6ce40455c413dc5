//! A Redis that is away, read-only, empty or unsafe.

use super::{short_lease, visitor_on};
use crate::support::*;

const BID: &str =
    r#"{"id":"1","imp":[{"id":"1","banner":{"w":300,"h":250}}],"user":{"buyeruid":"ann"}}"#;

fn short_timeouts() -> Options {
    short_lease().set("timeouts.gate", "2s").set("timeouts.hold", "2s")
}

fn wait_for_count(visitor: &mut Client) -> u64 {
    wait_for("the count can be read", || {
        let reply = visitor.get("/_roost/count");
        (reply.status() == 200).then(|| reply.json()["count"].number())
    })
}

#[test]
fn an_outage_refuses_users_but_not_bids_and_then_mends_itself() {
    let options = short_timeouts().with_examples().set("cluster.replicated_key_prefixes", "cat");
    let mut cluster = Cluster::start(&["a", "b"], options);
    let mut visitor = visitor_on(&cluster, "a");
    let mut store = cluster.store("a");
    store.set("catalogue", "shoes");
    cluster.redis.stop();
    wait_until("the lease has lapsed", || visitor.get("/_roost/count").status() == 503);
    let refusal = visitor.post("/_roost/count", "");
    assert!(refusal.header("retry-after").is_some());
    refusal.refused(503, "lease");
    let key = format!("{{{}}}:count", visitor.user());
    assert_contains(&store.try_get(&key).unwrap_err(), "SERVER_ERROR");
    assert_eq!(store.get("catalogue").as_deref(), Some("shoes"));
    wait_until("a bid is made", || cluster.browser().post("/openrtb2/bid", BID).status() == 200);
    assert_eq!(cluster.admin().get("/readyz").status(), 503);

    cluster.redis.restart();
    assert_eq!(wait_for_count(&mut visitor), 1);
    cluster.wait_settled();
    assert!(!cluster.master_sync.stderr().contains("revoked"), "no slot had to move");
}

#[test]
fn local_durability_goes_on_until_its_cap_and_loses_nothing() {
    let options = short_timeouts().set("durability", "local").set("limits.unshipped_bytes", "2MiB");
    let mut cluster = Cluster::start(&["a"], options);
    let (mut visitor, mut store) = (visitor_on(&cluster, "a"), cluster.store("a"));
    cluster.redis.stop();
    assert_eq!(visitor.count(), 2);
    let value = "v".repeat(100_000);
    let replies = (0..100).map(|number| store.try_set(&format!("{{ann}}:{number}"), &value));
    let stored = replies.take_while(|reply| reply == "STORED").count();
    assert!((15..30).contains(&stored), "{stored} values fit");
    visitor.post("/_roost/count", "").failed(503, "refused");
    assert_contains(&store.ask("sync"), "SERVER_ERROR");

    cluster.redis.restart();
    wait_until("all is shipped", || store.ask("sync") == "OK");
    cluster.restart_node("a");
    cluster.wait_settled();
    assert_eq!(wait_for_count(&mut visitor), 2);
    assert_eq!(cluster.user("ann")["keys"].as_object().unwrap().len(), stored);
}

#[test]
fn nodes_refill_a_redis_that_comes_back_empty() {
    let mut cluster = Cluster::start(&["a", "b"], short_lease());
    let mut visitors = [visitor_on(&cluster, "a"), visitor_on(&cluster, "b")];
    let mut store = cluster.store("a");
    store.set("catalogue", "shoes");
    store.sync();
    let exported = |cluster: &Cluster| cluster.run(&["export"]).stdout;
    let before = exported(&cluster);
    assert_contains(&before, "catalogue");
    cluster.redis.restart_empty();
    wait_until("every key is back in Redis", || exported(&cluster) == before);
    cluster.restart_node("a");
    cluster.restart_node("b");
    cluster.wait_settled();
    assert_eq!(visitors.each_mut().map(wait_for_count), [1, 1]);
    assert_eq!(cluster.store("b").get("catalogue").as_deref(), Some("shoes"));
}

#[test]
fn error_replies_acknowledge_nothing_and_pass() {
    let cluster = Cluster::start(&["a"], short_timeouts());
    let mut visitor = visitor_on(&cluster, "a");
    cluster.redis.command(&["SCRIPT", "FLUSH"]);
    assert_eq!(visitor.count(), 2);
    cluster.redis.demote();
    visitor.post("/_roost/count", "").failed(503, "unknown");
    assert_eq!(cluster.redis.command(&["REPLICAOF", "NO", "ONE"]), "OK");
    assert_eq!(wait_for_count(&mut visitor), 3, "the write was only late");
}

#[test]
fn a_server_that_can_lose_writes_is_refused_by_default() {
    let (redis, dir) = (Redis::start(), TempDir::default());
    let options = Options::default().set("redis", redis.url()).set("data_dir", dir.path(""));
    let node = |options: &Options| Process::spawn(&["node", "--name", "a"], options);
    redis.command(&["CONFIG", "SET", "appendfsync", "everysec"]);
    let defaults = options.clone().set("backend.check_durability", "");
    let failure = node(&defaults).finish().failure();
    assert_contains(&failure, "\n  CONFIG SET appendfsync always\n");
    assert_contains(&failure, "backend.check_durability = false");
    node(&defaults.set("durability", "local")).ready();

    redis.command(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    node(&options).finish().fails_with("allkeys-lru");
}

#[test]
fn reads_go_on_after_a_failed_snapshot_and_nothing_reconnects_in_a_loop() {
    let cluster = Cluster::start(&["a"], short_timeouts());
    let (mut visitor, mut writer) = (visitor_on(&cluster, "a"), visitor_on(&cluster, "a"));
    let (redis, snapshot) = (&cluster.redis, cluster.redis.path("dump.rdb"));
    let figure = |name: &str| -> u64 {
        let info = redis.command(&["INFO"]);
        let value = info.lines().find_map(|it| it.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap().trim_end().parse().unwrap()
    };
    std::fs::create_dir(&snapshot).unwrap();
    redis.command(&["CONFIG", "SET", "save", "3600 1000000"]);
    redis.command(&["BGSAVE"]);
    wait_until("Redis takes no writes", || redis.command(&["PING"]).contains("MISCONF"));
    assert_eq!(writer.post("/_roost/count", "").status(), 503);

    // The reads go on for more than two leases, by Redis's clock.
    let (connections, start) = (figure("total_connections_received"), figure("uptime_in_seconds"));
    let mut own_connections = 2;
    wait_until("five seconds have passed", || {
        assert_eq!(visitor.get("/_roost/count").ok().json()["count"], 1);
        own_connections += 1;
        figure("uptime_in_seconds") > start + 5
    });
    let reconnects = figure("total_connections_received") - connections - own_connections;
    assert!(reconnects < 30, "{reconnects} new connections");
    visitor.post("/_roost/count", "").failed(503, "refused");
    assert_eq!(cluster.admin().get("/readyz").status(), 503);

    std::fs::remove_dir(&snapshot).unwrap();
    redis.command(&["BGSAVE"]);
    wait_until("writes go on", || cluster.browser().post("/_roost/count", "").status() == 200);
    assert_eq!(visitor.count(), 2);
}
