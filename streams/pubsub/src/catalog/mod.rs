//! Edits to the directory of topics, subscriptions and snapshots.

mod snapshots;
mod subscriptions;
mod topics;

use std::time::Duration;

use roost_model::directory::Directory;
use roost_model::{Clock, SystemClock, version_after};
use tokio::time::{Instant, sleep};

use crate::error::{Code, Result, in_doubt};
use crate::hub::Hub;

/// Of each kind. Every process holds the whole directory.
const MAX_RESOURCES: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_CONFLICT_PAUSE_MS: u64 = 50;

impl Hub {
    /// `change` runs again if another edit came first. Returns what was stored.
    async fn edit(
        &self,
        mut change: impl FnMut(&mut Directory) -> Result<()>,
    ) -> Result<Directory> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let (before, now_ms) = (self.directory().await?, SystemClock.wall_ms());
            let mut after = Directory::clone(&before);
            after.snapshots.retain(|_, snapshot| snapshot.is_live(now_ms));
            change(&mut after)?;
            check_counts(&after)?;
            self.check_retention(&before, &after).await?;
            after.version = version_after(before.version, now_ms);
            let put = self.backend.subscriptions().put_directory(before.version, &after);
            if put.await.map_err(in_doubt)? {
                let kept = Vec::from_iter(cursor_ids(&after));
                let gone = Vec::from_iter(cursor_ids(&before).filter(|id| !kept.contains(id)));
                for id in gone {
                    self.forget_cursors(id).await;
                }
                return Ok(after);
            }
            sleep(Duration::from_millis(fastrand::u64(..MAX_CONFLICT_PAUSE_MS))).await;
        }
        Err(Code::Unavailable.because("too many edits at once"))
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
    match counts.into_iter().find(|(_, count)| *count > MAX_RESOURCES) {
        Some((kind, _)) => Err(Code::ResourceExhausted
            .because(format_args!("a cluster has at most {MAX_RESOURCES} {kind}"))),
        None => Ok(()),
    }
}
