use roost_backend::{Backend, BackendError, Batch, Changes};
use roost_model::{Area, Entry, Slot, Span};

use crate::data::*;

async fn stored(backend: &dyn Backend) -> Vec<Entry> {
    let mut all = Vec::new();
    for area in layout().all_areas() {
        all.extend(backend.master().scan(Span::Area(area), None, 99).await.unwrap().entries);
    }
    all
}

pub async fn the_master_keeps_the_newest_version(backend: &dyn Backend) {
    let (master, a, b) = (backend.master(), user(1, 1, "a"), user(5, 1, "b"));
    assert_eq!(master.put(1, &[]).await, Ok(0));
    assert_eq!(master.put(1, &[entry(a.clone(), 2), entry(b.clone(), 2)]).await, Ok(2));
    let later = [entry(a.clone(), 2), tombstone(b.clone(), 4, 9), entry(b, 3)];
    assert_eq!(master.put(1, &later).await, Ok(1));
    assert_eq!(stored(backend).await, later[..2]);
}

pub async fn a_lower_term_is_deposed(backend: &dyn Backend) {
    let (master, high) = (backend.master(), (1 << 53) - 1);
    let dead = [tombstone(user(1, 1, "k"), 2, 5)];
    master.put(1, &dead).await.unwrap();
    assert_eq!(master.put(2, &dead).await, Ok(0));
    assert_eq!(master.collect(1, 9, 9).await, Err(BackendError::Deposed));
    assert_eq!(stored(backend).await, dead);
    assert_eq!(master.collect(high, 9, 9).await, Ok(1));
    for paused_flush in [entry(user(1, 1, "k"), 1), entry(replicated("other shard"), 1)] {
        assert_eq!(master.put(high - 1, &[paused_flush]).await, Err(BackendError::Deposed));
    }
    assert_eq!(stored(backend).await, []);
}

pub async fn replicated_changes_follow_the_sequence(backend: &dyn Backend) {
    let master = backend.master();
    assert_eq!(master.replicated_changes(0, 9).await, Ok(Changes::default()));
    let [b, a, c] = ["b", "a", "c"].map(|key| entry(replicated(key), 1));
    master.put(1, &[b, entry(user(0, 1, "u"), 1), a.clone(), c.clone()]).await.unwrap();
    let b = tombstone(replicated("b"), 2, 5);
    master.put(1, &[a.clone(), b.clone()]).await.unwrap();
    let changes = |entries: &[&Entry], next, horizon| {
        Ok(Changes { entries: entries.iter().copied().cloned().collect(), next, head: 4, horizon })
    };
    assert_eq!(master.replicated_changes(0, 9).await, changes(&[&a, &c, &b], 4, 0));
    assert_eq!(master.replicated_changes(0, 2).await, changes(&[&a, &c], 3, 0));
    assert_eq!(master.replicated_changes(1, 0).await, changes(&[], 1, 0));
    assert_eq!(master.replicated_changes(3, 2).await, changes(&[&b], 4, 0));
    assert_eq!(master.replicated_changes(u64::MAX, 2).await, changes(&[], 4, 0));
    master.collect(1, 6, 9).await.unwrap();
    assert_eq!(master.replicated_changes(0, 2).await, changes(&[&a, &c], 4, 4));
}

pub async fn only_dead_records_are_collected(backend: &dyn Backend) {
    let (master, now) = (backend.master(), 1_800_000_000_000_001);
    let expiring = |at, minor, time| record(at, (1, minor), time, Some(b"v"));
    let dead = [
        tombstone(user(0, 1, "a"), 1, now - 1),
        expiring(user(6, 1, "b"), 1, 1),
        tombstone(user(7, 1, "c"), 1, 2),
        tombstone(replicated("d"), 1, 3),
    ];
    let replaced = [tombstone(user(0, 2, "revived"), 1, 1), expiring(user(1, 1, "touched"), 1, 1)];
    let kept = [
        entry(user(0, 2, "revived"), 2),
        expiring(user(1, 1, "touched"), 2, u64::MAX),
        tombstone(user(2, 1, "recent"), 1, now),
    ];
    master.put(1, &[&dead[..], &replaced, &kept].concat()).await.unwrap();
    assert_eq!(master.collect(1, now, 0).await, Ok(0));
    assert_eq!(master.collect(1, now, 1).await, Ok(2), "one from each of two shards");
    assert_eq!(master.collect(1, now, 9).await, Ok(2));
    assert_eq!(stored(backend).await, kept);
}

pub async fn a_flush_moves_each_shard_in_steps(backend: &dyn Backend) {
    fence_all(backend).await;
    let (queue, master) = (backend.queue(), backend.master());
    let moved = [
        entry(user(3, 1, "a"), 2),
        entry(user(3, 1, "b"), 2),
        entry(user(3, 1 << 31, "c"), 2),
        tombstone(user(6, 1, "d"), 2, 5),
        entry(replicated("e"), 2),
    ];
    let newer_in_the_master = entry(user(3, 1, "b"), 3);
    master.put(2, &[entry(user(3, 1, "a"), 1), newer_in_the_master.clone()]).await.unwrap();
    queue.ship(&batch(1, &moved)).await.unwrap();
    let other_shard = [entry(user(1, 1, "f"), 1)];
    queue.ship(&Batch { shard: 1, ..batch(1, &other_shard) }).await.unwrap();

    assert_eq!(backend.flush(1, 0, None, 2).await, Err(BackendError::Deposed));
    assert_eq!(queue.depth().await, Ok(6));
    let (mut from, mut written, mut depth) = (None, 0, 6);
    for _ in 0..moved.len() {
        let flushed = backend.flush(2, 0, from.as_ref(), 2).await.unwrap();
        let left = queue.depth().await.unwrap();
        assert!(std::mem::replace(&mut depth, left) - left <= 2);
        (written, from) = (written + flushed.written, flushed.next);
        if from.is_none() {
            break;
        }
    }
    assert_eq!((written, from, depth), (4, None, 1));
    assert_eq!(pending(backend).await, []);
    let slot = master.scan(Span::Area(Area::Slot(Slot(3))), None, 9).await.unwrap();
    assert_eq!(slot.entries, [moved[0].clone(), newer_in_the_master, moved[2].clone()]);
    assert_eq!(master.replicated_changes(0, 9).await.unwrap().entries, moved[4..]);
    assert_eq!(master.collect(2, 6, 9).await, Ok(1));
    assert_misconfigured(backend.flush(2, 3, None, 1).await, "no queue shard");
}
