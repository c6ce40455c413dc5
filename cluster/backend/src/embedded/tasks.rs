//! The embedded catalog of tasks, and their progress.

use std::collections::BTreeMap;

use async_trait::async_trait;
use roost_model::placement::Placements;
use roost_model::tasks::Catalog;
use roost_model::{Slot, Stored};

use super::kv::Lookup;
use super::{Embedded, Pace, keys};
use crate::checks::damaged;
use crate::{Result, Tasks};

#[async_trait]
impl Tasks for Embedded {
    async fn catalog_version(&self) -> Result<u64> {
        self.document_version(keys::CATALOG).await
    }

    async fn catalog(&self) -> Result<Catalog> {
        self.document(keys::CATALOG).await
    }

    async fn put_catalog(&self, replaces: u64, catalog: &Catalog) -> Result<bool> {
        self.put_document(keys::CATALOG, replaces, catalog.version, catalog.encode()).await
    }

    async fn placements_version(&self) -> Result<u64> {
        self.document_version(keys::PLACEMENTS).await
    }

    async fn placements(&self) -> Result<Placements> {
        self.document(keys::PLACEMENTS).await
    }

    async fn put_placements(&self, replaces: u64, placements: &Placements) -> Result<bool> {
        self.put_document(keys::PLACEMENTS, replaces, placements.version, placements.encode()).await
    }

    async fn progress(&self, task: &str) -> Result<Vec<(Slot, i64)>> {
        let key = keys::progress(task);
        self.view(Pace::Bulk, move |view| Ok(marks_in(view.get(&key)?)?.into_iter().collect()))
            .await
    }

    async fn raise_progress(&self, task: &str, marks: &[(Slot, i64)]) -> Result<()> {
        let (key, raised) = (keys::progress(task), marks.to_vec());
        self.edit(Pace::Bulk, move |edit| {
            let (mut marks, mut has_changed) = (marks_in(edit.get(&key)?)?, false);
            for (slot, mark) in raised {
                if marks.get(&slot) < Some(&mark) {
                    marks.insert(slot, mark);
                    has_changed = true;
                }
            }
            if has_changed {
                edit.put(key, bytes_of(&marks));
            }
            Ok(())
        })
        .await
    }

    async fn forget_progress(&self, task: &str) -> Result<()> {
        let key = keys::progress(task);
        self.edit(Pace::Bulk, |edit| {
            edit.delete(key);
            Ok(())
        })
        .await
    }
}

fn marks_in(stored: Option<Vec<u8>>) -> Result<BTreeMap<Slot, i64>> {
    let stored = stored.unwrap_or_default();
    let (marks, []) = stored.as_chunks::<10>() else { return Err(damaged("task's progress")) };
    let read = |&[high, low, mark @ ..]: &[u8; 10]| {
        (Slot(u16::from_be_bytes([high, low])), i64::from_be_bytes(mark))
    };
    Ok(marks.iter().map(read).collect())
}

fn bytes_of(marks: &BTreeMap<Slot, i64>) -> Vec<u8> {
    (marks.iter())
        .flat_map(|(slot, mark)| slot.0.to_be_bytes().into_iter().chain(mark.to_be_bytes()))
        .collect()
}
