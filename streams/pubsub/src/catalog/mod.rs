//! Edits to the directory of topics, subscriptions and snapshots.

mod snapshots;
mod subscriptions;
mod topics;

use std::collections::BTreeMap;

use roost_backend::Edited;
use roost_model::directory::Directory;

use crate::broker::Broker;
use crate::error::{ApiError, Code, Result, already_exists};

/// Each kind has this limit, as every process holds the whole directory.
const MAX_RESOURCES: usize = 1000;

impl Broker {
    /// `change` runs again if another edit came first. Returns what was stored.
    async fn edit(
        &self,
        mut change: impl FnMut(&mut Directory) -> Result<()>,
    ) -> Result<Directory> {
        let edit = self.directory.edit_async(|before| {
            let mut after = before.clone();
            after.snapshots.retain(|_, snapshot| snapshot.is_live(self.clock.wall_ms()));
            let changed = change(&mut after).and_then(|()| check_counts(&after));
            async move {
                changed?;
                self.check_retention(&before, &after).await?;
                Ok::<_, ApiError>(after)
            }
        });
        let Edited { before, after } = edit.await?;
        let kept = Vec::from_iter(cursor_ids(&after));
        for id in Vec::from_iter(cursor_ids(&before).filter(|id| !kept.contains(id))) {
            self.forget_cursors(id).await;
        }
        Ok(after)
    }

    /// As [`edit`](Self::edit), for a new resource whose cursors are already stored.
    async fn add_with_cursors(
        &self,
        id: u64,
        mut add: impl FnMut(&mut Directory) -> Result<()>,
    ) -> Result<Directory> {
        // A write that was repeated on a new connection finds its own result.
        let once = |directory: &mut Directory| {
            let is_added = cursor_ids(directory).any(|it| it == id);
            if is_added { Ok(()) } else { add(directory) }
        };
        let added = self.edit(once).await;
        if added.as_ref().is_err_and(|error| error.code != Code::Unavailable) {
            self.forget_cursors(id).await;
        }
        added
    }

    /// A failure leaves a few kilobytes that nothing names.
    async fn forget_cursors(&self, id: u64) {
        if let Err(error) = self.backend.subscriptions().forget_cursors(id).await {
            tracing::warn!(%error, "cannot remove the cursors {id:016x}, which nothing uses");
        }
    }
}

/// Refuses to replace a resource of the same name.
fn insert_new<K: Ord + ToString, V>(
    all: &mut BTreeMap<K, V>,
    kind: &str,
    name: K,
    new: V,
) -> Result<()> {
    let taken = already_exists(kind, &name.to_string());
    all.insert(name, new).map_or(Ok(()), |_| Err(taken))
}

fn cursor_ids(directory: &Directory) -> impl Iterator<Item = u64> {
    let subscriptions = directory.subscriptions.values().filter(|it| it.source().is_some());
    subscriptions.map(|it| it.id).chain(directory.snapshots.values().map(|it| it.id))
}

fn check_counts(directory: &Directory) -> Result<()> {
    let counts = [
        ("topics", directory.topics.len()),
        ("subscriptions", directory.subscriptions.len()),
        ("snapshots", directory.snapshots.len()),
    ];
    let Some((kind, _)) = counts.iter().find(|it| it.1 > MAX_RESOURCES) else { return Ok(()) };
    Err(Code::ResourceExhausted.because(format!("a cluster has at most {MAX_RESOURCES} {kind}")))
}
