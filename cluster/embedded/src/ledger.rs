//! The embedded ledger.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use roost_backend::shared::accounts::{ACCOUNTS_PER_PAGE, Sweep, name_of};
use roost_backend::shared::checks::{check_account, check_booking, damaged, decoded};
use roost_backend::shared::range::KeyRange;
use roost_backend::{Ledger, Result};
use roost_model::ledger::{Account, Booking, Day, Draw, Grant, Holder, Hours, Period, Spend};
use roost_model::{Clock, SystemClock};

use crate::disk::Priority::{Bulk, Urgent};
use crate::kv::View;
use crate::{Embedded, bookings, draws, keys, wins};

#[async_trait]
impl Ledger for Embedded {
    async fn now_ms(&self) -> Result<u64> {
        Ok(SystemClock.wall_ms())
    }

    async fn book(&self, now_ms: u64, asked: &[Booking]) -> Result<Vec<bool>> {
        asked.iter().try_for_each(check_booking)?;
        let with_shard = |one: &Booking| (one.account.shard(&self.cluster.layout), one.clone());
        let asked: Vec<_> = asked.iter().map(with_shard).collect();
        let mut counts = BTreeMap::<u16, usize>::new();
        asked.iter().for_each(|&(shard, _)| *counts.entry(shard).or_default() += 1);
        let find = move |view: &dyn View| -> Result<Vec<_>> {
            let of = |(shard, count)| {
                let sweep = Sweep::new(now_ms, count);
                Ok((bookings::expired(view, shard, sweep)?, wins::expired(view, shard, sweep)?))
            };
            counts.into_iter().map(of).collect()
        };
        let expired = self.view(Urgent, find).await?;
        self.edit(Urgent, move |edit| {
            for (markers, wins) in expired {
                markers.drop_from(edit)?;
                wins.drop_from(edit)?;
            }
            asked.iter().map(|(shard, one)| bookings::book(edit, *shard, now_ms, one)).collect()
        })
        .await
    }

    async fn draw(&self, holder: Holder, asked: &[Draw]) -> Result<Vec<Grant>> {
        asked.iter().try_for_each(|draw| check_account(&draw.account))?;
        let (asked, shards) = (asked.to_vec(), 0..self.cluster.layout.queue_shards);
        let find = move |view: &dyn View| -> Result<Vec<_>> {
            shards.map(|shard| wins::expired(view, shard, Sweep::new(holder.now_ms, 0))).collect()
        };
        let expired = self.view(Urgent, find).await?;
        self.edit(Urgent, move |edit| {
            let Some(live) = draws::enter(edit, holder)? else {
                return Ok(vec![Grant::default(); asked.len()]);
            };
            expired.into_iter().try_for_each(|wins| wins.drop_from(edit))?;
            asked.iter().map(|one| draws::draw(edit, holder, &live, one)).collect()
        })
        .await
    }

    async fn spend(&self, period: Period) -> Result<Vec<Spend>> {
        let mut all = Vec::<Spend>::new();
        loop {
            let after = all.last().map(|spend| name_of(&spend.account));
            let page = self.view(Bulk, move |view| spend_page(view, period, after)).await?;
            let is_last = page.len() < ACCOUNTS_PER_PAGE;
            all.extend(page);
            if is_last {
                all.sort_unstable_by(|one, other| one.account.cmp(&other.account));
                return Ok(all);
            }
        }
    }

    async fn hours(&self, accounts: &[Account]) -> Result<Vec<Hours>> {
        let mut all = Vec::new();
        for page in accounts.chunks(ACCOUNTS_PER_PAGE) {
            let keys = Vec::from_iter(page.iter().map(keys::hours));
            let read = move |view: &dyn View| -> Result<Vec<Hours>> {
                keys.iter().map(|key| Ok(decoded(view.get(key)?)?.unwrap_or_default())).collect()
            };
            all.extend(self.view(Bulk, read).await?);
        }
        Ok(all)
    }

    async fn days_with_spend(&self, days: Range<Day>) -> Result<Vec<Day>> {
        self.view(Bulk, move |view| {
            let first = |day| {
                let listed = KeyRange::new(&keys::accounts(Period::Day(day)), None);
                Some(view.range(listed).next()?.map(|_| day))
            };
            days.filter_map(first).collect()
        })
        .await
    }

    async fn open_lifetimes(&self, sums: &[Spend]) -> Result<()> {
        let sums = sums.to_vec();
        self.edit(Bulk, move |edit| {
            sums.iter().try_for_each(|it| bookings::open_lifetime(edit, it))
        })
        .await
    }
}

/// Reads a page of a period's spend, in the order of the accounts' names.
fn spend_page(view: &dyn View, period: Period, after: Option<String>) -> Result<Vec<Spend>> {
    let prefix = keys::accounts(period);
    let after = after.map(|name| [&prefix, name.as_bytes()].concat());
    let listed = view.range(KeyRange::new(&prefix, after.as_deref())).take(ACCOUNTS_PER_PAGE);
    let read = |(key, _): (Vec<u8>, _)| {
        let stored = view.get(&keys::spend(period, &key[prefix.len()..]))?;
        decoded(stored)?.ok_or_else(|| damaged("list of accounts"))
    };
    listed.map(|pair| read(pair?)).collect()
}
