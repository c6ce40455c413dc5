//! One task in one slot: its place in each topic, and the engines of its recent users.
//!
//! A lane is *current* while it has seen all that the log holds. One that is behind stores no
//! feature, as its values could be older than those that are being served.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use roost_jsflow::Entry;
use roost_model::{TopicName, UserId};
use roost_plugin::Blocked;

use super::record::Progress;
use super::slot::Home;
use super::stored::PendingHead;
use super::task::UserTask;
use super::timers::AWAITED;
use super::user::{Unavailable, User};
use crate::outbox::Outbox;

/// With this much in its outbox, a lane takes no further event until that has been sent.
const MAX_OUTBOX_BYTES: usize = 256 << 10;
/// One engine in so many adds to the figures of `roost flow explain`.
const SAMPLE_EVERY: u32 = 16;

pub(super) struct Lane {
    pub task: Arc<UserTask>,
    pub progress: Progress,
    /// The users' states in the store have all events through these offsets.
    pub saved: Vec<u64>,
    pub is_current: bool,
    /// The backend has its entry, and so keeps the log for it.
    pub is_recorded: bool,
    /// By the backend's entry it backfills, so after a crash or a move no publisher would wait for it.
    pub is_recorded_as_backfill: bool,
    /// It has been current, and the features that were due then have been refreshed.
    pub is_rebuilt: bool,
    /// Some of its users' timers or features may have been passed over.
    pub needs_scan: bool,
    /// A checkpoint found records waiting, so it is to be saved as soon as they are sent.
    pub wants_save: bool,
    /// While it is behind, when the last event that it has read was received.
    pub read_to_ms: u64,
    pub outbox: Outbox,
    pub users: BTreeMap<UserId, User>,
    /// A replay that publishers wait for has given these users events.
    unshown: BTreeSet<UserId>,
    pub pending: Vec<PendingHead>,
    stored_bytes: usize,
    released: u32,
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.set_stored_bytes(0);
    }
}

impl Lane {
    pub fn new(task: &Arc<UserTask>, progress: Progress, home: &Home, is_recorded: bool) -> Self {
        Self {
            outbox: Outbox::new(&task.deployed, &home.node, task.account.clone()),
            task: task.clone(),
            saved: progress.read.iter().map(|(_, offset)| *offset).collect(),
            is_recorded_as_backfill: progress.is_backfill,
            progress,
            is_current: false,
            is_recorded,
            is_rebuilt: false,
            needs_scan: true,
            wants_save: false,
            read_to_ms: home.node.clock().wall_ms(),
            users: BTreeMap::new(),
            unshown: BTreeSet::new(),
            pending: Vec::new(),
            stored_bytes: 0,
            released: 0,
        }
    }

