use roost_backend::LeaseStatus;
use roost_model::Session;
use roost_redis::RedisOptions;
use rustix::process::Signal;

use crate::contract::run_all;
use crate::data::*;
use crate::servers::*;

const PENDING: &str = "roost:{q0}:pending";

/// Starts a node for each range of hash slots, and joins them. An empty range holds none.
pub async fn start_cluster(config: &str, ranges: &[&str]) -> Vec<Server> {
    let (mut nodes, mut buses) = (Vec::<Server>::new(), Vec::new());
    for (epoch, range) in (1..).zip(ranges) {
        let bus = free_port();
        let node =
            Server::start(&format!("{config}\ncluster-enabled yes\ncluster-port {bus}")).await;
        node.run(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}"));
        if !range.is_empty() {
            node.run(&format!("CLUSTER ADDSLOTSRANGE {range}"));
        }
        for (other, bus) in nodes.iter().zip(&buses) {
            node.run(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", other.port));
        }
        nodes.push(node);
        buses.push(bus);
    }
    // A node that needs no full coverage is "ok" before it has heard of the others.
    let known = format!("cluster_known_nodes:{}", nodes.len());
    for node in &nodes {
        for words in [&known, "cluster_slots_ok:16384", "cluster_state:ok"] {
            node.until_says("CLUSTER INFO", words).await;
        }
    }
    nodes
}

fn url(node: &Server) -> String {
    format!("redis+cluster://{}", node.address())
}

fn id(node: &Server) -> String {
    node.ask("CLUSTER MYID")
}

#[tokio::test]
async fn the_contract_holds_across_three_primaries() {
    let nodes = start_cluster("requirepass sesame", &["0 5000", "5001 11000", "11001 16383"]).await;
    run_all(&options(&url(&nodes[0]).replace("//", "//:sesame@"))).await;
    assert!(nodes.iter().all(|node| node.ask::<u64>("DBSIZE") > 0));
    let plain = options(&nodes[0].url().replace("//", "//:sesame@"));
    assert_cannot_open(&plain, "use redis+cluster://").await;
}

#[tokio::test]
async fn with_any_primary_dead_a_lease_renews_and_cannot_be_revoked() {
    let config = format!("{DURABLE}\ncluster-require-full-coverage no");
    let mut nodes = start_cluster(&config, &["0 5000", "5001 11000", "11001 16383"]).await;
    let backend = open(&options(&url(&nodes[0]))).await;
    let (roster, session) = (backend.roster(), Session(1));
    assert_eq!(roster.join(&report(1, 1)).await, Ok(LeaseStatus::Live));
    let holds_copy = |node: &&mut Server| !node.ask::<Vec<String>>("KEYS *:leases").is_empty();
    let mut holders = Vec::from_iter(nodes.iter_mut().filter(holds_copy));
    assert!(holders.len() > 1);
    for (beat, holder) in (2..).zip(&mut holders) {
        holder.kill();
        assert_eq!(roster.renew(&report(1, beat)).await, Ok(LeaseStatus::Live));
        assert!(roster.revoke(Session(beat), 0).await.is_err());
        holder.restart().await;
        until("all copies answer", async || roster.leases().await.is_ok()).await;
        let leases = roster.leases().await.unwrap();
        assert_eq!(Vec::from_iter(leases.iter().map(|it| it.session)), [session]);
        assert_eq!(leases[0].report, Some(report(1, beat)));
    }
    // The copy that was dead last has missed the newest beat, and the others have not.
    assert_eq!(roster.revoke(session, holders.len() as u64).await, Ok(false));
    assert!(!roster.leases().await.unwrap()[0].revoked);
}

#[tokio::test]
async fn a_hash_slot_is_followed_when_it_moves() {
    let nodes = start_cluster("", &["0 16383", ""]).await;
    let (from, to) = (&nodes[0], &nodes[1]);
    from.until_says("CLUSTER NODES", &id(to)).await;
    let backend = open(&options(&url(from))).await;
    backend.queue().ship(&one_key(1)).await.unwrap();

    let slot: u16 = from.ask(&format!("CLUSTER KEYSLOT {PENDING}"));
    to.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(from)));
    from.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(to)));
    for key in from.ask::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 99")) {
        from.run(&format!("MIGRATE 127.0.0.1 {} {key} 0 10000", to.port));
        assert_unavailable(backend.queue().ship(&one_key(2)).await, "Redis Cluster");
    }
    for node in [to, from] {
        node.run(&format!("CLUSTER SETSLOT {slot} NODE {}", id(to)));
    }
    assert_eq!(backend.queue().ship(&one_key(2)).await, TAKEN);
    assert_eq!(to.ask::<u64>(&format!("HLEN {PENDING}")), 2);
}

#[tokio::test]
async fn waits_reach_the_shards_primary_and_a_failover_outlives_the_url() {
    let mut nodes = start_cluster("repl-ping-replica-period 1", &["0 16383", ""]).await;
    let (replica, mut primary) = (nodes.remove(1), nodes.remove(0));
    replica.run(&format!("CLUSTER REPLICATE {}", id(&primary)));
    primary.until_copied_to(&replica).await;
    until("the primary lists its replica", async || {
        primary.ask::<Vec<Vec<redis::Value>>>("CLUSTER SLOTS")[0].len() == 4
    })
    .await;
    let backend = open(&options(&url(&primary))).await;
    let waiting =
        open(&RedisOptions { wait_replicas: None, ..short_timeout(&url(&replica)) }).await;
    assert_eq!(waiting.queue().ship(&one_key(1)).await, TAKEN);
    replica.signal(Signal::STOP);
    assert_unavailable(waiting.queue().ship(&one_key(1)).await, "0 replicas confirmed");
    replica.signal(Signal::CONT);

    assert_eq!(backend.queue().depth().await, Ok(1));
    primary.kill();
    replica.run("CLUSTER FAILOVER TAKEOVER");
    until_shipped(&*backend, 2).await;
    assert_eq!(backend.queue().depth().await, Ok(2));
}
