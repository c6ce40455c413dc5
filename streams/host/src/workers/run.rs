//! One worker's stay on this node: its results in order, and a restart after each crash.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use roost_failure::Backoff;
use roost_jsflow::Value;
use roost_model::{Event, Slot, TopicName};
use roost_sandbox::{Call, Hook};
use roost_streams_model::workers::{QueryRow, WorkerState};

use super::feed::Feed;
use super::script::{Crash, Script};
use super::{DeployedWorker, WorkerHost};
use crate::follower::SETTLE_MS;
use crate::placing::PlacementGuard;
use crate::set_aside::{set_aside_event, set_aside_topic};

const RESTART: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
const RETRY_EVERY: Duration = Duration::from_millis(250);
const LOOK_EVERY: Duration = Duration::from_millis(50);
const MARK_EVERY: Duration = Duration::from_secs(1);
/// Then the result is set aside, so that one cannot hold up all others.
const TRIES_PER_RESULT: u32 = 3;
const RESULTS_PER_BATCH: usize = 500;
const BYTES_PER_BATCH: usize = 1 << 20;

pub(super) struct Run {
    pub host: Arc<WorkerHost>,
    pub worker: Arc<DeployedWorker>,
    pub placement_guard: PlacementGuard,
}

/// What outlasts a crash.
struct Progress {
    feed: Feed,
    /// Counts the crashes since a result last went through.
    crashes: u32,
    /// Counts those that the next result has caused.
    failures: u32,
    /// So many results go one by one, as one of them may have ended the process.
    suspects: usize,
    marked: Instant,
}

impl Run {
    pub fn until_it_must_stop(self) {
        let (context, spec) = (&self.host.context, &self.worker.spec);
        self.worker.status.lock().node = Some(context.node.name().to_owned());
        self.show(WorkerState::Starting, None);
        let load = || {
            context
                .runtime
                .block_on(context.backend.watermarks().lowest(&spec.name))
                .map_err(|it| it.to_string())
        };
        if let Some(mark) = self.persist(load) {
            let (feed, marked) = (Feed::new(&self.worker, mark), Instant::now());
            let mut progress = Progress { feed, crashes: 0, failures: 0, suspects: 0, marked };
            while let Err(crash) = self.live(&mut progress) {
                self.recover(&mut progress, crash);
            }
            self.mark(&mut progress, true);
        }
        self.worker.clear_status();
    }

    /// From `init` to `stop`, or to a crash.
    fn live(&self, progress: &mut Progress) -> Result<(), Crash> {
        if self.must_stop() {
            return Ok(());
        }
        self.note("(starting)".into());
        let mut script =
            Script::start(self).map_err(|it| Crash { is_of_next_call: false, ..it })?;
        while !self.must_stop() {
            if !self.host.context.node.may_serve() {
                sleep(LOOK_EVERY);
            } else if progress.feed.ready.is_empty() {
                let idle = progress.feed.refill(self);
                sleep(if progress.feed.ready.is_empty() { idle } else { Duration::ZERO });
                // Until a result has gone through, the last crash still stands.
                if progress.crashes == 0 || progress.feed.ready.is_empty() && progress.failures == 0
                {
                    self.show(WorkerState::Running, progress.feed.error());
                }
            } else {
                self.handle_batch(&mut script, progress)?;
            }
            self.mark(progress, false);
        }
        let stopped = script.call_hook(Hook::Stop);
        self.note(stopped.map_or_else(
            |crash| format!("(stopped: {})", describe(&crash)),
            |()| "(stopped)".into(),
        ));
        Ok(())
    }

    fn handle_batch(&self, script: &mut Script, progress: &mut Progress) -> Result<(), Crash> {
        let (most, mut bytes) = (if progress.suspects > 0 { 1 } else { RESULTS_PER_BATCH }, 0);
        let fits = |(_, row): &&(usize, QueryRow)| {
            let has_room = bytes < BYTES_PER_BATCH;
            bytes += row.json.len();
            has_room
        };
        let calls = Vec::from_iter(progress.feed.ready.iter().take(most).take_while(fits).map(
            |(query, row)| {
                let query = self.worker.spec.queries[*query].0.clone();
                Call {
                    hook: Hook::Result { query, id: row.id.clone(), json: row.json.clone() },
                    time_ms: row.time_ms,
                }
            },
        ));
        let offered = calls.len();
        let (done, crash) = script.call(calls);
        progress.feed.ready.drain(..done);
        progress.suspects = progress.suspects.saturating_sub(done);
        self.worker.status.lock().results += done as u64;
        if done > 0 {
            (progress.failures, progress.crashes) = (0, 0);
            self.show(WorkerState::Running, progress.feed.error());
        }
        if crash.as_ref().is_some_and(|crash| !crash.is_of_next_call) {
            progress.suspects = offered;
        }
        crash.map_or(Ok(()), Err)
    }

