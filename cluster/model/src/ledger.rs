//! What campaigns and advertisers have spent, and the parts of their budgets that nodes hold.
//!
//! Amounts are nanos, billionths of a currency's unit, up to 10^18.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{Layout, Stored};

/// A date, as days since 1970-01-01.
pub type Day = u32;

pub const DAY_MS: u64 = 86_400_000;
pub const HOUR_MS: u64 = 3_600_000;

/// The date in UTC.
pub fn day_of(time_ms: u64) -> Day {
    (time_ms / DAY_MS) as Day
}

/// An hour on a local clock. The offset tells apart the two that share a number when summer time ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hour {
    pub of_day: u8,
    /// How far the clock is ahead of UTC.
    pub offset_minutes: i16,
}

impl Hour {
    /// The date and the hour that a clock with this offset shows.
    pub fn at(time_ms: u64, offset_minutes: i16) -> (Day, Self) {
        let local_ms = time_ms.saturating_add_signed(i64::from(offset_minutes) * 60_000);
        (day_of(local_ms), Self { of_day: (local_ms % DAY_MS / HOUR_MS) as u8, offset_minutes })
    }

    /// When it starts on that date, in epoch milliseconds.
    pub fn start_ms(self, day: Day) -> i64 {
        let local_ms = u64::from(day) * DAY_MS + u64::from(self.of_day) * HOUR_MS;
        local_ms as i64 - i64::from(self.offset_minutes) * 60_000
    }
}

/// What a sum of spend, or a budget, covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Period {
    Day(Day),
    Lifetime,
}

impl Period {
    /// The day of the [`Account`] in its [`Spend`].
    pub fn day(self) -> Day {
        if let Self::Day(day) = self { day } else { 0 }
    }
}

/// Whose money it is. An id has up to 100 bytes, and no control characters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Spender {
    Campaign(String),
    Advertiser(String),
}

/// Starts an advertiser's stored name. No id holds it.
const ADVERTISER_MARK: char = '\t';

impl Spender {
    pub fn id(&self) -> &str {
        let (Self::Campaign(id) | Self::Advertiser(id)) = self;
        id
    }

    /// This is part of the stored format.
    pub fn stored_name(&self) -> Cow<'_, str> {
        match self {
            Self::Campaign(id) => id.into(),
            Self::Advertiser(id) => format!("{ADVERTISER_MARK}{id}").into(),
        }
    }
}

impl From<String> for Spender {
    fn from(stored_name: String) -> Self {
        match stored_name.strip_prefix(ADVERTISER_MARK) {
            Some(id) => Self::Advertiser(id.into()),
            None => Self::Campaign(stored_name),
        }
    }
}

impl From<Spender> for String {
    fn from(spender: Spender) -> Self {
        spender.stored_name().into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    /// The date in the spender's time zone.
    pub day: Day,
    pub spender: Spender,
    /// A currency is three ASCII letters.
    pub currency: String,
}

impl Account {
    /// All accounts of a spender share their shard, whose choice is part of the stored format.
    pub fn shard(&self, layout: &Layout) -> u16 {
        let hash = xxhash_rust::xxh3::xxh3_64(self.spender.stored_name().as_bytes());
        (hash % u64::from(layout.queue_shards)) as u16
    }

    /// A booking counts in both.
    pub fn periods(&self) -> [Period; 2] {
        [Period::Day(self.day), Period::Lifetime]
    }
}

/// Why a notice gave no price.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Unpriced {
    Empty,
    Audit,
    Macro,
    AboveBid,
    Unreadable,
}

impl Unpriced {
    pub const ALL: [Self; 5] =
        [Self::Empty, Self::Audit, Self::Macro, Self::AboveBid, Self::Unreadable];

    /// These names are part of the stored format.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Audit => "audit",
            Self::Macro => "macro",
            Self::AboveBid => "above_bid",
            Self::Unreadable => "unreadable",
        }
    }

    /// Its place in [`ALL`](Self::ALL).
    pub fn index(self) -> usize {
        self as usize
    }
}

/// What a notice says that its bid costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Charge {
    /// The bid has won, and is not billed yet.
    Won,
    /// It is billed for so many nanos.
    Priced(u64),
    /// As `Priced`, by a URL that the user's device has too. The device could lower the price, so
    /// a higher one replaces it.
    AtLeast(u64),
    Unpriced(Unpriced),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Booking {
    pub account: Account,
    /// The hour of the bid, on the account's day.
    pub hour: Hour,
    /// The bid's unique id, of up to 1,024 bytes.
    pub bid: String,
    /// No notice of the bid can come after this.
    pub expires_ms: u64,
    /// What the bid costs at its full price.
    pub bid_nanos: u64,
    pub charge: Charge,
}

