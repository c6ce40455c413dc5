//! The embedded master.

use std::sync::Arc;

use async_trait::async_trait;
use roost_backend::shared::checks::damaged;
use roost_backend::shared::entries::newest_of_each;
use roost_backend::shared::range::KeyRange;
use roost_backend::{BackendError, Changes, Master, PAGE_BYTES, Page, Result, Term};
use roost_model::{Address, Area, Entry, Record, Span, Stored};

use crate::disk::Priority::Bulk;
use crate::kv::{Lookup, Transaction, View, number_in};
use crate::{Embedded, keys};

#[async_trait]
impl Master for Embedded {
    async fn put(&self, term: Term, entries: &[Entry]) -> Result<u64> {
        let (cluster, entries) = (Arc::clone(&self.cluster), newest_of_each(entries));
        let entries: Vec<Entry> = entries.into_iter().cloned().collect();
        self.edit(Bulk, move |edit| {
            let (mut stored, mut entered) = (0, None);
            for entry in &entries {
                let shard = cluster.layout.shard_of(entry.address().area());
                if entered.replace(shard) != Some(shard) {
                    enter(edit, shard, term)?;
                }
                stored += u64::from(store_if_newer(edit, shard, entry)?);
            }
            Ok(stored)
        })
        .await
    }

    async fn scan(&self, span: Span, after: Option<&Address>, limit: usize) -> Result<Page> {
        let (prefix, after) = (span.prefix(), after.cloned());
        self.view(span.into(), move |view| view.page(keys::MASTER_RECORDS, &prefix, after, limit))
            .await
    }

    async fn replicated_changes(&self, after: u64, limit: usize) -> Result<Changes> {
        self.view(Bulk, move |view| changes(view, after, limit)).await
    }

    async fn collect(&self, term: Term, dead_before_ms: u64, limit: usize) -> Result<u64> {
        let shards = 0..self.cluster.layout.queue_shards;
        let find = move |view: &dyn View| -> Result<Vec<_>> {
            shards.map(|shard| Ok((shard, dead(view, shard, dead_before_ms, limit)?))).collect()
        };
        let found = self.view(Bulk, find).await?;
        self.edit(Bulk, move |edit| {
            let mut gone = 0;
            for (shard, dead) in found {
                enter(edit, shard, term)?;
                for (dead_key, address) in dead {
                    // A put since the scan has moved the record's place in the index.
                    if edit.get(&dead_key)?.is_some() {
                        edit.delete(dead_key);
                        edit.delete(keys::master_record(address.as_bytes()));
                        let sequence = unlist_change(edit, &address)?;
                        edit.raise(keys::HORIZON.into(), sequence)?;
                        gone += 1;
                    }
                }
            }
            Ok(gone)
        })
        .await
    }
}

fn enter(edit: &mut Transaction, shard: u16, term: Term) -> Result<()> {
    let highest = edit.raise(keys::master_term(shard), term)?;
    if highest > term { Err(BackendError::Deposed) } else { Ok(()) }
}

fn store_if_newer(edit: &mut Transaction, shard: u16, entry: &Entry) -> Result<bool> {
    let (address, new) = (entry.address().as_bytes(), entry.record());
    let key = keys::master_record(address);
    if let Some(stored) = edit.get(&key)? {
        let old = Record::decode(&stored)?;
        if old.version >= new.version {
            return Ok(false);
        }
        if old.expires_at != 0 {
            edit.delete(keys::dead_at(shard, old.expires_at, address));
        }
    }
    edit.put(key, entry.encoded());
    if new.expires_at != 0 {
        edit.put(keys::dead_at(shard, new.expires_at, address), []);
    }
    if entry.address().area() == Area::Replicated {
        unlist_change(edit, entry.address())?;
        let sequence = edit.add(keys::SEQUENCE.into(), 1)?;
        edit.put(keys::change(sequence), address);
        edit.put(keys::sequence_of(address), sequence.to_be_bytes());
    }
    Ok(true)
}

/// Drops a key's sequence number and returns it, or 0 if it had none.
fn unlist_change(edit: &mut Transaction, address: &Address) -> Result<u64> {
    let key = keys::sequence_of(address.as_bytes());
    let sequence = edit.number(&key)?;
    if sequence != 0 {
        edit.delete(key);
        edit.delete(keys::change(sequence));
    }
    Ok(sequence)
}

/// A dead record's key in the index, and its address.
type Dead = (Vec<u8>, Address);

/// Finds the records that died first.
fn dead(view: &dyn View, shard: u16, before_ms: u64, limit: usize) -> Result<Vec<Dead>> {
    let start = keys::dead_at(shard, 0, &[]);
    let address_start = start.len();
    let range = KeyRange { start, end: Some(keys::dead_at(shard, before_ms, &[])) };
    let with_address = |pair: Result<(Vec<u8>, _)>| {
        let (key, _) = pair?;
        let address = Address::from_bytes(key.get(address_start..).unwrap_or_default().to_vec())?;
        Ok((key, address))
    };
    view.range(range).take(limit).map(with_address).collect()
}

fn changes(view: &dyn View, after: u64, limit: usize) -> Result<Changes> {
    let (head, horizon) = (view.number(keys::SEQUENCE)?, view.number(keys::HORIZON)?);
    let (mut entries, mut bytes, mut next) = (Vec::new(), 0, after);
    for pair in view.range(KeyRange::new(keys::CHANGES, Some(&keys::change(after)))) {
        if entries.len() >= limit || bytes >= PAGE_BYTES {
            return Ok(Changes { entries, next, head, horizon });
        }
        let (key, address) = pair?;
        let record = view.get(&keys::master_record(&address))?.ok_or_else(|| damaged("change"))?;
        let entry = Entry::from_stored(address, record)?;
        next = number_in(&key[keys::CHANGES.len()..])?;
        bytes += entry.size();
        entries.push(entry);
    }
    Ok(Changes { entries, next: head, head, horizon })
}