    fn recover(&self, progress: &mut Progress, crash: Crash) {
        if progress.crashes == 0 {
            tracing::warn!(worker = self.worker.spec.name, "it will start again: {}", crash.cause);
        }
        let pause = RESTART.pause_after(progress.crashes);
        progress.crashes = progress.crashes.saturating_add(1);
        progress.failures += u32::from(crash.is_of_next_call);
        self.note(format!("({}; it starts again in {pause:?})", describe(&crash)));
        self.show(WorkerState::Failing, Some(describe(&crash)));
        self.worker.status.lock().restarts += 1;
        if progress.failures >= TRIES_PER_RESULT && self.set_aside(&mut progress.feed, &crash) {
            progress.failures = 0;
        }
        self.mark(progress, false);
        self.wait(pause);
    }

    fn set_aside(&self, feed: &mut Feed, crash: &Crash) -> bool {
        let Some((query, row)) = feed.ready.front() else { return true };
        let (spec, layout) = (&self.worker.spec, self.host.context.node.layout());
        let reason = format!("query {}: {}", spec.queries[*query].0, crash.cause);
        let record = serde_json::from_str(&row.json).unwrap_or(Value::Null);
        let event = set_aside_event(&spec.name, &reason, &crash.detail, record, self.now_ms());
        let slot = event.slot_in(layout).unwrap_or(self.outlet_at(row.time_ms));
        let is_published = self
            .publish(&set_aside_topic(), vec![(slot, Event { id: Some(row.id.clone()), ..event })]);
        if is_published {
            feed.ready.pop_front();
            self.worker.status.lock().set_aside += 1;
            self.note(format!("(a result is set aside after {TRIES_PER_RESULT} tries)"));
        }
        is_published
    }

    fn mark(&self, progress: &mut Progress, has_stopped: bool) {
        let (context, through) = (&self.host.context, progress.feed.taken_through());
        let delay_ms = self.worker.queries.iter().map(|it| it.task.delay_ms()).max().unwrap_or(0);
        let due_ms = self.now_ms().saturating_sub(SETTLE_MS + delay_ms as u64);
        self.worker.status.lock().lag_ms = due_ms.saturating_sub(through as u64);
        let is_due = has_stopped || progress.marked.elapsed() >= MARK_EVERY;
        if is_due && context.registry.current().workers.contains_key(&self.worker.spec.name) {
            progress.marked = Instant::now();
            // Without a watermark, its next start only repeats more.
            let _ = context.runtime.block_on(
                context.backend.watermarks().raise_whole(&self.worker.spec.name, through),
            );
        }
    }

    /// False if the worker must stop before they are in their topic. They need ids.
    pub fn publish(&self, topic: &TopicName, events: Vec<(Slot, Event)>) -> bool {
        let send = || self.host.context.publish(topic, events.clone());
        self.persist(|| send().map_err(|cause| format!("cannot publish to {topic}: {cause}")))
            .is_some()
    }

    /// Tries until it works, or the worker must stop.
    fn persist<T>(&self, attempt: impl Fn() -> Result<T, String>) -> Option<T> {
        loop {
            match attempt() {
                Ok(value) => return Some(value),
                Err(_) if self.must_stop() => return None,
                Err(cause) => self.show(WorkerState::Failing, Some(cause)),
            }
            self.wait(RETRY_EVERY);
        }
    }

    fn wait(&self, pause: Duration) {
        let started = Instant::now();
        while started.elapsed() < pause && !self.must_stop() {
            sleep(LOOK_EVERY);
        }
    }

    fn must_stop(&self) -> bool {
        let deployment = self.host.context.registry.current();
        let is_current = deployment
            .workers
            .get(&self.worker.spec.name)
            .is_some_and(|it| Arc::ptr_eq(it, &self.worker));
        !is_current || self.host.is_stopping() || self.placement_guard.read(|_| ()).is_none()
    }

    /// Also while it is on its way to another node.
    pub fn outlet_at(&self, time_ms: i64) -> Slot {
        let placements = self.host.context.placements.current();
        placements
            .units
            .get(&self.worker.spec.name)
            .and_then(|it| it.outlet_at(time_ms))
            .unwrap_or(Slot::FIRST)
    }

    pub fn now_ms(&self) -> u64 {
        self.host.context.node.clock().wall_ms()
    }

    pub fn note(&self, line: String) {
        self.host.journal.add(&self.worker.spec.name, line);
    }

    fn show(&self, state: WorkerState, error: Option<String>) {
        let mut status = self.worker.status.lock();
        (status.state, status.error) =
            (if error.is_some() { WorkerState::Failing } else { state }, error);
    }
}

fn describe(Crash { cause, detail, .. }: &Crash) -> String {
    if detail.is_empty() { cause.clone() } else { format!("{cause}: {detail}") }
}
