//! The same seeded calls get the same answers from every backend.

use fastrand::Rng;
use roost_backend::{Append, Backend, Batch, ReadRequest, Trim};
use roost_embedded::{open_embedded, open_in_memory};
use roost_model::{Area, Entry, Event, Session, Slot, Span};

use crate::data::*;
use crate::servers::Server;

const STEPS: u64 = 2500;

fn entries(rng: &mut Rng, era: u64, slot: u16) -> Vec<Entry> {
    let count = rng.usize(..6);
    let one = |_| {
        let key = [rng.u8(..3)];
        let at =
            if slot == 0 && rng.bool() { replicated(key) } else { user(slot, rng.u32(..2), key) };
        record(at, (era, rng.u64(..4)), rng.u64(..4), Some(&[rng.u8(..)]))
    };
    (0..count).map(one).collect()
}

async fn answer(backend: &dyn Backend, step: u64) -> String {
    let (rng, era) = (&mut Rng::with_seed(step), step / 250);
    let (queue, master, roster) = (backend.queue(), backend.master(), backend.roster());
    let (slot, session, limit) = (rng.u16(..4), rng.u64(..3), rng.usize(..5));
    let (entries, count) = (entries(rng, era, slot), era + rng.u64(..2));
    let (shard, claim) = (layout().shard_of(Area::Slot(Slot(slot))), claim(slot, count));
    let after = entries.first().map(Entry::address);
    let (topics, cursors) = (backend.topics(), backend.subscriptions());
    let wants = [slot, 3 - slot].map(|slot| ReadRequest {
        slot: Slot(slot),
        after: rng.u64(..=era),
        limit,
    });
    match rng.u8(..31) {
        0 => format!("{:?}", queue.raise_fences(&[claim]).await),
        1..=4 => {
            let epoch = |entry: &Entry| entry.address().place().map_or(0, |_| count);
            let entries = entries.iter().map(|entry| (entry.clone(), epoch(entry))).collect();
            let batch = Batch { session: Session(session), shard, number: count, entries };
            format!("{:?}", queue.ship(&batch).await)
        }
        5 => format!("{:?}", queue.resume(Session(session), shard, era).await),
        6 => format!("{:?}", (queue.remove(&entries).await, queue.depth().await)),
        7 => format!("{:?}", queue.scan_shard(shard, after, limit).await),
        8 | 9 => format!("{:?}", master.put(1, &entries).await),
        10 => format!("{:?}", master.scan(Span::Area(Area::Slot(claim.slot)), after, limit).await),
        11 => format!("{:?}", master.replicated_changes(rng.u64(..=era * 5), limit).await),
        12 => format!("{:?}", master.collect(1, rng.u64(..4), limit).await),
        13 => format!("{:?}", roster.join(&report(session, count)).await),
        14 => format!("{:?}", (roster.revoke(Session(session), era).await, roster.leases().await)),
        15 => format!("{:?}", roster.forget(Session(session)).await),
        16 | 17 => {
            let one = |_| Event {
                user: rng.bool().then(|| user_in(slot, rng.usize(..2))),
                time_ms: rng.i64(-1..9) + era as i64,
                ..event([None, Some("a"), Some("b")][rng.usize(..3)], era + rng.u64(..4))
            };
            let events: Vec<_> = (0..limit).map(one).collect();
            let caused_ms = rng.bool().then(|| era + rng.u64(..9));
            let shard_cap_bytes = rng.bool().then(|| rng.u64(..2000));
            let appends = [Append { caused_ms, shard_cap_bytes, ..append("t", claim, &events) }];
            format!("{:?}", backend.topics().append(&appends).await)
        }
        18 => format!("{:?}", backend.topics().read(&topic("t"), claim.slot, era, limit).await),
        19 => format!("{:?}", backend.topics().heads(&topic("t")).await),
        20 => {
            let raised = backend.watermarks().raise("t", &[(claim.slot, rng.i64(-9..9))]).await;
            format!("{:?}", (raised, backend.watermarks().get("t").await))
        }
        21 if limit == 0 => format!("{:?}", backend.watermarks().forget("t").await),
        21 => format!("{:?}", put(backend, era, &catalog(count)).await),
        22 => {
            let (user, at_ms) = (user_in(slot, rng.usize(..2)), era + rng.u64(..3));
            format!("{:?}", backend.topics().erase(claim, &user, at_ms).await)
        }
        23 => format!("{:?}", put(backend, era, &campaign_book(count)).await),
        24 => format!("{:?}", backend.topics().pages(&topic("t"), &wants).await),
        25 => format!("{:?}", backend.topics().outlines(&topic("t"), &wants).await),
        26 => format!("{:?}", (topics.sizes().await, topics.tails(&topic("t")).await)),
        27 if step.is_multiple_of(7) => format!("{:?}", cursors.forget_cursors(session).await),
        27 => format!("{:?}", cursors.cursors(session, rng.u64(..=step)).await),
        28 | 29 => {
            let seen = cursors.cursors(session, 0).await.unwrap().version + rng.u64(..4) / 3;
            let parts = [(slot, vec![rng.u8(..)])];
            format!("{:?}", cursors.put_cursors(session, seen, step + 2, &parts).await)
        }
        _ => {
            let trim = Trim { received_before_ms: era + 1, through: rng.u64(..30) };
            format!("{:?}", topics.trim(&topic("t"), claim.slot, trim).await)
        }
    }
}

async fn first_difference(backend: &dyn Backend) -> Option<String> {
    let reference = open_in_memory(&layout());
    for step in 0..STEPS {
        let (wanted, got) = (answer(&*reference, step).await, answer(backend, step).await);
        if wanted != got {
            return Some(format!("step {step}: wanted {wanted}, got {got}"));
        }
    }
    None
}

#[tokio::test]
async fn redis_agrees_with_memory() {
    let server = Server::start("").await;
    assert_eq!(first_difference(&*server.open().await).await, None);
}

#[tokio::test]
async fn kvrocks_agrees_with_memory() {
    let server = Server::start_kvrocks("").await;
    assert_eq!(first_difference(&*server.open().await).await, None);
}

#[tokio::test]
async fn files_agree_with_memory() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(first_difference(&*open_embedded(folder.path(), &layout()).unwrap()).await, None);
}

#[tokio::test]
async fn a_planted_record_is_noticed() {
    let backend = open_in_memory(&layout());
    backend.master().put(1, &[entry(user(2, 1, "planted"), 1)]).await.unwrap();
    assert!(first_difference(&*backend).await.is_some());
}
