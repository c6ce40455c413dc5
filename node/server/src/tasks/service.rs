//! Starts all that follows the log, and answers the calls about it away from the serving threads.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use roost_backend::Trouble;
use roost_bidder::Bidder;
use roost_model::schema::Schema;
use roost_model::sift::Sift;
use roost_model::tasks::TaskCall;
use roost_model::workers::{Pull, WorkerCall};
use roost_model::{Slot, Stored, TopicName};
use roost_net::{Courier, Failure, spawn_background_runtime, spawn_waiting_runtime};
use roost_sandbox::Sandbox;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::board::Board;
use super::catalog::Desk;
use super::context::Context;
use super::erasures::{self, ErasureWatch};
use super::follower::Follower;
use super::placing::{Gauges, Homes, keep_placing};
use super::workers::Workers;
use crate::core::{Core, Ticket};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A task's growth counts from one or two of these ago.
const AGE_MEMORY_EVERY: Duration = Duration::from_secs(30);
/// Queries that work for other nodes' workers at one time.
const STAGE_THREADS: usize = 16;

pub(crate) struct Flows {
    context: Arc<Context>,
    desk: Arc<Desk>,
    workers: Arc<Workers>,
    gauges: Gauges,
    /// Apart from those that filter, as a query waits for other nodes' filters.
    stage_threads: OnceLock<Handle>,
}

impl Flows {
    /// Returns once it has the catalog, so that no slot is rebuilt with outdated tasks.
    pub async fn start(
        core: &Arc<Core>,
        board: Arc<Board>,
        bidder: Arc<Bidder>,
        courier: Arc<Courier>,
        sandbox: Arc<Sandbox>,
    ) -> io::Result<Arc<Self>> {
        let runtime = spawn_background_runtime("flows")?;
        let desk = Desk::start(core, board.clone(), bidder, sandbox.clone(), &runtime).await;
        let (homes, backend, threads) =
            (Homes::new(core.clone()), core.backend.lane(), OnceLock::new());
        let context = Arc::new(Context {
            core: core.clone(),
            board,
            homes,
            courier,
            sandbox,
            backend,
            runtime,
            threads,
        });
        Follower::start(context.clone())?;
        let workers = Workers::new(context.clone());
        context.runtime.spawn(keep_placing(context.clone()));
        context.runtime.spawn(follow_placements(context.clone(), workers.clone()));
        context.runtime.spawn(age_memory(context.clone()));
        Ok(Arc::new(Self {
            context,
            desk,
            workers,
            gauges: Gauges::new(core),
            stage_threads: OnceLock::new(),
        }))
    }

    pub async fn stop_workers(&self) {
        self.workers.stop().await;
    }

    pub fn schema_of(&self, topic: &TopicName) -> Option<Arc<Schema>> {
        self.context.board.schema_of(topic)
    }

    /// The users who were erased past these offsets of their slots' notes, and all who are from now
    /// on. The tickets keep the slots here, so that no other node erases one unnoticed.
    pub async fn watch_erasures(
        &self,
        seen: Vec<(Slot, u64)>,
    ) -> Result<(ErasureWatch, Vec<Ticket>), Failure> {
        let context = self.context.clone();
        let tickets = seen.iter().map(|(slot, _)| context.core.admit_to_slot(*slot));
        let (tickets, watch) =
            (tickets.collect::<Result<_, _>>()?, context.board.erasures.watch(None));
        let reading = async move { Ok(erasures::erased_since(&*context.backend, &seen).await?) };
        let earlier = joined(self.context.runtime.spawn(reading)).await?;
        watch.lock().extend(earlier);
        Ok((watch, tickets))
    }

    pub async fn answer_on_tasks(self: &Arc<Self>, call: TaskCall) -> Result<Value, Failure> {
        let flows = self.clone();
        joined(self.context.runtime.spawn(async move {
            let (Context { core, board, homes, .. }, desk) = (&*flows.context, &flows.desk);
            Ok(match call {
                TaskCall::Report => {
                    json!(board.report(core.settings.flow.thread_count(), &homes.current()))
                }
                TaskCall::Topics => json!(board.topic_uses()),
                TaskCall::CheckForFlink { files } => json!(desk.check_for_flink(files).await?),
                TaskCall::Check { files } => json!(desk.rehearse(files).await?),
                TaskCall::Submit { only, files } => json!(desk.submit(only, files).await?),
            })
        }))
        .await
    }

    pub async fn answer_on_workers(self: &Arc<Self>, call: WorkerCall) -> Result<Value, Failure> {
        let flows = self.clone();
        joined(self.context.runtime.spawn(async move {
            Ok(match call {
                WorkerCall::Deploy { name, file, text, pin } => {
                    json!(flows.desk.deploy_worker(name, file, text, pin).await?)
                }
                WorkerCall::Report => json!(flows.workers.report()),
                WorkerCall::Log { name } => json!(flows.workers.log(&name)),
            })
        }))
        .await
    }

    pub async fn vitals(self: &Arc<Self>, is_for_people: bool) -> Result<Value, Failure> {
        let flows = self.clone();
        let report =
            async move { Ok(json!(flows.gauges.vitals(&flows.context, is_for_people).await)) };
        joined(self.context.runtime.spawn(report)).await
    }

    pub async fn sift(&self, request: &[u8]) -> Result<Vec<u8>, Failure> {
        let (context, request) =
            (self.context.clone(), Sift::decode(request).map_err(Failure::bad_request)?);
        joined(self.context.runtime.spawn(async move {
            // From here, so that its thread takes this one's low priority.
            joined(tokio::task::spawn_blocking(move || Ok(context.sift(&request).encode()))).await
        }))
        .await
    }

    pub async fn pull(self: &Arc<Self>, request: Pull) -> Result<Vec<u8>, Failure> {
        let threads = match self.stage_threads.get() {
            Some(threads) => threads,
            None => {
                let threads = spawn_waiting_runtime("stages", STAGE_THREADS);
                let threads = threads.map_err(|error| Failure::unavailable(error.to_string()))?;
                self.stage_threads.get_or_init(|| threads)
            }
        };
        let flows = self.clone();
        let pull = move || Ok(flows.workers.stages.pull(&flows.context, &request)?.encode());
        joined(threads.spawn(async { joined(tokio::task::spawn_blocking(pull)).await })).await
    }
}

async fn joined<T>(work: JoinHandle<Result<T, Failure>>) -> Result<T, Failure> {
    work.await.map_err(Failure::from)?
}

async fn age_memory(context: Arc<Context>) {
    loop {
        tokio::time::sleep(AGE_MEMORY_EVERY).await;
        context.board.memory.age();
    }
}

async fn follow_placements(context: Arc<Context>, workers: Arc<Workers>) {
    let mut trouble = Trouble::new("read where workers and tasks are placed");
    loop {
        if context.board.current().has_units() || !context.homes.current().units.is_empty() {
            trouble.note(context.homes.refresh(&*context.backend).await);
        }
        workers.follow_board();
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
