use std::time::Duration;

use futures_util::future::join_all;
use roost_backend::{Appended, Leadership, LeaseStatus, Receipt, Trim};
use roost_model::ledger::Period;
use roost_model::wire::AppendResult;
use roost_model::{Session, Slot};
use roost_redis::{RedisOptions, open_redis};
use rustix::process::Signal;

use crate::data::*;
use crate::servers::*;

fn connections_ever(server: &Server) -> u64 {
    server.ask::<redis::InfoDict>("INFO stats").get("total_connections_received").unwrap()
}

#[tokio::test]
async fn a_restart_is_an_outage_and_no_more() {
    let mut server = Server::start(DURABLE).await;
    let backend = server.open().await;
    backend.queue().ship(&one_key(1)).await.unwrap();
    server.kill();
    assert_unavailable(backend.queue().ship(&one_key(2)).await, &server.address());
    assert_unavailable(open_redis(&options(&server.url()), &layout()).await, "cannot connect");
    server.restart().await;
    server.until_says("INFO persistence", "\nloading:0").await;
    assert_eq!(backend.queue().ship(&one_key(2)).await, TAKEN);
    assert_eq!(backend.queue().depth().await, Ok(2));
}

#[tokio::test]
async fn a_server_that_comes_back_empty_shows_its_loss() {
    let (mut server, backend) = start_backend().await;
    backend.roster().join(&report(1, 1)).await.unwrap();
    backend.queue().ship(&one_key(1)).await.unwrap();
    server.restart().await;
    until("it reconnects", async || backend.queue().depth().await == Ok(0)).await;
    assert_eq!(backend.queue().ship(&one_key(2)).await, Ok(Receipt::Gap));
    assert_eq!(backend.roster().renew(&report(1, 2)).await, Ok(LeaseStatus::Unknown));
    assert_eq!(backend.control().seize(Leadership::default(), 9).await, Ok(true));
    assert_eq!(server.open().await.cluster(), backend.cluster());
}

#[tokio::test]
async fn a_loading_server_is_unavailable_until_it_has_loaded() {
    let config =
        "key-load-delay 10000\nloading-process-events-interval-bytes 1024\nrdbcompression no";
    let mut server = Server::start(&format!("{config}\nenable-debug-command yes")).await;
    let backend = server.open().await;
    server.run("DEBUG POPULATE 10000 filler 1024");
    server.run("SAVE");
    server.restart().await;
    assert_unavailable(backend.queue().ship(&one_key(1)).await, "LOADING");
    assert_unavailable(open_redis(&options(&server.url()), &layout()).await, "LOADING");
    server.run("CONFIG SET key-load-delay 0");
    until_shipped(&*backend, 1).await;
}

#[tokio::test]
async fn flushed_scripts_and_idle_hang_ups_fail_no_call() {
    let (server, backend) = start_backend().await;
    backend.queue().ship(&one_key(1)).await.unwrap();
    server.run("SCRIPT FLUSH");
    assert_eq!(backend.queue().ship(&one_key(2)).await, TAKEN);
    server.run("CLIENT KILL TYPE normal");
    server.until_says("INFO clients", "connected_clients:1\r").await;
    // Lets the runtime see the socket's end.
    tokio::task::yield_now().await;
    tokio::task::yield_now().await;
    assert_eq!(backend.queue().ship(&one_key(3)).await, TAKEN);
}

#[tokio::test]
async fn concurrent_callers_share_one_new_connection() {
    let server = Server::start("").await;
    let (backend, before) = (server.open().await, connections_ever(&server));
    let depths = join_all((0..50).map(|_| backend.queue().depth())).await;
    assert_eq!(depths, vec![Ok(0); 50]);
    assert_eq!(connections_ever(&server) - before, 2, "the lane's, and this question's");
}

#[tokio::test]
async fn a_call_that_timed_out_is_not_sent_again() {
    let server = Server::start("").await;
    let backend = open(&short_timeout(&server.url())).await;
    let appends = [append("t", claim(0, 1), &[event(None, 1)])];
    fence_all(&*backend).await;
    backend.topics().append(&appends).await.unwrap();
    server.signal(Signal::STOP);
    let (lane, words) = (backend.lane(), "no answer within 2s");
    let (sent, connecting) = tokio::join!(backend.topics().append(&appends), lane.queue().depth());
    assert_unavailable(sent, words);
    assert_unavailable(connecting, words);
    server.signal(Signal::CONT);
    let third = done(3, &[AppendResult::Appended(3)]);
    assert_eq!(backend.topics().append(&appends).await, Ok(vec![third]));
}

