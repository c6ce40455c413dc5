use roost_backend::Backend;
use roost_model::ledger::{Account, Booking, Charge, Day, Draw, Grant, Holder, Pace, Unpriced};

use crate::data::*;

const ALL: u64 = u64::MAX;

/// Each step is a holder's id, the time, its draw, and what it must get.
async fn check(backend: &dyn Backend, steps: &[(u64, u64, Draw, Grant)]) {
    for (beat, (id, now_ms, draw, wanted)) in (1..).zip(steps) {
        let draws = std::slice::from_ref(draw);
        let got = backend.ledger().draw(holder(*id, beat, *now_ms), draws).await;
        assert_eq!(got, Ok(vec![*wanted]), "step {beat}");
    }
}

/// What the holds and the spend leave of a budget of 1000.
pub async fn free(backend: &dyn Backend, campaign: &str, now_ms: u64) -> u64 {
    // A holder that has already lapsed leaves no hold.
    let passing = Holder { holds_until_ms: 0, ..holder(99, 1, now_ms) };
    let grants = backend.ledger().draw(passing, &[draw(campaign, 1000, 0)]).await.unwrap();
    1000 - grants[0].excess
}

pub async fn a_draw_gets_half_of_what_is_left(backend: &dyn Backend) {
    let steps = [
        (1, 0, draw("c", 0, 100), grant(100, 0)),
        (2, 0, draw("c", 0, ALL), grant(450, 0)),
        (1, 0, draw("c", 99, ALL), grant(225, 0)),
        (1, 0, draw("c", 535, ALL), grant(10, 0)),
        (3, 0, draw("c", 0, ALL), grant(0, 0)),
        (2, 0, draw("c", 0, 0), grant(0, 0)),
        (3, 0, draw("c", 0, 4), grant(4, 0)),
        (4, 0, draw("c", 441, ALL), grant(10, 0)),
    ];
    check(backend, &steps).await;
}

pub async fn spend_counts_and_what_passes_the_budget_is_excess(backend: &dyn Backend) {
    let doubtful = Booking { charge: Charge::Unpriced(Unpriced::Macro), ..booking("c", "2", 100) };
    let elsewhere = |account, bid| Booking { account, ..booking("c", bid, 999) };
    let yesterday = elsewhere(Account { day: DAY - 1, ..account("c") }, "3");
    let euros = elsewhere(Account { currency: "EUR".into(), ..account("c") }, "4");
    backend.ledger().book(0, &[booking("c", "1", 500), doubtful, yesterday, euros]).await.unwrap();
    let steps = [
        (1, 0, draw("c", 0, ALL), grant(200, 0)),
        (1, 0, Draw { budget: 750, ..draw("c", 200, ALL) }, grant(0, 50)),
        (1, 0, Draw { budget: 5, ..draw("c", 200, ALL) }, grant(0, 200)),
        (2, 0, draw("c", 0, ALL), grant(100, 0)),
    ];
    check(backend, &steps).await;
}

pub async fn a_pace_frees_the_budget_from_the_first_draw(backend: &dyn Backend) {
    let pace = Some(Pace { lead_ms: 100, ends_ms: 6000 });
    let paced = |keep| Draw { pace, ..draw("c", keep, ALL) };
    let steps = [
        (1, 5000, paced(0), grant(50, 0)),
        (1, 5000, paced(95), grant(0, 0)),
        (1, 5000, paced(300), grant(0, 0)),
        (2, 5400, paced(0), grant(100, 0)),
        (2, 9000, paced(100), grant(300, 0)),
        (1, 9000, Draw { pace, ..draw("opened after its end", 0, ALL) }, grant(500, 0)),
    ];
    check(backend, &steps).await;
}

