//! Chooses the next messages, reads them and leases them.

use foldhash::HashSet;
use roost_backend::{EventPage, ReadRequest};
use roost_model::cursor::{Cursor, Key, Pending, Rules};
use roost_model::{Event, Slot};

use super::Consumer;
use crate::error::Result;
use crate::message::{AckId, Message, oldest_first};
use crate::progress::Progress;

/// These keep a cursor, which is written whole, and a process's copy of them all small.
const MAX_PENDING_PER_PARTITION: usize = 2000;
const MAX_PENDING: usize = 100_000;
/// A filter or a held key may leave a read with nothing to send. This bounds one turn's reads.
const MAX_ROUNDS: usize = 8;
/// After the first round, at least this many are read, however few are still wanted.
const MIN_LATER_READ: usize = 500;
/// Pending messages that lie this close are fetched in one read.
const MAX_GAP: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Amount {
    pub messages: usize,
    /// The message that passes it still goes.
    pub bytes: usize,
}

pub struct Delivered {
    pub message: Message,
    pub ack_id: AckId,
    /// Counts from 1, in the way that the limit for dead letters does.
    pub attempt: u32,
}

pub struct Leased {
    pub messages: Vec<Delivered>,
    /// It stopped early, so looking again at once may find more.
    pub has_more: bool,
    /// Something is pending, which a clock or another process can make due.
    pub has_pending: bool,
}

impl Consumer {
    pub async fn lease(&self, amount: Amount, for_ms: u64) -> Result<Leased> {
        let mut transaction = self.store.lock().await?;
        loop {
            let mut draft = transaction.begin().await?;
            let leased = Taker::new(self, &mut draft, amount, for_ms).run().await?;
            if transaction.commit(draft).await? {
                return Ok(leased);
            }
        }
    }
}

/// One partition's share of a round.
struct Visit {
    slot: Slot,
    /// Empty if the visit is for messages that were never read.
    due: Vec<Pending>,
    wants: usize,
}

pub struct Taker<'t> {
    consumer: &'t Consumer,
    draft: &'t mut Progress,
    rules: Rules,
    left: Amount,
    now_ms: u64,
    until_ms: u64,
    taken: Vec<Delivered>,
}

impl<'t> Taker<'t> {
    pub fn new(consumer: &'t Consumer, draft: &'t mut Progress, left: Amount, for_ms: u64) -> Self {
        let (rules, now_ms) = (consumer.rules(), consumer.now_ms());
        Self { consumer, draft, rules, left, now_ms, until_ms: now_ms + for_ms, taken: Vec::new() }
    }

    pub async fn run(mut self) -> Result<Leased> {
        let Consumer { topic, store, .. } = self.consumer;
        let topics = store.backend.topics();
        // Read after the cursors were, so a head is behind its cursor only if the log was lost.
        let heads = topics.heads(topic).await?;
        for (slot, &head) in (0..).map(Slot).zip(&heads) {
            if head < self.draft.cursor(slot).through {
                *self.draft.cursor_mut(slot) = Cursor::default();
            }
        }
        self.draft.expire(&self.rules, self.now_ms);

        let mut has_more = true;
        for round in 0..MAX_ROUNDS {
            let least = if round == 0 { 0 } else { MIN_LATER_READ };
            let (visits, wants) = self.plan(&heads, self.left.messages.max(least));
            has_more = !visits.is_empty();
            if !has_more {
                break;
            }
            let pages = topics.pages(topic, &wants).await?;
            let mut answers = wants.into_iter().zip(pages);
            for visit in visits {
                self.take(&visit, answers.by_ref().take(visit.wants).collect());
            }
            if self.is_full() {
                break;
            }
        }
        let has_pending = self.draft.pending() > 0;
        Ok(Leased { messages: oldest_first(self.taken, |it| &it.message), has_more, has_pending })
    }

    fn is_full(&self) -> bool {
        self.left.messages == 0 || self.left.bytes == 0
    }

    /// Few partitions with many messages each, so that a pull and its acks write few cursors.
    fn plan(&self, heads: &[u64], mut budget: usize) -> (Vec<Visit>, Vec<ReadRequest>) {
        let (mut visits, mut wants) = (Vec::new(), Vec::new());
        let mut room = MAX_PENDING.saturating_sub(self.draft.pending());
        let (first, slots) = (*self.consumer.store.next_slot.lock(), self.draft.slots());
        for slot in (first..slots).chain(0..first).map(Slot) {
            if budget == 0 {
                break;
            }
            let cursor = self.draft.cursor(slot);
            let unread =
                heads.get(slot.index()).map_or(0, |head| head.saturating_sub(cursor.through));
            let fresh = (unread.min(budget.min(room) as u64) as usize)
                .min(MAX_PENDING_PER_PARTITION.saturating_sub(cursor.pending.len()));
            let due = cursor.due(&self.rules, self.now_ms, budget.min(self.left.messages));
            let makes_way = fresh > 0 && Cursor::keep_failing(&due) && fastrand::bool();
            if !due.is_empty() && !makes_way {
                let runs = due.chunk_by(|a, b| b.offset - a.offset <= MAX_GAP).map(|run| {
                    let after = run[0].offset - 1;
                    ReadRequest { slot, after, limit: (run[run.len() - 1].offset - after) as usize }
                });
                let before = wants.len();
                wants.extend(runs);
                budget -= due.len();
                visits.push(Visit { slot, due, wants: wants.len() - before });
            } else if fresh > 0 {
                wants.push(ReadRequest { slot, after: cursor.through, limit: fresh });
                (budget, room) = (budget - fresh, room - fresh);
                visits.push(Visit { slot, due: Vec::new(), wants: 1 });
            }
        }
        (visits, wants)
    }

