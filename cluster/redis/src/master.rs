//! The master on Redis.

use std::sync::Arc;

use async_trait::async_trait;
use roost_backend::shared::checks::check_shard;
use roost_backend::shared::entries::newest_of_each;
use roost_backend::shared::range::KeyRange;
use roost_backend::{
    BackendError, Changes, FlushCursor, Flushed, Master, PAGE_BYTES, Page, Result, Term,
};
use roost_model::{Address, Area, Entry, Slot, Span};

use crate::Redis;
use crate::keyspace::{entries_of, grouped, with_range};
use crate::queue::PENDING;
use crate::script::{Call, MASTER};

impl Redis {
    /// Whether queue and master share a server. A put then runs even if it is full, as the flush
    /// is what frees the queue's memory.
    pub(crate) fn shares_memory(&self) -> bool {
        let server = &self.master.server;
        Arc::ptr_eq(server, &self.queue.server) && !server.url.is_cluster()
    }

    /// Flushes without the records leaving the server. The bookmark is the first address.
    pub(crate) async fn move_page(
        &self,
        term: Term,
        shard: u16,
        from: Option<&FlushCursor>,
        limit: usize,
    ) -> Result<Flushed> {
        check_shard(&self.cluster.layout, shard)?;
        let area = from.map_or(Area::Slot(Slot(shard)), |FlushCursor(first)| first.area());
        let mut range = KeyRange::new(&Span::Area(area).prefix(), None);
        if let Some(FlushCursor(first)) = from {
            range.start = first.as_bytes().to_vec();
        }
        let past_the_area =
            range.end.as_ref().map_or(b"+".to_vec(), |end| [b"[", &end[..]].concat());
        let call = self.master.call(&MASTER, "move", shard).key("dead").key("changes");
        let call = call.indexed(&key_of(area)).indexed_at(self.queue.key_start(shard), PENDING);
        let call = with_range(call.arg(term).arg(past_the_area), &range, limit.max(1)).replicated();
        let moved: Option<(u64, Vec<Vec<u8>>)> = self.master.run(call).await?;
        let (written, mut next) = moved.ok_or(BackendError::Deposed)?;
        let next = next.pop().map(Address::from_bytes).transpose()?.map(FlushCursor);
        Ok(Flushed { written, next, refusal: None })
    }

    /// Adds up what each shard did. A shard answers nil to a deposed term.
    async fn total(&self, calls: Vec<Call>) -> Result<u64> {
        let counts: Vec<Option<u64>> = self.master.run_all(calls).await?;
        counts.into_iter().sum::<Option<u64>>().ok_or(BackendError::Deposed)
    }
}

#[async_trait]
impl Master for Redis {
    async fn put(&self, term: Term, entries: &[Entry]) -> Result<u64> {
        let frees_memory = entries.iter().all(|entry| entry.record().value.is_none());
        let areas = grouped(newest_of_each(entries), |entry| entry.address().area());
        let shards = grouped(areas, |(area, _)| self.shard_of(*area));
        let calls = shards.into_iter().map(|(shard, areas)| {
            let mut call = self.master.call(&MASTER, "put", shard).key("dead").key("changes");
            call = call.arg(frees_memory || self.shares_memory()).arg(term).arg(areas.len());
            for (area, entries) in areas {
                call = call.indexed(&key_of(area)).entries(&entries);
            }
            call.replicated()
        });
        self.total(calls.collect()).await
    }

    async fn scan(&self, span: Span, after: Option<&Address>, limit: usize) -> Result<Page> {
        let scan = self.master.call(&MASTER, "scan", self.shard_of(span.area()));
        self.master.page(scan.indexed(&key_of(span.area())), &span.prefix(), after, limit).await
    }

    async fn shared_changes(&self, after: u64, limit: usize) -> Result<Changes> {
        let call = self.master.call(&MASTER, "shared_changes", self.shard_of(Area::Shared));
        let call = call.key("changes").key(&key_of(Area::Shared)).arg((after, limit, PAGE_BYTES));
        let (addresses, records, next, head, horizon) = self.master.run(call).await?;
        Ok(Changes { entries: entries_of(addresses, records)?, next, head, horizon })
    }

    async fn collect(&self, term: Term, dead_before_ms: u64, limit: usize) -> Result<u64> {
        let layout = &self.cluster.layout;
        // Redis takes a signed count.
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let calls = self.shards().map(|shard| {
            let call = self.master.call(&MASTER, "collect", shard).key("dead").key("changes");
            let call = call.arg((term, dead_before_ms, limit, layout.queue_shards));
            let slots = layout.all_slots().map(Area::Slot).filter(|&at| self.shard_of(at) == shard);
            let areas = std::iter::once(Area::Shared).chain(slots);
            areas.fold(call, |call, area| call.indexed(&key_of(area)))
        });
        self.total(calls.collect()).await
    }
}

fn key_of(area: Area) -> String {
    match area {
        Area::Slot(slot) => format!("slot:{slot}"),
        Area::Shared => "shared".into(),
    }
}