pub async fn a_pace_is_soft_by_one_bid(backend: &dyn Backend) {
    let pace = Some(Pace { lead_ms: 1, ends_ms: 1000 });
    let paced = |campaign, keep, more| Draw { pace, ..draw(campaign, keep, more) };
    backend.ledger().book(0, &[booking("spent", "1", 10)]).await.unwrap();
    let steps = [
        (1, 0, paced("c", 0, 0), grant(0, 0)),
        (1, 0, paced("c", 0, ALL), grant(10, 0)),
        (1, 0, paced("c", 10, ALL), grant(0, 0)),
        (2, 0, Draw { budget: 19, ..paced("c", 0, ALL) }, grant(0, 0)),
        (2, 0, Draw { budget: 20, ..paced("c", 0, ALL) }, grant(10, 0)),
        (1, 0, paced("spent", 0, ALL), grant(0, 0)),
        (1, 9, paced("spent", 0, ALL), grant(0, 0)),
        (1, 10, paced("spent", 0, ALL), grant(10, 0)),
    ];
    check(backend, &steps).await;
}

pub async fn an_idle_holder_yields_to_one_that_goes_without(backend: &dyn Backend) {
    let idle = |keep| Draw { is_needed: false, ..draw("c", keep, 20) };
    let recalled = |excess| Grant { is_recalled: true, ..grant(0, excess) };
    let steps = [
        (1, 0, idle(995), grant(0, 0)),
        (2, 0, idle(0), grant(0, 0)),
        (2, 0, draw("c", 0, 0), grant(0, 0)),
        (1, 0, idle(995), grant(0, 0)),
        (2, 0, draw("c", 0, 20), grant(0, 0)),
        (1, 1, idle(1001), grant(0, 1001)),
        (1, 1, idle(995), recalled(995)),
        (1, 2, idle(100), recalled(100)),
        (2, 3, draw("c", 0, ALL), grant(450, 0)),
        (1, 4999, idle(100), recalled(100)),
        (1, 5000, idle(100), grant(20, 0)),
    ];
    check(backend, &steps).await;
}

fn on(day: Day, draw: Draw) -> Draw {
    Draw { account: Account { day, ..draw.account }, ..draw }
}

/// A change of time zone can take a campaign back to yesterday.
pub async fn holds_are_for_the_two_newest_days(backend: &dyn Backend) {
    let pace = Some(Pace { lead_ms: 100, ends_ms: 1500 });
    let idle = Draw { pace, is_needed: false, ..draw("c", 0, ALL) };
    let steps = [
        (1, 0, draw("c", 900, 0), grant(0, 0)),
        (2, 500, on(DAY + 1, idle), grant(50, 0)),
        (3, 500, draw("c", 0, ALL), grant(50, 0)),
        (3, 500, on(DAY + 1, draw("c", 0, ALL)), grant(475, 0)),
        (2, 500, on(DAY + 2, draw("c", 0, ALL)), grant(500, 0)),
        (1, 500, draw("c", 700, ALL), grant(0, 700)),
    ];
    check(backend, &steps).await;
}

fn lifetime(day: Day, keep: u64, more: u64) -> Draw {
    Draw { is_lifetime: true, ..on(day, draw("c", keep, more)) }
}

pub async fn a_lifetime_counts_the_spend_wins_and_holds_of_every_day(backend: &dyn Backend) {
    let before = |days, one: Booking| Booking {
        account: Account { day: DAY - days, ..account("c") },
        ..one
    };
    let bookings = [
        before(30, booking("c", "1", 300)),
        before(1, Booking { charge: Charge::Won, ..booking("c", "2", 100) }),
        before(2, Booking { charge: Charge::Unpriced(Unpriced::Empty), ..booking("c", "3", 50) }),
        booking("c", "4", 150),
    ];
    backend.ledger().book(0, &bookings).await.unwrap();
    let steps = [
        (1, 0, lifetime(DAY, 0, ALL), grant(200, 0)),
        (2, 0, lifetime(DAY + 1, 0, ALL), grant(100, 0)),
        (3, 0, lifetime(DAY, 0, ALL), grant(50, 0)),
        (3, 0, draw("c", 0, ALL), grant(425, 0)),
        // The win has expired, and still counts.
        (3, 1001, lifetime(DAY + 1, 0, ALL), grant(50, 0)),
    ];
    check(backend, &steps).await;
}

