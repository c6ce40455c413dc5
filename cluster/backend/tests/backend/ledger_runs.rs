//! Seeded runs of bookings and draws.

use std::fmt::Debug;

use fastrand::Rng;
use roost_backend::{Backend, Ledger};
use roost_embedded::{open_embedded, open_in_memory};
use roost_model::ledger::{
    Account, Booking, Charge, Draw, Holder, Hour, Pace, Period, Spender, Unpriced,
};

use crate::data::*;
use crate::servers::Server;

const START_MS: u64 = 1_700_000_000_000;
const CAMPAIGNS: [&str; 4] = ["a", "b", "c", "é: d"];

fn shown(outcome: roost_backend::Result<impl Debug>) -> String {
    format!("{:?}", outcome.unwrap())
}

/// Any call at all, with repeats, late copies, skewed clocks, and amounts that doubles round.
async fn answer(ledger: &dyn Ledger, step: u64) -> String {
    let (rng, today) = (&mut Rng::with_seed(step), (step / 100) as u32 + 1);
    let unit = [1, 1_000_003, 333_333_333_333_333][today as usize % 3];
    let now_ms = START_MS + u64::from(today) * HOUR_MS / 2 + step * 700 + rng.u64(..2000);
    let any_account = |rng: &mut Rng| Account {
        day: today + 2 - [0, 0, 0, 0, 0, 0, 1, 2][rng.usize(..8)],
        currency: ["USD", "USD", "EUR"][rng.usize(..3)].into(),
        spender: match CAMPAIGNS[rng.usize(..4)].into() {
            id if rng.u8(..5) == 0 => Spender::Advertiser(id),
            id => Spender::Campaign(id),
        },
    };
    let count = rng.usize(..6);
    match rng.u8(..10) {
        0 if count < 2 => shown(ledger.spend(Period::Day(today + 2)).await),
        0 if count < 4 => shown(ledger.spend(Period::Lifetime).await),
        0 => shown(ledger.hours(&[(); 6].map(|()| any_account(rng))).await),
        1..=3 => {
            let one = |_| Booking {
                account: any_account(rng),
                hour: Hour { of_day: rng.u8(..3), offset_minutes: [-210, 60][rng.usize(..2)] },
                bid: format!("{today}-{}", rng.u8(..40)),
                expires_ms: now_ms + rng.u64(..HOUR_MS) - HOUR_MS / 4,
                bid_nanos: rng.u64(..100 * unit),
                charge: match rng.usize(..20) {
                    kind @ ..5 => Charge::Unpriced(Unpriced::ALL[kind]),
                    5..12 => Charge::Won,
                    // Redis works a rise out in doubles.
                    12..16 => Charge::AtLeast(rng.u64(..100 * unit.min(1 << 40))),
                    _ => Charge::Priced(rng.u64(..100 * unit)),
                },
            };
            shown(ledger.book(now_ms, &Vec::from_iter((0..count).map(one))).await)
        }
        _ => {
            let (id, beat) = (u64::MAX - rng.u64(..4), step + rng.u64(..8));
            let holder =
                Holder { id, beat, now_ms, holds_until_ms: now_ms + rng.u64(..20_000) - 999 };
            let one = |_| Draw {
                account: any_account(rng),
                is_lifetime: rng.u8(..3) == 0,
                budget: rng.u64(..2000 * unit),
                pace: rng.bool().then(|| Pace {
                    lead_ms: rng.u64(..5000),
                    ends_ms: now_ms + rng.u64(..100_000) - 20_000,
                }),
                keep: rng.u64(..2) * rng.u64(..300 * unit),
                more: rng.u64(..3) * rng.u64(..300 * unit),
                one_bid: rng.u64(..50 * unit),
                is_needed: rng.bool(),
            };
            shown(ledger.draw(holder, &Vec::from_iter((0..count).map(one))).await)
        }
    }
}

async fn check_agreement(backend: &dyn Backend) {
    let reference = open_in_memory(&layout());
    for step in 0..3000 {
        let wanted = answer(reference.ledger(), step).await;
        assert_eq!(answer(backend.ledger(), step).await, wanted, "step {step}");
    }
}

