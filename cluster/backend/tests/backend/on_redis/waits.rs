use futures_util::FutureExt;
use futures_util::future::join_all;
use roost_redis::RedisOptions;
use rustix::process::Signal;

use crate::data::*;
use crate::servers::*;

fn calls_of(server: &Server, command: &str) -> u64 {
    let stats: String = server.ask("INFO commandstats");
    let calls = stats.split_once(&format!("cmdstat_{command}:calls=")).map_or("0", |it| it.1);
    calls.split(',').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn calls_share_their_waits_and_none_ends_before_the_replica_has_it() {
    let primary = Server::start("").await;
    let replica = primary.replica("").await;
    primary.until_copied_to(&replica).await;
    let backend = open(&RedisOptions { wait_replicas: Some(1), ..options(&primary.url()) }).await;
    let raise =
        async |slot: u16| backend.queue().raise_fences(&[claim(slot % 4, 5)]).await.unwrap();
    raise(0).await;

    let waits = calls_of(&primary, "wait");
    replica.signal(Signal::STOP);
    let mut calls = Box::pin(join_all((0..30).map(raise)));
    until("a wait blocks", async || {
        assert!((&mut calls).now_or_never().is_none());
        primary.ask::<String>("INFO clients").contains("blocked_clients:1")
    })
    .await;
    replica.signal(Signal::CONT);
    calls.await;
    let offset = |server: &Server, field: &str| -> u64 {
        server.ask::<redis::InfoDict>("INFO replication").get(field).unwrap()
    };
    assert!(offset(&replica, "slave_repl_offset") >= offset(&primary, "master_repl_offset"));
    assert!((2..10).contains(&(calls_of(&primary, "wait") - waits)));
}
