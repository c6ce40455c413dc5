//! What is particular to Kvrocks: its settings, its crashes and its replicas.

use roost_backend::Batch;
use roost_redis::{RedisOptions, open_redis};
use rustix::process::Signal;

use crate::contract::run_all;
use crate::data::*;
use crate::servers::*;

#[tokio::test]
async fn the_lines_of_a_refusal_fix_the_server() {
    let cases = [
        ("", "rocksdb.write_options.sync is no"),
        ("rocksdb.write_options.disable_wal yes", "disable_wal is yes"),
        (&format!("{SYNCED}\nmax-db-size 100"), "max-db-size is 100"),
        (&format!("{SYNCED}\nrocksdb.write_options.write_batch_max_bytes 9000"), "bytes is 9000"),
    ];
    for (config, cause) in cases {
        let server = Server::start_kvrocks(config).await;
        let refusal = open_redis(&careful(&server.url()), &layout()).await;
        assert_misconfigured(refusal.clone(), cause);
        assert_eq!(server.ask::<Vec<String>>("KEYS *"), [""; 0]);

        let message = refusal.err().unwrap().to_string();
        let lines = Vec::from_iter(message.lines().filter_map(|line| line.strip_prefix("  ")));
        let restarted = Server::start_kvrocks(&format!("{config}\n{}", lines.join("\n"))).await;
        open(&careful(&restarted.url())).await;
    }
}

#[tokio::test]
async fn the_contract_holds_whichever_way_scripts_are_run() {
    let config = "lua-strict-key-accessing yes\ntxn-context-enabled yes\nrequirepass sesame";
    let server = Server::start_kvrocks(config).await;
    run_all(&options(&format!("redis://:sesame@{}", server.address()))).await;
}

#[tokio::test]
async fn data_that_was_copied_from_the_other_kind_of_server_is_refused() {
    let (redis, kvrocks) = (Server::start("").await, Server::start_kvrocks("").await);
    for (from, to) in [(&redis, &kvrocks), (&kvrocks, &redis)] {
        let key_prefix = from.port.to_string();
        let on =
            |it: &Server| RedisOptions { key_prefix: key_prefix.clone(), ..options(&it.url()) };
        open(&on(from)).await;
        let state = format!("{key_prefix}:{{q0}}:state");
        let fields: Vec<String> = from.ask(&format!("HGETALL {state}"));
        to.run(&format!("HSET {state} {}", fields.join(" ")));
        assert_cannot_open(&on(to), "roost export").await;
    }
}

#[tokio::test]
async fn a_write_waits_for_the_replica() {
    let primary = Server::start_kvrocks(SYNCED).await;
    let replica = format!("{SYNCED}\nslaveof 127.0.0.1 {}", primary.port);
    let replica = Server::start_kvrocks(&replica).await;
    primary.until_says("INFO replication", "slave0:").await;
    let backend = open(&careful(&primary.url())).await;
    assert_eq!(backend.queue().ship(&one_key(1)).await, TAKEN);

    replica.signal(Signal::STOP);
    let refusal = backend.queue().ship(&one_key(2)).await.unwrap_err().to_string();
    assert!(refusal.contains("0 replicas confirmed"), "{refusal}");
    replica.signal(Signal::CONT);
    until_shipped(&*backend, 2).await;
}

fn logged_bytes(server: &Server) -> u64 {
    let files = std::fs::read_dir(server.folder.path().join("db")).unwrap().flatten();
    let logs = files.filter(|file| file.path().extension().is_some_and(|it| it == "log"));
    logs.flat_map(|file| file.metadata()).map(|it| it.len()).sum()
}

/// The call stores its records in many commands, and the kill comes as the first reach the log.
#[tokio::test]
async fn a_crash_leaves_each_call_whole_or_not_at_all() {
    const KEYS: u64 = 5000;
    let batch = |number: u64| Batch {
        entries: Vec::from_iter((0..KEYS).map(|key| {
            let (_, epoch) = one_key(number).entries.remove(0);
            (entry(replicated(format!("{number}:{key}")), 1), epoch)
        })),
        ..one_key(number)
    };
    let mut server = Server::start_kvrocks(SYNCED).await;
    let backend = server.open().await;
    let mut stored = 0;
    for _ in 0..3 {
        assert_eq!(backend.queue().ship(&batch(stored + 1)).await, TAKEN);
        let (before, next) = (logged_bytes(&server), batch(stored + 2));
        let kill = async {
            while logged_bytes(&server) < before + 10_000 {
                tokio::task::yield_now().await;
            }
            server.signal(Signal::KILL);
        };
        let both = async { tokio::join!(backend.queue().ship(&next), kill).0 };
        let receipt = tokio::time::timeout(TIMEOUT, both).await.unwrap();
        server.restart().await;
        let depth = backend.queue().depth().await.unwrap();
        let is_untouched = receipt.is_err() && depth == (stored + 1) * KEYS;
        assert!(is_untouched || depth == (stored + 2) * KEYS, "{depth}");
        stored = depth / KEYS;
    }
}