/// A node that spends only what it holds.
#[derive(Clone, Default)]
struct Bidder {
    id: u64,
    holds_until_ms: u64,
    held: u64,
    last_call: Option<(Holder, Draw)>,
}

/// Returns the spend on a budget of 10,000, having checked after each step that it is kept.
async fn spend_within_holds(ledger: &dyn Ledger, seed: u64) -> u64 {
    const BUDGET: u64 = 10_000;
    const STEPS: u64 = 600;
    let (rng, campaign) = (&mut Rng::with_seed(seed), seed.to_string());
    let account = Account { day: DAY + seed as u32, ..account(&campaign) };
    let start_ms = START_MS + seed * HOUR_MS;
    let pace = seed.is_multiple_of(2).then_some(Pace { lead_ms: 500, ends_ms: start_ms + 40_000 });
    let (mut bidders, mut spent) = (vec![Bidder::default(); 4], 0);
    for step in 1..=STEPS {
        let now_ms = start_ms + step * 100;
        for lapsed in bidders.iter_mut().filter(|bidder| bidder.holds_until_ms < now_ms) {
            *lapsed = Bidder { id: rng.u64(..), ..Bidder::default() };
        }
        let bidder = &mut bidders[rng.usize(..4)];
        match (rng.u8(..10), &bidder.last_call) {
            (0, Some((holder, draw))) => {
                let late = ledger.draw(*holder, std::slice::from_ref(draw)).await;
                assert_eq!(late, Ok(vec![grant(0, 0)]));
            }
            (1..=5, _) => {
                let nanos = rng.u64(..200).min(bidder.held);
                let unpriced = [Unpriced::Empty, Unpriced::Macro].get(rng.usize(..10)).copied();
                let charge = unpriced.map_or(Charge::Priced(nanos), Charge::Unpriced);
                let bid = format!("{seed}-{step}");
                let won = Booking { account: account.clone(), charge, ..booking("", &bid, nanos) };
                assert_eq!(ledger.book(now_ms, &[won.clone(), won]).await, Ok(vec![true, false]));
                bidder.held -= nanos;
            }
            _ => {
                bidder.holds_until_ms = now_ms + 2000;
                let holds_until_ms = bidder.holds_until_ms;
                let holder = Holder { id: bidder.id, beat: step, now_ms, holds_until_ms };
                let (account, is_needed) = (account.clone(), bidder.held < 10);
                let asked = draw("", bidder.held, rng.u64(..3000));
                let asked = Draw { account, budget: BUDGET, pace, is_needed, ..asked };
                let got = ledger.draw(holder, std::slice::from_ref(&asked)).await.unwrap()[0];
                bidder.held = bidder.held + got.more - got.excess;
                bidder.last_call = Some((holder, asked));
            }
        }
        let spend = ledger.spend(Period::Day(account.day)).await.unwrap();
        spent = spend.iter().map(|spend| spend.nanos + spend.doubtful_nanos).sum();
        let held: u64 = bidders.iter().map(|bidder| bidder.held).sum();
        assert!(spent + held <= BUDGET, "seed {seed}, step {step}: {spent} spent, {held} held");
    }
    spent
}

async fn check_budgets(backend: &dyn Backend, seeds: u64) {
    for seed in 0..seeds {
        let spent = spend_within_holds(backend.ledger(), seed).await;
        assert!(spent > 9900, "seed {seed} spent only {spent}");
    }
}

#[tokio::test]
async fn redis_agrees_with_memory() {
    let server = Server::start("").await;
    check_agreement(&*server.open().await).await;
}

#[tokio::test]
async fn kvrocks_agrees_with_memory() {
    let server = Server::start_kvrocks("").await;
    check_agreement(&*server.open().await).await;
}

#[tokio::test]
async fn files_agree_with_memory() {
    let folder = tempfile::tempdir().unwrap();
    check_agreement(&*open_embedded(folder.path(), &layout()).unwrap()).await;
}

#[tokio::test]
async fn budgets_are_spent_and_never_passed_in_memory() {
    check_budgets(&*open_in_memory(&layout()), 40).await;
}

#[tokio::test]
async fn budgets_are_spent_and_never_passed_on_redis() {
    let server = Server::start("").await;
    check_budgets(&*server.open().await, 4).await;
}
