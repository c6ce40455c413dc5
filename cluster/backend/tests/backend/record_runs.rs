//! Records of all sizes, of crowded and of lonely users, fare alike on Redis and in memory.

use fastrand::Rng;
use roost_backend::shared::entries::newest_of_each;
use roost_backend::{Backend, Batch, Page};
use roost_embedded::open_in_memory;
use roost_model::{Entry, Layout, Span};
use roost_redis::{RedisOptions, open_redis};

use crate::data::*;
use crate::servers::{Server, options};

const STEPS: u64 = 150;

/// Few enough addresses that each comes again, with another size.
fn some_entry(rng: &mut Rng, step: u64, slots: &[u16]) -> Entry {
    let slot = slots[rng.usize(..slots.len())];
    let address = match rng.u8(..8) {
        0 => replicated([rng.u8(..9)]),
        1 => user(slot, [0, u32::MAX][rng.usize(..2)], vec![rng.u8(..2); rng.usize(248..=250)]),
        2 | 3 => user(slot, 5 << 19, [rng.u8(..60)]),
        _ => user(slot, (rng.u32(..40) << 18).wrapping_sub(rng.u32(..2)), [rng.u8(..3)]),
    };
    let value = vec![rng.u8(..); [0, 9, 9, 9, 100, 100, 400, rng.usize(970..990)][rng.usize(..8)]];
    // No two records of a step's batch share a version, and some are older than earlier steps'.
    let version = (1 + step.saturating_sub(rng.u64(..20)), rng.u64(..1 << 40));
    record(address, version, rng.u64(..3), Some(&value[..]).filter(|_| rng.u8(..9) > 0))
}

async fn all_pages(
    mut page: impl AsyncFnMut(Option<&Entry>) -> roost_backend::Result<Page>,
) -> Vec<Entry> {
    let mut all = Vec::new();
    loop {
        let Page { entries, more } = page(all.last()).await.unwrap();
        assert!(!more || !entries.is_empty());
        all.extend(entries);
        if !more {
            return all;
        }
    }
}

async fn answer(backend: &dyn Backend, step: u64) -> (u64, Vec<Entry>) {
    let (rng, layout) = (&mut Rng::with_seed(step), &backend.cluster().layout);
    let (queue, master, shard) = (backend.queue(), backend.master(), 0);
    let last_slot = (layout.slots - 1) / layout.queue_shards * layout.queue_shards;
    let slots = [0, layout.queue_shards, last_slot];
    let entries = Vec::from_iter((0..rng.usize(1..90)).map(|_| some_entry(rng, step, &slots)));
    let (address, limit) = (entries[0].address(), rng.usize(1..40));
    let span =
        address.place().filter(|_| rng.bool()).map_or(Span::Area(address.area()), Span::User);
    queue.raise_fences(&slots.map(|slot| claim(slot, 1))).await.unwrap();
    queue.resume(batch(1, &[]).session, shard, step).await.unwrap();
    let count = match rng.u8(..12) {
        0 => master.put(1, &entries).await.unwrap(),
        1 => master.collect(1, 2, usize::MAX).await.unwrap(),
        2 => {
            let flushed = pending(backend).await.into_iter().filter(|_| rng.bool());
            let flushed = Vec::from_iter(flushed.chain(entries.iter().cloned()));
            queue
                .remove(&Vec::from_iter(newest_of_each(&flushed).into_iter().cloned()))
                .await
                .unwrap();
            0
        }
        3 => {
            let (mut from, mut written) = (None, 0);
            loop {
                let flushed = backend.flush(1, shard, from.as_ref(), limit).await.unwrap();
                (from, written) = (flushed.next, written + flushed.written);
                if from.is_none() {
                    break written;
                }
            }
        }
        _ => u64::from(queue.ship(&Batch { shard, ..batch(step + 1, &entries) }).await == TAKEN),
    };
    let at = |last: Option<&Entry>| last.map(|entry| entry.address().clone());
    let seen = match rng.u8(..3) {
        0 => all_pages(async |last| queue.scan(span, at(last).as_ref(), limit).await).await,
        1 => all_pages(async |last| master.scan(span, at(last).as_ref(), limit).await).await,
        _ => {
            all_pages(async |last| queue.scan_shard(shard, at(last).as_ref(), 4 * limit).await)
                .await
        }
    };
    (1_000_000 * count + queue.depth().await.unwrap(), seen)
}

async fn first_difference(backend: &dyn Backend) -> Option<u64> {
    let reference = open_in_memory(&backend.cluster().layout);
    for step in 0..STEPS {
        if answer(&*reference, step).await != answer(backend, step).await {
            return Some(step);
        }
    }
    None
}

#[tokio::test]
async fn a_flush_within_one_server() {
    let server = Server::start("").await;
    assert_eq!(first_difference(&*server.open().await).await, None);
}

#[tokio::test]
async fn a_flush_between_servers_with_so_many_slots_that_each_has_fewer_buckets() {
    let (queue, master) = (Server::start("").await, Server::start("").await);
    let options = RedisOptions { master_url: Some(master.url()), ..options(&queue.url()) };
    let layout = Layout { slots: 1000, queue_shards: 1, ..layout() };
    let backend = open_redis(&options, &layout).await.unwrap();
    assert_eq!(first_difference(&*backend).await, None);
}

#[tokio::test]
async fn a_flush_within_kvrocks() {
    let server = Server::start_kvrocks("").await;
    assert_eq!(first_difference(&*server.open().await).await, None);
}

#[tokio::test]
async fn a_flush_from_redis_to_kvrocks() {
    let (queue, master) = (Server::start("").await, Server::start_kvrocks("").await);
    let options = RedisOptions { master_url: Some(master.url()), ..options(&queue.url()) };
    assert_eq!(first_difference(&*open_redis(&options, &layout()).await.unwrap()).await, None);
}

#[tokio::test]
async fn a_planted_record_is_noticed() {
    let backend = open_in_memory(&layout());
    backend.master().put(1, &[entry(user(3, 1, "planted"), 1)]).await.unwrap();
    assert!(first_difference(&*backend).await.is_some());
}
