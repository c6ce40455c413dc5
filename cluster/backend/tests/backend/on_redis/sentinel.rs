use roost_redis::RedisOptions;
use rustix::process::Signal;

use crate::contract::run_all;
use crate::data::*;
use crate::servers::*;

const LOGIN: &str = "requirepass sesame\nmasterauth sesame";

async fn sentinel_of(primary: &Server, config: &str) -> Server {
    let watch = format!("sentinel monitor main 127.0.0.1 {} 1", primary.port);
    Server::start(&format!("{config}\n{watch}\nsentinel auth-pass main sesame")).await
}

/// A primary, its replica, and a sentinel that knows both.
async fn deployment(config: &str) -> [Server; 3] {
    let primary = Server::start(&format!("{LOGIN}\n{DURABLE}")).await;
    let replica = primary.replica(&format!("{LOGIN}\n{DURABLE}")).await;
    let sentinel = sentinel_of(&primary, config).await;
    let is_linked = async || any_replica(&sentinel, |field| field == ["master-link-status", "ok"]);
    until("the sentinel has heard from the replica", is_linked).await;
    [primary, replica, sentinel]
}

fn url(sentinels: &[&Server]) -> String {
    let addresses: Vec<_> = sentinels.iter().map(|sentinel| sentinel.address()).collect();
    format!("redis+sentinel://:sesame@{}/main", addresses.join(","))
}

fn queued_keys(server: &Server) -> u64 {
    server.ask("HLEN roost:{q0}:pending")
}

/// Whether any replica that the sentinel knows has a field and value that `fits`.
fn any_replica(sentinel: &Server, fits: fn(&[String]) -> bool) -> bool {
    sentinel.ask::<Vec<Vec<String>>>("SENTINEL REPLICAS main").concat().windows(2).any(fits)
}

#[tokio::test]
async fn the_contract_holds_with_replica_waits_and_a_dead_sentinel() {
    let [primary, _replica, sentinel] = deployment("requirepass sesame").await;
    let mut dead = sentinel_of(&primary, "").await;
    dead.kill();
    let url = url(&[&dead, &sentinel]) + "/3";
    run_all(&RedisOptions { wait_replicas: Some(1), ..options(&url) }).await;
    assert!(primary.ask::<String>("INFO keyspace").contains("db3:"));
}

#[tokio::test]
async fn a_call_to_a_frozen_primary_ends_at_the_failover() {
    let [primary, replica, sentinel] = deployment("").await;
    let no_timeout =
        RedisOptions { timeout: std::time::Duration::MAX, ..options(&url(&[&sentinel])) };
    let backend = open(&no_timeout).await;
    until_shipped(&*backend, 1).await;
    until("it is copied", async || queued_keys(&replica) == 1).await;
    primary.signal(Signal::STOP);
    sentinel.run("SENTINEL SET main down-after-milliseconds 1500");
    let stuck = tokio::time::timeout(TIMEOUT, backend.queue().depth());
    assert_unavailable(stuck.await.unwrap(), "main");
    until_shipped(&*backend, 2).await;
    assert_eq!(queued_keys(&replica), 2);
}

#[tokio::test]
async fn by_default_a_write_waits_for_a_replica_that_can_be_promoted() {
    let [_primary, mut replica, sentinel] = deployment("").await;
    let careful = careful(&url(&[&sentinel]));
    let careless = RedisOptions { wait_replicas: Some(0), ..careful.clone() };
    assert_cannot_open(&careless, "`backend.wait_replicas` is 0").await;
    let backend = open(&careful).await;
    assert_eq!(backend.queue().ship(&one_key(1)).await, TAKEN);
    assert_eq!(queued_keys(&replica), 1);

    // It may return, and be promoted, without what was written meanwhile.
    replica.kill();
    for _ in 0..3 {
        assert_unavailable(backend.queue().ship(&one_key(2)).await, "0 replicas confirmed");
    }
}

