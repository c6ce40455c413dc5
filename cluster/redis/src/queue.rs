//! The queue on Redis.

use async_trait::async_trait;
use roost_backend::shared::checks::{check_batch, check_shard};
use roost_backend::shared::entries::{claim_of, claims_in, newest_of_each};
use roost_backend::shared::range::KeyRange;
use roost_backend::{Batch, Page, Queue, Receipt, Result};
use roost_model::{Address, Area, Claim, Entry, Session, Span};

use crate::Redis;
use crate::keyspace::grouped;
use crate::script::{Call, PENDING_RECORDS, QUEUE, SHIP};

const PENDING: &str = "pending";

impl Redis {
    fn on_pending(&self, function: &str, shard: u16) -> Call {
        self.cells().call(&self.queue, &PENDING_RECORDS, function, shard).indexed(PENDING)
    }

    async fn pending_page(&self, shard: u16, range: KeyRange, limit: usize) -> Result<Page> {
        self.cells().page(&self.queue, || self.on_pending("scan", shard), range, limit).await
    }
}

#[async_trait]
impl Queue for Redis {
    async fn raise_fences(&self, claims: &[Claim]) -> Result<Vec<Claim>> {
        let shards = grouped(0..claims.len(), |&at| self.shard_of(Area::Slot(claims[at].slot)));
        let calls = shards.iter().map(|(&shard, group)| {
            let call = self.queue.call(&QUEUE, "raise_fences", shard).key("epochs").replicated();
            call.arg(packed(&picked(claims, group)))
        });
        let replies: Vec<Vec<usize>> = self.queue.run_all(calls.collect()).await?;
        let mut below: Vec<_> =
            shards.values().zip(replies).flat_map(|(group, at)| picked(group, &at)).collect();
        below.sort_unstable();
        Ok(picked(claims, &below))
    }

    async fn ship(&self, batch: &Batch) -> Result<Receipt> {
        check_batch(&self.cluster.layout, batch)?;
        let (mut claims, mut fenced) = (claims_in(batch), Vec::<Claim>::new());
        // Each further turn has fewer claims.
        loop {
            let unfenced = batch.entries.iter().filter(|item| {
                fenced.is_empty() || claim_of(item).is_none_or(|claim| !fenced.contains(&claim))
            });
            let call = self.cells().call(&self.queue, &SHIP, "ship", batch.shard);
            let call = call.indexed(PENDING).key("epochs").key("batches");
            let call = call.arg(batch.session.to_string()).arg(batch.number).arg(packed(&claims));
            let entries = newest_of_each(unfenced.map(|(entry, _)| entry));
            let call = call.records(self.cells().arrange(&entries)).replicated();
            let reply: Option<Vec<usize>> = self.queue.run(call).await?;
            let Some([positions @ .., full]) = reply.as_deref() else { return Ok(Receipt::Gap) };
            let found = picked(&claims, positions);
            if found.is_empty() {
                fenced.sort_unstable();
                return Ok(Receipt::Taken { fenced, is_full: *full == 1 });
            }
            claims.retain(|claim| !found.contains(claim));
            fenced.extend(found);
        }
    }

    async fn resume(&self, session: Session, shard: u16, number: u64) -> Result<()> {
        check_shard(&self.cluster.layout, shard)?;
        let call = self.queue.call(&QUEUE, "resume", shard).key("batches").replicated();
        self.queue.run(call.arg(session.to_string()).arg(number)).await
    }

    async fn scan(&self, span: Span, after: Option<&Address>, limit: usize) -> Result<Page> {
        let range = KeyRange::new(&span.prefix(), after.map(Address::as_bytes));
        self.pending_page(self.shard_of(span.area()), range, limit).await
    }

    async fn scan_shard(&self, shard: u16, after: Option<&Address>, limit: usize) -> Result<Page> {
        check_shard(&self.cluster.layout, shard)?;
        self.pending_page(shard, KeyRange::new(&[], after.map(Address::as_bytes)), limit).await
    }

    async fn remove(&self, flushed: &[Entry]) -> Result<()> {
        let shards = grouped(flushed, |entry| self.shard_of(entry.address().area()));
        let calls = shards.into_iter().map(|(shard, entries)| {
            let parts =
                entries.iter().map(|entry| entry.version()).flat_map(|it| [it.major, it.minor]);
            let versions = Vec::from_iter(parts.flat_map(u64::to_be_bytes));
            self.on_pending("remove", shard).addresses(&entries).arg(versions)
        });
        self.queue.run_all::<()>(calls.collect()).await.map(drop)
    }

    async fn depth(&self) -> Result<u64> {
        let calls = self.shards().map(|shard| self.queue.call(&QUEUE, "depth", shard).key(PENDING));
        Ok(self.queue.run_all::<u64>(calls.collect()).await?.into_iter().sum())
    }
}

fn packed(claims: &[Claim]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(claims.len() * 10);
    for claim in claims {
        bytes.extend_from_slice(&claim.slot.0.to_be_bytes());
        bytes.extend_from_slice(&claim.epoch.to_be_bytes());
    }
    bytes
}

fn picked<T: Copy>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().filter_map(|&at| items.get(at).copied()).collect()
}
