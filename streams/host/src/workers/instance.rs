//! A worker while it is placed on this node: what its queries, its script and its loop share.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use roost_model::{Event, Slot, TopicName};
use roost_streams_model::workers::WorkerState;

use super::WorkerHost;
use crate::deployment::DeployedWorker;
use crate::placements::PlacementGuard;

const RETRY_EVERY: Duration = Duration::from_millis(250);
pub(super) const POLL_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Instance {
    pub host: Arc<WorkerHost>,
    pub worker: Arc<DeployedWorker>,
    pub guard: PlacementGuard,
}

impl Instance {
    /// False if the worker must stop before they are in their topic. They need ids.
    pub fn publish(&self, topic: &TopicName, events: Vec<(Slot, Event)>) -> bool {
        let send = || self.host.context.publish(topic, events.clone());
        self.retry(|| send().map_err(|cause| format!("cannot publish to {topic}: {cause}")))
            .is_some()
    }

    /// Tries until it works, or the worker must stop.
    pub fn retry<T, E: ToString>(&self, attempt: impl Fn() -> Result<T, E>) -> Option<T> {
        loop {
            match attempt() {
                Ok(value) => return Some(value),
                Err(_) if self.must_stop() => return None,
                Err(cause) => self.show(WorkerState::Failing, Some(cause.to_string())),
            }
            self.wait(RETRY_EVERY);
        }
    }

    pub fn wait(&self, pause: Duration) {
        let started = Instant::now();
        while started.elapsed() < pause && !self.must_stop() {
            sleep(POLL_EVERY);
        }
    }

    pub fn must_stop(&self) -> bool {
        let deployment = self.host.context.registry.current();
        let current = deployment.workers.get(&self.worker.spec.name);
        let is_current = current.is_some_and(|it| Arc::ptr_eq(it, &self.worker));
        !is_current || self.host.is_stopping() || self.guard.read(|_| ()).is_none()
    }

    /// Returns the slot for events without a user, also while the worker moves to another node.
    pub fn output_slot_at(&self, time_ms: i64) -> Slot {
        let placements = self.host.context.placements.current();
        let placed = placements.units.get(&self.worker.spec.name);
        // Before its first placement any slot will do, as long as it is always the same.
        placed.and_then(|it| it.output_slot_at(time_ms)).unwrap_or(Slot::FIRST)
    }

    pub fn now_ms(&self) -> u64 {
        self.host.context.now_ms()
    }

    pub fn note(&self, line: String) {
        self.host.logs.add(&self.worker.spec.name, line);
    }

    pub fn show(&self, state: WorkerState, error: Option<String>) {
        let mut status = self.worker.status.lock();
        (status.state, status.error) =
            (if error.is_some() { WorkerState::Failing } else { state }, error);
    }
}
