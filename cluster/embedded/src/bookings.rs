//! The embedded ledger's sums, and the markers by which it takes each booking once.

use std::ops::Range;

use roost_backend::Result;
use roost_backend::shared::accounts::{MAX_SUM, Sweep, dedup_expiry, name_of};
use roost_backend::shared::checks::{damaged, decoded};
use roost_backend::shared::range::KeyRange;
use roost_model::Stored;
use roost_model::ledger::{Account, Booking, Charge, HourSpend, Hours, Period, Spend, Unpriced};

use crate::kv::{Lookup, Transaction, View};
use crate::{keys, wins};

const MAX_HOUR_SUM: u64 = 1 << 62;

pub fn spend_of(edit: &Transaction, period: Period, account: &Account) -> Result<Option<Spend>> {
    decoded(edit.get(&keys::spend(period, name_of(account).as_bytes()))?)
}

/// Returns whether the booking was fresh. `redis/lua/bookings.lua` says what the markers mean.
pub fn book(edit: &mut Transaction, shard: u16, now_ms: u64, one: &Booking) -> Result<bool> {
    let marker = |letter: u8| [&[letter], one.bid.as_bytes()].concat();
    let has_marker =
        |letter| edit.get(&keys::booked(shard, &marker(letter))).map(|it| it.is_some());
    let (refused_by, leaves): (&[u8], &[u8]) = match one.charge {
        Charge::Won => (b"pu", b""),
        Charge::Priced(_) | Charge::AtLeast(_) => (b"p", b"p"),
        Charge::Unpriced(Unpriced::Audit) => (b"pua", b"a"),
        Charge::Unpriced(_) => (b"pu", b"ud"),
    };
    let may_rise = matches!(one.charge, Charge::AtLeast(_));
    for letter in refused_by {
        if has_marker(*letter)? {
            if may_rise && let Some(rise) = wins::raise_price(edit, shard, one)? {
                change_spend(edit, &one.account, |spend| {
                    spend.nanos = spend.nanos.saturating_add(rise).min(MAX_SUM);
                })?;
                add_to_hour(edit, one, rise, 0)?;
            }
            return Ok(false);
        }
    }
    let was_doubtful = has_marker(b'd')?;
    let expiry = dedup_expiry(one, now_ms);
    for letter in leaves {
        edit.put(keys::booked(shard, &marker(*letter)), []);
        edit.put(keys::booked_until(shard, expiry, &marker(*letter)), []);
    }
    // This happens only after the clock was set back.
    if expiry < edit.number(&keys::swept(shard))? {
        edit.put(keys::swept(shard), expiry.to_be_bytes());
    }
    let add = |sum: &mut u64, count: &mut u64| {
        (*sum, *count) = (sum.saturating_add(one.nanos()).min(MAX_SUM), count.saturating_add(1));
    };
    match one.charge {
        Charge::Won => wins::keep(edit, shard, now_ms, one),
        Charge::Priced(_) | Charge::AtLeast(_) => change_spend(edit, &one.account, |spend| {
            add(&mut spend.nanos, &mut spend.impressions);
            let doubted = if was_doubtful { one.bid_nanos } else { 0 };
            spend.doubtful_nanos = spend.doubtful_nanos.saturating_sub(doubted);
        }),
        Charge::Unpriced(kind) => change_spend(edit, &one.account, |spend| {
            add(&mut spend.doubtful_nanos, &mut spend.unpriced[kind.index()]);
        }),
    }?;
    if matches!(one.charge, Charge::Priced(_) | Charge::AtLeast(_)) {
        add_to_hour(edit, one, one.nanos(), 1)?;
    }
    if !matches!(one.charge, Charge::Won | Charge::Unpriced(Unpriced::Audit)) {
        wins::release(edit, shard, one.bid.as_bytes())?;
    }
    if may_rise && one.nanos() < one.bid_nanos {
        wins::keep(edit, shard, now_ms, one)?;
    }
    Ok(true)
}

