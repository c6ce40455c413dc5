//! The workers' queries that run on this node, for a worker here or elsewhere.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use roost_failure::Failure;
use roost_streams_model::workers::{Pull, Pulled};

use crate::context::Context;
use crate::follower::Stage;
use crate::registry::Deployment;
use crate::stop::Stop;

/// A worker may be slow, or waiting to restart. After this, its query replays when it asks again.
const KEEP_UNUSED: Duration = Duration::from_secs(60);

/// By worker and query.
#[derive(Default)]
pub(crate) struct Stages {
    /// One that is at work is not here.
    resting: Mutex<BTreeMap<(String, u16), Resting>>,
    /// With the revision that was stopped.
    stopped: Mutex<BTreeMap<(String, u16), (u64, Stop)>>,
}

struct Resting {
    stage: Stage,
    revision: u64,
    next_number: u64,
    since: Instant,
}

impl Stages {
    /// It blocks.
    pub fn pull(&self, context: &Context, request: &Pull) -> Result<Pulled, Failure> {
        let (deployment, key) =
            (context.registry.current(), (request.worker.clone(), request.query));
        let worker = deployment
            .workers
            .get(&request.worker)
            .filter(|it| it.spec.revision == request.revision);
        let query = worker.and_then(|worker| worker.queries.get(usize::from(request.query)));
        let query = query.ok_or_else(|| Failure::unavailable("its node holds another revision"))?;
        if let Some((_, stop)) = self.stopped.lock().get(&key).filter(|it| it.0 == request.revision)
        {
            return Err(Failure::unavailable(stop.message.clone()));
        }
        let resting = self.resting.lock().remove(&key);
        let resting = resting
            .filter(|it| (it.revision, it.next_number) == (request.revision, request.number));
        let failed = |error: std::io::Error| Failure::unavailable(error.to_string());
        let mut stage = resting
            .map_or_else(|| Stage::start(context, query, request.after), |it| Ok(it.stage))
            .map_err(failed)?;
        let pulled = stage.pull(context, request.after);
        self.note_stop(context, &key, request.revision, &stage);
        let pulled = pulled.map_err(failed)?;
        let (revision, next_number) = (request.revision, request.number.wrapping_add(1));
        self.resting
            .lock()
            .insert(key, Resting { stage, revision, next_number, since: Instant::now() });
        Ok(pulled)
    }

    /// Says whether it has been stopped.
    fn note_stop(
        &self,
        context: &Context,
        key: &(String, u16),
        revision: u64,
        stage: &Stage,
    ) -> bool {
        let Err(cause) = stage.account.check() else { return false };
        let stop = Stop::new(&key.0, cause, context.node.clock().elapsed());
        self.stopped.lock().insert(key.clone(), (revision, stop));
        true
    }

    pub fn sweep(&self, context: &Context, deployment: &Deployment) {
        let (placements, session) = (context.placements.current(), context.node.session());
        self.stopped.lock().retain(|_, (_, stop)| !stop.is_over(context.node.clock().elapsed()));
        let is_unwanted = |key @ (name, query): &(String, u16), it: &mut Resting| {
            let place =
                placements.units.get(name).and_then(|it| it.stages.get(usize::from(*query)));
            // The worker may have heard of a move before this node.
            let has_moved = place != Some(&session) && it.since.elapsed() >= Duration::from_secs(2);
            self.note_stop(context, key, it.revision, &it.stage)
                || has_moved
                || it.since.elapsed() >= KEEP_UNUSED
                || !deployment.workers.contains_key(name)
        };
        let unwanted = Vec::from_iter(self.resting.lock().extract_if(.., is_unwanted));
        if !unwanted.is_empty() {
            // Freeing large windows takes a while.
            context.runtime.spawn_blocking(|| drop(unwanted));
        }
    }
}
