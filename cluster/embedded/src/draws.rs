//! The embedded ledger's holders and grants. `redis/lua/draws.lua` does the same sums in the same
//! order, so that both round alike.

use std::collections::BTreeSet;

use roost_backend::Result;
use roost_backend::shared::accounts::{SHORT_MS, grant_of};
use roost_backend::shared::checks::decoded;
use roost_model::Stored;
use roost_model::ledger::{Account, Draw, Grant, Holder, Holders, Holds, LiveHolder, Period};

use crate::bookings::spend_of;
use crate::keys;
use crate::kv::{Lookup, Transaction};
use crate::wins::unbilled;

/// The ids of the holders whose holds have not lapsed.
type Live = BTreeSet<u64>;

/// Records the call, and returns `None` if it is a late copy.
pub fn enter(edit: &mut Transaction, holder: Holder) -> Result<Option<Live>> {
    let Holder { id, beat, now_ms, holds_until_ms } = holder;
    let Holders(mut all) = decoded(edit.get(keys::HOLDERS)?)?.unwrap_or_default();
    match all.iter_mut().find(|known| known.id == id) {
        Some(known) if known.beat >= beat => return Ok(None),
        Some(known) => {
            known.beat = beat;
            known.holds_until_ms = known.holds_until_ms.max(holds_until_ms);
        }
        None => all.push(LiveHolder { id, beat, holds_until_ms }),
    }
    all.retain(|known| known.holds_until_ms >= now_ms);
    let live = all.iter().map(|known| known.id).collect();
    edit.put(keys::HOLDERS.into(), Holders(all).encode());
    Ok(Some(live))
}

pub fn draw(edit: &mut Transaction, holder: Holder, live: &Live, draw: &Draw) -> Result<Grant> {
    let (day, now_ms) = (draw.account.day, holder.now_ms);
    let Some((key, stored)) = find_holds(edit, draw)? else {
        return Ok(Grant { excess: draw.keep, ..Grant::default() });
    };
    let mut holds =
        stored.unwrap_or(Holds { day, opened_ms: now_ms, short_until_ms: 0, held: Vec::new() });
    if holds.day < day {
        (holds.day, holds.opened_ms) = (day, now_ms);
    }
    holds.held.retain(|(id, _)| *id != holder.id && live.contains(id));

    let spent = spent_in(edit, draw.period(), &draw.account)?;
    let spent_earlier = match draw.is_lifetime {
        true => (spent - spent_in(edit, Period::Day(day), &draw.account)?).max(0.0),
        false => 0.0,
    };
    let keep = draw.keep as f64;
    let used = holds.held.iter().fold(spent + keep, |sum, &(_, nanos)| sum + nanos as f64);
    let yields = !draw.is_needed && now_ms < holds.short_until_ms;
    let (more, excess) = match yields {
        true => (0.0, keep),
        false => {
            let line = line_of(draw, spent_earlier, now_ms, holds.opened_ms);
            let more = more_for(draw, line, spent, used);
            (more, (used - draw.budget as f64).clamp(0.0, keep))
        }
    };

    if draw.is_needed && draw.more > 0 && more == 0.0 {
        holds.short_until_ms = now_ms.saturating_add(SHORT_MS);
    }
    if keep + more > 0.0 {
        holds.held.push((holder.id, (keep + more) as u64));
    }
    edit.put(key, holds.encode());
    Ok(grant_of(draw, more, excess, yields && used <= draw.budget as f64))
}

/// The key of the draw's holds, and what is stored for them. `None` if they are forgotten.
fn find_holds(edit: &mut Transaction, draw: &Draw) -> Result<Option<(Vec<u8>, Option<Holds>)>> {
    let ([newest, earlier, lifetime], day) = (keys::holds(&draw.account), draw.account.day);
    let key = if draw.is_lifetime { lifetime } else { newest };
    Ok(match decoded::<Holds>(edit.get(&key)?)? {
        Some(holds) if !draw.is_lifetime && holds.day < day => {
            edit.put(earlier, holds.encode());
            Some((key, None))
        }
        Some(holds) if !draw.is_lifetime && holds.day > day => {
            match decoded::<Holds>(edit.get(&earlier)?)? {
                Some(holds) if holds.day > day => None,
                stored => Some((earlier, stored.filter(|holds| holds.day == day))),
            }
        }
        stored => Some((key, stored)),
    })
}

/// What the account has spent or won in the period.
fn spent_in(edit: &Transaction, period: Period, account: &Account) -> Result<f64> {
    let spend = spend_of(edit, period, account)?;
    let billed = spend.map_or(0.0, |spend| spend.nanos as f64 + spend.doubtful_nanos as f64);
    Ok(billed + unbilled(edit, period, account)?.nanos as f64)
}

/// The part of the budget that is free by now.
fn line_of(draw: &Draw, spent_earlier: f64, now_ms: u64, opened_ms: u64) -> f64 {
    let budget = draw.budget as f64;
    let Some(pace) = draw.pace else { return budget };
    let passed = now_ms as f64 - opened_ms as f64 + pace.lead_ms as f64;
    let whole = (pace.ends_ms as f64 - opened_ms as f64).max(1.0);
    let line = spent_earlier + (budget - spent_earlier) * passed / whole;
    if passed < whole { budget.min(line) } else { budget }
}

fn more_for(draw: &Draw, line: f64, spent: f64, used: f64) -> f64 {
    let (room, one_bid) = (line - used, draw.one_bid as f64);
    if room >= one_bid {
        // It takes half, so that the others find something too.
        return (draw.more as f64).min((room / 2.0).floor().max(one_bid));
    }
    // Else a small budget would wait long for its line to reach a whole bid.
    let is_waiting = draw.keep == 0 && draw.more > 0 && spent < line;
    if is_waiting && draw.budget as f64 - used >= one_bid { one_bid } else { 0.0 }
}