#[tokio::test]
async fn writes_go_on_after_a_promotion_while_the_old_primary_stays_dead() {
    let [mut primary, replica, sentinel] = deployment("").await;
    let backend = open(&careful(&url(&[&sentinel]))).await;
    for number in 1..=5 {
        assert_eq!(backend.queue().ship(&one_key(number)).await, TAKEN);
    }
    replica.run("CONFIG SET appendfsync everysec");
    // Sentinel takes far longer than this test may to call the dead one down.
    sentinel.run("SENTINEL SET main down-after-milliseconds 600000");
    primary.kill();
    sentinel.run("SENTINEL FAILOVER main");
    until_refused_unused(&*backend, 6, "appendfsync is everysec").await;
    replica.run("CONFIG SET appendfsync always");
    until_shipped(&*backend, 6).await;
    assert_eq!(backend.queue().depth().await, Ok(6));

    replica.run("CONFIG SET repl-diskless-sync-delay 600");
    primary.restart().await;
    primary.until_says("INFO persistence", "\nloading:0").await;
    primary.run(&format!("REPLICAOF 127.0.0.1 {}", replica.port));
    let is_replica = async || any_replica(&sentinel, |it| it[0] == "master-port" && it[1] != "0");
    let vettings =
        || replica.ask::<redis::InfoDict>("INFO commandstats").get::<String>("cmdstat_config|get");
    until("Sentinel counts the one that syncs", is_replica).await;
    for _ in 0..2 {
        let before = vettings();
        until("the primary is checked again", async || {
            assert_eq!(backend.queue().ship(&one_key(6)).await, TAKEN);
            vettings() != before
        })
        .await;
    }
}

#[tokio::test]
async fn a_write_waits_for_every_replica_while_most_sentinels_are_silent() {
    let [primary, _replica, mut sentinel] = deployment("").await;
    let far = primary.replica(LOGIN).await;
    primary.until_says("INFO replication", "slave1:").await;
    let online = || primary.ask::<String>("INFO replication").matches("=online").count();
    until("both are online", async || online() == 2).await;
    let backend = open(&careful(&url(&[&sentinel]))).await;
    far.signal(Signal::STOP);
    assert_eq!(backend.queue().ship(&one_key(1)).await, TAKEN);
    sentinel.kill();
    until("one replica is too few", async || backend.queue().ship(&one_key(1)).await.is_err())
        .await;
    far.signal(Signal::CONT);
    sentinel.restart().await;
    until_shipped(&*backend, 2).await;
}

#[tokio::test]
async fn a_deposed_primary_is_left_while_it_still_takes_writes() {
    let [primary, replica, sentinel] = deployment("").await;
    // With a wrong password, this one never learns of the failover.
    let stale = sentinel_of(&primary, "").await;
    stale.run("SENTINEL SET main auth-pass wrong");
    let backend = open(&options(&url(&[&stale, &sentinel]))).await;
    until_shipped(&*backend, 1).await;
    until("it is copied", async || queued_keys(&replica) == 1).await;
    primary.run("ACL SETUSER default -slaveof -replicaof -client");
    sentinel.run("SENTINEL FAILOVER main");
    replica.until_says("INFO replication", "role:master").await;
    until("writes reach the new primary", async || {
        backend.queue().ship(&one_key(2)).await.is_ok() && queued_keys(&replica) == 2
    })
    .await;
    assert!(primary.ask::<String>("INFO replication").contains("role:master"));
}

#[tokio::test]
async fn sentinels_have_logins_and_names_of_their_own() {
    let primary = Server::start(LOGIN).await;
    let user = "user eve on >sesame3 +ping +sentinel|master +sentinel|get-master-addr-by-name";
    let sentinel = sentinel_of(&primary, &format!("requirepass sesame2\n{user}")).await;
    let (url, login) = (url(&[&sentinel]), "?sentinel_password=sesame2");
    open(&options(&format!("{url}{login}"))).await;
    open(&options(&format!("{url}?sentinel_user=eve&sentinel_password=sesame3"))).await;
    let cases = [
        (url.clone(), "refused the user or password"),
        (format!("{url}-typo{login}"), "No such master"),
        (format!("redis://:sesame2@{}", sentinel.address()), "it is a sentinel"),
    ];
    for (url, words) in cases {
        assert_cannot_open(&options(&url), words).await;
    }
}
