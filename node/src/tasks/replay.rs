//! Reads one slot's partitions of several topics, merged in the order in which they were received.

use std::collections::{BTreeMap, VecDeque};

use roost_backend::{Backend, Result};
use roost_model::{Event, Slot, TopicName};

const PAGE_EVENTS: usize = 500;

struct Reader {
    topic: TopicName,
    after: u64,
    page: VecDeque<(u64, Event)>,
    has_ended: bool,
}

pub struct Replay {
    slot: Slot,
    readers: Vec<Reader>,
}

impl Replay {
    /// Starts after each topic's offset.
    pub fn new(slot: Slot, offsets: &BTreeMap<TopicName, u64>) -> Self {
        let reader = |(topic, &after): (&TopicName, &u64)| Reader {
            topic: topic.clone(),
            after,
            page: VecDeque::new(),
            has_ended: false,
        };
        Self { slot, readers: offsets.iter().map(reader).collect() }
    }

    pub async fn next(&mut self, backend: &dyn Backend) -> Result<Option<(TopicName, u64, Event)>> {
        for reader in self.readers.iter_mut().filter(|r| r.page.is_empty() && !r.has_ended) {
            let page = backend.topics().read(&reader.topic, self.slot, reader.after, PAGE_EVENTS);
            reader.page = page.await?.into();
            match reader.page.back() {
                Some((last, _)) => reader.after = *last,
                None => reader.has_ended = true,
            }
        }
        let earliest = (self.readers.iter_mut())
            .filter_map(|reader| Some((reader.page.front()?.1.received_ms, reader)))
            .min_by_key(|(received_ms, _)| *received_ms);
        Ok(earliest.and_then(|(_, reader)| {
            let (offset, event) = reader.page.pop_front()?;
            Some((reader.topic.clone(), offset, event))
        }))
    }
}
