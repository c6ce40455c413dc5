//! Roost's flush to the master, the topics' retention, and the assignment of slots.
//!
//! Any number of master-syncs may run. One leads, and the others stand by.

mod assigner;
mod election;
mod flush;
mod liveness;
mod plan;
mod retention;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use roost_backend::Backend;
use roost_metrics::{Exposition, Monitored};
use roost_model::Clock;

use crate::assigner::Assigner;
use crate::election::Election;
pub use crate::flush::Flusher;
use crate::retention::Trimmer;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub lease: Duration,
    pub flush_every: Duration,
    pub tombstone_horizon: Duration,
    /// The two limits on retention apply to topics that set none of their own.
    pub retention: Duration,
    pub retention_bytes: Option<u64>,
}

#[derive(Default)]
pub struct Status {
    leads: AtomicBool,
}

impl Monitored for Status {
    fn measure(&self, metrics: &mut Exposition) {
        let leads = u8::from(self.leads.load(Ordering::Relaxed));
        metrics.gauge("roost_master_sync_leads", "1 if it leads, 0 if it stands by.", &[], leads);
    }
}

/// Stands by or leads until `stop` completes, and then resigns so that a standby need not wait.
pub fn run<'a>(
    backend: &'a dyn Backend,
    clock: Arc<dyn Clock>,
    options: Options,
    status: &'a Status,
    stop: BoxFuture<'a, ()>,
) -> BoxFuture<'a, ()> {
    Box::pin(async move {
        let election =
            Election { backend: backend.lane(), clock: clock.clone(), lease: options.lease };
        let mut assigner = Assigner::new(backend.lane(), clock.clone(), options.lease);
        let mut trimmer = Trimmer::new(backend.lane(), clock.clone(), options);
        let flusher = Flusher::new(backend.lane(), clock, options);
        let mut leading = None;
        let work = async {
            loop {
                let term = tokio::select! {
                    biased;
                    term = election.win() => term,
                    never = assigner.follow() => match never {},
                };
                leading = Some(term);
                status.leads.store(true, Ordering::Relaxed);
                tracing::info!(term, "master-sync leads");
                let cause = tokio::select! {
                    biased;
                    cause = election.keep(term) => cause,
                    cause = assigner.lead(term) => cause,
                    cause = flusher.run(term) => cause,
                    never = trimmer.run() => match never {},
                };
                status.leads.store(false, Ordering::Relaxed);
                tracing::warn!(term, %cause, "master-sync no longer leads");
                election.step_aside(term, &cause).await;
            }
        };
        tokio::select! {
            biased;
            () = stop => {}
            () = work => {}
        }
        if let Some(term) = leading {
            election.resign(term).await;
        }
    })
}
