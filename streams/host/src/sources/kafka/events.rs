//! A batch of messages on its way into the source's topic.

use futures_util::future::join_all;
use roost_client::Source;
use roost_config::{EventFields, Pick};
use roost_failure::Failure;
use roost_kafka::{Events, Message};
use roost_model::{Event, Slot};

use super::Ingest;
use super::notes::Notes;

/// A batch goes in so many parts at once, so that the nodes work while the backend does.
const PARTS: usize = 4;

pub(super) struct EventBatch {
    /// All of a slot's events are in one part, in their order.
    parts: [Vec<(Slot, Event)>; PARTS],
    notes: Notes,
}

impl Ingest {
    pub(super) fn events_in(&self, events: &Events, messages: &[Message]) -> EventBatch {
        let (layout, now_ms, seed) =
            (self.context.node.layout(), self.context.now_ms(), self.seed());
        let schema = self.context.registry.schema_of(&self.id.topic);
        let mut batch = EventBatch { parts: Default::default(), notes: Vec::new() };
        for message in messages {
            let event = events.read(message, now_ms).and_then(|event| {
                let checked = schema.iter().try_for_each(|schema| schema.check(&event.json));
                checked.map(|()| event).map_err(|mismatch| mismatch.to_string().into())
            });
            let event = match event {
                Ok(event) => Event { id: Some(message.id(seed)), ..event },
                Err(fault) => {
                    let origin = events.origin_of(message, now_ms);
                    batch.notes.push(self.note_on(message, origin, &fault));
                    continue;
                }
            };
            let slot = event.user.as_ref().map(|user| layout.slot_of(user));
            let slot = slot.unwrap_or_else(|| self.slot_of(message.partition));
            batch.parts[slot.index() % PARTS].push((slot, event));
        }
        if let EventFields { user: Pick::Field(field), .. } = &events.0 {
            let all = || batch.parts.iter().flatten();
            self.status.note_users(field, all().count(), all().any(|it| it.1.user.is_some()));
        }
        for part in &mut batch.parts {
            // The log then gets a few large bundles for each slot, and not many small ones.
            part.sort_by_cached_key(|(slot, _)| *slot);
        }
        batch
    }

    /// What has no user goes to one slot for each partition, and so keeps its order.
    pub(super) fn slot_of(&self, partition: i32) -> Slot {
        let slots = u64::from(self.context.node.layout().slots);
        Slot((self.seed().wrapping_add(partition as u64) % slots) as u16)
    }

    pub(super) async fn publish(&self, batch: EventBatch) -> Result<(), Failure> {
        self.check_lease()?;
        let (cluster, timeouts) = (&self.context.cluster, self.context.timeouts());
        let count = batch.parts.iter().map(Vec::len).sum();
        let send = |part| cluster.publish_to_slots(&self.id.topic, part, Source::Outside, timeouts);
        for receipt in join_all(batch.parts.map(send)).await {
            receipt.into_result()?;
        }
        self.status.count_ingested(count);
        self.set_aside(batch.notes).await
    }
}
