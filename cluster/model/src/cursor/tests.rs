use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::directory::RetryPolicy;

const LEASE_MS: u64 = 100;
const PLAIN: Rules = Rules {
    is_ordered: false,
    is_one_per_key: false,
    retries_alone: false,
    is_exactly_once: false,
    backoff: None,
    max_attempts: None,
};
const ORDERED: Rules = Rules { is_ordered: true, ..PLAIN };
const EXACT: Rules = Rules { is_exactly_once: true, ..PLAIN };

/// Holds one unsent message for each key, from offset 1.
fn cursor_of(keys: &[u32]) -> Cursor {
    let pending = (1..).zip(keys).map(|(offset, &key)| Pending::unsent(offset, Key(key)));
    Cursor { pending: pending.collect(), ..Cursor::at(keys.len() as u64) }
}

/// Returns each message's offset and the number of its delivery.
fn pull(cursor: &mut Cursor, rules: &Rules, now_ms: u64, limit: usize) -> Vec<(u64, u32)> {
    cursor.expire(rules, now_ms);
    let due = cursor.due(rules, now_ms, limit);
    let lease = |due: Pending| {
        let at = cursor.position(due.offset).unwrap();
        cursor.pending[at].lease(now_ms + LEASE_MS);
        (due.offset, due.delivery + 1)
    };
    due.into_iter().map(lease).collect()
}

#[test]
fn a_failed_message_goes_again_alone_where_later_ones_could_pass_it() {
    let (rules, mut cursor) = (Rules { retries_alone: true, ..ORDERED }, cursor_of(&[7, 7, 7]));
    assert_eq!(pull(&mut cursor, &rules, 0, 9).len(), 3);
    assert_eq!(pull(&mut cursor, &rules, LEASE_MS, 9), [(1, 2)]);
    cursor.settle(&[(1, 2)], Verdict::Ack, &rules, LEASE_MS);
    assert_eq!(pull(&mut cursor, &rules, LEASE_MS, 9), [(2, 2), (3, 2)]);
}

#[test]
fn a_message_returns_when_its_lease_ends_unless_that_is_extended() {
    let mut cursor = cursor_of(&[0, 0]);
    assert_eq!(pull(&mut cursor, &PLAIN, 0, 9), [(1, 1), (2, 1)]);
    cursor.settle(&[(2, 1)], Verdict::Extend { by_ms: 500 }, &PLAIN, 50);
    assert_eq!(pull(&mut cursor, &PLAIN, 99, 9), []);
    assert_eq!(pull(&mut cursor, &PLAIN, 100, 9), [(1, 2)]);
    cursor.settle(&[(1, 1)], Verdict::Ack, &PLAIN, 101);
    assert_eq!(pull(&mut cursor, &PLAIN, 550, 9), [(2, 2)], "a late ack still counts");
}

#[test]
fn a_key_waits_for_its_messages_that_are_out_and_a_nack_recalls_the_later_ones() {
    let mut cursor = cursor_of(&[1, 1, 1, 2]);
    assert_eq!(pull(&mut cursor, &ORDERED, 0, 2), [(1, 1), (2, 1)]);
    assert_eq!(pull(&mut cursor, &ORDERED, 0, 9), [(4, 1)]);
    cursor.settle(&[(1, 1)], Verdict::Nack, &ORDERED, 1);
    assert_eq!(pull(&mut cursor, &ORDERED, 1, 9), [(1, 2), (2, 2), (3, 1)]);
    let failures = Vec::from_iter(cursor.pending.iter().map(|pending| pending.failures));
    assert_eq!(failures, [1, 0, 0, 0]);
}

#[test]
fn exactly_once_confirms_only_the_delivery_that_counted() {
    let mut cursor = cursor_of(&[0, 0]);
    pull(&mut cursor, &EXACT, 0, 9);
    let mut ack =
        |deliveries: &[_], now_ms| cursor.settle(deliveries, Verdict::Ack, &EXACT, now_ms);
    assert_eq!(ack(&[(1, 1)], 99), [true]);
    assert_eq!(ack(&[(1, 1), (2, 1), (3, 1)], 100), [true, false, false]);
    assert_eq!(pull(&mut cursor, &EXACT, 100, 9), [(2, 2)]);
    for _ in 0..2 {
        assert_eq!(cursor.settle(&[(2, 1), (2, 2)], Verdict::Ack, &EXACT, 150), [false, true]);
    }
    assert_eq!(cursor.pending, []);
}

