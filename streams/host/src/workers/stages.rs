//! The workers' queries that run on this node, for a worker here or elsewhere.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use roost_failure::Failure;
use roost_streams_model::workers::{Pull, Pulled};

use crate::context::Context;
use crate::deployment::Deployment;
use crate::follower::Stage;
use crate::suspension::Suspension;

/// A worker may be slow, or waiting to restart. After this, its query replays when it asks again.
const KEEP_UNUSED: Duration = Duration::from_secs(60);

/// A worker's name, and the index of one of its queries.
type Key = (String, u16);

#[derive(Default)]
pub(crate) struct Stages {
    /// One that is at work is not here.
    idle: Mutex<BTreeMap<Key, IdleStage>>,
    /// Each comes with the revision that was suspended.
    suspended: Mutex<BTreeMap<Key, (u64, Suspension)>>,
}

struct IdleStage {
    stage: Stage,
    revision: u64,
    next_number: u64,
    since: Instant,
}

impl Stages {
    /// Runs the query a little further, so it blocks.
    pub fn pull(&self, context: &Context, request: &Pull) -> Result<Pulled, Failure> {
        let Pull { revision, query, number, after, .. } = *request;
        let (deployment, key) = (context.registry.current(), (request.worker.clone(), query));
        let worker = deployment.workers.get(&key.0).filter(|it| it.spec.revision == revision);
        let query = worker.and_then(|worker| worker.queries.get(usize::from(query)));
        let query = query.ok_or_else(|| Failure::unavailable("its node holds another revision"))?;
        if let Some((_, suspension)) = self.suspended.lock().get(&key).filter(|it| it.0 == revision)
        {
            return Err(Failure::unavailable(suspension.message.clone()));
        }
        let idle = self.idle.lock().remove(&key);
        let idle = idle.filter(|it| (it.revision, it.next_number) == (revision, number));
        let failed = |error: std::io::Error| Failure::unavailable(error.to_string());
        let stage = idle.map_or_else(|| Stage::start(context, query, after), |it| Ok(it.stage));
        let mut stage = stage.map_err(failed)?;
        let pulled = stage.pull(context, after);
        let next_number = number.wrapping_add(1);
        let idle = IdleStage { stage, revision, next_number, since: Instant::now() };
        self.note_suspension(context, &key, &idle);
        pulled.map_err(failed).inspect(|_| drop(self.idle.lock().insert(key, idle)))
    }

    /// Says whether it has been suspended.
    fn note_suspension(&self, context: &Context, key: &Key, query: &IdleStage) -> bool {
        let Err(cause) = query.stage.outbox.account.check() else { return false };
        let suspension = Suspension::new(&key.0, cause, context.node.clock().elapsed());
        self.suspended.lock().insert(key.clone(), (query.revision, suspension));
        true
    }

    pub fn sweep(&self, context: &Context, deployment: &Deployment) {
        let (placements, session) = (context.placements.current(), context.node.session());
        self.suspended
            .lock()
            .retain(|_, (_, suspension)| !suspension.is_over(context.node.clock().elapsed()));
        let is_unwanted = |key @ (name, query): &Key, it: &mut IdleStage| {
            let place =
                placements.units.get(name).and_then(|it| it.stages.get(usize::from(*query)));
            // The worker may have heard of a move before this node.
            let has_moved = place != Some(&session) && it.since.elapsed() >= Duration::from_secs(2);
            self.note_suspension(context, key, it)
                || has_moved
                || it.since.elapsed() >= KEEP_UNUSED
                || !deployment.workers.contains_key(name)
        };
        let unwanted = Vec::from_iter(self.idle.lock().extract_if(.., is_unwanted));
        if !unwanted.is_empty() {
            // Freeing large windows takes a while.
            context.runtime.spawn_blocking(|| drop(unwanted));
        }
    }
}
