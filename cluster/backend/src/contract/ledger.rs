//! The ledger.

use std::ops::Range;

use async_trait::async_trait;
use roost_model::ledger::{Account, Booking, Day, Draw, Grant, Holder, Hours, Period, Spend};

use crate::Result;

/// What campaigns and advertisers have spent, and who holds the rest of their budgets. Callers bring
/// the time, which they take from [`now_ms`](Self::now_ms), so that no two hosts' clocks are compared.
///
/// An account lives in the shard of its spender. A call that fails may have taken effect in some
/// shards. One with a malformed account or bid is refused whole.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// The wall clock of the host that keeps the first shard.
    async fn now_ms(&self) -> Result<u64>;

    /// Adds each fresh booking to its account's hour, day and lifetime, and says in the order asked
    /// which were fresh. A bid belongs to one spender, and may come twice in a call.
    ///
    /// - A priced booking is fresh unless its bid was booked with a price. It replaces the bid's
    ///   doubtful nanos, if it has any.
    /// - One of *at least* some nanos is a priced one. Its repeats are not fresh, but raise the
    ///   bid's price if theirs is higher.
    /// - An unpriced one is fresh unless its bid was billed, with a price or without. An audit
    ///   bills nothing, and is fresh only once.
    /// - A win is fresh unless its bid was billed. It holds the bid's nanos once, until the bid is
    ///   billed or its `expires_ms` has passed.
    ///   One that expires unbilled goes into its lifetime's doubtful sum.
    ///
    /// A bill is remembered for an hour past its `expires_ms`, or past `now_ms` if that is later.
    /// Each call forgets a bounded number of older bills and expired wins, in the shards that it
    /// books in.
    async fn book(&self, now_ms: u64, bookings: &[Booking]) -> Result<Vec<bool>>;

    /// Extends all holds of `holder`, in every shard, and then answers each draw in order.
    /// A call whose beat is not above the holder's last changes nothing, and grants zeros.
    /// A holder whose time is below `now_ms` is forgotten, and its holds do not count.
    /// So are a bounded number of expired wins.
    ///
    /// A spender has holds in a currency for its lifetime, and for the two newest days that were
    /// drawn on. A draw for an older day changes nothing, and all that it keeps is excess. For any other:
    ///
    /// - *Spent* is the period's spend, doubtful or not, and what its wins hold. *Used* adds `keep`
    ///   and the others' holds.
    /// - The *line* is the budget. With a pace, it is what earlier days have spent of it, and the
    ///   part of the rest that is free by now.
    /// - If the line less the used covers one bid, it gets half of that or one bid, whichever is
    ///   more, up to what it asked for.
    /// - Else, if it asks and keeps nothing, the spent is under the line, and the budget less the
    ///   used covers one bid, it gets one bid.
    /// - What it keeps past the budget is excess.
    /// - For 5 s after a needed draw has asked and got nothing, a draw that is not needed gets
    ///   nothing, and all that it keeps is excess. That is *recalled* if the used is within the budget.
    ///
    /// Its hold is then `keep` and what it got. Grants are worked out in doubles, so they are
    /// rounded past 2^53.
    async fn draw(&self, holder: Holder, draws: &[Draw]) -> Result<Vec<Grant>>;

    /// The accounts that have any bill or audit in the period, in order. They are read a page at a time.
    async fn spend(&self, period: Period) -> Result<Vec<Spend>>;

    /// Each account's hours, in the order asked. Spend that format 1 booked has none.
    async fn hours(&self, accounts: &[Account]) -> Result<Vec<Hours>>;

    /// Those of the `days` that have any bill or audit, in order.
    async fn days_with_spend(&self, days: Range<Day>) -> Result<Vec<Day>>;

    /// Stores each of these as its account's lifetime spend, unless the account has one.
    async fn open_lifetimes(&self, sums: &[Spend]) -> Result<()>;
}
