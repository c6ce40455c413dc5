//! Histories with planted faults, and random ones against a search of every order.

use std::time::Duration;

use fastrand::Rng;
use roost_history::Command::{Add, Cas, Delete, Get, Incr, Set};
use roost_history::Outcome::{Refused, Unknown};
use roost_history::Reply::{Deleted, Exists, NotFound, NotStored, Stored, Value};
use roost_history::{Command, Error, Operation, Outcome, Reply, check};

fn ended(called: u64, returned: u64, command: Command, outcome: Outcome) -> Operation {
    let (called, returned) = (Duration::from_millis(called), Duration::from_millis(returned));
    Operation { client: "ann".into(), command, called, returned, outcome }
}

fn ok(called: u64, returned: u64, command: Command, reply: Reply) -> Operation {
    ended(called, returned, command, Outcome::Ok(reply))
}

/// Asserts that the history is right until its last operation, which is blamed.
#[track_caller]
fn last_is_caught(history: &[Operation]) {
    assert_eq!(check(None, &history[..history.len() - 1]), Ok(()));
    match check(None, history) {
        Err(Error::NotLinearizable(excerpt)) => assert_eq!(Some(excerpt.culprit()), history.last()),
        verdict => panic!("{verdict:?}"),
    }
}

#[test]
fn a_stale_read_is_caught() {
    let (first, second) = (ok(0, 1, Set(1), Stored), ok(2, 9, Set(2), Stored));
    let (old, new) = (ok(3, 4, Get, Value(1)), ok(5, 6, Get, Value(2)));
    last_is_caught(&[first.clone(), second.clone(), old, ok(10, 11, Get, Value(1))]);
    last_is_caught(&[first, second, new, ok(7, 8, Get, Value(1))]);
}

#[test]
fn a_lost_write_and_a_lost_delete_are_caught() {
    let set = ok(0, 1, Set(1), Stored);
    last_is_caught(&[set.clone(), ok(2, 3, Get, NotFound)]);
    last_is_caught(&[set, ok(2, 3, Delete, Deleted), ok(4, 5, Add(2), NotStored)]);
}

#[test]
fn two_winners_of_an_add_or_a_cas_are_caught() {
    last_is_caught(&[
        ok(0, 5, Add(1), Stored),
        ok(0, 5, Add(2), NotStored),
        ok(0, 6, Add(3), Stored),
    ]);
    let cas = |new, returned, reply| ok(2, returned, Cas { expected: 1, new }, reply);
    let set = ok(0, 1, Set(1), Stored);
    last_is_caught(&[set, cas(2, 5, Stored), cas(3, 5, Exists), cas(4, 6, Stored)]);
}

#[test]
fn a_doubled_and_a_lost_increment_are_caught() {
    let set = ok(0, 1, Set(10), Stored);
    last_is_caught(&[set.clone(), ok(2, 3, Incr(1), Value(12))]);
    last_is_caught(&[set.clone(), ok(2, 4, Incr(1), Value(11)), ok(2, 5, Incr(1), Value(11))]);
    let unknown = ended(2, 3, Incr(1), Unknown);
    last_is_caught(&[set, unknown, ok(4, 5, Get, Value(11)), ok(6, 7, Get, Value(12))]);
}

#[test]
fn a_refused_write_that_shows_is_caught() {
    last_is_caught(&[ended(0, 1, Set(1), Refused), ok(2, 3, Get, Value(1))]);
}

#[test]
fn a_reply_that_the_command_cannot_get_is_caught() {
    last_is_caught(&[ok(0, 1, Set(1), NotFound)]);
}

#[test]
fn an_unknown_write_may_land_late_but_not_early_or_twice() {
    let unknown = ended(2, 3, Set(1), Unknown);
    last_is_caught(&[unknown.clone(), ok(0, 1, Get, Value(1))]);
    let (late, next) = (ok(6, 7, Get, Value(1)), ok(8, 9, Set(3), Stored));
    last_is_caught(&[unknown, ok(4, 5, Set(2), Stored), late, next, ok(10, 11, Get, Value(1))]);
}

#[test]
fn the_key_starts_with_the_initial_value() {
    let history = [ok(0, 1, Get, Value(4))];
    assert_eq!(check(Some(4), &history), Ok(()));
    last_is_caught(&history);
}

#[test]
fn a_violation_shows_the_source_of_the_value_and_what_replaced_it() {
    let mut history = Vec::from_iter((0..500).map(|it| ok(2 * it, 2 * it + 1, Set(it), Stored)));
    history.push(ok(1000, 1001, Get, Value(7)));
    let expected = "no order of the operations explains the marked one:
  14ms to 15ms ann: Set(7) -> Stored
  994ms to 995ms ann: Set(497) -> Stored
  996ms to 997ms ann: Set(498) -> Stored
  998ms to 999ms ann: Set(499) -> Stored
> 1s to 1.001s ann: Get -> Value(7)";
    assert_eq!(check(None, &history).unwrap_err().to_string(), expected);
}

