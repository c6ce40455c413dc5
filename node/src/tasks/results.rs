//! Turns what an engine gives into events for topics, and writes for the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use roost_jsflow::{Engine, Firing, Output, Row, SetAside, Sink, Task, Value};
use roost_model::limits::{MAX_EVENT_BYTES, MAX_VALUE_BYTES};
use roost_model::schema::Schema;
use roost_model::tasks::SET_ASIDE_TOPIC;
use roost_model::workers::QueryRow;
use roost_model::{Claim, Event, Place, Slot, TopicName, UserId, feature_key};

use super::board::{Deployed, Outflow, Placement};
use super::workers::WaitingRows;
use crate::core::Core;

/// Of one task on one node. The rest are only counted.
const SET_ASIDE_PER_SECOND: u32 = 1000;

#[derive(Clone)]
pub(super) struct KeyWrite {
    /// `None` for a shared key.
    pub place: Option<Place>,
    /// `None` removes it.
    pub json: Option<String>,
    /// Epoch milliseconds, or 0 if no window bounds it.
    pub expires_at: u64,
}

/// The last write of each key.
#[derive(Default)]
pub(super) struct KeyWrites(pub BTreeMap<String, KeyWrite>);

impl KeyWrites {
    /// Ignores other outputs.
    pub fn take(&mut self, core: &Core, task: &Task, output: Output) {
        let Output::Keyed { sink, name, json, expires_at } = output else { return };
        let (key, place) = match (task.sinks().nth(sink), UserId::parse(name)) {
            (Some(Sink::Feature(feature)), Some(user)) => {
                (feature_key(&user, feature), Some(core.layout().place(user.hash())))
            }
            _ => (name.into(), None),
        };
        let expires_at = task.lapses_at(expires_at);
        self.0.insert(key, KeyWrite { place, json: json.map(Into::into), expires_at });
    }

    /// The removal of all that an engine has stored.
    pub fn retire(&mut self, core: &Core, engine: Engine) {
        let task = engine.task().clone();
        engine.retire(&mut |output| self.take(core, &task, output));
    }

    /// Stores those of the users in `claim`'s slot, and keeps the others.
    pub fn store_own(&mut self, core: &Core, claim: Claim) {
        if self.0.is_empty() {
            return;
        }
        let now_ms = core.clock.wall_ms();
        self.0.retain(|key, write| {
            let Some(place) = write.place.filter(|place| place.slot == claim.slot) else {
                return true;
            };
            // It fails only if the slot has gone, and then the next owner's replay makes it anew.
            let value = write.json.as_deref().map(str::as_bytes);
            let _ = core.store.put_feature(
                key.as_bytes(),
                place,
                claim.epoch,
                value,
                write.expires_at,
                now_ms,
            );
            false
        });
        core.note_write();
    }
}

/// One task's events that wait for their topics, each with its slot.
pub(super) struct Outbox {
    sender: Arc<Deployed>,
    events: BTreeMap<TopicName, Vec<(Slot, Event)>>,
    pub bytes: usize,
    /// Rows that a topic or a file would not take.
    pub refused: u64,
    /// A second, and the records set aside in it.
    allowance: (u64, u32),
    /// For a worker's query, whose rows go to no topic.
    pub rows: Option<Arc<WaitingRows>>,
}

impl Outbox {
    pub fn new(sender: Arc<Deployed>) -> Self {
        Self {
            sender,
            events: BTreeMap::new(),
            bytes: 0,
            refused: 0,
            allowance: (0, 0),
            rows: None,
        }
    }

    /// Ignores what is not for a topic. A record without a user goes to the engine's own `slot`.
    pub fn take(&mut self, core: &Core, task: &Task, slot: Slot, output: Output) {
        match output {
            Output::SetAside(aside) => self.set_aside(core, task, slot, aside),
            Output::Records { firing, .. }
                if self.sender.end.get().is_some_and(|end| firing.sent_at() > *end) => {}
            Output::Records { sink, firing, rows } => {
                let Some(Sink::Stream(topic)) = task.sinks().nth(sink) else { return };
                let scope = self.scope_of(slot);
                let schema =
                    self.sender.schemas.lock().iter().find(|it| it.topic == *topic).cloned();
                for row in rows {
                    let id = firing.id_of(&scope, sink, row);
                    let taken = match &self.rows {
                        Some(kept) => row_for_worker(firing, row, id).and_then(|row| kept.add(row)),
                        None => event_for(schema.as_deref(), firing, row).map(|event| {
                            self.send(core, topic, slot, Event { id: Some(id), ..event })
                        }),
                    };
                    if let Err(cause) = taken {
                        self.refuse(core, task, slot, &task.refused(sink, firing, row, &cause, ""));
                    }
                }
            }
            _ => {}
        }
    }