#[tokio::test]
async fn a_silent_connection_is_replaced_even_if_every_caller_gives_up_early() {
    let server = Server::start("").await;
    let backend = open(&short_timeout(&server.url())).await;
    backend.queue().depth().await.unwrap();
    server.run("CLIENT PAUSE 60000 WRITE");
    let newest_client = || {
        let clients: String = server.ask("CLIENT LIST");
        let waiting = clients.lines().filter(|it| it.contains("flags=b"));
        waiting.filter_map(|it| it.split(' ').next().map(str::to_owned)).next_back()
    };
    let mut first = None;
    until("a second connection is tried", async || {
        let hasty = tokio::time::timeout(Duration::from_millis(100), backend.queue().depth());
        assert!(hasty.await.is_err());
        newest_client().is_some_and(|id| *first.get_or_insert_with(|| id.clone()) != id)
    })
    .await;
}

#[tokio::test]
async fn a_demoted_server_serves_neither_writes_nor_stale_reads() {
    let (server, other) = (Server::start("").await, Server::start("").await);
    let backend = server.open().await;
    let reader = backend.lane();
    backend.queue().ship(&one_key(1)).await.unwrap();
    reader.queue().depth().await.unwrap();
    other.signal(Signal::STOP);
    server.run(&format!("REPLICAOF 127.0.0.1 {}", other.port));
    assert_unavailable(backend.queue().ship(&one_key(2)).await, "READONLY");
    assert_unavailable(reader.queue().depth().await, "READONLY");
    assert_unavailable(reader.queue().depth().await, "it is a replica");
    server.run("REPLICAOF NO ONE");
    assert_eq!(backend.queue().ship(&one_key(2)).await, TAKEN);
}

#[tokio::test]
async fn a_full_server_refuses_growth_whole_and_can_be_drained() {
    let (server, backend) = start_backend().await;
    let (queue, master, topics) = (backend.queue(), backend.master(), backend.topics());
    let entries = [tombstone(replicated("k"), 1, 5)];
    let appends = [append("t", claim(0, 1), &[event(Some("id"), 1)])];
    fence_all(&*backend).await;
    queue.ship(&batch(1, &entries)).await.unwrap();
    topics.append(&appends).await.unwrap();
    server.run("CONFIG SET maxmemory 1");
    server.run("SCRIPT FLUSH");

    // What a node has taken must be stored. It is told to take no more.
    let entries = [tombstone(replicated("k"), 2, 5)];
    let full = Receipt::Taken { fenced: Vec::new(), is_full: true };
    assert_eq!(queue.ship(&batch(2, &entries)).await, Ok(full));
    assert_eq!(topics.append(&appends).await, Ok(vec![Appended::Full]));
    assert_eq!(backend.subscriptions().put_cursors(1, 0, 1, &[(0, vec![1])]).await, Ok(true));
    assert_full(backend.ledger().book(0, &[booking("c", "bid", 1)]).await);
    assert_full(backend.ledger().draw(holder(1, 1, 0), &[draw("c", 0, 1)]).await);
    assert_eq!(backend.ledger().spend(Period::Day(DAY)).await, Ok(vec![]));
    assert_eq!(put(&*backend, 0, &campaign_book(1)).await, Ok(true));
    assert_eq!(topics.erase(claim(0, 1), &user_in(0, 0), 1).await, Ok(true));
    server.open().await;
    assert_eq!(backend.roster().join(&report(1, 1)).await, Ok(LeaseStatus::Live));
    assert_eq!(backend.roster().renew(&report(1, 2)).await, Ok(LeaseStatus::Live));
    assert_eq!(backend.roster().revoke(Session(2), 0).await, Ok(true));
    assert_eq!(backend.control().seize(Leadership::default(), 1).await, Ok(true));
    assert_eq!(backend.control().renew_leadership(1).await, Ok(()));
    assert_eq!(backend.control().put_table(1, 0, &table(1)).await, Ok(true));
    assert_eq!(put(&*backend, 0, &catalog(1)).await, Ok(true));
    assert_eq!(backend.watermarks().raise("t", &[(Slot(0), 1)]).await, Ok(()));
    assert_eq!(backend.watermarks().forget("t").await, Ok(()));
    assert_eq!(pending(&*backend).await, entries);
    assert_eq!(master.put(1, &entries).await, Ok(1));
    assert_eq!((queue.remove(&entries).await, queue.depth().await), (Ok(()), Ok(0)));
    assert_eq!(master.collect(1, 9, 9).await, Ok(1));
    assert_eq!(topics.trim(&topic("t"), Slot(0), Trim::before(9)).await, Ok(1));

    server.run("CONFIG SET maxmemory 0");
    assert_eq!(queue.ship(&one_key(3)).await, TAKEN);
}

