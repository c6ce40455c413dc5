//! Subscriptions' cursors in the embedded backend.

use std::collections::BTreeMap;

use async_trait::async_trait;
use roost_backend::shared::checks::damaged;
use roost_backend::{CursorChanges, Part, Result, Subscriptions};

use crate::disk::Priority::Bulk;
use crate::kv::{Lookup, pack_pairs, pairs_in};
use crate::{Embedded, keys};

#[async_trait]
impl Subscriptions for Embedded {
    async fn cursors(&self, id: u64, since: u64) -> Result<CursorChanges> {
        self.view(Bulk, move |view| {
            let Versions { first, latest, parts } = Versions::of(view, id)?;
            let is_whole = !(first..=latest).contains(&since) || since == 0;
            let changed = parts.into_iter().filter(|&(_, version)| is_whole || version > since);
            let read = |(part, _)| {
                let bytes = view.get(&keys::cursor_part(id, part))?;
                Ok((part, bytes.ok_or_else(|| damaged("cursor"))?))
            };
            let parts = changed.map(read).collect::<Result<_>>()?;
            Ok(CursorChanges { version: latest, is_whole, parts })
        })
        .await
    }

    async fn put_cursors(&self, id: u64, old: u64, new: u64, parts: &[Part]) -> Result<bool> {
        let parts = parts.to_vec();
        self.edit(Bulk, move |edit| {
            let mut versions = Versions::of(edit, id)?;
            if versions.latest != old {
                return Ok(false);
            }
            if old == 0 {
                versions.first = new;
            }
            versions.latest = new;
            for (part, bytes) in parts {
                versions.parts.insert(part, new);
                edit.put(keys::cursor_part(id, part), bytes);
            }
            edit.put(keys::cursor_versions(id), versions.into_bytes());
            Ok(true)
        })
        .await
    }

    async fn forget_cursors(&self, id: u64) -> Result<()> {
        self.edit(Bulk, move |edit| {
            for part in Versions::of(edit, id)?.parts.into_keys() {
                edit.delete(keys::cursor_part(id, part));
            }
            edit.delete(keys::cursor_versions(id));
            Ok(())
        })
        .await
    }
}

#[derive(Default)]
struct Versions {
    first: u64,
    latest: u64,
    parts: BTreeMap<u16, u64>,
}

impl Versions {
    fn of(store: &(impl Lookup + ?Sized), id: u64) -> Result<Self> {
        let Some(stored) = store.get(&keys::cursor_versions(id))? else {
            return Ok(Self::default());
        };
        let read = || {
            let (first, rest) = stored.split_first_chunk()?;
            let (latest, rest) = rest.split_first_chunk()?;
            let (first, latest) = (u64::from_be_bytes(*first), u64::from_be_bytes(*latest));
            Some(Self { first, latest, parts: pairs_in(rest)?.collect() })
        };
        read().ok_or_else(|| damaged("list of cursors"))
    }

    fn into_bytes(self) -> Vec<u8> {
        let bounds = [self.first, self.latest].map(u64::to_be_bytes).concat();
        [bounds, pack_pairs(self.parts)].concat()
    }
}