    fn send(&mut self, core: &Core, topic: &TopicName, own_slot: Slot, event: Event) {
        self.note_outflow(core, event.user.is_some(), event.json.len());
        let slot = event.user.as_ref().map_or(own_slot, |user| core.layout().slot_of(user));
        self.add(topic, slot, event);
    }

    /// For the placement of its task.
    pub fn note_outflow(&self, core: &Core, is_to_users: bool, bytes: usize) {
        if self.sender.placement == Placement::OneNode {
            let Outflow { to_users, other } = &mut *self.sender.outflow.lock();
            (if is_to_users { to_users } else { other }).note(core.clock.wall_ms(), bytes);
        }
    }

    pub fn refuse(&mut self, core: &Core, task: &Task, slot: Slot, aside: &SetAside) {
        self.refused += 1;
        self.set_aside(core, task, slot, aside);
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn drain(&mut self) -> BTreeMap<TopicName, Vec<(Slot, Event)>> {
        self.bytes = 0;
        std::mem::take(&mut self.events)
    }

    fn scope_of(&self, slot: Slot) -> String {
        format!("{} {slot}", self.sender.identity)
    }

    fn add(&mut self, topic: &TopicName, slot: Slot, event: Event) {
        self.bytes += size_of::<Event>() + event.json.len();
        self.events.entry(topic.clone()).or_default().push((slot, event));
    }

    fn set_aside(&mut self, core: &Core, task: &Task, slot: Slot, aside: &SetAside) {
        log_ever_more_rarely(task, aside);
        let now_ms = core.clock.wall_ms();
        let (second, count) = self.allowance;
        self.allowance = (now_ms / 1000, if second == now_ms / 1000 { count + 1 } else { 1 });
        if self.allowance.1 > SET_ASIDE_PER_SECOND {
            return;
        }
        let event = aside.to_event(task.name(), now_ms);
        let id = Some(aside.id(&self.scope_of(slot)));
        // Filed under its user, so that erasing them hides it too. Most tasks reach only their own slot.
        let is_in_reach =
            |user: &UserId| task.needs_one_node().is_some() || core.layout().slot_of(user) == slot;
        let user = event.user.clone().filter(is_in_reach);
        let slot = user.as_ref().map_or(slot, |user| core.layout().slot_of(user));
        self.add(&set_aside_topic(), slot, Event { user, id, ..event });
    }
}

fn event_for(schema: Option<&Schema>, firing: &Firing, row: &Row) -> Result<Event, String> {
    let event = firing.event_of(row).map_err(|cause| cause.to_string())?;
    schema.map_or(Ok(()), |schema| schema.check(&event.json)).map(|()| event)
}

fn row_for_worker(firing: &Firing, row: &Row, id: String) -> Result<QueryRow, String> {
    match row.record().to_string() {
        json if json.len() <= MAX_VALUE_BYTES => {
            Ok(QueryRow { time_ms: firing.window_end, id, json })
        }
        _ => Err(format!("the row is larger than {MAX_VALUE_BYTES} bytes")),
    }
}

/// For what no engine has set aside: a worker's result, or a source's line. It is filed under the
/// record's user.
pub(crate) fn set_aside_event(
    by: &str,
    reason: &str,
    detail: &str,
    record: Value,
    now_ms: u64,
) -> Event {
    let user = user_of(&record);
    let note = |record: &Value| {
        serde_json::json!({"task": by, "reason": reason, "detail": detail, "record": record, "ts": now_ms}).to_string()
    };
    let json = Some(note(&record)).filter(|json| json.len() <= MAX_EVENT_BYTES);
    Event::own(json.unwrap_or_else(|| note(&Value::Null)), user, None, now_ms)
}

pub(crate) fn set_aside_topic() -> TopicName {
    TopicName::parse(SET_ASIDE_TOPIC).expect("it is a topic's name")
}

pub(super) fn user_of(record: &Value) -> Option<UserId> {
    record.field("user").as_user()
}

/// One bad source can fail on every event.
fn log_ever_more_rarely(task: &Task, aside: &SetAside) {
    static TOTAL: AtomicU64 = AtomicU64::new(0);
    let total = TOTAL.fetch_add(1, Ordering::Relaxed) + 1;
    if total.is_power_of_two() {
        tracing::warn!(task = task.name(), total, "a record was set aside: {}", aside.reason);
    }
}
