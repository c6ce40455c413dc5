//! The catalog of tasks and their progress on Redis, in the first master shard.

use async_trait::async_trait;
use roost_model::placement::Placements;
use roost_model::tasks::Catalog;
use roost_model::{Slot, Stored};

use super::Redis;
use super::document::Document;
use super::script::{Call, TASKS};
use crate::{Result, Tasks};

const CATALOG: Document = Document { key: "catalog", field: "tasks" };
const PLACEMENTS: Document = Document { key: "placements", field: "units" };

impl Redis {
    fn on_progress(&self, function: &str, task: &str) -> Call {
        self.master.call(&TASKS, function, 0).key(&format!("progress:{task}"))
    }
}

#[async_trait]
impl Tasks for Redis {
    async fn catalog_version(&self) -> Result<u64> {
        self.document_version(CATALOG).await
    }

    async fn catalog(&self) -> Result<Catalog> {
        self.document(CATALOG).await
    }

    async fn put_catalog(&self, replaces: u64, catalog: &Catalog) -> Result<bool> {
        self.put_document(CATALOG, replaces, catalog.version, catalog.encode()).await
    }

    async fn placements_version(&self) -> Result<u64> {
        self.document_version(PLACEMENTS).await
    }

    async fn placements(&self) -> Result<Placements> {
        self.document(PLACEMENTS).await
    }

    async fn put_placements(&self, replaces: u64, placements: &Placements) -> Result<bool> {
        self.put_document(PLACEMENTS, replaces, placements.version, placements.encode()).await
    }

    async fn progress(&self, task: &str) -> Result<Vec<(Slot, i64)>> {
        let mut marks: Vec<(u16, i64)> =
            self.master.run(self.on_progress("progress", task)).await?;
        marks.sort_unstable();
        Ok(marks.into_iter().map(|(slot, mark)| (Slot(slot), mark)).collect())
    }

    async fn raise_progress(&self, task: &str, marks: &[(Slot, i64)]) -> Result<()> {
        let call = self.on_progress("raise_progress", task).replicated();
        self.master
            .run(marks.iter().fold(call, |call, (slot, mark)| call.arg((slot.0, *mark))))
            .await
    }

    async fn forget_progress(&self, task: &str) -> Result<()> {
        self.master.run(self.on_progress("forget_progress", task).replicated()).await
    }
}
