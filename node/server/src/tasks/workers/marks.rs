//! How far a worker has handled its results. The mark shares a task's place in the backend.

use roost_backend::{Backend, Result};
use roost_model::Slot;
use roost_model::workers::Worker;

const HANDLED: Slot = Slot(0);

/// The time through which it has had its results.
pub(super) async fn load(backend: &dyn Backend, worker: &Worker) -> Result<Option<i64>> {
    let marks = backend.tasks().progress(&worker.name).await?;
    Ok(marks.into_iter().map(|(_, time)| time).max())
}

/// Without a mark, its next start only repeats more.
pub(super) async fn raise(backend: &dyn Backend, worker: &Worker, time: i64) {
    let _ = backend.tasks().raise_progress(&worker.name, &[(HANDLED, time)]).await;
}
