//! Turns what an engine gives into events for topics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use roost_jsflow::{Firing, Output, Row, SetAside, Sink, Task};
use roost_memory::{Account, Charge};
use roost_model::limits::MAX_VALUE_BYTES;
use roost_model::{Event, Slot, TopicName, UserId};
use roost_plugin::NodeHandle;
use roost_streams_model::workers::QueryRow;

use crate::deployment::{Deployed, Outflow, Scope};
use crate::registry::TaskRegistry;
use crate::set_aside::set_aside_topic;
use crate::waiting_rows::WaitingRows;

/// One task's events that wait for their topics, each with its slot.
pub(crate) struct Outbox {
    pub node: Arc<NodeHandle>,
    pub sender: Arc<Deployed>,
    /// The task's engines charge this too, for as long as they send through this outbox.
    pub account: Arc<Account>,
    events: BTreeMap<TopicName, Vec<(Slot, Event)>>,
    pub bytes: usize,
    charge: Charge,
    /// A worker's query keeps its rows here, as they go to no topic.
    pub rows: Option<Arc<WaitingRows>>,
}

impl Outbox {
    /// Opens a new account for the task, which ends any earlier stop for lack of memory.
    pub fn open(sender: &Arc<Deployed>, registry: &TaskRegistry) -> Self {
        Self::new(sender, &registry.node, sender.open_account(&registry.memory))
    }

    pub fn new(sender: &Arc<Deployed>, node: &Arc<NodeHandle>, account: Arc<Account>) -> Self {
        Self {
            node: node.clone(),
            sender: sender.clone(),
            events: BTreeMap::new(),
            bytes: 0,
            charge: account.charge(),
            account,
            rows: None,
        }
    }

    /// Ignores what is not for a topic. A record without a user goes to the engine's own `slot`.
    pub fn take(&mut self, task: &Task, slot: Slot, output: Output) {
        let (sink, firing, rows) = match output {
            Output::SetAside(aside) => return self.set_aside(slot, aside),
            Output::Records { sink, firing, rows } => (sink, firing, rows),
            _ => return,
        };
        if self.sender.end.get().is_some_and(|end| firing.sent_at() > *end) {
            return;
        }
        let Some(Sink::Stream(topic)) = task.sinks().nth(sink) else { return };
        let id_prefix = self.id_prefix(slot);
        let schema = self.sender.schemas.lock().iter().find(|it| it.topic == *topic).cloned();
        for row in rows {
            if self.charge.check().is_err() {
                return;
            }
            let id = firing.id_of(&id_prefix, sink, row);
            let taken = match &self.rows {
                Some(kept) => row_for_worker(firing, row, id).map(|row| kept.add(row)),
                None => firing
                    .checked_event_of(row, schema.as_deref())
                    .map(|event| self.send(topic, slot, Event { id: Some(id), ..event }))
                    .map_err(|cause| cause.to_string()),
            };
            if let Err(cause) = taken {
                self.refuse(slot, &task.refused(sink, firing, row, &cause, ""));
            }
        }
    }

    fn send(&mut self, topic: &TopicName, own_slot: Slot, event: Event) {
        self.note_outflow(event.user.is_some(), event.json.len());
        let slot = event.user.as_ref().map_or(own_slot, |user| self.node.layout().slot_of(user));
        self.add(topic, slot, event);
    }

    /// Measures the task's traffic, by which it is placed.
    pub fn note_outflow(&self, is_to_users: bool, bytes: usize) {
        if self.sender.scope == Scope::OneNode {
            let Outflow { to_users, other } = &mut *self.sender.outflow.lock();
            (if is_to_users { to_users } else { other }).note(self.node.clock().wall_ms(), bytes);
        }
    }

    pub fn refuse(&mut self, slot: Slot, aside: &SetAside) {
        self.sender.health.refused.fetch_add(1, Ordering::Relaxed);
        self.set_aside(slot, aside);
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn drain(&mut self) -> BTreeMap<TopicName, Vec<(Slot, Event)>> {
        self.bytes = 0;
        self.charge.set(0);
        std::mem::take(&mut self.events)
    }

    pub fn waiting(&self) -> impl Iterator<Item = (&TopicName, &[(Slot, Event)])> {
        self.events.iter().map(|(topic, events)| (topic, events.as_slice()))
    }

    /// Drops the first events for a topic, which it has taken.
    pub fn confirm(&mut self, topic: &TopicName, count: usize) {
        let Some(events) = self.events.get_mut(topic) else { return };
        self.bytes -=
            events.drain(..count.min(events.len())).map(|it| size_of_event(&it.1)).sum::<usize>();
        self.charge.set(self.bytes);
        self.events.retain(|_, events| !events.is_empty());
    }

    fn id_prefix(&self, slot: Slot) -> String {
        format!("{} {slot}", self.sender.identity)
    }

    fn add(&mut self, topic: &TopicName, slot: Slot, event: Event) {
        self.bytes += size_of_event(&event);
        self.charge.set(self.bytes);
        self.events.entry(topic.clone()).or_default().push((slot, event));
    }

    fn set_aside(&mut self, slot: Slot, aside: &SetAside) {
        let (node, task) = (&self.node, &self.sender.task);
        log_ever_more_rarely(task, aside);
        let now_ms = node.clock().wall_ms();
        if !self.sender.health.may_set_aside(now_ms) {
            return;
        }
        if !aside.is_late {
            self.sender.health.note_failure(&aside.reason);
        }
        let event = aside.to_event(task.name(), now_ms);
        let id = Some(aside.id(&self.id_prefix(slot)));
        // Filed under its user, so that erasing them hides it too. Most tasks reach only their own slot.
        let is_in_reach =
            |user: &UserId| task.needs_one_node().is_some() || node.layout().slot_of(user) == slot;
        let user = event.user.clone().filter(is_in_reach);
        let slot = user.as_ref().map_or(slot, |user| node.layout().slot_of(user));
        self.add(&set_aside_topic(), slot, Event { user, id, ..event });
    }
}

fn size_of_event(event: &Event) -> usize {
    size_of::<Event>() + event.json.len()
}

fn row_for_worker(firing: &Firing, row: &Row, id: String) -> Result<QueryRow, String> {
    match row.record().to_string() {
        json if json.len() > MAX_VALUE_BYTES => {
            Err(format!("the row is larger than {MAX_VALUE_BYTES} bytes"))
        }
        json => Ok(QueryRow { time_ms: firing.window_end, id, json }),
    }
}

/// One bad source can fail on every event.
fn log_ever_more_rarely(task: &Task, aside: &SetAside) {
    static TOTAL: AtomicU64 = AtomicU64::new(0);
    let total = TOTAL.fetch_add(1, Ordering::Relaxed) + 1;
    if total.is_power_of_two() {
        tracing::warn!(task = task.name(), total, "a record was set aside: {}", aside.reason);
    }
}
