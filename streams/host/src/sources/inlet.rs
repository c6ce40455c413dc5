//! A source's lines on their way into its topic. A bad line is set aside.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use roost_client::{CallTimeouts, ClusterClient, Source};
use roost_failure::LogLimiter;
use roost_jsflow::Value;
use roost_model::limits::MAX_EVENT_BYTES;
use roost_model::{Event, Slot, TopicName, UserHash};
use roost_plugin::NodeHandle;
use roost_text::replace_lone_surrogates;
use tokio::runtime::Handle;

use super::lines::Line;
use crate::registry::TaskRegistry;
use crate::set_aside::{set_aside_event, set_aside_topic};

const RETRY_EVERY: Duration = Duration::from_millis(250);
/// Of a line that is set aside.
const SHOWN_BYTES: usize = MAX_EVENT_BYTES / 8;

pub(super) struct Inlet {
    pub node: Arc<NodeHandle>,
    pub cluster: Arc<ClusterClient>,
    pub registry: Arc<TaskRegistry>,
    pub runtime: Handle,
    pub topic: TopicName,
    pub name: String,
    pub is_stopping: Arc<AtomicBool>,
}

impl Inlet {
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    /// For events without a user: a slot of this node, so that they originate here. `last` stays
    /// for as long as it can, as only one slot's events keep their order.
    pub fn own_slot(&self, last: Slot) -> Slot {
        let own = self.node.open_slots();
        match own.iter().any(|claim| claim.slot == last) {
            true => last,
            false => own.first().map_or(last, |claim| claim.slot),
        }
    }

    /// Tries until they are logged, and says how many were set aside. `None` if the node stops
    /// first. Lines with the same `stretch`, offset and `slot` are logged once.
    pub fn send(&self, lines: &[Line], stretch: u64, slot: Slot) -> Option<usize> {
        let now_ms = self.node.clock().wall_ms();
        // Each time anew, as the stream's declaration may be what refused them.
        self.log(|| self.sort(lines, stretch, slot, now_ms))
    }

    /// Sets a note aside in place of lines that cannot be had. `None` if the node stops first.
    pub fn report_gap(&self, cause: &str, detail: &str, stretch: u64, slot: Slot) -> Option<()> {
        let reason = format!("lines may be missing: {cause}");
        tracing::warn!("{}: {reason} ({detail})", self.name);
        let note =
            set_aside_event(&self.name, &reason, detail, Value::Null, self.node.clock().wall_ms());
        let id = Some(format!("{stretch:x}-gap-{:x}", UserHash::of(detail.as_bytes()).0));
        self.log(|| [Vec::new(), vec![(slot, Event { id: id.clone(), ..note.clone() })]]).map(drop)
    }

    fn log(&self, sorted: impl Fn() -> [Vec<(Slot, Event)>; 2]) -> Option<usize> {
        let mut log = LogLimiter::new(format!("log the events of {}", self.name));
        let patience = CallTimeouts::for_calls(&self.node.settings().timeouts);
        loop {
            let [good, bad] = sorted();
            let set_aside = bad.len();
            let sent = self.runtime.block_on(async {
                self.cluster
                    .publish_to_slots(&self.topic, good, Source::Outside, patience)
                    .await
                    .into_result()?;
                self.cluster
                    .publish_to_slots(&set_aside_topic(), bad, Source::Roost, patience)
                    .await
                    .into_result()
            });
            if log.note(sent).is_some() {
                return Some(set_aside);
            }
            if self.is_stopping() {
                return None;
            }
            std::thread::sleep(RETRY_EVERY);
        }
    }

    /// The events, and the notes for the lines that are set aside.
    fn sort(
        &self,
        lines: &[Line],
        stretch: u64,
        own_slot: Slot,
        now_ms: u64,
    ) -> [Vec<(Slot, Event)>; 2] {
        let (schema, layout) = (self.registry.schema_of(&self.topic), self.node.layout());
        let (mut good, mut bad) = (Vec::with_capacity(lines.len()), Vec::new());
        for Line { offset, text, fault } in lines {
            let event = (fault.clone().map_or_else(|| Event::from_json(text, None, now_ms), Err))
                .map_err(|it| it.to_string());
            let event = event.and_then(|it| {
                schema
                    .as_ref()
                    .map_or(Ok(()), |own| own.check(&it.json))
                    .map(|()| it)
                    .map_err(|it| it.to_string())
            });
            let (list, event) = match event {
                Ok(event) => (&mut good, event),
                Err(reason) => {
                    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
                    let record = serde_json::from_str(&replace_lone_surrogates(text))
                        .unwrap_or_else(|_| shown.into());
                    (
                        &mut bad,
                        set_aside_event(
                            &self.name,
                            &reason,
                            &format!("at byte {offset}"),
                            record,
                            now_ms,
                        ),
                    )
                }
            };
            let slot = event.slot_in(layout).unwrap_or(own_slot);
            let id = event.id.clone().or_else(|| Some(format!("{stretch:x}-{offset}")));
            list.push((slot, Event { id, ..event }));
        }
        [good, bad]
    }
}
