//! The ledger on Redis, with each spender's accounts in one master shard.

use std::collections::BTreeSet;
use std::ops::Range;

use async_trait::async_trait;
use futures_util::future::join_all;
use roost_backend::shared::accounts::{
    ACCOUNTS_PER_PAGE, MAX_SUM, SHORT_MS, Sweep, account_named, dedup_expiry, grant_of, name_of,
};
use roost_backend::shared::checks::{check_account, check_booking, damaged, decoded};
use roost_backend::{Ledger, Result};
use roost_model::ledger::{
    Account, Booking, Charge, Day, Draw, Grant, Holder, Hour, Hours, Period, Spend, Unpriced,
};

use crate::Redis;
use crate::keyspace::grouped;
use crate::script::{BOOKINGS, Call, DRAWS, SPEND};

/// An account's counters, before those of [`Unpriced::ALL`].
const SUMS: [&str; 3] = ["nanos", "impressions", "doubtful"];
const COUNTERS: usize = SUMS.len() + Unpriced::ALL.len();
const DAYS_PER_CALL: usize = 500;

impl Redis {
    async fn spend_in(&self, shard: u16, period: Period) -> Result<Vec<Spend>> {
        let mut all = Vec::<Spend>::new();
        loop {
            let from = all.last().map_or("-".into(), |last| format!("({}", name_of(&last.account)));
            let call = self.master.call(&SPEND, "spend", shard).indexed(&spend_key(period));
            let call = with_counters(call.arg((from, ACCOUNTS_PER_PAGE)));
            let (names, counters): (Vec<String>, Vec<Option<u64>>) = self.master.run(call).await?;
            for (name, counters) in names.iter().zip(counters.as_chunks::<COUNTERS>().0) {
                let account =
                    account_named(period, name).ok_or_else(|| damaged("account's name"))?;
                let [nanos, impressions, doubtful_nanos, unpriced @ ..] =
                    counters.map(Option::unwrap_or_default);
                all.push(Spend { account, nanos, impressions, doubtful_nanos, unpriced });
            }
            if names.len() < ACCOUNTS_PER_PAGE {
                return Ok(all);
            }
        }
    }
}

#[async_trait]
impl Ledger for Redis {
    async fn now_ms(&self) -> Result<u64> {
        Ok(self.master.run::<u64>(self.master.call(&BOOKINGS, "now", 0)).await? / 1000)
    }

    async fn book(&self, now_ms: u64, bookings: &[Booking]) -> Result<Vec<bool>> {
        bookings.iter().try_for_each(check_booking)?;
        let layout = &self.cluster.layout;
        let shards = grouped(0..bookings.len(), |&at| bookings[at].account.shard(layout));
        let calls = shards.iter().map(|(&shard, group)| {
            let sweep = Sweep::new(now_ms, group.len());
            let call = self.master.call(&BOOKINGS, "book", shard).key("booked").replicated();
            let call = with_wins(call.arg((sweep.expired_before_ms, sweep.limit)), sweep);
            let call =
                with_periods(call, group.iter().flat_map(|&at| bookings[at].account.periods()));
            let call = call.arg(group.len());
            group.iter().fold(call, |call, &at| with_booking(call, now_ms, &bookings[at]))
        });
        let replies: Vec<Vec<bool>> = self.master.run_all(calls.collect()).await?;
        let mut fresh = vec![false; bookings.len()];
        for (&at, is_fresh) in shards.values().flatten().zip(replies.into_iter().flatten()) {
            fresh[at] = is_fresh;
        }
        Ok(fresh)
    }

    async fn draw(&self, holder: Holder, draws: &[Draw]) -> Result<Vec<Grant>> {
        draws.iter().try_for_each(|draw| check_account(&draw.account))?;
        let layout = &self.cluster.layout;
        let shards = grouped(0..draws.len(), |&at| draws[at].account.shard(layout));
        let group_of = |shard| shards.get(&shard).map_or(&[][..], Vec::as_slice);
        let lease = [holder.beat.to_be_bytes(), holder.holds_until_ms.to_be_bytes()].concat();
        let calls = self.shards().map(|shard| {
            let group = group_of(shard);
            let call = self.master.call(&DRAWS, "draw", shard).key("holders").key("holds");
            let call = call.arg(&holder.id.to_be_bytes()[..]).arg(&lease);
            let call = call.arg((holder.now_ms, SHORT_MS)).replicated();
            let call = with_wins(call, Sweep::new(holder.now_ms, 0));
            let call = with_periods(call, group.iter().flat_map(|&at| draws[at].account.periods()));
            group.iter().fold(call.arg(group.len()), |call, &at| with_draw(call, &draws[at]))
        });
        let replies: Vec<Vec<(f64, f64, bool)>> = self.master.run_all(calls.collect()).await?;
        let mut grants = vec![Grant::default(); draws.len()];
        for (shard, reply) in self.shards().zip(replies) {
            for (&at, (more, excess, is_recalled)) in group_of(shard).iter().zip(reply) {
                grants[at] = grant_of(&draws[at], more, excess, is_recalled);
            }
        }
        Ok(grants)
    }

