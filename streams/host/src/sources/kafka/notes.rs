//! What a source sets aside: bad messages, and word of those that Kafka no longer has.

use roost_client::Source;
use roost_failure::Failure;
use roost_jsflow::Value;
use roost_kafka::{Gap, Message, Origin, Unusable};
use roost_model::{Event, Slot, UserHash};

use super::Ingest;
use crate::set_aside::{record_in, set_aside_event, set_aside_topic};

pub(super) type Notes = Vec<(Slot, Event)>;

impl Ingest {
    pub(super) fn note_on(
        &self,
        message: &Message,
        origin: Origin,
        fault: &Unusable,
    ) -> (Slot, Event) {
        let text = message.value.as_deref().map(String::from_utf8_lossy);
        let record = text.map_or(Value::Null, |text| record_in(&text));
        let detail = format!("at partition {}, offset {}", message.partition, message.offset);
        let note = set_aside_event(
            &self.title,
            &fault.to_string(),
            &detail,
            record,
            self.context.now_ms(),
        );
        // With the message's time, it is dropped if its user has been erased since.
        let (user, time_ms) = (origin.user.or(note.user), note.time_ms.min(origin.time_ms as i64));
        let note = Event { user, id: Some(message.id(self.seed())), time_ms, ..note };
        let slot = note.user.as_ref().map(|user| self.context.node.layout().slot_of(user));
        (slot.unwrap_or_else(|| self.slot_of(message.partition)), note)
    }

    /// They count against `topics.max_bytes`, as a whole topic may be in the wrong format.
    pub(super) async fn set_aside(&self, notes: Notes) -> Result<(), Failure> {
        let count = notes.len();
        self.publish_notes(notes, Source::Outside).await?;
        self.status.count_set_aside(count);
        Ok(())
    }

    pub(super) async fn report_gaps(&self, gaps: &[Gap]) -> Result<(), Failure> {
        for gap in gaps {
            match *gap {
                Gap::Dropped { partition, from, to } => {
                    let detail = format!("at partition {partition}, offsets {from} to {}", to - 1);
                    self.report_missing("Kafka dropped them before they were read", &detail)
                        .await?;
                    self.status.count_dropped(to.abs_diff(from));
                }
                Gap::Rewritten { partition, from, to } => {
                    let cause = "the partition is no longer the one that was read, so reading goes \
                                 on from the time that it had reached";
                    let detail = format!("at partition {partition}, offset {from} is now {to}");
                    self.report_missing(cause, &detail).await?;
                }
                Gap::Damaged(ref cause) => {
                    self.report_missing("a batch cannot be decoded", &cause.to_string()).await?;
                }
            }
        }
        Ok(())
    }

    async fn report_missing(&self, cause: &str, detail: &str) -> Result<(), Failure> {
        let reason = format!("messages may be missing: {cause}");
        tracing::warn!("{}: {reason} ({detail})", self.title);
        let note =
            set_aside_event(&self.title, &reason, detail, Value::Null, self.context.now_ms());
        let id = Some(format!("{:x}-gap-{:x}", self.seed(), UserHash::of(detail.as_bytes()).0));
        self.publish_notes(vec![(self.slot_of(0), Event { id, ..note })], Source::Roost).await
    }

    async fn publish_notes(&self, notes: Notes, source: Source) -> Result<(), Failure> {
        let (topic, timeouts) = (set_aside_topic(), self.context.timeouts());
        self.context.cluster.publish_to_slots(&topic, notes, source, timeouts).await.into_result()
    }
}
