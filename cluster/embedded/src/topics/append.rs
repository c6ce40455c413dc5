//! Appending to the embedded topics.

use roost_backend::shared::bundle::{pack, runs};
use roost_backend::shared::erasure::origin_ms;
use roost_backend::{Append, Appended, Result};
use roost_model::wire::AppendResult;
use roost_model::{Area, Layout};

use super::{erased_at, resize};
use crate::keys::{self, Partition};
use crate::kv::{Lookup, Transaction};

pub fn append_all(
    edit: &mut Transaction,
    layout: &Layout,
    appends: &[Append],
) -> Result<Vec<Appended>> {
    let shard_of = |append: &Append| layout.shard_of(Area::Slot(append.claim.slot));
    let is_full = |append: &Append| match append.shard_cap_bytes {
        Some(cap) => Ok(edit.number(&keys::log_bytes(shard_of(append)))? >= cap),
        None => Ok(false),
    };
    let are_full = appends.iter().map(is_full).collect::<Result<Vec<bool>>>()?;
    let answer = |(append, is_full): (&Append, bool)| {
        if edit.number(&keys::fence(append.claim.slot))? != append.claim.epoch {
            return Ok(Appended::Fenced);
        }
        if is_full { Ok(Appended::Full) } else { append_one(edit, shard_of(append), append) }
    };
    appends.iter().zip(are_full).map(answer).collect()
}

fn append_one(edit: &mut Transaction, shard: u16, append: &Append) -> Result<Appended> {
    let slot = append.claim.slot;
    let partition = Partition::new(&append.topic, slot);
    let has_markers = edit.get(&keys::has_erased(slot))?.is_some();
    let (before, mut outcomes, mut bytes) = (edit.number(&partition.head())?, Vec::new(), 0);
    let mut head = before;
    for run in runs(&Vec::from_iter(append.events.iter())) {
        let mut fresh = Vec::new();
        for event in run {
            if let Some(user) = event.user.filter(|_| has_markers)
                && erased_at(edit, slot, user)?.is_some_and(|at| origin_ms(append, event) <= at)
            {
                outcomes.push(AppendResult::Repeat(0));
                continue;
            }
            if let Some(key) = event.dedup_key() {
                let dedup = partition.dedup(key.concat().as_bytes());
                if let earlier @ 1.. = edit.number(&dedup)? {
                    outcomes.push(AppendResult::Repeat(earlier));
                    continue;
                }
                edit.put(dedup, (head + 1).to_be_bytes());
            }
            head += 1;
            outcomes.push(AppendResult::Appended(head));
            fresh.push(*event);
        }
        if !fresh.is_empty() {
            let mut bundle = Vec::new();
            pack(slot, &fresh, &mut bundle);
            bytes += bundle.len() as i64;
            edit.put(partition.bundle(head), bundle);
        }
    }
    if head > before {
        edit.put(partition.head(), head.to_be_bytes());
        resize(edit, shard, &append.topic, (head - before, 0), bytes)?;
    }
    Ok(Appended::Done { head, outcomes })
}