    async fn spend(&self, period: Period) -> Result<Vec<Spend>> {
        let mut all = Vec::new();
        for of_shard in join_all(self.shards().map(|shard| self.spend_in(shard, period))).await {
            all.extend(of_shard?);
        }
        all.sort_unstable_by(|one, other| one.account.cmp(&other.account));
        Ok(all)
    }

    async fn hours(&self, accounts: &[Account]) -> Result<Vec<Hours>> {
        let mut all = vec![Hours::default(); accounts.len()];
        let shards = grouped(0..accounts.len(), |&at| accounts[at].shard(&self.cluster.layout));
        for (shard, group) in shards {
            for page in group.chunks(ACCOUNTS_PER_PAGE) {
                let asked = page.iter().map(|&at| &accounts[at]);
                let days = asked.clone().map(|it| Period::Day(it.day));
                let call = with_periods(self.master.call(&SPEND, "hours", shard), days);
                let call =
                    asked.fold(call.arg(page.len()), |call, it| call.arg((it.day, name_of(it))));
                let stored: Vec<Option<Vec<u8>>> = self.master.run(call).await?;
                for (&at, stored) in page.iter().zip(stored) {
                    all[at] = decoded(stored)?.unwrap_or_default();
                }
            }
        }
        Ok(all)
    }

    async fn days_with_spend(&self, days: Range<Day>) -> Result<Vec<Day>> {
        let mut found = BTreeSet::new();
        for page in Vec::from_iter(days.map(Period::Day)).chunks(DAYS_PER_CALL) {
            let calls = self.shards().map(|shard| {
                with_periods(self.master.call(&SPEND, "with_spend", shard), page.iter().copied())
            });
            let replies: Vec<Vec<Day>> = self.master.run_all(calls.collect()).await?;
            found.extend(replies.into_iter().flatten());
        }
        Ok(found.into_iter().collect())
    }

    async fn open_lifetimes(&self, sums: &[Spend]) -> Result<()> {
        let shards = grouped(sums, |it| it.account.shard(&self.cluster.layout));
        let calls = shards.into_iter().map(|(shard, group)| {
            let call =
                self.master.call(&SPEND, "open", shard).indexed(&spend_key(Period::Lifetime));
            group.iter().fold(with_counters(call.replicated()).arg(group.len()), |call, sum| {
                let sums = (sum.nanos, sum.impressions, sum.doubtful_nanos);
                call.arg(name_of(&sum.account)).arg(sums).arg(&sum.unpriced[..])
            })
        });
        self.master.run_all::<u8>(calls.collect()).await.map(drop)
    }
}

fn name_of_period(period: Period) -> String {
    match period {
        Period::Day(day) => day.to_string(),
        Period::Lifetime => "lifetime".into(),
    }
}

fn spend_key(period: Period) -> String {
    format!("spend:{}", name_of_period(period))
}

/// Adds what a script's `take_periods` takes.
fn with_periods(call: Call, periods: impl Iterator<Item = Period>) -> Call {
    let periods: BTreeSet<Period> = periods.collect();
    let add = |call: Call, &period| call.indexed(&spend_key(period)).arg(name_of_period(period));
    periods.iter().fold(call.arg(periods.len()), add)
}

fn with_counters(call: Call) -> Call {
    call.arg(COUNTERS).arg(&SUMS[..]).arg(&Unpriced::ALL.map(Unpriced::as_str)[..])
}

/// Adds what a script's `take_wins` takes.
fn with_wins(call: Call, sweep: Sweep) -> Call {
    let call = call.indexed("wins").key("unbilled").indexed(&spend_key(Period::Lifetime));
    call.arg((sweep.now_ms, sweep.limit))
}

fn with_booking(call: Call, now_ms: u64, booking: &Booking) -> Call {
    let kind = match booking.charge {
        Charge::Won => "won",
        Charge::Priced(_) => "priced",
        Charge::AtLeast(_) => "at_least",
        Charge::Unpriced(kind) => kind.as_str(),
    };
    let [nanos, bid_nanos] = [booking.nanos(), booking.bid_nanos].map(|it| it.min(MAX_SUM));
    let Hour { of_day, offset_minutes } = booking.hour;
    let hour = [&[of_day][..], &offset_minutes.to_be_bytes()].concat();
    let call = call.arg((booking.account.day, hour, name_of(&booking.account), &booking.bid));
    call.arg((dedup_expiry(booking, now_ms), nanos, bid_nanos, kind))
}

fn with_draw(call: Call, draw: &Draw) -> Call {
    let call = call.arg((draw.account.day, name_of(&draw.account), draw.is_lifetime, draw.budget));
    let call = call.arg((draw.keep, draw.more, draw.one_bid, draw.is_needed));
    match draw.pace {
        Some(pace) => call.arg((pace.lead_ms, pace.ends_ms)),
        None => call.arg(("", "")),
    }
}
