//! The embedded queue.

use async_trait::async_trait;
use roost_backend::shared::checks::{check_batch, check_shard};
use roost_backend::shared::entries::{claim_of, claims_in};
use roost_backend::{Batch, Page, Queue, Receipt, Result};
use roost_model::{Address, Claim, Entry, Record, Session, Span, Stored, Version};

use crate::disk::Priority::{Bulk, Urgent};
use crate::kv::{Lookup, Transaction};
use crate::{Embedded, keys};

#[async_trait]
impl Queue for Embedded {
    async fn raise_fences(&self, claims: &[Claim]) -> Result<Vec<Claim>> {
        let claims = claims.to_vec();
        self.edit(Urgent, |edit| {
            let mut below = Vec::new();
            for claim in claims {
                if edit.raise(keys::fence(claim.slot), claim.epoch)? > claim.epoch {
                    below.push(claim);
                }
            }
            Ok(below)
        })
        .await
    }

    async fn ship(&self, batch: &Batch) -> Result<Receipt> {
        check_batch(&self.cluster.layout, batch)?;
        let batch = batch.clone();
        self.edit(Urgent, move |edit| take(edit, &batch)).await
    }

    async fn resume(&self, session: Session, shard: u16, number: u64) -> Result<()> {
        check_shard(&self.cluster.layout, shard)?;
        let key = keys::batch_number(session, shard);
        self.edit(Urgent, move |edit| edit.raise(key, number).map(drop)).await
    }

    async fn scan(&self, span: Span, after: Option<&Address>, limit: usize) -> Result<Page> {
        let table = keys::queue_records(self.cluster.layout.shard_of(span.area()));
        let after = after.cloned();
        self.view(span.into(), move |view| view.page(&table, &span.prefix(), after, limit)).await
    }

    async fn scan_shard(&self, shard: u16, after: Option<&Address>, limit: usize) -> Result<Page> {
        check_shard(&self.cluster.layout, shard)?;
        let (table, after) = (keys::queue_records(shard), after.cloned());
        self.view(Bulk, move |view| view.page(&table, &[], after, limit)).await
    }

    async fn remove(&self, flushed: &[Entry]) -> Result<()> {
        let layout = &self.cluster.layout;
        let key = |entry: &Entry| key_in(layout.shard_of(entry.address().area()), entry);
        let flushed: Vec<_> = flushed.iter().map(|entry| (key(entry), entry.version())).collect();
        self.edit(Bulk, |edit| {
            let mut removed = 0;
            for (key, version) in flushed {
                if pending_version(edit, &key)? == Some(version) {
                    edit.delete(key);
                    removed += 1;
                }
            }
            edit.add(keys::DEPTH.into(), -removed).map(drop)
        })
        .await
    }

    async fn depth(&self) -> Result<u64> {
        self.view(Urgent, |view| view.number(keys::DEPTH)).await
    }
}

fn take(edit: &mut Transaction, batch: &Batch) -> Result<Receipt> {
    let number_key = keys::batch_number(batch.session, batch.shard);
    let last = edit.number(&number_key)?;
    if batch.number > last + 1 {
        return Ok(Receipt::Gap);
    }
    let mut fenced = Vec::new();
    for claim in claims_in(batch) {
        let fence = edit.number(&keys::fence(claim.slot))?;
        if claim.epoch > fence {
            return Ok(Receipt::Gap);
        }
        if claim.epoch < fence {
            fenced.push(claim);
        }
    }
    if batch.number < last {
        return Ok(Receipt::Taken { fenced, is_full: false });
    }
    let is_fenced = |item| claim_of(item).is_some_and(|claim| fenced.binary_search(&claim).is_ok());
    let mut added = 0;
    for (entry, _) in batch.entries.iter().filter(|&item| !is_fenced(item)) {
        let key = key_in(batch.shard, entry);
        let pending = pending_version(edit, &key)?;
        if pending < Some(entry.version()) {
            edit.put(key, entry.encoded());
            added += i64::from(pending.is_none());
        }
    }
    edit.add(keys::DEPTH.into(), added)?;
    edit.raise(number_key, batch.number)?;
    Ok(Receipt::Taken { fenced, is_full: false })
}

fn key_in(shard: u16, entry: &Entry) -> Vec<u8> {
    [&keys::queue_records(shard), entry.address().as_bytes()].concat()
}

fn pending_version(edit: &Transaction, key: &[u8]) -> Result<Option<Version>> {
    edit.get(key)?.map(|bytes| Ok(Record::decode(&bytes)?.version)).transpose()
}
