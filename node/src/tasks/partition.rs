//! One slot's engine, its place in each topic, and where its results go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use roost_backend::{Append, Appended, Backend, BackendError, Result};
use roost_jsflow::{Engine, Output, TaskSet};
use roost_model::limits::MAX_VALUE_BYTES;
use roost_model::{Claim, Event, TopicName, UserId, feature_key};

use super::replay::Replay;
use crate::core::Core;

/// Windows close this long after their end, so that an event on its way still counts in its own.
const WINDOW_DELAY_MS: i64 = 500;
/// A feature outlives its window by this, so that it does not lapse just before it is renewed.
const EXPIRY_GRACE_MS: u64 = 2 * WINDOW_DELAY_MS as u64;
/// An append that failed may still land for about this long.
const RECHECK_AFTER: Duration = Duration::from_secs(10);
const MAX_OUTBOX_IN_REPLAY: usize = 1000;

static SET_ASIDE: AtomicU64 = AtomicU64::new(0);

pub struct Partition {
    core: Arc<Core>,
    tasks: Arc<TaskSet>,
    pub claim: Claim,
    engine: Engine,
    /// The last offset that the engine has seen, for each topic that a task reads.
    offsets: BTreeMap<TopicName, u64>,
    /// Until then the engine's results are partial, and the stored features are served instead.
    is_rebuilt: bool,
    is_behind: bool,
    recheck_at: Option<Duration>,
    outbox: BTreeMap<TopicName, Vec<Event>>,
}

impl Partition {
    pub fn new(core: Arc<Core>, tasks: Arc<TaskSet>, claim: Claim) -> Self {
        let topics = tasks.tasks().iter().flat_map(|task| task.topics());
        Self {
            offsets: topics.map(|topic| (topic.clone(), 0)).collect(),
            engine: Engine::new(tasks.clone()),
            is_rebuilt: false,
            is_behind: true,
            recheck_at: None,
            outbox: BTreeMap::new(),
            core,
            tasks,
            claim,
        }
    }

    pub fn is_behind(&self, now: Duration) -> bool {
        self.is_behind || self.recheck_at.is_some_and(|at| at <= now)
    }

    /// Whether it has nothing to do until the next event.
    pub fn is_idle(&self) -> bool {
        let is_current = !self.is_behind && self.recheck_at.is_none();
        is_current && self.outbox.is_empty() && self.engine.next_due().is_none()
    }

    /// The log may hold events that the engine has not seen, now or in a moment.
    pub fn doubt_the_log(&mut self) {
        self.is_behind = true;
        self.recheck_at = Some(self.core.clock.elapsed() + RECHECK_AFTER);
    }

    pub fn advance(&mut self, now_ms: u64) {
        let time = engine_time(now_ms);
        if !self.is_behind && self.engine.next_due().is_some_and(|due| due <= time) {
            let mut outputs = Vec::new();
            self.engine.advance(time, &mut outputs);
            self.deliver(outputs);
        }
    }

    /// Hands over events just appended, unless others precede them that must be read first.
    pub fn feed(&mut self, append: &Append, head: u64, fresh: &[bool]) {
        let Some(&seen) = self.offsets.get(&append.topic) else { return };
        let events = || append.events.iter().zip(fresh).filter(|(_, is_fresh)| **is_fresh);
        let before = head.saturating_sub(events().count() as u64);
        self.is_behind |= before > seen;
        if self.is_behind {
            // Lower than what we saw only if the log was lost and has started again.
            self.offsets.insert(append.topic.clone(), seen.min(before));
            return;
        }
        self.offsets.insert(append.topic.clone(), before);
        for (offset, (event, _)) in (before + 1..).zip(events()) {
            self.push(&append.topic, offset, event);
        }
    }

    fn push(&mut self, topic: &TopicName, offset: u64, event: &Event) {
        let mut outputs = Vec::new();
        self.engine.push(topic, offset, event, engine_time(event.received_ms), &mut outputs);
        self.offsets.insert(topic.clone(), offset);
        self.deliver(outputs);
    }