impl Booking {
    /// What it counts for against the budget. The exchange may still bill an unpriced notice.
    pub fn nanos(&self) -> u64 {
        match self.charge {
            Charge::Priced(nanos) | Charge::AtLeast(nanos) => nanos,
            Charge::Unpriced(Unpriced::Audit) => 0,
            Charge::Won | Charge::Unpriced(_) => self.bid_nanos,
        }
    }
}

/// How the embedded backend keeps a bid that has won and is not billed, or whose price may still rise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Win {
    pub account: Account,
    pub nanos: u64,
    pub expires_ms: u64,
    /// Once the bid is billed, `nanos` is its price so far, and it holds nothing.
    pub is_billed: bool,
}

impl Stored<'_> for Win {
    const WHAT: &'static str = "won bid";
}

/// How the embedded backend keeps the sum of an account's [`Win`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unbilled {
    pub wins: u64,
    pub nanos: u64,
}

impl Stored<'_> for Unbilled {
    const WHAT: &'static str = "sum of won bids";
}

/// Each sum is exact, and stops at `i64::MAX`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spend {
    /// For a lifetime, its day is 0.
    pub account: Account,
    pub nanos: u64,
    pub impressions: u64,
    /// The sum of the unpriced bookings that no price has followed.
    pub doubtful_nanos: u64,
    /// How many there were, in the order of [`Unpriced::ALL`].
    pub unpriced: [u64; 5],
}

impl Spend {
    pub fn nothing(account: Account) -> Self {
        Self { account, nanos: 0, impressions: 0, doubtful_nanos: 0, unpriced: [0; 5] }
    }
}

impl Stored<'_> for Spend {
    const WHAT: &'static str = "account's spend";
}

/// An account's priced bookings by hour, in the order of each hour's first.
/// A Redis script reads and writes these bytes too, so sums are rounded past 2^53.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hours(pub Vec<HourSpend>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HourSpend {
    pub hour: Hour,
    pub nanos: u64,
    pub impressions: u64,
}

impl Stored<'_> for Hours {
    const WHAT: &'static str = "spend by hour";
}

/// Who draws, and when by the ledger's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    pub id: u64,
    /// Grows with each call, and stays under 2^53.
    pub beat: u64,
    pub now_ms: u64,
    /// Its holds lapse after this, unless a later call extends it.
    pub holds_until_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Draw {
    /// Its day is the holder's present one, also for a lifetime budget.
    pub account: Account,
    /// The budget covers all days, and not only the account's.
    pub is_lifetime: bool,
    pub budget: u64,
    pub pace: Option<Pace>,
    /// What the holder still holds. The rest of its earlier hold is given back.
    pub keep: u64,
    /// What it asks for on top.
    pub more: u64,
    /// The least that is of use to it.
    pub one_bid: u64,
    /// It goes without bids unless it gets more.
    pub is_needed: bool,
}

impl Draw {
    pub fn period(&self) -> Period {
        if self.is_lifetime { Period::Lifetime } else { Period::Day(self.account.day) }
    }
}

/// Frees what earlier days have left of a budget evenly, from the day's first draw until `ends_ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pace {
    /// How far spending may run ahead.
    pub lead_ms: u64,
    pub ends_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Grant {
    pub more: u64,
    /// How much of `keep` the holder should give back with its next draw.
    pub excess: u64,
    /// The budget has room for that excess. It is asked back only because a holder goes without.
    pub is_recalled: bool,
}

/// How a backend keeps the holds on one budget. For a lifetime, `day` is that of the latest draw.
/// A Redis script reads and writes these bytes too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holds {
    pub day: Day,
    /// The time of the day's first draw.
    pub opened_ms: u64,
    /// Before this, some holder counts as going without.
    pub short_until_ms: u64,
    /// Each holder's id and nanos.
    pub held: Vec<(u64, u64)>,
}

impl Stored<'_> for Holds {
    const WHAT: &'static str = "budget's holds";
}

/// How the embedded backend keeps the live holders.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holders(pub Vec<LiveHolder>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveHolder {
    pub id: u64,
    pub beat: u64,
    pub holds_until_ms: u64,
}

impl Stored<'_> for Holders {
    const WHAT: &'static str = "list of holders";
}
