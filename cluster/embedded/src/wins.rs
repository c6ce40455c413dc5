//! The embedded ledger's bids that have won and are not billed. `redis/lua/wins.lua` does the same
//! sums in the same order, so that both round alike.

use roost_backend::Result;
use roost_backend::shared::accounts::{MAX_SUM, Sweep, dedup_expiry};
use roost_backend::shared::checks::decoded;
use roost_model::Stored;
use roost_model::ledger::{Account, Booking, Charge, Period, Unbilled, Win};

use crate::bookings::{change_spend_in, expiring};
use crate::keys;
use crate::kv::{Lookup, Transaction, View};

/// A sweep starts this far behind the last, as a win may have been booked between that one's scan
/// and its edit.
const SWEEP_OVERLAP_MS: u64 = 60_000;

pub fn unbilled(edit: &Transaction, period: Period, account: &Account) -> Result<Unbilled> {
    Ok(decoded(edit.get(&keys::unbilled(period, account))?)?.unwrap_or_default())
}

/// Holds a win, or notes a price that may rise. A bid that is here already goes on as it was.
pub fn keep(edit: &mut Transaction, shard: u16, now_ms: u64, one: &Booking) -> Result<()> {
    let (bid, expires_ms) = (one.bid.as_bytes(), dedup_expiry(one, now_ms));
    if edit.get(&keys::win(shard, bid))?.is_some() {
        return Ok(());
    }
    let (account, is_billed) = (one.account.clone(), one.charge != Charge::Won);
    let win = Win { account, nanos: one.nanos().min(MAX_SUM), expires_ms, is_billed };
    edit.put(keys::win(shard, bid), win.encode());
    edit.put(keys::won_until(shard, expires_ms, bid), []);
    // This happens only after the clock was set back.
    if expires_ms < edit.number(&keys::wins_swept(shard))? {
        edit.put(keys::wins_swept(shard), expires_ms.to_be_bytes());
    }
    change_sum(edit, &win, 1)
}

/// Returns by how much the bid's price has risen, if it has.
pub fn raise_price(edit: &mut Transaction, shard: u16, one: &Booking) -> Result<Option<u64>> {
    let (key, nanos) = (keys::win(shard, one.bid.as_bytes()), one.nanos().min(MAX_SUM));
    let lower = decoded::<Win>(edit.get(&key)?)?.filter(|it| it.is_billed && it.nanos < nanos);
    Ok(lower.map(|win| {
        let rise = nanos - win.nanos;
        edit.put(key, Win { nanos, ..win }.encode());
        rise
    }))
}

pub fn release(edit: &mut Transaction, shard: u16, bid: &[u8]) -> Result<()> {
    let Some(win) = decoded::<Win>(edit.get(&keys::win(shard, bid))?)? else { return Ok(()) };
    edit.delete(keys::win(shard, bid));
    edit.delete(keys::won_until(shard, win.expires_ms, bid));
    change_sum(edit, &win, -1)
}

/// The exchange may have charged for a win that it never billed, so a lifetime does not get that money back.
fn doubt(edit: &mut Transaction, shard: u16, bid: &[u8]) -> Result<()> {
    let unbilled = decoded::<Win>(edit.get(&keys::win(shard, bid))?)?.filter(|it| !it.is_billed);
    let Some(Win { account, nanos, .. }) = unbilled else { return Ok(()) };
    change_spend_in(edit, Period::Lifetime, &account, |spend| {
        spend.doubtful_nanos = spend.doubtful_nanos.saturating_add(nanos).min(MAX_SUM);
    })
}

/// The sum goes with its last win, and so does whatever rounding it has gathered.
fn change_sum(edit: &mut Transaction, win: &Win, sign: i32) -> Result<()> {
    if win.is_billed {
        return Ok(());
    }
    for period in win.account.periods() {
        let (key, sum) =
            (keys::unbilled(period, &win.account), unbilled(edit, period, &win.account)?);
        let nanos = (sum.nanos as f64 + f64::from(sign) * win.nanos as f64) as u64;
        match sum.wins.saturating_add_signed(sign.into()) {
            0 => edit.delete(key),
            wins => edit.put(key, Unbilled { wins, nanos }.encode()),
        }
    }
    Ok(())
}

/// A shard's oldest wins, each after its expiry.
pub struct Expired {
    shard: u16,
    bids: Vec<(u64, Vec<u8>)>,
    swept_ms: u64,
}

pub fn expired(view: &dyn View, shard: u16, sweep: Sweep) -> Result<Expired> {
    // Most wins are billed, so a scan from the start would walk over their deleted keys.
    let from_ms = view.number(&keys::wins_swept(shard))?;
    let key_at = |time_ms| keys::won_until(shard, time_ms, &[]);
    let bids = expiring(view, key_at, from_ms..sweep.now_ms, sweep.limit)?;
    let reached_ms = bids.get(sweep.limit - 1).map_or(sweep.now_ms, |(expiry, _)| *expiry);
    Ok(Expired { shard, bids, swept_ms: reached_ms.saturating_sub(SWEEP_OVERLAP_MS) })
}

impl Expired {
    pub fn drop_from(self, edit: &mut Transaction) -> Result<()> {
        for (expiry, bid) in self.bids {
            // Since the scan, another call may have dropped the win and booked it again.
            if edit.get(&keys::won_until(self.shard, expiry, &bid))?.is_some() {
                doubt(edit, self.shard, &bid)?;
                release(edit, self.shard, &bid)?;
            }
        }
        edit.raise(keys::wins_swept(self.shard), self.swept_ms).map(drop)
    }
}
