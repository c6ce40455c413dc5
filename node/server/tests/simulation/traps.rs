//! Exact orders of events that random runs seldom reach.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use roost_backend::LeaseStatus;
use roost_config::Settings;
use roost_master_sync::{Flusher, Options};
use tokio::time::{advance, sleep};

use crate::cluster::Cluster;
use crate::node::Request;
use crate::process::Process;
use crate::run::compare_with_master;
use crate::world::{LEASE, SHORT_HORIZON, World, eventually, ms, settings, simulate};

pub const KEY: &str = "{ann}:cart";
const NEVER: Duration = Duration::from_hours(1);

/// Runs `test` on a settled cluster with one master-sync, under several clocks and wake-up orders.
pub fn on_cluster(nodes: u64, settings: Settings, test: impl AsyncFn(&Cluster, &World)) {
    for seed in 0..4 {
        simulate(async {
            let cluster = Cluster::start(World::new(settings.clone(), seed), nodes, 1, None);
            cluster.settle().await.unwrap();
            test(&cluster, &cluster.world).await;
        });
    }
}

fn short_horizon() -> Settings {
    let mut settings = settings(2, 1);
    settings.cluster.tombstone_horizon = SHORT_HORIZON;
    settings
}

pub fn set(value: &str) -> Request {
    Request::Set { value: value.into(), expires_at: 0 }
}

pub async fn get(cluster: &Cluster, key: &str) -> Option<String> {
    cluster.ask_owner(key, Request::Get).await.unwrap()
}

pub async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    eventually(|| async { holds().await.then_some(()).ok_or(what.into()) }).await.unwrap();
}

pub async fn until_master_has(world: &World, key: &str, value: &str) {
    until("flushed", async || world.master_value(key).await.as_deref() == Some(value)).await;
}

async fn until_collected(world: &World, key: &str) {
    let is_tombstone = async || Some(world.master_entry(key).await?.record().value.is_none());
    until("deleted", async || is_tombstone().await == Some(true)).await;
    until("collected", async || is_tombstone().await.is_none()).await;
}

fn only_master_sync(cluster: &Cluster) -> Arc<Process> {
    cluster.master_syncs().remove(0).process
}

#[test]
fn a_paused_flusher_cannot_revive_a_collected_tombstone() {
    on_cluster(1, short_horizon(), async |cluster, world| {
        let put = world.network.break_at("sync-0", "master.put");
        cluster.ask_owner(KEY, set("old")).await.unwrap();
        put.caught().await;
        only_master_sync(cluster).pause(NEVER);
        cluster.start_master_sync("sync-1");
        cluster.ask_owner(KEY, Request::Delete).await.unwrap();
        until_collected(world, KEY).await;
        put.release().await;
        assert_eq!(world.master_entry(KEY).await, None);
    });
}

#[test]
fn a_batch_leaves_while_an_earlier_one_is_out_and_is_confirmed_only_after_it() {
    on_cluster(1, settings(1, 1), async |cluster, world| {
        let held = world.network.break_at("node-0", "queue.ship");
        let first = cluster.ask_owner(KEY, set("first"));
        let is_released = std::cell::Cell::new(false);
        let second = async {
            held.caught().await;
            let overtaking = world.network.break_at("node-0", "queue.ship");
            let (reply, ()) = tokio::join!(cluster.ask_owner("{bob}:cart", set("second")), async {
                overtaking.caught().await;
                overtaking.release().await;
                sleep(ms(10)).await;
                is_released.set(true);
                held.release().await;
            });
            assert!(is_released.get());
            reply
        };
        assert_eq!(tokio::join!(first, second), (Ok(None), Ok(None)));
        assert_eq!(world.network.calls("queue.resume"), 0, "it took the overtaking for lost data");
        until_master_has(world, "{bob}:cart", "second").await;
    });
}

