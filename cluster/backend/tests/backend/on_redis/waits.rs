use futures_util::FutureExt;
use futures_util::future::join_all;
use roost_model::Slot;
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

#[tokio::test]
async fn no_reader_passes_an_event_that_a_failover_could_take_back() {
    let primary = Server::start("").await;
    let replica = primary.replica("").await;
    primary.until_copied_to(&replica).await;
    let options = RedisOptions { wait_replicas: Some(1), ..options(&primary.url()) };
    let (backend, name) = (open(&options).await, topic("t"));
    fence_all(&*backend).await;
    let (first, second) = (backend.lane(), backend.lane());
    let appends = [append("t", claim(0, 1), &[event(None, 1)])];
    // The server must have the scripts, or the first waits would follow their refusals.
    backend.topics().append(&appends).await.unwrap();
    assert_eq!(first.topics().heads(&name).await.unwrap()[0], 1);

    replica.signal(Signal::STOP);
    let mut appended = backend.topics().append(&appends);
    let mut heads = first.topics().heads(&name);
    let mut events = second.topics().read(&name, Slot(0), 0, 9);
    let waiting = |count| format!("blocked_clients:{count}");
    until("the append waits", async || {
        assert!((&mut appended).now_or_never().is_none());
        primary.ask::<String>("INFO clients").contains(&waiting(1))
    })
    .await;
    until("both reads wait", async || {
        assert!((&mut heads).now_or_never().is_none() && (&mut events).now_or_never().is_none());
        primary.ask::<String>("INFO clients").contains(&waiting(3))
    })
    .await;
    replica.signal(Signal::CONT);
    assert_eq!((heads.await.unwrap()[0], events.await.unwrap().len()), (2, 2));
}

#[tokio::test]
async fn without_replicas_a_read_of_the_log_writes_nothing() {
    let server = Server::start("").await;
    let backend = open(&options(&server.url())).await;
    let writes = calls_of(&server, "hset");
    backend.topics().heads(&topic("t")).await.unwrap();
    backend.topics().read(&topic("t"), Slot(0), 0, 9).await.unwrap();
    assert_eq!(calls_of(&server, "hset"), writes);
}
