//! The master on Redis.

use std::sync::Arc;

use async_trait::async_trait;
use roost_backend::shared::checks::check_shard;
use roost_backend::shared::entries::newest_of_each;
use roost_backend::shared::range::KeyRange;
use roost_backend::{
    BackendError, Changes, FlushCursor, Flushed, Master, PAGE_BYTES, Page, Result, Term,
};
use roost_model::{Address, Area, Entry, Span};

use crate::Redis;
use crate::keyspace::grouped;
use crate::records::{MAX_PAGE_CELLS, entries_of, hash_of, with_range};
use crate::script::{Call, MASTER, Request};

/// A step of a flush takes fewer cells if they are fuller than this, as they may hold many records.
const USUAL_BYTES: usize = 256;

/// What a move takes of the queue.
const QUEUE_KEYS: [&str; 4] = ["pending", "pending:index", "map", "state"];

impl Redis {
    /// Whether queue and master share a server. A put then runs even if it is full, as the flush
    /// is what frees the queue's memory.
    pub(crate) fn shares_memory(&self) -> bool {
        let server = &self.master.server;
        Arc::ptr_eq(server, &self.queue.server) && !server.url.is_cluster()
    }

    fn on_master(&self, function: &str, shard: u16) -> Call {
        self.cells().call(&self.master, &MASTER, function, shard)
    }

    /// Flushes without the records leaving the server. The cells go first, as a record may pass from
    /// its cell to the index and never back. The cursor is the first bucket, or the first address.
    pub(crate) async fn move_page(
        &self,
        term: Term,
        shard: u16,
        from: Option<&FlushCursor>,
        limit: usize,
    ) -> Result<Flushed> {
        check_shard(&self.cluster.layout, shard)?;
        let limit = limit.clamp(1, MAX_PAGE_CELLS);
        let (call, queue) = (self.move_call(term, shard, from, limit), self.queue.key_start(shard));
        let call = QUEUE_KEYS.iter().fold(call, |call, name| call.key_at(queue, name));
        let moved: Option<(u64, Option<u32>, Option<Vec<u8>>)> =
            self.master.run(call.replicated()).await?;
        let (written, bucket, address) = moved.ok_or(BackendError::Deposed)?;
        let address = address.map(Address::from_bytes).transpose()?.map(FlushCursor::Address);
        Ok(Flushed { written, next: bucket.map(FlushCursor::Bucket).or(address), refusal: None })
    }

    fn move_call(&self, term: Term, shard: u16, from: Option<&FlushCursor>, limit: usize) -> Call {
        let into = |function, area| {
            let call = self.on_master(function, shard).key("dead").key("changes");
            call.indexed(&hash_of(area)).arg(term)
        };
        let bucket = match from {
            None => 0,
            Some(FlushCursor::Bucket(bucket)) => *bucket,
            Some(FlushCursor::Address(first)) => {
                let mut range = KeyRange::new(&Span::Area(first.area()).prefix(), None);
                range.start = first.as_bytes().to_vec();
                let past_the_area =
                    range.end.as_ref().map_or(b"+".to_vec(), |end| [b"[", &end[..]].concat());
                let call = into("move_indexed", first.area()).arg(past_the_area);
                return with_range(call, &range, limit);
            }
        };
        let (slot, buckets) = self.cells().slot_of(shard, bucket);
        into("move_cells", Area::Slot(slot)).arg((bucket, buckets.end, limit, limit * USUAL_BYTES))
    }

    /// Adds up what each shard did. A shard answers nil to a deposed term.
    async fn total(&self, calls: Vec<Request<'_>>) -> Result<u64> {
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
            let mut call = self.on_master("put", shard).key("dead").key("changes");
            call = call.arg(frees_memory || self.shares_memory()).arg(term).arg(areas.len());
            for (area, entries) in areas {
                call = call.indexed(&hash_of(area)).records(self.cells().arrange(&entries));
            }
            call.replicated()
        });
        self.total(calls.collect()).await
    }

    async fn scan(&self, span: Span, after: Option<&Address>, limit: usize) -> Result<Page> {
        let area = span.area();
        let scan = || self.on_master("scan", self.shard_of(area)).indexed(&hash_of(area));
        let range = KeyRange::new(&span.prefix(), after.map(Address::as_bytes));
        self.cells().page(&self.master, scan, range, limit).await
    }

    async fn replicated_changes(&self, after: u64, limit: usize) -> Result<Changes> {
        let call = self.on_master("replicated_changes", self.shard_of(Area::Replicated));
        let call =
            call.key("changes").key(&hash_of(Area::Replicated)).arg((after, limit, PAGE_BYTES));
        let (addresses, records, next, head, horizon) = self.master.run(call).await?;
        Ok(Changes { entries: entries_of(addresses, records)?, next, head, horizon })
    }

    async fn collect(&self, term: Term, dead_before_ms: u64, limit: usize) -> Result<u64> {
        let layout = &self.cluster.layout;
        // Redis takes a signed count.
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let calls = self.shards().map(|shard| {
            let call = self.on_master("collect", shard).key("dead").key("changes");
            let call = call.arg((term, dead_before_ms, limit));
            let slots = layout.all_slots().map(Area::Slot).filter(|&at| self.shard_of(at) == shard);
            let areas = std::iter::once(Area::Replicated).chain(slots);
            areas.fold(call, |call, area| call.indexed(&hash_of(area)))
        });
        self.total(calls.collect()).await
    }
}