#[test]
fn a_store_connection_stops_waiting_once_its_shard_stalls() {
    let mut settings = settings(2, 2);
    settings.timeouts.gate = NEVER;
    on_cluster(1, settings, async |cluster, world| {
        let node = cluster.node("node-0");
        let (core, place) = (&node.core, world.layout.place_of_key(KEY.as_bytes()));
        let (since, shard, started) = (core.since(), core.shard_of(place), world.age());
        node.process.cut_off(NEVER);
        core.store.add(KEY.as_bytes(), place.unwrap(), 1, 0, world.true_ms()).unwrap();
        let (written, shards) = ([core.store.gated_writes(shard)], [shard].into());
        let (forwarded, synced) =
            tokio::join!(core.pass_commands(since, &written), core.sync(since, &shards));
        assert!(forwarded.is_err() && synced.is_err() && world.age() < started + LEASE * 3);
    });
}

#[test]
fn an_apps_write_is_sent_before_its_response() {
    on_cluster(1, settings(1, 1), async |cluster, world| {
        let core = &cluster.node("node-0").core;
        let place = core.layout().place_of_key(KEY.as_bytes());
        let (_gate, before) = (core.app_gate(place.unwrap()), world.network.calls("queue.ship"));
        core.store.add(KEY.as_bytes(), place.unwrap(), 1, 0, world.true_ms()).unwrap();
        core.note_access(place, core.store.gated_writes(0));
        sleep(ms(1)).await;
        assert_eq!(world.network.calls("queue.ship"), before + 1);
    });
}

#[test]
fn a_write_in_every_turn_holds_a_batch_back_for_about_a_millisecond() {
    on_cluster(1, settings(1, 1), async |cluster, world| {
        let core = &cluster.node("node-0").core;
        let place = core.layout().place_of_key(KEY.as_bytes()).unwrap();
        let (_gate, before) = (core.app_gate(place), world.network.calls("queue.ship"));
        let mut turns = 0;
        while world.network.calls("queue.ship") == before && turns < 100 {
            let key = format!("{KEY}{turns}");
            core.store.add(key.as_bytes(), place, 1, 0, world.true_ms()).unwrap();
            core.note_access(Some(place), core.store.gated_writes(0));
            advance(Duration::from_micros(100)).await;
            turns += 1;
        }
        assert!((10..15).contains(&turns), "the batch left after {turns} turns");
    });
}

#[test]
fn a_write_during_a_flush_stays_queued() {
    on_cluster(1, settings(2, 1), async |cluster, world| {
        let remove = world.network.break_at("sync-0", "queue.remove");
        cluster.ask_owner(KEY, set("old")).await.unwrap();
        remove.caught().await;
        cluster.ask_owner(KEY, set("new")).await.unwrap();
        remove.release().await;
        assert_eq!(world.master_value(KEY).await.as_deref(), Some("old"));
        assert_eq!(world.queue_server().queue().depth().await, Ok(1));
        until_master_has(world, KEY, "new").await;
    });
}

#[test]
fn a_flush_between_the_two_scans_of_a_load_hides_nothing() {
    on_cluster(1, Settings { flush_every: NEVER, ..settings(1, 1) }, async |cluster, world| {
        cluster.ask_owner(KEY, set("queued")).await.unwrap();
        cluster.node("node-0").process.crash();
        let heir = cluster.start_node("heir");
        until("joined", async || heir.core.has_lease()).await;
        let [queue, master] =
            ["queue.scan", "master.scan"].map(|it| world.network.break_at("heir", it));
        let (first, second) = tokio::select! {
            biased;
            () = queue.caught() => (&queue, &master),
            () = master.caught() => (&master, &queue),
        };
        first.release().await;
        second.caught().await;

        let sync = only_master_sync(cluster);
        let options = Options {
            lease: LEASE,
            flush_every: NEVER,
            tombstone_horizon: NEVER,
            retention: NEVER,
            retention_bytes: None,
        };
        let term = world.master_server.control().leadership().await.unwrap().term;
        let flusher = Flusher::new(Arc::new(crate::link::Link(sync.clone())), sync, options);
        assert_eq!(flusher.flush(term).await.unwrap().written, 1);
        second.release().await;
        cluster.settle().await.unwrap();
        assert_eq!(get(cluster, KEY).await.as_deref(), Some("queued"));
    });
}

