//! The master on Redis.

use std::sync::Arc;

use async_trait::async_trait;
use roost_model::{Address, Area, Entry, Span};

use super::Redis;
use super::script::{Call, MASTER};
use super::side::{entries_of, grouped};
use super::url::Topology;
use crate::{BackendError, Changes, Master, PAGE_BYTES, Page, Result, Term};

impl Redis {
    /// Then a put must run even on a full server: the flush is what frees the queue's memory.
    fn shares_memory(&self) -> bool {
        let server = &self.master.server;
        Arc::ptr_eq(server, &self.queue.server) && server.url.topology != Topology::Cluster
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
        let areas = grouped(entries, |entry| entry.address().area());
        let shards = grouped(areas, |(area, _)| self.shard_of(*area));
        let calls = shards.into_iter().map(|(shard, areas)| {
            let mut call = self.master.call(&MASTER, "put", shard).key("dead").key("changes");
            call = call.arg(self.shares_memory()).arg(term).arg(areas.len());
            for (area, entries) in areas {
                call = call.shelf(&shelf_of(area)).arg(entries.len());
                for entry in entries {
                    call = call.arg(entry.address().as_bytes()).arg(entry.encoded());
                }
            }
            call.replicated()
        });
        self.total(calls.collect()).await
    }

    async fn scan(&self, span: Span, after: Option<&Address>, limit: usize) -> Result<Page> {
        let scan = self.master.call(&MASTER, "scan", self.shard_of(span.area()));
        self.master.page(scan.shelf(&shelf_of(span.area())), &span.prefix(), after, limit).await
    }

    async fn shared_changes(&self, after: u64, limit: usize) -> Result<Changes> {
        let call = self.master.call(&MASTER, "shared_changes", self.shard_of(Area::Shared));
        let call = call.key("changes").key(&shelf_of(Area::Shared)).arg((after, limit, PAGE_BYTES));
        let (entries, next, head, horizon) = self.master.run(call).await?;
        Ok(Changes { entries: entries_of(entries)?, next, head, horizon })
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
            areas.fold(call, |call, area| call.shelf(&shelf_of(area)))
        });
        self.total(calls.collect()).await
    }
}

fn shelf_of(area: Area) -> String {
    match area {
        Area::Slot(slot) => format!("slot:{slot}"),
        Area::Shared => "shared".into(),
    }
}
