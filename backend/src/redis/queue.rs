//! The queue on Redis.

use async_trait::async_trait;
use roost_model::{Address, Area, Claim, Entry, Session, Span};

use super::Redis;
use super::script::{Call, QUEUE};
use super::side::grouped;
use crate::checks::{check_batch, check_shard};
use crate::claims::{claim_of, claims_in};
use crate::{Batch, Page, Queue, Receipt, Result};

impl Redis {
    fn on_pending(&self, function: &str, shard: u16) -> Call {
        self.queue.call(&QUEUE, function, shard).shelf("pending")
    }
}

#[async_trait]
impl Queue for Redis {
    async fn raise_fences(&self, claims: &[Claim]) -> Result<Vec<Claim>> {
        let shards = grouped(0..claims.len(), |&at| self.shard_of(Area::Slot(claims[at].slot)));
        let calls = shards.iter().map(|(&shard, group)| {
            let call = self.queue.call(&QUEUE, "raise_fences", shard).key("fences").replicated();
            with_claims(call, &group.iter().map(|&at| claims[at]).collect::<Vec<_>>())
        });
        let replies: Vec<Vec<usize>> = self.queue.run_all(calls.collect()).await?;
        let mut below: Vec<_> =
            shards.values().zip(replies).flat_map(|(group, at)| picked(group, &at)).collect();
        below.sort_unstable();
        Ok(picked(claims, &below))
    }

    async fn ship(&self, batch: &Batch) -> Result<Receipt> {
        check_batch(&self.cluster.layout, batch)?;
        let claims = claims_in(batch);
        let mut call = self.on_pending("ship", batch.shard).key("fences").key("batches");
        call = call.arg(batch.session.to_string()).arg(batch.number).replicated();
        call = with_claims(call, &claims).arg(batch.entries.len());
        for item @ (entry, _) in &batch.entries {
            let position = claim_of(item).and_then(|claim| claims.binary_search(&claim).ok());
            call = call.arg(position.map_or(-1, |position| position as i64));
            call = call.arg(entry.address().as_bytes()).arg(entry.encoded());
        }
        let fenced: Option<Vec<usize>> = self.queue.run(call).await?;
        Ok(fenced.map_or(Receipt::Gap, |at| Receipt::Taken { fenced: picked(&claims, &at) }))
    }

    async fn resume(&self, session: Session, shard: u16, number: u64) -> Result<()> {
        check_shard(&self.cluster.layout, shard)?;
        let call = self.queue.call(&QUEUE, "resume", shard).key("batches").replicated();
        self.queue.run(call.arg(session.to_string()).arg(number)).await
    }

    async fn scan(&self, span: Span, after: Option<&Address>, limit: usize) -> Result<Page> {
        let scan = self.on_pending("scan", self.shard_of(span.area()));
        self.queue.page(scan, &span.prefix(), after, limit).await
    }

    async fn scan_shard(&self, shard: u16, after: Option<&Address>, limit: usize) -> Result<Page> {
        check_shard(&self.cluster.layout, shard)?;
        self.queue.page(self.on_pending("scan", shard), &[], after, limit).await
    }

    async fn remove(&self, flushed: &[Entry]) -> Result<()> {
        let shards = grouped(flushed, |entry| self.shard_of(entry.address().area()));
        let calls = shards.into_iter().map(|(shard, entries)| {
            let call = self.on_pending("remove", shard).arg(entries.len());
            entries.iter().fold(call, |call, entry| {
                let version = entry.record().version;
                let version = [version.major, version.minor].map(u64::to_be_bytes);
                call.arg(entry.address().as_bytes()).arg(version.as_flattened())
            })
        });
        self.queue.run_all::<()>(calls.collect()).await.map(drop)
    }

    async fn depth(&self) -> Result<u64> {
        let calls = self.shards().map(|shard| self.on_pending("depth", shard));
        Ok(self.queue.run_all::<u64>(calls.collect()).await?.into_iter().sum())
    }
}

fn with_claims(call: Call, claims: &[Claim]) -> Call {
    claims.iter().fold(call.arg(claims.len()), |call, claim| call.arg((claim.slot.0, claim.epoch)))
}

fn picked<T: Copy>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().filter_map(|&at| items.get(at).copied()).collect()
}