#[test]
fn a_node_past_the_tombstone_horizon_drops_a_deleted_replicated_key() {
    for loses_queue in [false, true] {
        on_cluster(2, short_horizon(), async |cluster, world| {
            let (present, absent) = (cluster.node("node-0"), cluster.node("node-1"));
            for key in ["all:deleted", "all:kept"] {
                absent.ask(key, set("v")).await.unwrap();
                until_master_has(world, key, "v").await;
            }
            until("pulled", async || compare_with_master(&present, "all:kept").await.is_ok()).await;
            absent.process.cut_off(NEVER);
            present.ask("all:deleted", Request::Delete).await.unwrap();
            until_collected(world, "all:deleted").await;
            if loses_queue {
                world.restart_queue_empty();
            }
            absent.process.cut_off(Duration::ZERO);
            until("dropped", async || absent.ask("all:deleted", Request::Get).await == Ok(None))
                .await;
            cluster.settle().await.unwrap();
            sleep(SHORT_HORIZON).await;
            assert_eq!(world.master_entry("all:deleted").await, None);
            assert_eq!(absent.ask("all:kept", Request::Get).await, Ok(Some("v".into())));
        });
    }
}

#[test]
fn a_node_keeps_a_tombstone_until_it_is_flushed() {
    on_cluster(1, settings(1, 1), async |cluster, world| {
        let bytes = || cluster.node("node-0").core.store.usage().bytes;
        cluster.ask_owner(KEY, set("old")).await.unwrap();
        until_master_has(world, KEY, "old").await;
        only_master_sync(cluster).crash();
        cluster.ask_owner(KEY, Request::Delete).await.unwrap();
        let with_tombstone = bytes();
        sleep(world.settings.flush_every * 30).await;
        world.restart_queue_empty();
        cluster.start_master_sync("sync-0");
        until("deleted", async || world.master_value(KEY).await.is_none()).await;
        until("swept", async || bytes() < with_tombstone).await;
    });
}

#[test]
fn after_an_outage_the_leader_waits_a_full_lease() {
    for outage in [LEASE * 2, LEASE * 6] {
        on_cluster(2, settings(4, 1), async |cluster, world| {
            let (before, survivor) = (world.table().await, cluster.node("node-0").core.session());
            cluster.node("node-1").process.crash();
            world.network.fail_until(world.age() + outage);
            sleep(outage + LEASE * 9 / 10).await;
            assert_eq!(world.table().await, before);
            cluster.settle().await.unwrap();
            assert_eq!(world.table().await.slots_owned_by(survivor), 4);
        });
    }
}

#[test]
fn a_revoked_lease_never_renews() {
    for is_forgotten in [false, true] {
        on_cluster(2, settings(2, 1), async |cluster, world| {
            let (node, server) = (cluster.node("node-0"), world.queue_server());
            let session = node.core.session();
            let mut leases = server.roster().leases().await.unwrap().into_iter();
            let report = leases.find(|lease| lease.session == session).unwrap().report.unwrap();
            let forget = world.network.break_at("sync-0", "roster.forget");
            node.process.cut_off(NEVER);
            forget.caught().await;
            assert_eq!(server.roster().renew(&report).await, Ok(LeaseStatus::Revoked));
            if is_forgotten {
                forget.release().await;
            }
            node.process.cut_off(Duration::ZERO);
            cluster.settle().await.unwrap();
            assert_ne!(node.core.session(), session);
        });
    }
}