    fn take(&mut self, visit: &Visit, answers: Vec<(ReadRequest, EventPage)>) {
        let has_read =
            |(want, it): &(ReadRequest, EventPage)| it.through > want.after.max(it.trimmed);
        if !self.is_full() && answers.first().is_some_and(has_read) {
            *self.consumer.store.next_slot.lock() = (visit.slot.0 + 1) % self.draft.slots();
        }
        for (want, stretch) in answers {
            self.draft.drop_through(visit.slot, stretch.trimmed, &self.rules, self.now_ms);
            if self.is_full() {
                return;
            }
            let end = want.after + want.limit as u64;
            // A later message must not overtake one that this read fell short of.
            let is_short = stretch.through.max(stretch.trimmed) < end;
            if visit.due.is_empty() {
                self.take_fresh(visit.slot, end, stretch);
            } else {
                let is_covered = |it: &&Pending| it.offset <= end.min(stretch.through);
                let due = visit.due.iter().filter(|it| it.offset > want.after).filter(is_covered);
                self.take_again(visit.slot, &Vec::from_iter(due.map(|it| it.offset)), stretch);
            }
            if is_short {
                return;
            }
        }
    }

    fn take_fresh(&mut self, slot: Slot, end: u64, stretch: EventPage) {
        let (cursor, rules) = (self.draft.cursor(slot), self.rules);
        let mut through = end.min(stretch.through);
        if through <= cursor.through {
            return;
        }
        let mut held =
            HashSet::from_iter(cursor.pending.iter().filter_map(|it| it.order_key(&rules)));
        let (unread, mut added) = (cursor.through + 1..=through, Vec::new());
        for (offset, event) in stretch.events.into_iter().filter(|(at, _)| unread.contains(at)) {
            if !self.consumer.store.filter.passes(event.attributes()) {
                continue;
            }
            let mut pending = Pending::unsent(offset, Key::of(&event));
            let line = pending.order_key(&rules);
            if line.is_none_or(|key| !held.contains(&key)) {
                if self.is_full() {
                    through = offset - 1;
                    break;
                }
                self.send(slot, &mut pending, event);
                held.extend(line.filter(|_| rules.is_one_per_key));
            }
            added.push(pending);
        }
        let cursor = self.draft.cursor_mut(slot);
        cursor.through = through;
        cursor.pending.append(&mut added);
    }

    fn take_again(&mut self, slot: Slot, offsets: &[u64], stretch: EventPage) {
        let mut events = stretch.events.into_iter().peekable();
        let mut unwanted = Vec::new();
        for &offset in offsets {
            let Some(at) = self.draft.cursor(slot).position(offset) else { continue };
            if self.is_full() {
                break;
            }
            while events.next_if(|(other, _)| *other < offset).is_some() {}
            // It may have been erased, or come from the snapshot of a subscription with no filter.
            match events.next_if(|(other, _)| *other == offset) {
                Some((_, event)) if self.consumer.store.filter.passes(event.attributes()) => {
                    let mut pending = self.draft.cursor(slot).pending[at];
                    self.send(slot, &mut pending, event);
                    self.draft.cursor_mut(slot).pending[at] = pending;
                }
                _ => unwanted.push(offset),
            }
        }
        if !unwanted.is_empty() {
            let goes = |it: &Pending| unwanted.binary_search(&it.offset).is_ok();
            self.draft.cursor_mut(slot).discard(&self.rules, self.now_ms, goes);
        }
    }

    fn send(&mut self, slot: Slot, pending: &mut Pending, event: Event) {
        pending.lease(self.until_ms);
        self.left.messages -= 1;
        self.left.bytes = self.left.bytes.saturating_sub(event.weight());
        let Pending { offset, delivery, failures, .. } = *pending;
        self.taken.push(Delivered {
            message: Message { slot, offset, event },
            ack_id: AckId { era: self.draft.summary().era, slot, offset, delivery },
            attempt: u32::from(failures) + 1,
        });
    }
}
