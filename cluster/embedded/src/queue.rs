//! The embedded queue.

use async_trait::async_trait;
use roost_backend::shared::checks::{check_batch, check_shard};
use roost_backend::shared::entries::{claim_of, claims_in};
use roost_backend::{Batch, Page, Queue, Receipt, Result};
use roost_model::{Address, Claim, Entry, Session, Span, Version};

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
        let table = keys::queue_records(batch.shard);
        let to_write = |item @ (entry, _): &(Entry, _)| Write {
            claim: claim_of(item),
            version: entry.version(),
            key: [&table, entry.address().as_bytes()].concat(),
            record: entry.encoded().to_vec(),
        };
        let (claims, writes) = (claims_in(batch), batch.entries.iter().map(to_write).collect());
        let numbered = (keys::batch_number(batch.session, batch.shard), batch.number);
        self.edit(Urgent, move |edit| take(edit, numbered, claims, writes)).await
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
                if edit.pending_version(&key)? == Some(version) {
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

/// An entry of a batch, in the form in which it is stored.
struct Write {
    claim: Option<Claim>,
    version: Version,
    key: Vec<u8>,
    record: Vec<u8>,
}

fn take(
    edit: &mut Transaction,
    (number_key, number): (Vec<u8>, u64),
    claims: Vec<Claim>,
    writes: Vec<Write>,
) -> Result<Receipt> {
    let last = edit.number(&number_key)?;
    if number > last + 1 {
        return Ok(Receipt::Gap);
    }
    let mut fenced = Vec::new();
    for claim in claims {
        let fence = edit.number(&keys::fence(claim.slot))?;
        if claim.epoch > fence {
            return Ok(Receipt::Gap);
        }
        if claim.epoch < fence {
            fenced.push(claim);
        }
    }
    if number < last {
        return Ok(Receipt::Taken { fenced, is_full: false });
    }
    let is_fenced = |write: &Write| write.claim.is_some_and(|it| fenced.binary_search(&it).is_ok());
    let mut added = 0;
    for Write { version, key, record, .. } in writes.into_iter().filter(|it| !is_fenced(it)) {
        let pending = edit.pending_version(&key)?;
        if pending < Some(version) {
            edit.put(key, record);
            added += i64::from(pending.is_none());
        }
    }
    edit.add(keys::DEPTH.into(), added)?;
    edit.raise(number_key, number)?;
    Ok(Receipt::Taken { fenced, is_full: false })
}

fn key_in(shard: u16, entry: &Entry) -> Vec<u8> {
    [&keys::queue_records(shard), entry.address().as_bytes()].concat()
}
