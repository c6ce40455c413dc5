use roost_backend::Backend;
use roost_model::ledger::{
    Account, Booking, Charge, Draw, Hour, HourSpend, Hours, Period, Spend, Spender, Unpriced,
};

use crate::data::*;

fn unpriced(bid: &str, nanos: u64, kind: Unpriced) -> Booking {
    Booking { charge: Charge::Unpriced(kind), ..booking("c", bid, nanos) }
}

fn spent(account: Account, nanos: u64, impressions: u64) -> Spend {
    Spend { nanos, impressions, ..Spend::nothing(account) }
}

async fn fresh(backend: &dyn Backend, now_ms: u64, bookings: &[Booking]) -> Vec<bool> {
    backend.ledger().book(now_ms, bookings).await.unwrap()
}

pub async fn a_bid_is_booked_once_and_answered_in_order(backend: &dyn Backend) {
    let [a, b, c] = [0, 1, 2].map(campaign_in);
    let bookings = [(&c, "1", 5), (&a, "2", 7), (&c, "1", 9), (&b, "3", 0), (&a, "é \n", 1)]
        .map(|(campaign, bid, nanos)| booking(campaign, bid, nanos));
    assert!(fresh(backend, 0, &[]).await.is_empty());
    assert_eq!(fresh(backend, 0, &bookings).await, [true, true, false, true, true]);
    assert_eq!(fresh(backend, 0, &bookings).await, [false; 5]);
    let after_midnight = Account { day: DAY + 1, ..account(&c) };
    let repeat = Booking { account: after_midnight, ..bookings[0].clone() };
    assert_eq!(fresh(backend, 0, &[repeat]).await, [false]);

    let mut all = [spent(account(&a), 8, 2), spent(account(&b), 0, 1), spent(account(&c), 5, 1)];
    all.sort_by_key(|spend| spend.account.clone());
    assert_eq!(backend.ledger().spend(Period::Day(DAY)).await, Ok(all.into()));
    assert_eq!(backend.ledger().spend(Period::Day(DAY + 1)).await, Ok(vec![]));
}

pub async fn a_price_may_follow_an_unpriced_booking_but_not_lead_it(backend: &dyn Backend) {
    let steps = [
        (unpriced("1", 10, Unpriced::Macro), true),
        (unpriced("1", 10, Unpriced::Empty), false),
        (Booking { bid_nanos: 10, ..booking("c", "1", 3) }, true),
        (unpriced("3", 10, Unpriced::Audit), true),
        (unpriced("3", 10, Unpriced::Audit), false),
        (unpriced("3", 10, Unpriced::Empty), true),
        (booking("c", "1", 3), false),
        (booking("c", "2", 4), true),
        (unpriced("2", 10, Unpriced::Audit), false),
    ];
    for (one, is_fresh) in &steps {
        assert_eq!(fresh(backend, 0, std::slice::from_ref(one)).await, [*is_fresh], "{one:?}");
    }
    let renamed = |(one, is_fresh): (Booking, bool)| {
        (Booking { bid: format!("together-{}", one.bid), ..one }, is_fresh)
    };
    let (together, answers): (Vec<_>, Vec<_>) = steps.map(renamed).into_iter().unzip();
    assert_eq!(fresh(backend, 0, &together).await, answers);
    let all = Spend { doubtful_nanos: 20, unpriced: [2, 2, 2, 0, 0], ..spent(account("c"), 14, 4) };
    assert_eq!(backend.ledger().spend(Period::Day(DAY)).await, Ok(vec![all]));
}

pub async fn each_kind_of_unpriced_booking_has_its_count(backend: &dyn Backend) {
    for (count, kind) in (1..).zip(Unpriced::ALL) {
        let bookings =
            Vec::from_iter((0..count).map(|n| unpriced(&format!("{count}-{n}"), 2, kind)));
        fresh(backend, 0, &bookings).await;
    }
    let all = Spend { doubtful_nanos: 26, unpriced: [1, 2, 3, 4, 5], ..spent(account("c"), 0, 0) };
    assert_eq!(backend.ledger().spend(Period::Day(DAY)).await, Ok(vec![all]));
}