#[test]
fn a_search_that_gives_up_does_not_pass() {
    let history = Vec::from_iter((0..100).map(|value| ok(0, 1, Set(value), Stored)));
    assert!(matches!(check(None, &history), Err(Error::GaveUp(_))));
}

#[test]
fn many_ways_to_explain_the_past_neither_hide_a_fault_nor_invent_one() {
    // Any of the unknown writes can have made the key exist for the delete, but for those read.
    let history = |read: &[u64]| {
        let mut history = Vec::from_iter((0..30).map(|value| ended(0, 1, Set(value), Unknown)));
        history.push(ok(2, 3, Delete, Deleted));
        history.extend(read.iter().zip(2..).map(|(&it, n)| ok(2 * n, 2 * n + 1, Get, Value(it))));
        history
    };
    let all = Vec::from_iter(0..30);
    assert!(!matches!(check(None, &history(&all[..29])), Err(Error::NotLinearizable(_))));
    assert!(check(None, &history(&all)).is_err());
    let twice = check(None, &history(&[&all[..29], &[0]].concat()));
    assert!(matches!(twice, Err(Error::NotLinearizable(_))), "{twice:?}");
}

/// Returns a correct history in which operation `n` takes effect at `10 * (n + 10)` ms. One in
/// `unknown_in` has an unknown outcome, and takes effect then, later or never.
fn simulate(
    length: u64,
    unknown_in: u64,
    random: &mut Rng,
    value: impl Fn(u64, &mut Rng) -> u64,
) -> Vec<Operation> {
    let (mut key, mut delayed, mut history) = (None, Vec::<Command>::new(), Vec::new());
    for n in 0..length {
        if !delayed.is_empty() && random.u8(..4) == 0 {
            delayed.swap_remove(random.usize(..delayed.len())).apply(&mut key);
        }
        let new = value(n, random);
        let expected = key.filter(|_| random.bool()).unwrap_or(value(n / 2, random));
        let commands = [Get, Get, Set(new), Add(new), Delete, Incr(random.u64(1..=2))];
        let command = *commands.get(random.usize(..=6)).unwrap_or(&Cas { expected, new });
        let outcome = if random.u64(..unknown_in) > 0 {
            Outcome::Ok(command.apply(&mut key))
        } else {
            delayed.extend(random.bool().then_some(command));
            Unknown
        };
        let at = 10 * (n + 10);
        history.push(ended(at - random.u64(..30), at + random.u64(..30), command, outcome));
    }
    history
}

#[test]
fn thousands_of_operations_with_dozens_unknown_are_decided() {
    for seed in 0..3 {
        let mut history = simulate(3000, 50, &mut Rng::with_seed(seed), |n, _| 1000 * n);
        assert!(history.iter().filter(|it| it.outcome == Unknown).count() > 40);
        let stored = history.iter().find_map(|it| match (it.command, it.outcome) {
            (Set(value), Outcome::Ok(_)) => Some(value),
            _ => None,
        });
        history.push(ok(40_000, 40_001, Get, Value(stored.unwrap())));
        last_is_caught(&history);
    }
}

fn has_an_order(key: Option<u64>, left: &[&Operation]) -> bool {
    let answered = || left.iter().filter(|it| it.outcome != Unknown);
    let Some(deadline) = answered().map(|it| it.returned).min() else { return true };
    (0..left.len()).filter(|&next| left[next].called <= deadline).any(|next| {
        let (mut key, mut rest) = (key, left.to_vec());
        let operation = rest.remove(next);
        let reply = operation.command.apply(&mut key);
        [Unknown, Outcome::Ok(reply)].contains(&operation.outcome) && has_an_order(key, &rest)
    })
}

#[test]
fn the_verdict_is_that_of_trying_every_order() {
    let mut caught = 0;
    for seed in 0..5000 {
        let random = &mut Rng::with_seed(seed);
        let mut history = simulate(8, 2 + seed % 3, random, |_, random| random.u64(..8));
        let changed = &mut history[random.usize(..8)];
        let mut other_key = random.bool().then(|| random.u64(..8));
        changed.outcome = Outcome::Ok(changed.command.apply(&mut other_key));
        let verdict = check(None, &history);
        assert!(!matches!(verdict, Err(Error::GaveUp(_))), "seed {seed}");
        assert_eq!(verdict.is_ok(), has_an_order(None, &Vec::from_iter(&history)), "seed {seed}");
        caught += u32::from(verdict.is_err());
    }
    assert!((500..4500).contains(&caught), "{caught}");
}
