//! Tasks' watermarks in the embedded backend.

use std::collections::BTreeMap;

use async_trait::async_trait;
use roost_backend::shared::checks::damaged;
use roost_backend::{Result, Watermarks};
use roost_model::Slot;

use crate::kv::Lookup;
use crate::{Embedded, Pace, keys};

#[async_trait]
impl Watermarks for Embedded {
    async fn get(&self, task: &str) -> Result<Vec<(Slot, i64)>> {
        let key = keys::progress(task);
        self.view(Pace::Bulk, move |view| Ok(marks_in(view.get(&key)?)?.into_iter().collect()))
            .await
    }

    async fn raise(&self, task: &str, marks: &[(Slot, i64)]) -> Result<()> {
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

    async fn forget(&self, task: &str) -> Result<()> {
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