    pub async fn catch_up(&mut self, backend: &dyn Backend) -> Result<()> {
        let now = self.core.clock.elapsed();
        let mut replay = Replay::new(self.claim.slot, &self.offsets);
        while let Some((topic, offset, event)) = replay.next(backend).await? {
            self.push(&topic, offset, &event);
            if self.outbox.values().map(Vec::len).sum::<usize>() >= MAX_OUTBOX_IN_REPLAY {
                self.empty_outbox(backend).await?;
                replay = Replay::new(self.claim.slot, &self.offsets);
            }
        }
        self.is_behind = false;
        self.recheck_at.take_if(|at| *at <= now);
        self.advance(self.core.clock.wall_ms());
        if !std::mem::replace(&mut self.is_rebuilt, true) {
            self.deliver(self.engine.features());
            self.core.finish_rebuilding(self.claim);
        }
        Ok(())
    }

    /// Keeps the records if it fails, for the next try.
    async fn empty_outbox(&mut self, backend: &dyn Backend) -> Result<()> {
        let claim = Claim { epoch: self.core.fence_epoch(self.claim.epoch), ..self.claim };
        let append = |(topic, events): (&TopicName, &Vec<Event>)| Append {
            topic: topic.clone(),
            claim,
            events: events.clone(),
        };
        let appends: Vec<Append> = self.outbox.iter().map(append).collect();
        if backend.topics().append(&appends).await?.contains(&Appended::Fenced) {
            return Err(BackendError::Unavailable("the slot's fence has moved".into()));
        }
        self.outbox.clear();
        Ok(())
    }

    pub fn take_outbox(&mut self) -> impl Iterator<Item = Append> + use<> {
        let claim = self.claim;
        let outbox = std::mem::take(&mut self.outbox);
        outbox.into_iter().map(move |(topic, events)| Append { topic, claim, events })
    }

    fn deliver(&mut self, outputs: Vec<Output>) {
        for output in outputs {
            match output {
                Output::Feature { .. } if !self.is_rebuilt => {}
                Output::Feature { user, name, value, expires_at } => {
                    self.store_feature(&user, &name, value, expires_at);
                }
                Output::Record { task, window_end, id, user, record } => {
                    self.stream(task, window_end, id, user, &record);
                }
                Output::Failed { task, reason } => {
                    set_aside(self.tasks.tasks()[task].name(), &reason);
                }
            }
        }
    }

    fn store_feature(&self, user: &UserId, name: &str, value: Option<String>, expires_at: u64) {
        if value.as_ref().is_some_and(|json| json.len() > MAX_VALUE_BYTES) {
            return set_aside(name, "the feature is larger than a value may be");
        }
        let core = &self.core;
        // It fails only if the slot has gone, and then the next owner's replay makes it anew.
        let _ = core.store.put_feature(
            feature_key(user, name).as_bytes(),
            core.layout().place(user.hash()),
            self.claim.epoch,
            value.as_deref().map(str::as_bytes),
            expires_at.saturating_add(EXPIRY_GRACE_MS),
            core.clock.wall_ms(),
        );
        core.note_write();
    }

    fn stream(
        &mut self,
        task: usize,
        window_end: i64,
        id: String,
        user: Option<UserId>,
        record: &serde_json::Value,
    ) {
        let task = &self.tasks.tasks()[task];
        let Some(topic) = task.stream() else { return };
        let now_ms = self.core.clock.wall_ms();
        // A replay sees only part of a window that began before the log does.
        let log_starts = now_ms as i64 - self.core.settings.topics.retention.as_millis() as i64;
        if !self.is_rebuilt && window_end - (task.range_ms() as i64) < log_starts {
            return;
        }
        if !record.is_object() {
            return set_aside(task.name(), "only an object can go to a topic");
        }
        if user.as_ref().is_some_and(|user| self.core.layout().slot_of(user) != self.claim.slot) {
            return set_aside(task.name(), "a record sent to a topic must keep its event's user");
        }
        let time_ms = record.get("ts").and_then(roost_model::parse_time).unwrap_or(window_end);
        let mut record = record.clone();
        if record["ts"].is_null() {
            record["ts"] = time_ms.into();
        }
        let json = record.to_string();
        let event = Event { received_ms: now_ms, time_ms, user, id: Some(id), json };
        self.outbox.entry(topic.clone()).or_default().push(event);
    }
}

fn engine_time(wall_ms: u64) -> i64 {
    wall_ms as i64 - WINDOW_DELAY_MS
}

/// Logs ever more rarely, as one bad source can fail on every event.
fn set_aside(task: &str, reason: &str) {
    let total = SET_ASIDE.fetch_add(1, Ordering::Relaxed) + 1;
    if total.is_power_of_two() {
        tracing::warn!(task, total, "a record was set aside: {reason}");
    }
}
