use roost_backend::Backend;
use roost_model::ledger::{Account, Booking, Charge, Draw, Period, Unpriced};
use roost_model::{Clock, SystemClock};

use super::draws::free;
use crate::data::*;

fn charged(bid: &str, charge: Charge) -> Booking {
    Booking { charge, ..booking("c", bid, 100) }
}

pub async fn a_win_holds_its_price_once_until_it_is_billed(backend: &dyn Backend) {
    let (audit, empty) = (Charge::Unpriced(Unpriced::Audit), Charge::Unpriced(Unpriced::Empty));
    // Each booking, whether it is fresh, and what is then free.
    let steps = [
        ("1", Charge::Won, true, 900),
        ("1", Charge::Won, true, 900),
        ("1", audit, true, 900),
        ("1", Charge::Priced(40), true, 960),
        ("1", Charge::Won, false, 960),
        ("2", audit, true, 960),
        ("2", Charge::Won, true, 860),
        ("2", empty, true, 860),
        ("2", Charge::Won, false, 860),
        ("2", Charge::Priced(10), true, 950),
        ("3", Charge::Won, true, 850),
        ("3", Charge::AtLeast(0), true, 950),
        ("3", Charge::AtLeast(30), false, 920),
        ("3", Charge::AtLeast(20), false, 920),
        ("3", Charge::Won, false, 920),
    ];
    for (step, (bid, charge, is_fresh, left)) in steps.into_iter().enumerate() {
        assert_eq!(backend.ledger().book(0, &[charged(bid, charge)]).await, Ok(vec![is_fresh]));
        assert_eq!(free(backend, "c", 1).await, left, "step {step}");
    }
    let together = steps.map(|(bid, charge, ..)| charged(&format!("together-{bid}"), charge));
    assert_eq!(backend.ledger().book(0, &together).await, Ok(steps.map(|step| step.2).into()));
    assert_eq!(free(backend, "c", 1).await, 840);
}

pub async fn a_win_is_no_spend_and_holds_on_its_own_day_until_it_expires(backend: &dyn Backend) {
    let until = |bid, expires_ms| Booking { expires_ms, ..charged(bid, Charge::Won) };
    let yesterday = Booking { account: Account { day: DAY - 1, ..account("c") }, ..until("3", 99) };
    let wins = [until("1", 10), until("2", HOUR_MS), yesterday];
    backend.ledger().book(0, &wins).await.unwrap();
    assert_eq!(backend.ledger().spend(Period::Day(DAY)).await, Ok(vec![]));
    for (now_ms, left) in [(10, 800), (11, 900), (HOUR_MS, 900), (HOUR_MS + 1, 1000)] {
        assert_eq!(free(backend, "c", now_ms).await, left, "at {now_ms}");
    }
}

pub async fn a_win_that_is_never_billed_stays_in_its_lifetime(backend: &dyn Backend) {
    let (ledger, won) = (backend.ledger(), |bid| charged(bid, Charge::Won));
    ledger.book(0, &[won("1"), won("2"), charged("2", Charge::AtLeast(30))]).await.unwrap();
    for (beat, now_ms, doubtful) in [(1, 1, 0), (2, HOUR_MS, 100), (3, HOUR_MS, 100)] {
        let all = Draw { is_lifetime: true, ..draw("c", 1000, 0) };
        assert_eq!(ledger.draw(holder(1, beat, now_ms), &[all]).await.unwrap()[0].excess, 130);
        let spend = ledger.spend(Period::Lifetime).await.unwrap();
        assert_eq!((spend[0].nanos, spend[0].doubtful_nanos), (30, doubtful));
    }
}

pub async fn a_call_drops_only_so_many_wins(backend: &dyn Backend) {
    let win = |n: u32| Booking { charge: Charge::Won, ..booking("c", &n.to_string(), 1) };
    backend.ledger().book(0, &Vec::from_iter((0..600).map(win))).await.unwrap();
    for left in [656, 912, 1000] {
        assert_eq!(free(backend, "c", HOUR_MS).await, left);
    }
}

pub async fn the_ledger_tells_its_hosts_time(backend: &dyn Backend) {
    let (before, told) = (SystemClock.wall_ms(), backend.ledger().now_ms().await.unwrap());
    // Redis reads its clock once for several commands.
    assert!((before - 1000..=SystemClock.wall_ms()).contains(&told), "{told} after {before}");
}
