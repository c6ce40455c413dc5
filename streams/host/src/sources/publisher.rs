//! A source's lines on their way into its topic. A bad line is set aside.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use roost_client::Source;
use roost_failure::LogLimiter;
use roost_jsflow::Value;
use roost_model::{Event, Slot, TopicName, UserHash};
use tokio::runtime::Handle;

use super::bookmark::Bookmark;
use super::lines::Line;
use crate::context::Context;
use crate::set_aside::{record_in, set_aside_event, set_aside_topic};

const RETRY_EVERY: Duration = Duration::from_millis(250);

type Events = Vec<(Slot, Event)>;

pub(super) struct Publisher {
    pub context: Arc<Context>,
    pub runtime: Handle,
    pub topic: TopicName,
    pub name: String,
    pub is_stopping: Arc<AtomicBool>,
}

impl Publisher {
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    /// Picks a slot of this node for events without a user, so that they originate here. `last`
    /// stays for as long as it can, as only one slot's events keep their order.
    pub fn pick_slot(&self, last: Option<Slot>) -> Slot {
        let own = self.context.node.open_slots();
        let kept = own.iter().find(|claim| Some(claim.slot) == last).or(own.first());
        // A node without slots sends them to another node's.
        kept.map(|claim| claim.slot).or(last).unwrap_or(Slot::FIRST)
    }

    /// Tries until they are logged, and says how many were set aside. It fails only if the node
    /// stops first. Lines with the same `id_prefix`, offset and `slot` are logged once.
    pub fn send(&self, lines: &[Line], id_prefix: u64, slot: Slot) -> io::Result<usize> {
        let now_ms = self.context.now_ms();
        // They are sorted anew for each try, as the stream's declaration may be what refused them.
        self.log(|| self.sort(lines, id_prefix, slot, now_ms))
    }

    /// Sets a note aside in place of lines that cannot be had.
    pub fn report_gap(&self, cause: &str, detail: &str, at: &Bookmark) -> io::Result<()> {
        let reason = format!("lines may be missing: {cause}");
        tracing::warn!("{}: {reason} ({detail})", self.name);
        let mut note =
            set_aside_event(&self.name, &reason, detail, Value::Null, self.context.now_ms());
        note.id = Some(format!("{:x}-gap-{:x}", at.id_prefix, UserHash::of(detail.as_bytes()).0));
        self.log(|| [Vec::new(), vec![(at.slot, note.clone())]]).map(drop)
    }

    fn log(&self, sorted: impl Fn() -> [Events; 2]) -> io::Result<usize> {
        let mut log = LogLimiter::new(format!("log the events of {}", self.name));
        let (cluster, timeouts) = (&self.context.cluster, self.context.timeouts());
        let publish = |topic: &TopicName, events, source| {
            let sent = cluster.publish_to_slots(topic, events, source, timeouts);
            self.runtime.block_on(sent).into_result()
        };
        loop {
            let [good, bad] = sorted();
            let set_aside = bad.len();
            let sent = publish(&self.topic, good, Source::Outside);
            if log
                .note(sent.and_then(|()| publish(&set_aside_topic(), bad, Source::Roost)))
                .is_some()
            {
                return Ok(set_aside);
            }
            if self.is_stopping() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            std::thread::sleep(RETRY_EVERY);
        }
    }

    /// Returns the events, and the notes for the lines that are set aside.
    fn sort(&self, lines: &[Line], id_prefix: u64, own_slot: Slot, now_ms: u64) -> [Events; 2] {
        let schema = self.context.registry.schema_of(&self.topic);
        let parse = |Line { text, fault, .. }: &Line| -> Result<Event, Box<dyn std::error::Error>> {
            let event = fault.clone().map_or_else(|| Event::from_json(text, None, now_ms), Err)?;
            schema.iter().try_for_each(|schema| schema.check(&event.json))?;
            Ok(event)
        };
        let (mut good, mut bad) = (Vec::with_capacity(lines.len()), Vec::new());
        for line @ Line { offset, text, .. } in lines {
            let (list, event) = match parse(line) {
                Ok(event) => (&mut good, event),
                Err(fault) => {
                    let (reason, detail) = (fault.to_string(), format!("at byte {offset}"));
                    (
                        &mut bad,
                        set_aside_event(&self.name, &reason, &detail, record_in(text), now_ms),
                    )
                }
            };
            let slot = event.slot_in(self.context.node.layout()).unwrap_or(own_slot);
            let id = event.id.clone().or_else(|| Some(format!("{id_prefix:x}-{offset}")));
            list.push((slot, Event { id, ..event }));
        }
        [good, bad]
    }
}
