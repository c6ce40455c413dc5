use roost_backend::{Backend, Batch, PAGE_BYTES, Page, Receipt};
use roost_model::{Address, Area, Entry, Place, Session, Slot, Span};

use crate::data::*;

pub async fn fences_only_rise(backend: &dyn Backend) {
    let (queue, high) = (backend.queue(), (1 << 53) - 1);
    assert_eq!(queue.raise_fences(&[]).await, Ok(vec![]));
    assert_eq!(queue.raise_fences(&[claim(0, 5), claim(1, 5), claim(2, high)]).await, Ok(vec![]));
    let again = [claim(2, high - 1), claim(1, 5), claim(0, 4), claim(1, 6), claim(1, 5)];
    assert_eq!(queue.raise_fences(&again).await, Ok(vec![again[0], again[2], again[4]]));
}

pub async fn the_queue_keeps_the_newest_version(backend: &dyn Backend) {
    fence_all(backend).await;
    let high = (1 << 53) - 1;
    let at = |version, value: &str| record(user(0, 1, "k"), version, 0, Some(value.as_bytes()));
    let steps = [
        (vec![at((1, 255), "a"), at((1, 256), "b"), at((1, 2), "c")], at((1, 256), "b")),
        (vec![at((1, 256), "same version")], at((1, 256), "b")),
        (vec![at((high - 1, high), "d"), at((high, high - 1), "e")], at((high, high - 1), "e")),
        (vec![at((high, high), ""), at((2, high), "f")], at((high, high), "")),
    ];
    for (number, (entries, newest)) in (1..).zip(steps) {
        assert_eq!(backend.queue().ship(&batch(number, &entries)).await, TAKEN);
        assert_eq!(pending(backend).await, [newest]);
        assert_eq!(backend.queue().depth().await, Ok(1));
    }
}

pub async fn a_fenced_claim_is_left_out(backend: &dyn Backend) {
    backend.queue().raise_fences(&[claim(0, 1), claim(3, 2), claim(6, 2)]).await.unwrap();
    let kept = [entry(user(0, 1, "a"), 1), entry(user(3, 1, "b"), 1), entry(replicated("s"), 1)];
    let stale = [entry(user(6, 1, "c"), 1), entry(user(3, 1, "b"), 9), entry(user(6, 2, "d"), 1)];
    let mut mixed = batch(1, &[&stale[..], &kept].concat());
    mixed.entries[4].1 = 2;
    for _ in 0..2 {
        let taken = Receipt::Taken { fenced: vec![claim(3, 1), claim(6, 1)], is_full: false };
        assert_eq!(backend.queue().ship(&mixed).await, Ok(taken));
        assert_eq!(pending(backend).await, kept);
    }
}

pub async fn batches_go_in_order(backend: &dyn Backend) {
    let queue = backend.queue();
    assert_eq!(queue.ship(&one_key(2)).await, Ok(Receipt::Gap));
    assert_eq!(queue.ship(&batch(1, &[])).await, TAKEN);
    assert_eq!(queue.ship(&batch(2, &[])).await, TAKEN);
    queue.ship(&one_key(1)).await.unwrap();
    assert_eq!(queue.depth().await, Ok(0), "a gap and a late copy change nothing");
    assert_eq!(queue.ship(&one_key(2)).await, TAKEN);
    assert_eq!(queue.depth().await, Ok(1), "a retry is applied");
    assert_eq!(queue.ship(&Batch { shard: 1, ..batch(2, &[]) }).await, Ok(Receipt::Gap));
    assert_eq!(queue.ship(&Batch { session: Session(2), ..one_key(2) }).await, Ok(Receipt::Gap));
    queue.resume(Session(1), 0, 9).await.unwrap();
    queue.resume(Session(1), 0, 3).await.unwrap();
    assert_eq!(queue.ship(&one_key(11)).await, Ok(Receipt::Gap));
    assert_eq!(queue.ship(&one_key(10)).await, TAKEN);
    assert_eq!(queue.depth().await, Ok(2));

    let old = Batch { entries: vec![(entry(user(3, 1, "k"), 1), 1)], ..batch(4, &[]) };
    let fenced = vec![claim(3, 1)];
    queue.raise_fences(&[claim(3, 2)]).await.unwrap();
    assert_eq!(queue.ship(&old).await, Ok(Receipt::Taken { fenced, is_full: false }));
}

pub async fn a_lost_fence_is_a_gap(backend: &dyn Backend) {
    let entries = [entry(replicated("s"), 1), entry(user(3, 1, "k"), 1)];
    assert_eq!(backend.queue().ship(&batch(1, &entries)).await, Ok(Receipt::Gap));
    assert_eq!(pending(backend).await, []);
    assert_eq!(backend.queue().ship(&batch(2, &[])).await, Ok(Receipt::Gap));
}

