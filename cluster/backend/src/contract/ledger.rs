//! The ledger.

use async_trait::async_trait;
use roost_model::ledger::{Booking, Day, Draw, Grant, Holder, Spend};

use crate::Result;

/// What campaigns have spent, and who holds the rest of their budgets. Callers bring the time, which
/// they take from [`now_ms`](Self::now_ms), so that no two hosts' clocks are compared.
///
/// An account lives in the shard of its campaign. A call that fails may have taken effect in some
/// shards. One with a malformed account or bid is refused whole.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// The wall clock of the host that keeps the first shard.
    async fn now_ms(&self) -> Result<u64>;

    /// Adds each fresh booking to its account, and says in the order asked which were fresh.
    /// A bid belongs to one campaign, and may come twice in a call.
    ///
    /// - A priced booking is fresh unless its bid was booked with a price. It replaces the bid's
    ///   doubtful nanos, if it has any.
    /// - One of *at least* some nanos is a priced one. Its repeats are not fresh, but raise the
    ///   bid's price if theirs is higher.
    /// - An unpriced one is fresh unless its bid was billed, with a price or without. An audit
    ///   bills nothing, and is fresh only once.
    /// - A win is fresh unless its bid was billed. It holds the bid's nanos once, until the bid is
    ///   billed or its `expires_ms` has passed.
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
    /// A campaign has holds in a currency only for the newest day that was drawn on. A draw for an
    /// older day changes nothing, and all that it keeps is excess. For any other:
    ///
    /// - *Spent* is the day's spend, doubtful or not, and what its wins hold. *Used* adds `keep`
    ///   and the others' holds.
    /// - The *line* is the budget. With a pace, it is the part of the budget that is free by now.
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

    /// The day's accounts that have any bill or audit, in order. They are read a page at a time.
    async fn spend(&self, day: Day) -> Result<Vec<Spend>>;
}
