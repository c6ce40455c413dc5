//! Reads partitions of the log as one sequence, in the order in which their events were received.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use futures_util::future::try_join_all;
use roost_backend::{Backend, ReadRequest, Result};
use roost_jsflow::Entry;
use roost_model::{Event, Slot, TopicName};

/// The partitions share this many buffered events, down to the smallest page.
const BUFFERED_EVENTS: usize = 1000;
const SMALLEST_PAGE: usize = 100;

/// An event from a tap has only the hash of its user.
pub(crate) type Page = Vec<(u64, Event, u64)>;

pub(crate) fn hash_of_user(event: &Event) -> u64 {
    event.user.as_ref().map_or(0, |user| user.hash().0)
}

pub(crate) struct Reader {
    pub topic: TopicName,
    pub slot: Slot,
    /// The slot's number among those that the engine sees.
    pub partition: u16,
    /// The last offset fetched.
    pub after: u64,
    /// It fetches no more once it is here.
    head: u64,
    page: VecDeque<(u64, Event, u64)>,
    /// The hash of the user of the event that it gave last.
    pub user: u64,
}

impl Reader {
    /// The offset before the next event that it will give.
    pub fn place(&self) -> u64 {
        self.page.front().map_or(self.after, |(offset, ..)| offset - 1)
    }
}

pub(crate) struct Merge {
    pub readers: Vec<Reader>,
    /// When the first event of each page was received, and its reader.
    fronts: BinaryHeap<Reverse<(u64, usize)>>,
    /// A page has run out, and nothing can be given until the next is here.
    needs_fill: bool,
    /// These offsets were trimmed before a reader that had begun came to them.
    lost: Vec<(TopicName, Range<u64>)>,
}

impl Merge {
    pub fn new(topics: &[&TopicName], slots: &[Slot]) -> Self {
        let readers = topics.iter().flat_map(|&topic| {
            (0..).zip(slots).map(|(partition, &slot)| Reader {
                topic: topic.clone(),
                slot,
                partition,
                after: 0,
                head: 0,
                page: VecDeque::new(),
                user: 0,
            })
        });
        Self {
            readers: readers.collect(),
            fronts: BinaryHeap::new(),
            needs_fill: false,
            lost: Vec::new(),
        }
    }

    /// Says how far each partition goes. False if one is shorter than what was read of it.
    pub fn extend_to(&mut self, head_of: impl Fn(&TopicName, Slot) -> u64) -> bool {
        self.needs_fill = true;
        self.readers.iter_mut().all(|reader| {
            reader.head = head_of(&reader.topic, reader.slot);
            reader.head >= reader.after
        })
    }

    /// The readers that need a page, by their index.
    pub fn drained(&self) -> impl Iterator<Item = (usize, &Reader)> {
        self.readers.iter().enumerate().filter(|(_, it)| it.page.is_empty() && it.after < it.head)
    }

    pub fn page_limit(&self) -> usize {
        (BUFFERED_EVENTS / self.readers.len().max(1)).max(SMALLEST_PAGE)
    }

    /// Gives a drained reader the events that count among those up to the offset `through`.
    pub fn supply(&mut self, index: usize, through: u64, mut page: Page) {
        if self.readers[index].topic.is_history() {
            // A past event counts as received when it happened.
            for (_, event, _) in &mut page {
                event.received_ms = event.received_ms.min(event.time_ms.max(0) as u64);
            }
        }
        self.fronts.extend(page.first().map(|(_, first, _)| Reverse((first.received_ms, index))));
        (self.readers[index].after, self.readers[index].page) = (through, page.into());
    }

    /// If it fails, it can be tried again.
    pub async fn fill(&mut self, backend: &dyn Backend) -> Result<usize> {
        self.fill_only(Vec::from_iter(self.drained().map(|(index, _)| index)), backend).await
    }

    /// Reads the log for these drained readers, and says how many events that gave.
    pub async fn fill_only(&mut self, readers: Vec<usize>, backend: &dyn Backend) -> Result<usize> {
        let reads = readers.iter().map(|index| {
            let Reader { topic, slot, after, .. } = &self.readers[*index];
            backend.topics().read(topic, *slot, *after, self.page_limit())
        });
        let mut events = 0;
        for (page, index) in try_join_all(reads).await?.into_iter().zip(readers) {
            let reader = &mut self.readers[index];
            if page.is_empty() && reader.head == u64::MAX {
                // The head was not known.
                reader.head = reader.after;
            }
            let next = page.first().map_or(reader.head.saturating_add(1), |(first, _)| *first);
            if reader.after > 0 && next > reader.after + 1 {
                // The offsets in between are erased, or else trimmed.
                let want = ReadRequest { slot: reader.slot, after: reader.after, limit: 1 };
                let front = backend.topics().pages(&reader.topic, &[want]).await?;
                let lost = reader.after..front.first().map_or(0, |it| it.trimmed.min(next - 1));
                self.lost.extend((!lost.is_empty()).then(|| (reader.topic.clone(), lost)));
            }
            let through = page.last().map_or(reader.head, |(last, _)| *last);
            events += page.len();
            let page = page.into_iter().map(|(offset, it)| (offset, hash_of_user(&it), it));
            self.supply(
                index,
                through,
                page.map(|(offset, user, it)| (offset, it, user)).collect(),
            );
        }
        self.needs_fill = self.drained().count() > 0;
        Ok(events)
    }

    pub fn take_lost(&mut self) -> Vec<(TopicName, Range<u64>)> {
        std::mem::take(&mut self.lost)
    }

    /// Whether [`pop`](Self::pop) gives nothing only because it needs a [`fill`](Self::fill).
    pub fn needs_fill(&self) -> bool {
        self.needs_fill
    }

    /// The next event, with its reader and offset, unless it was received after `through_ms`.
    pub fn pop(&mut self, through_ms: u64) -> Option<(&Reader, u64, Event)> {
        let Reverse((received_ms, _)) = self.fronts.peek().filter(|_| !self.needs_fill)?;
        if *received_ms > through_ms {
            return None;
        }
        let Reverse((_, index)) = self.fronts.pop()?;
        let reader = &mut self.readers[index];
        let (offset, event, user) = reader.page.pop_front()?;
        reader.user = user;
        match reader.page.front() {
            Some((_, next, _)) => self.fronts.push(Reverse((next.received_ms, index))),
            None => (reader.page, self.needs_fill) = (VecDeque::new(), reader.after < reader.head),
        }
        Some((reader, offset, event))
    }
}

/// `None` for a message that is no event. To an engine it is a hole, as an erased event is.
pub(crate) fn entry_of(partition: u16, offset: u64, event: &Event) -> Option<Entry<'_>> {
    event.is_for_tasks().then_some(Entry {
        partition,
        offset,
        time_ms: event.time_ms,
        received_ms: event.received_ms as i64,
        json: &event.json,
        user: hash_of_user(event),
        decoded: None,
    })
}
