use roost_backend::{Append, CheckpointWrite};
use roost_embedded::open_in_memory;
use roost_failure::Failure;
use roost_model::cursor::{Key, Pending};
use roost_model::directory::{Delivery, Subscription};
use roost_model::source::{Position, SourceId};
use roost_model::{Claim, Event, Layout, Packed, SystemClock};

use super::*;

/// Each partition is its head and the times of its first bundles, which take 10 bytes each.
fn cuts(partitions: &[(u64, &[u64])], excess: u64) -> Vec<(u16, u64)> {
    let outline = |(last, &received_ms)| BundleInfo { last, received_ms, bytes: 10 };
    let fronts = (0..)
        .zip(partitions)
        .map(|(slot, (head, times))| (Slot(slot), *head, (1..).zip(*times).map(outline).collect()));
    oldest(fronts, excess).0.into_iter().map(|(slot, last)| (slot.0, last)).collect()
}

#[test]
fn the_oldest_bundles_go_first_and_no_more_than_must() {
    let partitions: [(u64, &[u64]); 2] = [(3, &[1, 4, 5]), (3, &[2, 3, 6])];
    assert_eq!(cuts(&partitions, 1), [(0, 1)]);
    assert_eq!(cuts(&partitions, 30), [(0, 1), (1, 2)]);
    assert_eq!(cuts(&partitions, 999), [(0, 3), (1, 3)]);
}

#[test]
fn nothing_goes_ahead_of_a_bundle_that_may_be_older() {
    assert_eq!(cuts(&[(9, &[1, 2]), (2, &[1, 7])], 999), [(0, 2), (1, 1)]);
    assert_eq!(cuts(&[(2, &[5, 1]), (1, &[3])], 10), [(1, 1)]);
}

const DAY_MS: u64 = 86_400_000;

fn topic() -> TopicName {
    TopicName::parse("t").unwrap()
}

fn days_ago(days: u64) -> u64 {
    SystemClock.wall_ms() - days * DAY_MS
}

/// Its one partition has events that are 8, 6, 5, 4 and 1 days old, and keeps them for two.
async fn trimmer() -> Trimmer {
    let backend = open_in_memory(&Layout { slots: 1, ..Layout::default() });
    let claim = Claim { slot: Slot::FIRST, epoch: 1 };
    backend.queue().raise_fences(&[claim]).await.unwrap();
    for days in [8, 6, 5, 4, 1] {
        let events = Packed::of([&Event::own("{}".into(), None, None, days_ago(days))]);
        backend.topics().append(&[Append::new(topic(), claim, events)]).await.unwrap();
    }
    let (any, retention) = (Duration::ZERO, Duration::from_millis(2 * DAY_MS));
    let options = Options {
        lease: any,
        flush_every: any,
        tombstone_horizon: any,
        retention,
        retention_bytes: None,
    };
    Trimmer::new(backend, Arc::new(SystemClock), options)
}

async fn trimmed(mut trimmer: Trimmer) -> u64 {
    trimmer.trim_all().await.unwrap();
    trimmer.backend.topics().tails(&topic()).await.unwrap()[0]
}

async fn trimmed_beside(subscription: &Subscription, cursor: Cursor) -> u64 {
    let trimmer = trimmer().await;
    let adding = trimmer.directory.edit(|directory| {
        directory.subscriptions.insert("s".into(), subscription.clone());
        Ok::<_, Failure>(())
    });
    adding.await.unwrap();
    let parts = [(0, cursor.encode())];
    trimmer.backend.subscriptions().put_cursors(subscription.id, 0, 1, &parts).await.unwrap();
    trimmed(trimmer).await
}

#[tokio::test]
async fn a_backlog_stays_for_seven_days_unless_its_subscription_says_otherwise() {
    let plain = Subscription {
        id: 1,
        project: "p".into(),
        topic: Some(topic()),
        is_detached: false,
        delivery: Delivery::Pull,
        ack_deadline_ms: 1000,
        filter: String::new(),
        is_ordered: false,
        is_exactly_once: false,
        backoff: None,
        dead_letters: None,
        retention_ms: None,
        retains_acked: false,
        labels: Default::default(),
    };
    let mut owing_the_third = Cursor::at(5);
    owing_the_third.pending.push(Pending::unsent(3, Key::NONE));
    let cases = [
        (plain.clone(), Cursor::at(0), 1),
        (plain.clone(), owing_the_third, 2),
        (plain.clone(), Cursor::at(5), 4),
        (Subscription { retains_acked: true, ..plain.clone() }, Cursor::at(5), 1),
        (Subscription { retention_ms: Some(DAY_MS), ..plain.clone() }, Cursor::at(0), 4),
        (Subscription { retention_ms: Some(9 * DAY_MS), ..plain.clone() }, Cursor::at(0), 0),
        (Subscription { is_detached: true, ..plain }, Cursor::at(0), 4),
    ];
    for (subscription, cursor, gone) in cases {
        assert_eq!(trimmed_beside(&subscription, cursor).await, gone, "{subscription:?}");
    }
}

#[tokio::test]
async fn what_a_source_may_send_again_stays() {
    let (trimmer, source) = (trimmer().await, SourceId { topic: topic(), name: "k".into() });
    let adding = trimmer.sources.edit(|sources| {
        sources.starts.insert(source.clone(), vec![0, 0]);
        Ok::<_, Failure>(())
    });
    adding.await.unwrap();
    let mut bookmark = PartitionBookmark { rank: 1, position: Position::at(0), sending: None };
    bookmark.begin(9, 1, days_ago(5));
    let write = CheckpointWrite { key: source.bookmark_key(1), bytes: bookmark.encode(), rank: 1 };
    trimmer.backend.checkpoints().put(&[write]).await.unwrap();
    assert_eq!(trimmed(trimmer).await, 2);
}
