//! Reads the log for the lanes of a slot that are behind. They share each page and each decoding.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::MappedMutexGuard;
use roost_backend::{Backend, ReadRequest};
use roost_failure::Failure;
use roost_jsflow::Entry;
use roost_model::{Claim, Event, StateId, TopicName};
use roost_streams_model::tasks::History;
use tokio::time::sleep;

use super::wait_for_room;
use crate::history::Past;
use crate::immediate::lane::Lane;
use crate::immediate::slot::SlotTasks;
use crate::immediate::slots::Slots;
use crate::immediate::user::Unavailable;
use crate::merge::{Merge, entry_of};
use crate::progress;

/// The keeper's other work gets a turn after this many events.
const EVENTS_PER_TURN: usize = 64;
const PAUSE: Duration = Duration::from_millis(2);
/// An event waits this many pauses for an outbox to empty or an erasure to end.
const MAX_PAUSES: usize = 50;

pub(super) fn is_wanted(lane: &Lane, is_backfill: bool) -> bool {
    let may_run = lane.is_recorded && !lane.is_blocked() && lane.task.account.check().is_ok();
    may_run && !lane.is_current && lane.progress.is_backfill == is_backfill
}

/// Ends early if the slot changes under it, and is then simply run again.
pub(super) async fn run(
    slots: &Slots,
    backend: &dyn Backend,
    claim: Claim,
    is_backfill: bool,
) -> Result<(), Failure> {
    let (interruptions, lanes) = {
        let Some(slot) = slots.lock(claim) else { return Ok(()) };
        let lanes = slot.lanes.iter().filter(|lane| is_wanted(lane, is_backfill));
        (slot.interruptions, lanes.map(|lane| lane.task.state()).collect())
    };
    match (Replay { slots, backend, claim, interruptions, lanes }).run().await {
        Err(Stop::Failed(failure)) => Err(failure),
        Ok(()) | Err(Stop::Interrupted) => Ok(()),
    }
}

enum Stop {
    Interrupted,
    Failed(Failure),
}

impl<E: Into<Failure>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

struct Replay<'r> {
    slots: &'r Slots,
    backend: &'r dyn Backend,
    claim: Claim,
    interruptions: u64,
    /// A lane that cannot keep up is left out from then on.
    lanes: BTreeSet<StateId>,
}

/// An event, with its topic and the one that it was read from.
struct Read {
    topics: (TopicName, TopicName),
    offset: u64,
    event: Event,
}

