//! Tasks' watermarks in the embedded backend.

use std::collections::BTreeMap;

use async_trait::async_trait;
use roost_backend::shared::checks::damaged;
use roost_backend::{Result, Watermarks};
use roost_model::Slot;

use crate::disk::Priority::Bulk;
use crate::kv::{Lookup, pack_pairs, pairs_in};
use crate::{Embedded, keys};

#[async_trait]
impl Watermarks for Embedded {
    async fn get(&self, task: &str) -> Result<Vec<(Slot, i64)>> {
        let key = keys::progress(task);
        let stored = self.view(Bulk, move |view| view.get(&key)).await?;
        Ok(watermarks_in(stored)?.into_iter().collect())
    }

    async fn raise(&self, task: &str, watermarks: &[(Slot, i64)]) -> Result<()> {
        let (key, raised) = (keys::progress(task), watermarks.to_vec());
        self.edit(Bulk, move |edit| {
            let (mut watermarks, mut has_changed) = (watermarks_in(edit.get(&key)?)?, false);
            for (slot, watermark) in raised {
                if watermarks.get(&slot) < Some(&watermark) {
                    watermarks.insert(slot, watermark);
                    has_changed = true;
                }
            }
            if has_changed {
                let pairs = watermarks.into_iter().map(|(slot, it)| (slot.0, it.cast_unsigned()));
                edit.put(key, pack_pairs(pairs));
            }
            Ok(())
        })
        .await
    }

    async fn forget(&self, task: &str) -> Result<()> {
        self.set(Bulk, keys::progress(task), None).await
    }
}

fn watermarks_in(stored: Option<Vec<u8>>) -> Result<BTreeMap<Slot, i64>> {
    let pairs = pairs_in(stored.as_deref().unwrap_or_default());
    let pairs = pairs.ok_or_else(|| damaged("task's progress"))?;
    Ok(pairs.map(|(slot, time_ms)| (Slot(slot), time_ms.cast_signed())).collect())
}