fn change_spend(
    edit: &mut Transaction,
    account: &Account,
    change: impl Fn(&mut Spend),
) -> Result<()> {
    account.periods().into_iter().try_for_each(|it| change_spend_in(edit, it, account, &change))
}

pub fn change_spend_in(
    edit: &mut Transaction,
    period: Period,
    account: &Account,
    change: impl Fn(&mut Spend),
) -> Result<()> {
    let mut spend = spend_of(edit, period, account)?.unwrap_or_else(|| {
        list_account(edit, period, account);
        Spend::nothing(Account { day: period.day(), ..account.clone() })
    });
    change(&mut spend);
    edit.put(keys::spend(period, name_of(account).as_bytes()), spend.encode());
    Ok(())
}

fn list_account(edit: &mut Transaction, period: Period, account: &Account) {
    edit.put([&keys::accounts(period), name_of(account).as_bytes()].concat(), []);
}

pub fn open_lifetime(edit: &mut Transaction, sum: &Spend) -> Result<()> {
    if spend_of(edit, Period::Lifetime, &sum.account)?.is_none() {
        list_account(edit, Period::Lifetime, &sum.account);
        edit.put(keys::spend(Period::Lifetime, name_of(&sum.account).as_bytes()), sum.encode());
    }
    Ok(())
}

/// `redis/lua/hours.lua` does the same sums in the same order, so that both round alike.
fn add_to_hour(edit: &mut Transaction, one: &Booking, nanos: u64, impressions: u64) -> Result<()> {
    let key = keys::hours(&one.account);
    let Hours(mut all) = decoded(edit.get(&key)?)?.unwrap_or_default();
    let at = all.iter().position(|it| it.hour == one.hour).unwrap_or_else(|| {
        all.push(HourSpend { hour: one.hour, nanos: 0, impressions: 0 });
        all.len() - 1
    });
    all[at].nanos = ((all[at].nanos as f64 + nanos as f64) as u64).min(MAX_HOUR_SUM);
    all[at].impressions += impressions;
    edit.put(key, Hours(all).encode());
    Ok(())
}

/// A shard's oldest markers, each after its expiry.
pub struct Expired {
    shard: u16,
    markers: Vec<(u64, Vec<u8>)>,
}

pub fn expired(view: &dyn View, shard: u16, sweep: Sweep) -> Result<Expired> {
    // Starting where the last sweep ended spares a walk over its deleted keys.
    let times = view.number(&keys::swept(shard))?..sweep.expired_before_ms;
    let key_at = |time_ms| keys::booked_until(shard, time_ms, &[]);
    Ok(Expired { shard, markers: expiring(view, key_at, times, sweep.limit)? })
}

/// Reads keys that end in a time and a name. `key_at` gives one with an empty name.
pub fn expiring(
    view: &dyn View,
    key_at: impl Fn(u64) -> Vec<u8>,
    times: Range<u64>,
    limit: usize,
) -> Result<Vec<(u64, Vec<u8>)>> {
    let [start, end] = [times.start.min(times.end), times.end].map(key_at);
    let expiry_start = start.len() - size_of::<u64>();
    let read = |pair: Result<(Vec<u8>, _)>| {
        let (key, _) = pair?;
        let parts = key.get(expiry_start..).and_then(<[u8]>::split_first_chunk);
        let (expiry, name) = parts.ok_or_else(|| damaged("booking's expiry"))?;
        Ok((u64::from_be_bytes(*expiry), name.to_vec()))
    };
    view.range(KeyRange { start, end: Some(end) }).take(limit).map(read).collect()
}

impl Expired {
    pub fn drop_from(self, edit: &mut Transaction) -> Result<()> {
        for (expiry, marker) in self.markers {
            let listed = keys::booked_until(self.shard, expiry, &marker);
            // Since the scan, another call may have dropped the marker and booked its bid again.
            if edit.get(&listed)?.is_some() {
                edit.delete(listed);
                edit.delete(keys::booked(self.shard, &marker));
                edit.put(keys::swept(self.shard), expiry.to_be_bytes());
            }
        }
        Ok(())
    }
}