    pub fn set_stored_bytes(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.stored_bytes, bytes);
        self.task.stored_bytes.fetch_add(bytes as isize - before as isize, Relaxed);
    }

    /// Returns a topic's place in its progress, if its task still reads that.
    pub fn place_of(&self, topic: &TopicName) -> Option<usize> {
        let place = self.progress.read.iter().position(|(own, _)| own == topic)?;
        (topic.is_history() || self.task.deployed.topics.contains(topic)).then_some(place)
    }

    pub fn seen(&self, topic: &TopicName) -> Option<u64> {
        self.place_of(topic).map(|place| self.progress.read[place].1)
    }

    pub fn skip_through(&mut self, topic: &TopicName, offset: u64) {
        if let Some(place) = self.place_of(topic) {
            self.progress.read[place].1 = offset.max(self.progress.read[place].1);
        }
    }

    pub fn fall_behind(&mut self, now_ms: u64) {
        if std::mem::take(&mut self.is_current) {
            self.read_to_ms = now_ms;
        }
    }

    /// The backend has lost the topic's partition or its end, so its offsets are given out again.
    pub fn start_again(&mut self, topic: &TopicName, now_ms: u64) {
        if let Some(place) = self.place_of(topic) {
            (self.progress.read[place].1, self.saved[place]) = (0, 0);
            let times = &mut self.progress.times[place];
            times.taken_through_ms = Some(times.newest_ms);
            self.progress.log_epoch = now_ms.max(self.progress.log_epoch + 1);
            self.fall_behind(now_ms);
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.outbox.bytes >= MAX_OUTBOX_BYTES
    }

    /// Whether a replay could pass over the event, as it can change no result.
    pub fn has_outlived(&self, entry: &Entry, now_ms: u64) -> bool {
        !self.task.sends && self.task.plan().has_outlived(entry.time_ms, now_ms as i64)
    }

    /// Gives a user their event, which is of the task's `topic` and was read from `source`.
    pub fn take(
        &mut self,
        home: &mut Home,
        (topic, source): (&TopicName, &TopicName),
        (id, entry): (&UserId, Entry),
        now_ms: u64,
    ) -> Result<(), Unavailable> {
        let Some(place) = self.place_of(source) else { return Ok(()) };
        if self.progress.times[place].taken_through_ms >= Some(entry.received_ms) {
            self.progress.read[place].1 = entry.offset;
            return Ok(());
        }
        let (log_epoch, task) = (self.progress.log_epoch, self.task.clone());
        self.with_user(home, id, (entry.received_ms, now_ms), |user| {
            user.pass((place, entry.offset), log_epoch).then_some((topic, entry))
        })?;
        task.tally.lock().note(task.plan(), topic, &entry);
        let Progress { read, times, .. } = &mut self.progress;
        (read[place].1, times[place].newest_ms) =
            (entry.offset, entry.received_ms.max(times[place].newest_ms));
        Ok(())
    }

    /// Brings a user's features up to the present.
    pub fn refresh(
        &mut self,
        home: &mut Home,
        id: &UserId,
        now_ms: u64,
    ) -> Result<(), Unavailable> {
        self.with_user(home, id, (now_ms as i64, now_ms), |_| None)
    }

    /// Runs a user's engine at the task's `time`, with the event that `choose` gives.
    fn with_user<'e>(
        &mut self,
        home: &mut Home,
        id: &UserId,
        (time, now_ms): (i64, u64),
        choose: impl FnOnce(&mut User) -> Option<(&'e TopicName, Entry<'e>)>,
    ) -> Result<(), Unavailable> {
        let (task, is_current) = (&*self.task, self.is_current);
        let user = match self.users.get_mut(id) {
            Some(user) => user,
            None => self.users.entry(id.clone()).or_insert(User::load(home, task, id, now_ms)?),
        };
        let (event, resume_at) = (choose(user), self.progress.resume_at.unwrap_or(i64::MIN));
        user.drive((home, task), (&mut self.outbox, resume_at), |engine, host| {
            event
                .into_iter()
                .try_for_each(|(topic, entry)| engine.push(topic, entry, time, host))?;
            if is_current { engine.refresh(time, host) } else { Ok(()) }
        })?;
        task.tally.lock().count(user.engine.take_counts());
        if is_current {
            user.show(home, task, id, now_ms);
            let due = user.engine.next_due();
            if std::mem::replace(&mut user.due, due) != due {
                due.into_iter().for_each(|due| home.timers.set(due, task.state(), id, now_ms));
            }
        } else {
            // The state may be older than its features, so they are made again whatever it holds.
            user.is_shown = false;
            if !self.progress.is_backfill {
                self.unshown.insert(id.clone());
            }
        }
        if task.is_short_of_room_for(user.charge.bytes())
            && self.outbox.is_empty()
            && !task.has_ended()
        {
            self.save_user(home, id, false, now_ms)?;
            self.release(id);
        }
        Ok(())
    }

    fn save_user(
        &mut self,
        home: &mut Home,
        id: &UserId,
        takes_parts: bool,
        now_ms: u64,
    ) -> Result<(), Blocked> {
        let Some(user) = self.users.get_mut(id) else { return Ok(()) };
        // Only its state can tell a scan that the user's features are still to be stored.
        user.is_dirty |= !user.is_shown;
        if !user.is_dirty {
            return Ok(());
        }
        let before = user.stored_bytes;
        let head = user.save((home, &self.task), id, takes_parts, now_ms)?;
        self.pending.extend(head);
        self.needs_scan |= !user.is_shown;
        home.written_bytes += user.stored_bytes;
        let bytes = (self.stored_bytes + user.stored_bytes).saturating_sub(before);
        self.set_stored_bytes(bytes);
        Ok(())
    }

    /// Drops a user's engine, unless it holds what the store does not.
    fn release(&mut self, id: &UserId) {
        // No timer wakes an evicted user, so one with a record yet to be sent stays here.
        let must_stay =
            |it: &User| it.is_dirty || it.is_saving || self.task.sends && it.engine.is_waiting();
        if self.users.get(id).is_some_and(|user| !must_stay(user))
            && let Some(user) = self.users.remove(id)
        {
            if self.released.is_multiple_of(SAMPLE_EVERY) {
                self.task.tally.lock().sample(user.engine.measures());
            }
            self.released = self.released.wrapping_add(1);
        }
    }

    /// Writes all states that have changed, and drops the engines of idle users. A state may not
    /// get ahead of its records, which a replay would then skip, so it waits for the outbox.
    pub fn save(&mut self, home: &mut Home, now_ms: u64) -> Result<(), Blocked> {
        self.wants_save = !self.outbox.is_empty();
        if self.wants_save || self.task.has_ended() || self.task.account.check().is_err() {
            return Ok(());
        }
        let mut is_whole = true;
        for id in Vec::from_iter(self.users.keys().cloned()) {
            self.save_user(home, &id, true, now_ms)?;
            let Some(user) = self.users.get_mut(&id) else { continue };
            is_whole &= !user.is_dirty;
            if !std::mem::take(&mut user.is_busy)
                || self.task.is_short_of_room_for(user.charge.bytes())
            {
                self.release(&id);
            }
        }
        if is_whole {
            self.saved.iter_mut().zip(&self.progress.read).for_each(|(own, read)| *own = read.1);
        }
        Ok(())
    }

    /// It has seen all that the log holds, so its users' features can be stored.
    pub fn become_current(&mut self, home: &mut Home, now_ms: u64) {
        self.is_current = true;
        for id in std::mem::take(&mut self.unshown) {
            home.timers.set(AWAITED, self.task.state(), &id, now_ms);
        }
    }

    /// Drops what it has of a user who is being erased.
    pub fn forget(&mut self, id: &UserId) {
        self.users.remove(id);
        self.pending.retain(|head| head.user != *id);
    }
}