pub async fn sums_are_exact_and_stop_at_their_limit(backend: &dyn Backend) {
    let amounts = [(1 << 53) - 1, 1, 1, (1 << 53) + 1, 10u64.pow(18) - 1, 3];
    let of = |campaign: &str, amounts: &[u64]| {
        let one = |(n, &nanos)| booking(campaign, &format!("{campaign}-{n}"), nanos);
        Vec::from_iter(amounts.iter().enumerate().map(one))
    };
    let bookings = [of("a", &[10u64.pow(18); 12]), of("b", &[u64::MAX, 1]), of("c", &amounts)];
    assert_eq!(fresh(backend, 0, &bookings.concat()).await, [true; 20]);
    assert_eq!(fresh(backend, 0, &bookings.concat()).await, [false; 20]);
    let all = vec![
        spent(account("a"), i64::MAX as u64, 12),
        spent(account("b"), i64::MAX as u64, 2),
        spent(account("c"), amounts.iter().sum(), 6),
    ];
    assert_eq!(backend.ledger().spend(Period::Day(DAY)).await, Ok(all));
}

pub async fn marks_go_an_hour_after_their_expiry(backend: &dyn Backend) {
    let bookings = [booking("c", "1", 1), unpriced("2", 1, Unpriced::Empty)];
    let lasting = [Booking { expires_ms: u64::MAX, ..booking("c", "3", 1) }];
    // The second round sets the clock back, to before the first one's sweep.
    for start_ms in [10 * HOUR_MS, 0] {
        let expires_ms = start_ms + 1000;
        let renamed =
            |one: Booking| Booking { bid: format!("{start_ms}{}", one.bid), expires_ms, ..one };
        let bookings = bookings.clone().map(renamed);
        assert_eq!(fresh(backend, start_ms, &lasting).await, [start_ms > 0]);
        assert_eq!(fresh(backend, start_ms, &bookings).await, [true; 2]);
        assert_eq!(fresh(backend, expires_ms + HOUR_MS, &bookings).await, [false; 2]);
        assert_eq!(fresh(backend, expires_ms + HOUR_MS + 1, &bookings).await, [true; 2]);
        let retry = fresh(backend, expires_ms + HOUR_MS + 2, &bookings).await;
        assert_eq!(retry, [false; 2], "a booking that came late is safe to repeat");
    }
}

pub async fn a_call_drops_only_so_many_marks(backend: &dyn Backend) {
    let old = Vec::from_iter((0..2000).map(|n| booking("c", &format!("{n:04}"), 1)));
    fresh(backend, 0, &old).await;
    let first_and_last = [old[0].clone(), old[1999].clone()];
    assert_eq!(fresh(backend, 2 * HOUR_MS, &first_and_last).await, [true, false]);
    for _ in 0..7 {
        fresh(backend, 2 * HOUR_MS, &old[..1]).await;
    }
    assert_eq!(fresh(backend, 2 * HOUR_MS, &first_and_last).await, [false, true]);
}

pub async fn many_accounts_are_listed_in_order(backend: &dyn Backend) {
    let odd =
        ["", " ", "a", "a b", "a:b", "nanos:USD:a", "{é}*", &"é".repeat(50)].map(String::from);
    let names = odd.into_iter().chain((0..5242).map(|n| n.to_string()));
    let in_currencies = |name: String| {
        ["USD", "EUR"].map(|currency| Account { currency: currency.into(), ..account(&name) })
    };
    let mut accounts = Vec::from_iter(names.flat_map(in_currencies));
    accounts.sort();
    let all = Vec::from_iter((0..).zip(accounts).map(|(nanos, account)| spent(account, nanos, 1)));
    let booking_for = |spend: &Spend| Booking {
        account: spend.account.clone(),
        ..booking("", &spend.nanos.to_string(), spend.nanos)
    };
    fresh(backend, 0, &Vec::from_iter(all.iter().rev().map(booking_for))).await;
    assert!(backend.ledger().spend(Period::Day(DAY)).await.unwrap() == all);
}