#[tokio::test]
async fn a_full_server_can_be_flushed() {
    let (server, backend) = start_backend().await;
    fence_all(&*backend).await;
    backend.queue().ship(&batch(1, &[entry(user(0, 1, "k"), 1)])).await.unwrap();
    server.run("CONFIG SET maxmemory 1");

    let flushed = backend.flush(1, 0, None, 9).await.unwrap();
    assert_eq!((flushed.written, flushed.next), (1, None));
    assert_eq!(backend.queue().depth().await, Ok(0));
}

#[tokio::test]
async fn a_batch_that_crosses_the_memory_limit_is_taken_whole() {
    let (server, backend) = start_backend().await;
    let used: u64 = server.ask::<redis::InfoDict>("INFO memory").get("used_memory").unwrap();
    server.run(&format!("CONFIG SET maxmemory {}", used + (4 << 20)));
    let mut taken = 0;
    let mut receipt = TAKEN;
    while receipt == TAKEN {
        assert!(taken < 100);
        let key = |n| record(replicated(format!("{taken} {n}")), (1, 1), 0, Some(&[0; 100]));
        receipt =
            backend.queue().ship(&batch(taken + 1, &Vec::from_iter((0..2500).map(key)))).await;
        taken += 1;
    }
    assert_eq!(receipt, Ok(Receipt::Taken { fenced: Vec::new(), is_full: true }));
    assert!(taken > 1);
    assert_eq!(backend.queue().depth().await, Ok(taken * 2500));
    assert_eq!(server.ask::<u64>("ZCARD roost:{q0}:pending:index"), taken * 2500);
    assert_eq!(server.ask::<Vec<u64>>("HVALS roost:{q0}:batches"), [taken]);
}

#[tokio::test]
async fn a_full_master_of_its_own_takes_only_deletes() {
    let (queue, master) = (Server::start("").await, Server::start("maxmemory 1").await);
    let backend =
        open(&RedisOptions { master_url: Some(master.url()), ..options(&queue.url()) }).await;
    let entries = [entry(replicated("k"), 1), tombstone(replicated("l"), 1, 5)];
    assert_full(backend.master().put(1, &entries).await);
    backend.queue().ship(&batch(1, &entries)).await.unwrap();
    let flushed = backend.flush(1, 0, None, 9).await.unwrap();
    assert_eq!(flushed.written, 1);
    assert_full(flushed.refusal.map_or(Ok(()), Err));
    assert_eq!(pending(&*backend).await, entries[..1]);
}

#[tokio::test]
async fn a_write_and_its_retry_both_wait_for_the_replica() {
    let server = Server::start("").await;
    let replica = server.replica("").await;
    let options = RedisOptions { wait_replicas: Some(1), ..short_timeout(&server.url()) };
    until("it opens", async || open_redis(&options, &layout()).await.is_ok()).await;
    let backend = open(&options).await;
    assert_eq!(backend.queue().ship(&one_key(1)).await, TAKEN);
    assert_eq!(replica.ask::<u64>("HLEN roost:{q0}:pending"), 1);

    replica.signal(Signal::STOP);
    let (entries, words) = ([entry(replicated("k"), 1)], "0 replicas confirmed");
    let second = one_key(2);
    for _ in 0..2 {
        let [a, b, c, d, e, f, g] = [(); 7].map(|()| backend.lane());
        let (lease, tasks) = (report(1, 1), catalog(1));
        let (bookings, ann) = ([booking("c", "bid", 1)], user_in(0, 0));
        tokio::join!(
            async { assert_unavailable(a.queue().ship(&second).await, words) },
            async { assert_unavailable(b.master().put(1, &entries).await, words) },
            async { assert_unavailable(c.roster().join(&lease).await, words) },
            async { assert_unavailable(put(&*d, 0, &tasks).await, words) },
            async { assert_unavailable(e.ledger().book(0, &bookings).await, words) },
            async { assert_unavailable(f.ledger().draw(holder(1, 1, 0), &[]).await, words) },
            async { assert_unavailable(g.topics().erase(claim(0, 0), &ann, 1).await, words) },
        );
    }
    assert_eq!(backend.queue().depth().await, Ok(2), "a read does not wait");
    replica.signal(Signal::CONT);
    assert_eq!(backend.queue().ship(&second).await, TAKEN);
}