impl<'r> Replay<'r> {
    fn lock(&self) -> Result<MappedMutexGuard<'r, SlotTasks>, Stop> {
        let slot = self.slots.lock(self.claim).filter(|it| it.interruptions == self.interruptions);
        slot.filter(|_| !self.lanes.is_empty()).ok_or(Stop::Interrupted)
    }

    fn each_lane<T>(&self, visit: impl FnMut(&mut Lane) -> T) -> Result<Vec<T>, Stop> {
        let mut slot = self.lock()?;
        let own = slot.lanes.iter_mut().filter(|lane| self.lanes.contains(&lane.task.state()));
        Ok(own.map(visit).collect())
    }

    async fn run(mut self) -> Result<(), Stop> {
        self.find_resume_times().await?;
        let history = |lane: &mut Lane| {
            let files = &lane.task.deployed.origin.history;
            (!lane.progress.has_read_history).then(|| (lane.task.state(), files.clone()))
        };
        let unread = Vec::from_iter(self.each_lane(history)?.into_iter().flatten());
        if let Some((_, files)) = unread.first() {
            self.lanes = unread.iter().filter(|it| it.1 == *files).map(|it| it.0).collect();
            return self.read_history(files).await;
        }
        self.read_log().await
    }

    async fn find_resume_times(&self) -> Result<(), Stop> {
        let unknown = self.each_lane(|Lane { task, progress, .. }| {
            progress.resume_at.is_none().then(|| (task.clone(), progress.is_continued))
        })?;
        let mut found = BTreeMap::new();
        for (task, is_continued) in unknown.into_iter().flatten() {
            let (node, deployed) = (&self.slots.node, &task.deployed);
            let stored = progress::load(self.backend, task.plan()).await?;
            let watermark = progress::lowest(&stored, &[self.claim.slot]);
            let resume_at = match is_continued {
                true => {
                    progress::resume_time_after(node, deployed, watermark, deployed.first_sent())
                }
                false => progress::resume_time(node, deployed, watermark),
            };
            found.insert(task.state(), resume_at);
        }
        self.each_lane(|Lane { task, progress, .. }| {
            progress.resume_at = progress.resume_at.or_else(|| found.remove(&task.state()));
        })
        .map(drop)
    }

    /// Starts each reader where the lane that is furthest behind stands.
    fn place(&self, merge: &mut Merge) -> Result<(), Stop> {
        for reader in &mut merge.readers {
            let seen = self.each_lane(|lane| lane.seen(&reader.topic))?;
            reader.after = seen.into_iter().flatten().min().unwrap_or(0);
        }
        Ok(())
    }

    async fn read_history(&mut self, files: &[History]) -> Result<(), Stop> {
        let mut past = Past::new(files, &[self.claim.slot]);
        self.place(&mut past.merge)?;
        while past.needs_fill() {
            past.fill(self.backend).await?;
            let mut page = Vec::new();
            while let Some(next) = past.pop() {
                let (topics, offset) =
                    ((next.file.topic.clone(), next.file.source.clone()), next.offset);
                page.extend(next.event.map(|event| Read { topics, offset, event }));
            }
            self.feed(page).await?;
        }
        self.each_lane(|lane| {
            past.merge
                .readers
                .iter()
                .for_each(|reader| lane.skip_through(&reader.topic, reader.after));
            lane.progress.has_read_history = true;
        })
        .map(drop)
    }

    async fn read_log(&mut self) -> Result<(), Stop> {
        let topics = self.each_lane(|lane| lane.task.deployed.topics.clone())?;
        let topics = BTreeSet::from_iter(topics.into_iter().flatten());
        for topic in &topics {
            self.check_front(topic).await?;
        }
        let mut merge = Merge::new(&Vec::from_iter(&topics), &[self.claim.slot]);
        self.place(&mut merge)?;
        loop {
            let heads = self.lock()?.heads.clone();
            merge.extend_to(|_, _| u64::MAX);
            while merge.needs_fill() {
                merge.fill(self.backend).await?;
                for (topic, lost) in merge.take_lost() {
                    self.each_lane(|lane| self.note_lost(lane, &topic, lost.end))?;
                }
                let page = std::iter::from_fn(|| {
                    let (reader, offset, event) = merge.pop(u64::MAX)?;
                    Some(Read {
                        topics: (reader.topic.clone(), reader.topic.clone()),
                        offset,
                        event,
                    })
                });
                let page = Vec::from_iter(page);
                self.feed(page).await?;
            }
            if self.finish(&merge, &heads)? {
                return Ok(());
            }
        }
    }

    /// Notices if the log has dropped events that a lane lacks, or has been lost and started again.
    async fn check_front(&self, topic: &TopicName) -> Result<(), Stop> {
        let offsets =
            BTreeSet::from_iter(self.each_lane(|lane| lane.seen(topic))?.into_iter().flatten());
        let Some(&furthest) = offsets.last().filter(|offset| **offset > 0) else { return Ok(()) };
        let want = ReadRequest { slot: self.claim.slot, after: furthest - 1, limit: 1 };
        let page = self.backend.topics().pages(topic, &[want]).await?.pop().unwrap_or_default();
        if page.through.max(page.trimmed) >= furthest {
            // A later offset may be that of an append whose reply has yet to reach the host.
            let saved =
                self.each_lane(|lane| lane.place_of(topic).map(|place| lane.saved[place]))?;
            self.lock()?
                .heads
                .entry(topic.clone())
                .or_insert(saved.into_iter().flatten().min().unwrap_or(0));
            return self.each_lane(|lane| self.note_lost(lane, topic, page.trimmed)).map(drop);
        }
        self.backend.checkpoints().note_trimmed(topic, self.slots.now_ms()).await?;
        self.each_lane(|lane| lane.start_again(topic, self.slots.now_ms()))?;
        self.lock()?.heads.remove(topic);
        Ok(())
    }

    /// A lane that has read nothing yet starts wherever the log does.
    fn note_lost(&self, lane: &mut Lane, topic: &TopicName, trimmed: u64) {
        if let Some(seen) = lane.seen(topic).filter(|seen| *seen > 0) {
            let health = &lane.task.deployed.health;
            health.note_lost(lane.task.plan(), topic, trimmed.saturating_sub(seen));
            lane.skip_through(topic, trimmed);
        }
    }

    async fn feed(&mut self, page: Vec<Read>) -> Result<(), Stop> {
        let node = &self.slots.node;
        for reads in page.chunks(EVENTS_PER_TURN) {
            wait_for_room(self.slots).await;
            if !node.has_all_users(self.claim.slot) {
                let users = reads.iter().filter_map(|read| read.event.user.as_ref());
                let places = Vec::from_iter(users.map(|user| node.layout().place(user.hash())));
                self.slots.load_users(places.into_iter()).await;
            }
            for read in reads {
                self.feed_one(read).await?;
            }
            tokio::task::yield_now().await;
        }
        self.lock().map(drop)
    }

    async fn feed_one(&mut self, read: &Read) -> Result<(), Stop> {
        for pauses in 0..=MAX_PAUSES {
            match self.offer(read, pauses == MAX_PAUSES)? {
                Ok(()) => return Ok(()),
                Err(Unavailable::NotLoaded(place)) => self.slots.node.load_user(place).await?,
                Err(Unavailable::NotNow) => sleep(PAUSE).await,
            }
        }
        Err(Failure::unavailable("a task cannot take its next event").into())
    }

    /// Gives the event to each lane that lacks it. At the last try, one that cannot take it is left out.
    fn offer(&mut self, read: &Read, is_last_try: bool) -> Result<Result<(), Unavailable>, Stop> {
        let (mut slot, now_ms) = (self.lock()?, self.slots.now_ms());
        let (Read { topics: (topic, source), offset, event }, mut outcome) = (read, Ok(()));
        let Some(entry) = entry_of(source.is_history().into(), *offset, event) else {
            return Ok(Ok(()));
        };
        if slot.is_erasing {
            return Ok(Err(Unavailable::NotNow));
        }
        let SlotTasks { lanes, home, running, .. } = &mut *slot;
        let decoded = running.as_ref().and_then(|it| it.decoders.get(topic)?.decode(entry.json));
        let (user, entry) = (home.user_of(event), Entry { decoded: decoded.as_ref(), ..entry });
        for lane in lanes.iter_mut().filter(|lane| lane.seen(source).is_some_and(|it| it < *offset))
        {
            if !self.lanes.contains(&lane.task.state()) {
                continue;
            }
            lane.read_to_ms = event.received_ms;
            let taken = match lane.is_blocked() {
                _ if lane.has_outlived(&entry, now_ms) => {
                    lane.skip_through(source, *offset);
                    Ok(())
                }
                true => Err(Unavailable::NotNow),
                false => lane.take(home, (topic, source), (&user, entry), now_ms),
            };
            if taken.is_err() && (is_last_try || lane.task.account.check().is_err()) {
                self.lanes.remove(&lane.task.state());
            } else {
                outcome = outcome.and(taken);
            }
        }
        self.slots.pass_on(&slot);
        Ok(outcome)
    }

    /// `heads` were known before the last read. False if events have been appended since.
    fn finish(&self, merge: &Merge, heads: &BTreeMap<TopicName, u64>) -> Result<bool, Stop> {
        let (mut slot, now_ms, mut is_done) = (self.lock()?, self.slots.now_ms(), true);
        let SlotTasks { lanes, home, heads: latest, .. } = &mut *slot;
        for lane in lanes.iter_mut().filter(|lane| self.lanes.contains(&lane.task.state())) {
            let mut has_all = true;
            for reader in &merge.readers {
                // What the reader has not found up to a known head is erased.
                let through =
                    heads.get(&reader.topic).map_or(reader.after, |it| reader.after.max(*it));
                lane.skip_through(&reader.topic, through);
                has_all &= lane
                    .seen(&reader.topic)
                    .is_none_or(|it| Some(&it) >= latest.get(&reader.topic));
            }
            if has_all && !lane.is_current {
                lane.become_current(home, now_ms);
            }
            is_done &= has_all;
        }
        // A lane that is current is fed by the host from now on, so the others start a new replay.
        Ok(is_done || lanes.iter().any(|it| it.is_current && self.lanes.contains(&it.task.state())))
    }
}