#[test]
fn failures_back_off_until_the_attempts_are_spent() {
    let backoff = Some(RetryPolicy { minimum_ms: 200, maximum_ms: 500 });
    let rules = Rules { backoff, max_attempts: Some(4), ..PLAIN };
    let (mut cursor, mut times) = (cursor_of(&[0]), Vec::new());
    for now_ms in 0..5000 {
        let deliveries = pull(&mut cursor, &rules, now_ms, 9);
        times.extend(deliveries.iter().map(|_| now_ms));
        cursor.settle(&deliveries, Verdict::Nack, &rules, now_ms);
    }
    assert_eq!(times, [0, 200, 600, 1100]);
    assert_eq!(cursor.exhausted(&rules).count(), 1);
}

#[test]
fn retention_takes_what_is_unread_or_idle_and_spares_what_is_out() {
    let mut cursor = cursor_of(&[0, 0, 0]);
    pull(&mut cursor, &PLAIN, 0, 1);
    assert_eq!((cursor.lost(5, 1), cursor.drop_through(5, &PLAIN, 1)), (4, 4));
    assert_eq!((cursor.through, cursor.pending.len()), (5, 1));
    assert_eq!(cursor.drop_through(5, &PLAIN, LEASE_MS), 1);
}

/// Consumers that pull, and later answer or vanish, in any order.
#[test]
fn whatever_consumers_do_each_message_is_confirmed_once_and_in_order() {
    let rules = Rules { is_ordered: true, ..EXACT };
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let keys = Vec::from_iter((0..40).map(|_| random.u32(1..5)));
        let (mut cursor, mut now_ms) = (cursor_of(&keys), 0);
        let (mut held, mut confirmed) = (Vec::<Vec<(u64, u32)>>::new(), BTreeMap::new());
        for _ in 0..100_000 {
            if cursor.pending.is_empty() {
                break;
            }
            now_ms += random.u64(..20);
            let batch = pull(&mut cursor, &rules, now_ms, random.usize(1..6));
            let mut seen = BTreeSet::from_iter(confirmed.keys().copied());
            for &(offset, _) in &batch {
                let key_at = |offset: u64| keys[offset as usize - 1];
                let mut earlier = (1..offset).filter(|&other| key_at(other) == key_at(offset));
                assert!(earlier.all(|other| seen.contains(&other)), "seed {seed}: out of order");
                assert!(seen.insert(offset), "seed {seed}: {offset} came back");
            }
            held.extend((!batch.is_empty()).then_some(batch));
            if held.is_empty() || random.bool() {
                continue;
            }
            let at = random.usize(..held.len());
            let batch = if random.u8(..5) == 0 { held[at].clone() } else { held.swap_remove(at) };
            let verdicts =
                [Verdict::Ack, Verdict::Ack, Verdict::Nack, Verdict::Extend { by_ms: 30 }];
            let verdict = verdicts[random.usize(..verdicts.len())];
            let stood = cursor.settle(&batch, verdict, &rules, now_ms);
            let acked = batch.into_iter().zip(stood).filter(|it| it.1 && verdict == Verdict::Ack);
            for ((offset, delivery), _) in acked {
                assert_eq!(*confirmed.entry(offset).or_insert(delivery), delivery, "seed {seed}");
            }
        }
        assert_eq!(confirmed.len(), keys.len(), "seed {seed}");
    }
}

#[test]
fn a_stored_cursor_keeps_its_bytes() {
    let mut cursor = cursor_of(&[7, 300]);
    pull(&mut cursor, &EXACT, 0, 9);
    pull(&mut cursor, &EXACT, 1000, 9);
    cursor.settle(&[(1, 2)], Verdict::Ack, &EXACT, 1001);

    let stored_cursor = "010000000000000002000000000000000100000000000000020000012c0000000200010100000000\
        0000044c000000000000000100000000000000010000000000000001010000000200000000000003\
        e90000000000000000";
    let hex = String::from_iter(cursor.encode().iter().map(|byte| format!("{byte:02x}")));
    assert_eq!(hex, stored_cursor);
    assert_eq!(Cursor::decode(&cursor.encode()).unwrap(), cursor);
}
