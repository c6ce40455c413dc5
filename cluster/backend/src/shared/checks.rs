//! What both backends refuse, in the same words.

use std::fmt::Display;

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

fn require(holds: bool, problem: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(BackendError::Misconfigured(problem.to_string())) }
}

pub fn check_usable(layout: &Layout) -> Result<()> {
    let problem = "`cluster.slots` and `cluster.queue_shards` must be at least 1";
    require(layout.slots > 0 && layout.queue_shards > 0, problem)
}

/// The prefixes may differ, as [`refile_keys`](crate::refile_keys) moves the keys concerned.
pub fn check_same_counts(stored: &Layout, wanted: &Layout) -> Result<()> {
    let same = |setting: &str, stored: u16, wanted: u16| {
        let problem = format_args!(
            "`cluster.{setting}` is {wanted}, but the cluster was created with {stored}, \
             and stored keys depend on it"
        );
        require(stored == wanted, problem)
    };
    same("slots", stored.slots, wanted.slots)?;
    same("queue_shards", stored.queue_shards, wanted.queue_shards)
}

pub fn check_shard(layout: &Layout, shard: u16) -> Result<()> {
    require(shard < layout.queue_shards, format_args!("there is no queue shard {shard}"))
}

/// An entry filed in the wrong shard would be acknowledged, and then missed by its slot's owner.
pub fn check_batch(layout: &Layout, batch: &Batch) -> Result<()> {
    let shard = batch.shard;
    check_shard(layout, shard)?;
    let mut shards = batch.entries.iter().map(|(entry, _)| layout.shard_of(entry.address().area()));
    let problem = format_args!("a batch for queue shard {shard} holds a key of another shard");
    require(shards.all(|own| own == shard), problem)
}

/// A marker in another slot would be acknowledged, and hide nothing.
pub fn check_erasure(layout: &Layout, claim: Claim, user: &UserId) -> Result<()> {
    let problem = format_args!("an erasure for slot {} names a user of another slot", claim.slot);
    require(layout.slot_of(user) == claim.slot, problem)
}

/// Both names become part of keys.
pub fn check_account(Account { spender, currency, .. }: &Account) -> Result<()> {
    let id = spender.id();
    let problem = format_args!(
        "a campaign's id is at most {MAX_NAME_BYTES} bytes, without control characters"
    );
    require(id.len() <= MAX_NAME_BYTES && !id.contains(char::is_control), problem)?;
    let is_code = currency.len() == 3 && currency.bytes().all(|byte| byte.is_ascii_alphabetic());
    require(is_code, "a currency is three ASCII letters")
}

pub fn check_booking(booking: &Booking) -> Result<()> {
    let problem = format_args!("a bid's id is at most {MAX_BID_BYTES} bytes");
    require(booking.bid.len() <= MAX_BID_BYTES, problem)?;
    check_account(&booking.account)
}
