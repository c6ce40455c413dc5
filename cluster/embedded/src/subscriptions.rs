//! The embedded directory of topics, and the subscriptions' cursors.

use std::collections::BTreeMap;

use async_trait::async_trait;
use roost_backend::shared::checks::damaged;
use roost_backend::{CursorChanges, Part, Result, Subscriptions};

use crate::kv::Lookup;
use crate::{Embedded, Pace, keys};

#[async_trait]
impl Subscriptions for Embedded {
    async fn cursors(&self, id: u64, since: u64) -> Result<CursorChanges> {
        self.view(Pace::Bulk, move |view| {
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

    async fn put_cursors(
        &self,
        id: u64,
        replaces: u64,
        version: u64,
        parts: &[Part],
    ) -> Result<bool> {
        let parts = parts.to_vec();
        self.edit(Pace::Bulk, move |edit| {
            let mut versions = Versions::of(edit, id)?;
            if versions.latest != replaces {
                return Ok(false);
            }
            if replaces == 0 {
                versions.first = version;
            }
            versions.latest = version;
            for (part, bytes) in parts {
                versions.parts.insert(part, version);
                edit.put(keys::cursor_part(id, part), bytes);
            }
            edit.put(keys::cursor_versions(id), versions.bytes());
            Ok(true)
        })
        .await
    }

    async fn forget_cursors(&self, id: u64) -> Result<()> {
        self.edit(Pace::Bulk, move |edit| {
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
            let (parts, []) = rest.as_chunks::<10>() else { return None };
            let part = |&[high, low, version @ ..]: &[u8; 10]| {
                (u16::from_be_bytes([high, low]), u64::from_be_bytes(version))
            };
            let (first, latest) = (u64::from_be_bytes(*first), u64::from_be_bytes(*latest));
            Some(Self { first, latest, parts: parts.iter().map(part).collect() })
        };
        read().ok_or_else(|| damaged("list of cursors"))
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = [self.first, self.latest].map(u64::to_be_bytes).concat();
        for (part, version) in &self.parts {
            bytes.extend(part.to_be_bytes().into_iter().chain(version.to_be_bytes()));
        }
        bytes
    }
}
