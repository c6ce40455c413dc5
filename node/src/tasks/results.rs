//! Turns what an engine gives into events for topics, and writes for the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use roost_jsflow::{Engine, Output, SetAside, Sink, Task, Value};
use roost_model::tasks::SET_ASIDE_TOPIC;
use roost_model::{Claim, Event, Place, Slot, TopicName, UserId, feature_key};

use super::board::Deployed;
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
}

impl Outbox {
    pub fn new(sender: Arc<Deployed>) -> Self {
        Self { sender, events: BTreeMap::new(), bytes: 0, refused: 0, allowance: (0, 0) }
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
                for row in rows {
                    match firing.event_of(row) {
                        Ok(event) => {
                            let slot = event
                                .user
                                .as_ref()
                                .map_or(slot, |user| core.layout().slot_of(user));
                            self.add(
                                topic,
                                slot,
                                Event { id: Some(firing.id_of(&scope, sink, row)), ..event },
                            );
                        }
                        Err(cause) => self.refuse(
                            core,
                            task,
                            slot,
                            &task.refused(sink, firing, row, &cause.to_string(), ""),
                        ),
                    }
                }
            }
            _ => {}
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
        format!("{} {slot}", self.sender.identity())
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
        let (Ok(topic), ..=SET_ASIDE_PER_SECOND) =
            (TopicName::parse(SET_ASIDE_TOPIC), self.allowance.1)
        else {
            return;
        };
        let event = aside.to_event(task.name(), now_ms);
        let id = Some(aside.id(&self.scope_of(slot)));
        // Filed under its user, so that erasing them hides it too. Most tasks reach only their own slot.
        let is_in_reach =
            |user: &UserId| task.needs_one_node().is_some() || core.layout().slot_of(user) == slot;
        let user = event.user.clone().filter(is_in_reach);
        let slot = user.as_ref().map_or(slot, |user| core.layout().slot_of(user));
        self.add(&topic, slot, Event { user, id, ..event });
    }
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