pub async fn a_malformed_name_refuses_the_whole_call(backend: &dyn Backend) {
    let ledger = backend.ledger();
    let cases = [
        (account(&"x".repeat(101)), "a campaign's id is at most 100 bytes"),
        (account("a\nb"), "without control characters"),
        (Account { currency: "U:D".into(), ..account("c") }, "three ASCII letters"),
        (Account { currency: "EURO".into(), ..account("c") }, "three ASCII letters"),
    ];
    for (account, words) in cases {
        let bad = Booking { account: account.clone(), ..booking("c", "2", 1) };
        assert_misconfigured(ledger.book(0, &[booking("c", "1", 1), bad]).await, words);
        let bad = Draw { account, ..draw("c", 0, 1) };
        assert_misconfigured(ledger.draw(holder(1, 1, 0), &[bad]).await, words);
    }
    let long = [booking("c", &"x".repeat(1025), 1)];
    assert_misconfigured(ledger.book(0, &long).await, "a bid's id is at most 1024 bytes");
    assert_eq!(ledger.spend(Period::Day(DAY)).await, Ok(vec![]));
}

pub async fn spend_adds_up_by_hour_and_for_a_lifetime(backend: &dyn Backend) {
    let [summer, winter] = [120, 60].map(|offset_minutes| Hour { of_day: 2, offset_minutes });
    let advertiser = Account { spender: Spender::Advertiser("c".into()), ..account("c") };
    let tomorrow = Account { day: DAY + 1, ..account("c") };
    let rising =
        |nanos| Booking { hour: winter, charge: Charge::AtLeast(nanos), ..booking("c", "2", 9) };
    let bookings = [
        Booking { hour: summer, ..booking("c", "1", 5) },
        rising(3),
        Booking { hour: summer, ..booking("c", "3", 1) },
        Booking { account: tomorrow.clone(), ..booking("c", "4", 20) },
        Booking { account: advertiser.clone(), ..booking("c", "5", 100) },
    ];
    fresh(backend, 0, &bookings).await;
    fresh(backend, 0, &[rising(7), bookings[0].clone()]).await;

    let of = |hour, nanos, impressions| HourSpend { hour, nanos, impressions };
    let wanted =
        [vec![of(summer, 6, 2), of(winter, 7, 1)], vec![], vec![of(Hour::default(), 20, 1)]];
    let hours = backend.ledger().hours(&[account("c"), account("idle"), tomorrow]).await;
    assert_eq!(hours, Ok(wanted.map(Hours).into()));
    let lifetimes = [(account("c"), 33, 4), (advertiser, 100, 1)]
        .map(|(account, nanos, count)| spent(Account { day: 0, ..account }, nanos, count));
    assert_eq!(backend.ledger().spend(Period::Lifetime).await, Ok(lifetimes.into()));
    assert_eq!(backend.ledger().days_with_spend(DAY - 600..DAY + 9).await, Ok(vec![DAY, DAY + 1]));
}

pub async fn a_lifetime_is_opened_only_once(backend: &dyn Backend) {
    let sum = |nanos, impressions| Spend {
        doubtful_nanos: 3,
        unpriced: [1, 2, 3, 4, 5],
        ..spent(Account { day: 0, ..account("c") }, nanos, impressions)
    };
    backend.ledger().open_lifetimes(&[sum(10, 2)]).await.unwrap();
    fresh(backend, 0, &[booking("c", "1", 5)]).await;
    backend.ledger().open_lifetimes(&[sum(10, 2)]).await.unwrap();
    assert_eq!(backend.ledger().spend(Period::Lifetime).await, Ok(vec![sum(15, 3)]));
}