pub async fn a_batch_for_the_wrong_shard_is_refused(backend: &dyn Backend) {
    let queue = backend.queue();
    assert_misconfigured(queue.ship(&Batch { shard: 1, ..one_key(1) }).await, "another shard");
    assert_misconfigured(queue.ship(&Batch { shard: 3, ..batch(1, &[]) }).await, "no queue shard");
    assert_misconfigured(queue.scan_shard(3, None, 1).await, "no queue shard");
}

pub async fn a_write_during_a_flush_stays(backend: &dyn Backend) {
    fence_all(backend).await;
    let queue = backend.queue();
    let flushed = [entry(user(0, 1, "a"), 1), entry(replicated("b"), 1), entry(user(1, 1, "c"), 1)];
    queue.ship(&batch(1, &flushed[..2])).await.unwrap();
    queue.ship(&Batch { shard: 1, ..batch(1, &flushed[2..]) }).await.unwrap();
    queue.ship(&batch(2, &[entry(replicated("b"), 2)])).await.unwrap();
    assert_eq!(queue.depth().await, Ok(3));
    for _ in 0..2 {
        queue.remove(&[&flushed[..], &flushed].concat()).await.unwrap();
        assert_eq!(pending(backend).await, [entry(replicated("b"), 2)]);
        assert_eq!(queue.depth().await, Ok(1));
    }
}

pub async fn scans_keep_to_their_span(backend: &dyn Backend) {
    fence_all(backend).await;
    let addresses = [
        user(0, u32::MAX, "z"),
        user(3, 255, "a"),
        user(3, 255, "a\0"),
        user(3, 255, b"\xff\xff"),
        user(3, 256, "(+ \r\n"),
        user(6, 0, "a"),
        replicated([0]),
        replicated([255]),
    ];
    let all = addresses.clone().map(|address| entry(address, 1));
    backend.queue().ship(&batch(1, &all)).await.unwrap();
    backend.master().put(1, &all).await.unwrap();
    let (slot, one_user) = (Area::Slot(Slot(3)), Place { slot: Slot(3), tag: 255 });
    let cases = [
        (Span::Area(slot), None, 9, 1..5, false),
        (Span::Area(slot), None, 2, 1..3, true),
        (Span::Area(slot), None, 0, 0..0, false),
        (Span::Area(slot), Some(1), 3, 2..5, false),
        (Span::Area(Area::Slot(Slot(6))), Some(0), 9, 5..6, false),
        (Span::Area(slot), Some(6), 9, 0..0, false),
        (Span::User(one_user), None, 9, 1..4, false),
        (Span::Area(Area::Replicated), None, 9, 6..8, false),
        (Span::Area(Area::Slot(Slot(1))), None, 9, 0..0, false),
    ];
    for (span, after, limit, found, more) in cases {
        let after = after.map(|at: usize| &addresses[at]);
        let page = Ok(Page { entries: all[found].to_vec(), more });
        assert_eq!(backend.queue().scan(span, after, limit).await, page, "{span:?}");
        assert_eq!(backend.master().scan(span, after, limit).await, page, "{span:?}");
    }
    assert_eq!(pending(backend).await, all);
    assert_eq!(backend.queue().scan_shard(1, None, 9).await, Ok(Page::default()));
}

pub async fn large_calls_and_values_come_in_pages(backend: &dyn Backend) {
    let value = vec![7; PAGE_BYTES];
    let small = (0..8100u32).map(|n| tombstone(replicated(n.to_be_bytes()), 1, 5));
    let large = ["x", "y"].map(|key| record(replicated(key), (1, 1), 0, Some(&value)));
    let all: Vec<_> = small.chain(large).collect();
    assert_eq!(backend.queue().ship(&batch(1, &all)).await, TAKEN);

    let (mut seen, mut sizes) = (Vec::<Entry>::new(), Vec::new());
    for _ in 0..3 {
        let after: Option<&Address> = seen.last().map(Entry::address);
        let page = backend.queue().scan_shard(0, after, 5000).await.unwrap();
        sizes.push((page.entries.len(), page.more));
        seen.extend(page.entries);
    }
    assert_eq!(sizes, [(5000, true), (3101, true), (1, false)]);
    assert!(seen == all);

    assert_eq!(backend.master().put(1, &all).await, Ok(8102));
    let changes = backend.master().replicated_changes(8000, usize::MAX).await.unwrap();
    assert_eq!((changes.entries.len(), changes.next, changes.head), (101, 8101, 8102));
    backend.queue().remove(&all).await.unwrap();
    assert_eq!(backend.queue().depth().await, Ok(0));
    assert_eq!(backend.master().collect(1, 6, usize::MAX).await, Ok(8100));
}
