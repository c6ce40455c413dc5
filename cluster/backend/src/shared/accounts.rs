//! What the two ledgers share: names, limits and rounding.

use roost_model::ledger::{Account, Booking, Draw, Grant, Period};

/// Redis adds signed numbers.
pub const MAX_SUM: u64 = i64::MAX as u64;
/// How long an account counts as short after a holder went without.
pub const SHORT_MS: u64 = 5000;
/// The accounts that one step of `spend` reads.
pub const ACCOUNTS_PER_PAGE: usize = 250;

const DEDUP_GRACE_MS: u64 = 3_600_000;
const SPARE_SWEEP: usize = 256;

/// Names an account without its day.
pub fn name_of(account: &Account) -> String {
    format!("{}:{}", account.currency, account.spender.stored_name())
}

pub fn account_named(period: Period, name: &str) -> Option<Account> {
    let (currency, spender) = name.split_once(':')?;
    Some(Account {
        day: period.day(),
        spender: spender.to_owned().into(),
        currency: currency.into(),
    })
}

/// A marker never expires in the past, so that a call that an outage held up is safe to repeat.
pub fn dedup_expiry(booking: &Booking, now_ms: u64) -> u64 {
    booking.expires_ms.max(now_ms)
}

/// Which of a shard's markers and wins a call drops.
#[derive(Clone, Copy)]
pub struct Sweep {
    /// Wins that expire before this are dropped.
    pub now_ms: u64,
    /// Markers that expire before this are dropped.
    pub expired_before_ms: u64,
    pub limit: usize,
}

impl Sweep {
    /// It may drop more markers than its bookings leave, so a backlog shrinks.
    pub fn new(now_ms: u64, bookings: usize) -> Self {
        let expired_before_ms = now_ms.saturating_sub(DEDUP_GRACE_MS);
        Self { now_ms, expired_before_ms, limit: SPARE_SWEEP + bookings }
    }
}

/// An amount that stands for one of the draw's own comes back as it was given, even past 2^53.
pub fn grant_of(draw: &Draw, more: f64, excess: f64, is_recalled: bool) -> Grant {
    let exact =
        |amount: f64, given: u64| if amount == given as f64 { given } else { amount as u64 };
    Grant { more: exact(more, draw.more), excess: exact(excess, draw.keep), is_recalled }
}
