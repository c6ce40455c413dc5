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

use crate::registry::{Deployed, Outflow, Placement};
use crate::set_aside::set_aside_topic;
use crate::workers::WaitingRows;

/// Of one task on one node. The rest are only counted.
const SET_ASIDE_PER_SECOND: u32 = 1000;

/// One task's events that wait for their topics, each with its slot.
pub(crate) struct Outbox {
    sender: Arc<Deployed>,
    events: BTreeMap<TopicName, Vec<(Slot, Event)>>,
    pub bytes: usize,
    charge: Charge,
    /// Rows that a topic or a file would not take.
    pub refused: u64,
    /// A second, and the records set aside in it.
    allowance: (u64, u32),
    /// For a worker's query, whose rows go to no topic.
    pub rows: Option<Arc<WaitingRows>>,
}

impl Outbox {
    pub fn new(sender: Arc<Deployed>, account: &Arc<Account>) -> Self {
        Self {
            sender,
            events: BTreeMap::new(),
            bytes: 0,
            charge: account.charge(),
            refused: 0,
            allowance: (0, 0),
            rows: None,
        }
    }

    /// Ignores what is not for a topic. A record without a user goes to the engine's own `slot`.
    pub fn take(&mut self, node: &NodeHandle, task: &Task, slot: Slot, output: Output) {
        match output {
            Output::SetAside(aside) => self.set_aside(node, task, slot, aside),
            Output::Records { firing, .. }
                if self.sender.end.get().is_some_and(|end| firing.sent_at() > *end) => {}
            Output::Records { sink, firing, rows } => {
                let Some(Sink::Stream(topic)) = task.sinks().nth(sink) else { return };
                let scope = self.scope_of(slot);
                let schema =
                    self.sender.schemas.lock().iter().find(|it| it.topic == *topic).cloned();
                for row in rows {
                    if self.charge.check().is_err() {
                        return;
                    }
                    let id = firing.id_of(&scope, sink, row);
                    let taken = match &self.rows {
                        Some(kept) => row_for_worker(firing, row, id).map(|row| kept.add(row)),
                        None => firing
                            .checked_event_of(row, schema.as_deref())
                            .map(|event| {
                                self.send(node, topic, slot, Event { id: Some(id), ..event })
                            })
                            .map_err(|cause| cause.to_string()),
                    };
                    if let Err(cause) = taken {
                        self.refuse(node, task, slot, &task.refused(sink, firing, row, &cause, ""));
                    }
                }
            }
            _ => {}
        }
    }

    fn send(&mut self, node: &NodeHandle, topic: &TopicName, own_slot: Slot, event: Event) {
        self.note_outflow(node, event.user.is_some(), event.json.len());
        let slot = event.user.as_ref().map_or(own_slot, |user| node.layout().slot_of(user));
        self.add(topic, slot, event);
    }

    /// For the placement of its task.
    pub fn note_outflow(&self, node: &NodeHandle, is_to_users: bool, bytes: usize) {
        if self.sender.placement == Placement::OneNode {
            let Outflow { to_users, other } = &mut *self.sender.outflow.lock();
            (if is_to_users { to_users } else { other }).note(node.clock().wall_ms(), bytes);
        }
    }

    pub fn refuse(&mut self, node: &NodeHandle, task: &Task, slot: Slot, aside: &SetAside) {
        self.refused += 1;
        self.set_aside(node, task, slot, aside);
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn drain(&mut self) -> BTreeMap<TopicName, Vec<(Slot, Event)>> {
        self.bytes = 0;
        self.charge.set(0);
        std::mem::take(&mut self.events)
    }

    fn scope_of(&self, slot: Slot) -> String {
        format!("{} {slot}", self.sender.identity)
    }

    fn add(&mut self, topic: &TopicName, slot: Slot, event: Event) {
        self.bytes += size_of::<Event>() + event.json.len();
        self.charge.set(self.bytes);
        self.events.entry(topic.clone()).or_default().push((slot, event));
    }

    fn set_aside(&mut self, node: &NodeHandle, task: &Task, slot: Slot, aside: &SetAside) {
        log_ever_more_rarely(task, aside);
        let now_ms = node.clock().wall_ms();
        let (second, count) = self.allowance;
        self.allowance = (now_ms / 1000, if second == now_ms / 1000 { count + 1 } else { 1 });
        if self.allowance.1 > SET_ASIDE_PER_SECOND {
            return;
        }
        let event = aside.to_event(task.name(), now_ms);
        let id = Some(aside.id(&self.scope_of(slot)));
        // Filed under its user, so that erasing them hides it too. Most tasks reach only their own slot.
        let is_in_reach =
            |user: &UserId| task.needs_one_node().is_some() || node.layout().slot_of(user) == slot;
        let user = event.user.clone().filter(is_in_reach);
        let slot = user.as_ref().map_or(slot, |user| node.layout().slot_of(user));
        self.add(&set_aside_topic(), slot, Event { user, id, ..event });
    }
}

fn row_for_worker(firing: &Firing, row: &Row, id: String) -> Result<QueryRow, String> {
    match row.record().to_string() {
        json if json.len() <= MAX_VALUE_BYTES => {
            Ok(QueryRow { time_ms: firing.window_end, id, json })
        }
        _ => Err(format!("the row is larger than {MAX_VALUE_BYTES} bytes")),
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
