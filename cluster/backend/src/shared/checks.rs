//! What both backends refuse, in the same words.

use std::fmt::Debug;

use roost_model::ledger::{Account, Booking};
use roost_model::limits::MAX_NAME_BYTES;
use roost_model::{Claim, DecodeError, Layout, Stored, UserId};

use crate::{BackendError, Batch, Result};

const MAX_BID_BYTES: usize = 1024;

pub fn damaged(what: &'static str) -> BackendError {
    DecodeError::Damaged { what, cause: "it has the wrong shape".into() }.into()
}

pub fn decoded<T: for<'a> Stored<'a>>(bytes: Option<Vec<u8>>) -> Result<Option<T>> {
    Ok(bytes.map(|bytes| T::decode(&bytes)).transpose()?)
}

/// `stored` is the format version that `place` holds, in decimal. Returns it as a number.
pub fn check_format(place: &str, stored: &str, known: u32) -> Result<u32> {
    let problem = match stored.trim().parse::<u32>() {
        Ok(found) if found <= known => return Ok(found),
        Ok(found) => format!("format {found}, and this Roost reads up to {known}: upgrade Roost"),
        Err(_) => "a format version that is not a number".to_owned(),
    };
    Err(BackendError::Misconfigured(format!("{place} has {problem}")))
}

pub fn check_usable(layout: &Layout) -> Result<()> {
    if layout.slots == 0 || layout.queue_shards == 0 {
        let problem = "`cluster.slots` and `cluster.queue_shards` must be at least 1";
        return Err(BackendError::Misconfigured(problem.into()));
    }
    Ok(())
}

pub fn check_same_layout(stored: &Layout, wanted: &Layout) -> Result<()> {
    fn same<T: PartialEq + Debug>(setting: &str, stored: &T, wanted: &T) -> Result<()> {
        if stored == wanted {
            return Ok(());
        }
        Err(BackendError::Misconfigured(format!(
            "`cluster.{setting}` is {wanted:?}, but the cluster was created with {stored:?}, \
             and stored keys depend on it"
        )))
    }
    same("slots", &stored.slots, &wanted.slots)?;
    same("queue_shards", &stored.queue_shards, &wanted.queue_shards)?;
    same("user_key_prefixes", &stored.user_key_prefixes, &wanted.user_key_prefixes)
}

pub fn check_shard(layout: &Layout, shard: u16) -> Result<()> {
    if shard >= layout.queue_shards {
        return Err(BackendError::Misconfigured(format!("there is no queue shard {shard}")));
    }
    Ok(())
}

/// An entry filed in the wrong shard would be acknowledged, and then missed by its slot's owner.
pub fn check_batch(layout: &Layout, batch: &Batch) -> Result<()> {
    let shard = batch.shard;
    check_shard(layout, shard)?;
    if batch.entries.iter().any(|(entry, _)| layout.shard_of(entry.address().area()) != shard) {
        let problem = format!("a batch for queue shard {shard} holds a key of another shard");
        return Err(BackendError::Misconfigured(problem));
    }
    Ok(())
}

/// A marker in another slot would be acknowledged, and hide nothing.
pub fn check_erasure(layout: &Layout, claim: Claim, user: &UserId) -> Result<()> {
    if layout.slot_of(user) != claim.slot {
        let problem = format!("an erasure for slot {} names a user of another slot", claim.slot);
        return Err(BackendError::Misconfigured(problem));
    }
    Ok(())
}

/// Both names become part of keys.
pub fn check_account(Account { campaign, currency, .. }: &Account) -> Result<()> {
    let problem = if campaign.len() > MAX_NAME_BYTES || campaign.contains(char::is_control) {
        format!("a campaign's id is at most {MAX_NAME_BYTES} bytes, without control characters")
    } else if currency.len() != 3 || !currency.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        "a currency is three ASCII letters".to_owned()
    } else {
        return Ok(());
    };
    Err(BackendError::Misconfigured(problem))
}

pub fn check_booking(booking: &Booking) -> Result<()> {
    if booking.bid.len() > MAX_BID_BYTES {
        let problem = format!("a bid's id is at most {MAX_BID_BYTES} bytes");
        return Err(BackendError::Misconfigured(problem));
    }
    check_account(&booking.account)
}