#[test]
fn a_join_that_lands_after_the_revocation_lets_no_stale_read_through() {
    on_cluster(1, settings(1, 1), async |cluster, world| {
        let join = world.network.break_at("slow", "roster.join");
        let slow = cluster.start_node("slow");
        join.caught().await;
        until("joined", async || slow.core.has_lease()).await;
        cluster.node("node-0").stop().await;
        cluster.start_node("heir");
        cluster.settle().await.unwrap();
        slow.ask(KEY, set("old")).await.unwrap();

        let forget = world.network.break_at("sync-0", "roster.forget");
        slow.process.cut_off(NEVER);
        forget.caught().await;
        forget.release().await;
        until("moved", async || cluster.ask_owner(KEY, set("new")).await.is_ok()).await;
        let look = world.network.break_at("slow", "control.table_version");
        slow.process.cut_off(Duration::ZERO);
        join.release().await;
        look.caught().await;
        for _ in 0..LEASE.as_millis() {
            assert_ne!(slow.ask(KEY, Request::Get).await, Ok(Some("old".into())));
            sleep(ms(1)).await;
        }
    });
}

#[test]
fn a_node_that_has_left_does_not_join_again() {
    on_cluster(2, settings(2, 1), async |cluster, world| {
        let core = cluster.node("node-0").core.clone();
        core.hand_over().await;
        core.close_slots().await;
        let renew = world.network.break_at("node-0", "roster.renew");
        renew.caught().await;
        core.leave().await.unwrap();
        let leases = async || world.queue_server().roster().leases().await.unwrap().len();
        until("forgotten", async || leases().await == 1).await;
        renew.release().await;
        sleep(LEASE).await;
        assert_eq!(leases().await, 1, "it would keep its successor of the same name waiting");
    });
}

#[test]
fn epochs_keep_growing_when_the_queue_and_every_process_start_afresh() {
    on_cluster(1, settings(4, 2), async |cluster, world| {
        cluster.ask_owner(KEY, set("old")).await.unwrap();
        until_master_has(world, KEY, "old").await;
        let highest = world.table().await.slots.iter().map(|slot| slot.epoch).max().unwrap();
        cluster.node("node-0").process.crash();
        only_master_sync(cluster).crash();
        world.restart_queue_empty();
        cluster.start_node("node-0");
        cluster.start_master_sync("sync-0");
        cluster.settle().await.unwrap();
        assert!(world.table().await.slots.iter().all(|slot| slot.epoch > highest));
        cluster.ask_owner(KEY, set("new")).await.unwrap();
        until_master_has(world, KEY, "new").await;
    });
}

#[test]
fn events_are_taken_again_when_the_fences_are_lost_before_any_batch() {
    on_cluster(1, settings(1, 1), async |cluster, world| {
        assert_eq!(world.network.calls("queue.ship"), 0);
        world.restart_queue_empty();
        let publish = || Request::Publish { user: "ann".into(), id: 1 };
        until("published", async || cluster.ask_owner(KEY, publish()).await.is_ok()).await;
    });
}

#[test]
fn askers_share_one_load_and_a_stranger_costs_none() {
    on_cluster(1, Settings { memory: Some(2000), ..settings(1, 1) }, async |cluster, world| {
        let (node, value) = (cluster.node("node-0"), "x".repeat(2000));
        node.ask(KEY, set(&value)).await.unwrap();
        until("evicted", async || node.core.store.usage().evicted_users == 1).await;
        let scans = || ["queue.scan", "master.scan"].map(|call| world.network.calls(call));
        let before = scans();
        assert_eq!(get(cluster, "{stranger}:cart").await, None);
        assert_eq!(scans(), before);

        let scan = world.network.break_at("node-0", "master.scan");
        let askers = join_all((0..20).map(|_| get(cluster, KEY)));
        let (values, ()) = tokio::join!(biased; askers, async {
            scan.caught().await;
            scan.release().await;
        });
        assert_eq!(values, vec![Some(value); 20]);
        assert_eq!(scans(), before.map(|count| count + 1));
    });
}
