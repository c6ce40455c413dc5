//! One worker's stay on this node: its results in order, and a restart after each crash.

use std::thread::sleep;
use std::time::{Duration, Instant};

use roost_failure::Backoff;
use roost_jsflow::Value;
use roost_model::Event;
use roost_sandbox::{Call, Hook};
use roost_streams_model::workers::{QueryRow, WorkerState};

use super::instance::{Instance, POLL_EVERY};
use super::merge::RowMerge;
use super::script::{Crash, Script};
use crate::follower::settled_ms;
use crate::set_aside::{set_aside_event, set_aside_topic};

const RESTART: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
const RAISE_EVERY: Duration = Duration::from_secs(1);
/// Then the result is set aside, so that one cannot hold up all others.
const TRIES_PER_RESULT: u32 = 3;
const RESULTS_PER_BATCH: usize = 500;
const BYTES_PER_BATCH: usize = 1 << 20;

/// What outlasts a crash.
struct Progress {
    rows: RowMerge,
    /// Counts the crashes since a result last went through.
    crashes: u32,
    /// Counts those that the next result has caused.
    failures: u32,
    /// So many results go one by one, as one of them may have ended the process.
    suspects: usize,
    raised_at: Instant,
}

impl Instance {
    pub fn run(self) {
        let (context, spec) = (&self.host.context, &self.worker.spec);
        self.worker.status.lock().node = Some(context.node.name().to_owned());
        self.show(WorkerState::Starting, None);
        let load = || context.block_on(context.backend.watermarks().lowest(&spec.name));
        if let Some(watermark) = self.retry(load) {
            let (rows, raised_at) = (RowMerge::new(&self.worker, watermark), Instant::now());
            let mut progress = Progress { rows, crashes: 0, failures: 0, suspects: 0, raised_at };
            while let Err(crash) = self.live(&mut progress) {
                self.recover(&mut progress, crash);
            }
            self.raise_watermark(&mut progress, true);
        }
        self.worker.clear_status();
    }

    /// Runs the script from `init` to `stop`, or to a crash.
    fn live(&self, progress: &mut Progress) -> Result<(), Crash> {
        if self.must_stop() {
            return Ok(());
        }
        self.note("(starting)".into());
        let mut script =
            Script::start(self).map_err(|it| Crash { is_of_next_call: false, ..it })?;
        while !self.must_stop() {
            if !self.host.context.node.may_serve() {
                sleep(POLL_EVERY);
            } else if progress.rows.ready.is_empty() {
                let idle = progress.rows.refill(self);
                sleep(if progress.rows.ready.is_empty() { idle } else { Duration::ZERO });
                // Until a result has gone through, the last crash still stands.
                let has_no_suspect = progress.rows.ready.is_empty() && progress.failures == 0;
                if progress.crashes == 0 || has_no_suspect {
                    self.show(WorkerState::Running, progress.rows.error());
                }
            } else {
                self.handle_batch(&mut script, progress)?;
            }
            self.raise_watermark(progress, false);
        }
        self.note(match script.call_hook(Hook::Stop) {
            Ok(()) => "(stopped)".into(),
            Err(crash) => format!("(stopped: {})", describe(&crash)),
        });
        Ok(())
    }

    fn handle_batch(&self, script: &mut Script, progress: &mut Progress) -> Result<(), Crash> {
        let (most, mut bytes) = (if progress.suspects > 0 { 1 } else { RESULTS_PER_BATCH }, 0);
        let fits = |(_, row): &&(usize, QueryRow)| {
            let has_room = bytes < BYTES_PER_BATCH;
            bytes += row.json.len();
            has_room
        };
        let call = |(query, QueryRow { time_ms, id, json }): (usize, QueryRow)| {
            let query = self.worker.spec.queries[query].0.clone();
            Call { hook: Hook::Result { query, id, json }, time_ms }
        };
        let rows = progress.rows.ready.iter().take(most).take_while(fits);
        let calls = Vec::from_iter(rows.cloned().map(call));
        let offered = calls.len();
        let (done, crash) = script.call(calls);
        progress.rows.ready.drain(..done);
        progress.suspects = progress.suspects.saturating_sub(done);
        self.worker.status.lock().results += done as u64;
        if done > 0 {
            (progress.failures, progress.crashes) = (0, 0);
            self.show(WorkerState::Running, progress.rows.error());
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
        if progress.failures >= TRIES_PER_RESULT && self.set_aside(&mut progress.rows, &crash) {
            progress.failures = 0;
        }
        self.raise_watermark(progress, false);
        self.wait(pause);
    }

    fn set_aside(&self, rows: &mut RowMerge, crash: &Crash) -> bool {
        let Some((query, row)) = rows.ready.front() else { return true };
        let (spec, layout) = (&self.worker.spec, self.host.context.node.layout());
        let reason = format!("query {}: {}", spec.queries[*query].0, crash.cause);
        let record = serde_json::from_str(&row.json).unwrap_or(Value::Null);
        let event = set_aside_event(&spec.name, &reason, &crash.detail, record, self.now_ms());
        let slot = event.slot_in(layout).unwrap_or(self.output_slot_at(row.time_ms));
        let event = Event { id: Some(row.id.clone()), ..event };
        let is_published = self.publish(&set_aside_topic(), vec![(slot, event)]);
        if is_published {
            rows.ready.pop_front();
            self.worker.status.lock().set_aside += 1;
            self.note(format!("(a result is set aside after {TRIES_PER_RESULT} tries)"));
        }
        is_published
    }

    fn raise_watermark(&self, progress: &mut Progress, has_stopped: bool) {
        let (context, through) = (&self.host.context, progress.rows.taken_through());
        let delay_ms = self.worker.queries.iter().map(|it| it.task.delay_ms()).max().unwrap_or(0);
        let due_ms = settled_ms(context).saturating_sub(delay_ms as u64);
        self.worker.status.lock().lag_ms = due_ms.saturating_sub(through as u64);
        let is_due = has_stopped || progress.raised_at.elapsed() >= RAISE_EVERY;
        if is_due && context.registry.current().workers.contains_key(&self.worker.spec.name) {
            progress.raised_at = Instant::now();
            // Without a watermark, its next start only repeats more.
            let raise = context.backend.watermarks().raise_whole(&self.worker.spec.name, through);
            let _ = context.block_on(raise);
        }
    }
}

fn describe(Crash { cause, detail, .. }: &Crash) -> String {
    if detail.is_empty() { cause.clone() } else { format!("{cause}: {detail}") }
}
