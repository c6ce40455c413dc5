//! How far a worker has handled its results. The marks share a task's place in the backend.

use roost_backend::{Backend, Result};
use roost_model::Slot;
use roost_model::workers::Worker;

const HANDLED: Slot = Slot(0);
/// It stopped in good order at this time.
const STOPPED: Slot = Slot(1);
/// After a crash this much is done again: an event that reached the log late may have been missed
/// by the runs just before the mark.
const REDO_MS: i64 = 5000;

/// The time after which it is to get results.
pub(super) async fn load(backend: &dyn Backend, worker: &Worker) -> Result<i64> {
    let marks = backend.tasks().progress(&worker.name).await?;
    let places =
        marks.into_iter().map(|(kind, time)| if kind == STOPPED { time } else { time - REDO_MS });
    Ok(places.fold(worker.created_ms as i64 - 1, i64::max))
}

/// Without a mark, its next start only repeats more.
pub(super) async fn raise(backend: &dyn Backend, worker: &Worker, time: i64, has_stopped: bool) {
    let kind = if has_stopped { STOPPED } else { HANDLED };
    let _ = backend.tasks().raise_progress(&worker.name, &[(kind, time)]).await;
}