pub async fn each_day_paces_what_is_left_of_a_lifetime(backend: &dyn Backend) {
    backend.ledger().book(0, &[booking("c", "1", 200)]).await.unwrap();
    let pace = Some(Pace { lead_ms: 100, ends_ms: 6000 });
    let paced = |day| Draw { pace, ..lifetime(day, 0, ALL) };
    let steps = [
        (1, 2000, paced(DAY + 1), grant(10, 0)),
        (1, 2900, paced(DAY + 1), grant(100, 0)),
        // What a day has left unspent is spread over the rest, and not freed at once.
        (1, 5000, paced(DAY + 2), grant(40, 0)),
        (1, 5900, paced(DAY + 2), grant(400, 0)),
    ];
    check(backend, &steps).await;
}

pub async fn a_heartbeat_keeps_holds_in_every_shard(backend: &dyn Backend) {
    let (ledger, campaigns) = (backend.ledger(), [0, 1, 2].map(campaign_in));
    let until = |beat, holds_until_ms| Holder { holds_until_ms, ..holder(ALL, beat, 0) };
    let draws = campaigns.each_ref().map(|campaign| draw(campaign, 0, 300));
    ledger.draw(until(1, 10), &draws).await.unwrap();
    assert_eq!(ledger.draw(until(2, 20), &[]).await, Ok(vec![]));
    ledger.draw(until(3, 5), &[]).await.unwrap();
    for (now_ms, wanted) in [(20, 700), (21, 1000)] {
        for campaign in &campaigns {
            assert_eq!(free(backend, campaign, now_ms).await, wanted, "{campaign} at {now_ms}");
        }
    }
    ledger.draw(until(4, ALL), &[]).await.unwrap();
    assert_eq!(free(backend, &campaigns[0], 22).await, 1000, "a dropped hold stays dropped");
}

pub async fn a_late_copy_changes_nothing(backend: &dyn Backend) {
    let (ledger, high) = (backend.ledger(), (1 << 53) - 1);
    let first = Holder { holds_until_ms: 10, ..holder(1, high, 0) };
    assert_eq!(ledger.draw(first, &[draw("c", 0, 300)]).await, Ok(vec![grant(300, 0)]));
    for beat in [high, high - 1] {
        let late = ledger.draw(holder(1, beat, 0), &[draw("c", 2000, 5), draw("d", 0, 5)]).await;
        assert_eq!(late, Ok(vec![grant(0, 0); 2]));
    }
    assert_eq!((free(backend, "c", 10).await, free(backend, "d", 10).await), (700, 1000));
    assert_eq!(free(backend, "c", 11).await, 1000);
}

pub async fn many_draws_are_answered_in_order(backend: &dyn Backend) {
    let mut draws = Vec::from_iter((0..2000).map(|n| draw(&n.to_string(), 0, n % 500)));
    let mut wanted = Vec::from_iter(draws.iter().map(|draw| grant(draw.more, 0)));
    let tomorrow = Account { day: DAY + 1, ..account("7") };
    draws.extend([Draw { account: tomorrow, ..draw("7", 0, ALL) }, draw("7", 3, ALL)]);
    wanted.extend([grant(500, 0), grant(498, 0)]);
    assert_eq!(backend.ledger().draw(holder(1, 1, 0), &draws).await, Ok(wanted));
    assert_eq!(free(backend, "1999", 1).await, 501);
}

pub async fn large_amounts_come_back_as_given(backend: &dyn Backend) {
    let (budget, odd) = (10u64.pow(18), 10u64.pow(17) + 1);
    let steps = [
        (1, 0, Draw { budget, ..draw("c", 0, ALL) }, grant(budget / 2, 0)),
        (2, 0, Draw { budget, ..draw("c", 0, odd) }, grant(odd, 0)),
        (2, 0, draw("c", odd, ALL), grant(0, odd)),
    ];
    check(backend, &steps).await;
}
