//! The immediate tasks of one slot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use roost_backend::Append;
use roost_jsflow::{Decoder, Entry};
use roost_model::wire::AppendResult;
use roost_model::{Claim, Event, Holds, Packed, Place, StateId, TopicName, UserId};
use roost_plugin::{Blocked, Expiring, NodeHandle};

use super::lane::Lane;
use super::record::SlotRecord;
use super::stored::PendingHead;
use super::task::UserTask;
use super::timers::{AWAITED, Timers};
use crate::deployment::Deployment;
use crate::merge::entry_of;

/// An append that failed may still land for about this long.
const RECHECK_AFTER: Duration = Duration::from_secs(10);

/// What the lanes of a slot work with.
pub(super) struct Home {
    pub node: Arc<NodeHandle>,
    pub claim: Claim,
    pub sequence: u32,
    pub timers: Timers,
    /// The size of the states that were written since the last checkpoint.
    pub written_bytes: usize,
    /// The checkpoint that is under way has these heads to write.
    pub saving: Vec<PendingHead>,
    anonymous: Option<UserId>,
}

impl Home {
    pub fn write(
        &self,
        key: (&str, Place),
        value: Option<Expiring>,
        now_ms: u64,
    ) -> Result<(), Blocked> {
        self.node.write_own(self.claim.epoch, key, value, now_ms)
    }

    /// Events without a user are kept under an id of Roost's own that falls in this slot.
    pub fn user_of(&mut self, event: &Event) -> UserId {
        let find = || {
            let mut ids =
                (0_u64..).filter_map(|it| UserId::parse(&format!("roost.anonymous.{it}")));
            let own = ids.find(|id| self.node.layout().slot_of(id) == self.claim.slot);
            own.expect("some id falls in every slot")
        };
        event.user.clone().unwrap_or_else(|| self.anonymous.get_or_insert_with(find).clone())
    }
}

/// The immediate tasks that run on this node, and the deployment that they are of.
#[derive(Default)]
pub(super) struct Running {
    pub deployment: Arc<Deployment>,
    pub tasks: Vec<Arc<UserTask>>,
    /// Each topic that several of them read has one.
    pub decoders: BTreeMap<TopicName, Decoder>,
    /// False until the keeper's first pass, which a publisher may come before.
    pub is_known: bool,
}

impl Running {
    pub fn may_read(&self, topic: &TopicName) -> bool {
        !self.is_known || self.tasks.iter().any(|task| task.deployed.topics.contains(topic))
    }
}

pub(super) struct SlotTasks {
    pub home: Home,
    /// `None` until it has been read from the backend.
    pub record: Option<SlotRecord>,
    /// The backend's record is not up to date.
    pub is_unsaved: bool,
    pub holds: Option<Holds>,
    /// `None` until its lanes follow a deployment.
    pub running: Option<Arc<Running>>,
    pub lanes: Vec<Lane>,
    /// The last offset that an append has shown, in each topic.
    pub heads: BTreeMap<TopicName, u64>,
    /// Counts the changes after which a replay must read its pages again.
    pub interruptions: u64,
    /// A user's erasure is between its steps, and no engine may run.
    pub is_erasing: bool,
    /// A publisher waits for it.
    pub is_awaited: bool,
    pub recheck_at: Option<Duration>,
    /// A scan of all its users has been made.
    pub is_scanned: bool,
    /// Its features were stored after this many of the slot's flushes.
    pub flushes: u64,
}

impl SlotTasks {
    pub fn new(node: &Arc<NodeHandle>, claim: Claim) -> Self {
        let (sequence, timers, written_bytes, saving, anonymous) = Default::default();
        Self {
            home: Home {
                node: node.clone(),
                claim,
                sequence,
                timers,
                written_bytes,
                saving,
                anonymous,
            },
            record: None,
            is_unsaved: false,
            holds: None,
            running: None,
            lanes: Vec::new(),
            heads: BTreeMap::new(),
            interruptions: 0,
            is_erasing: false,
            is_awaited: false,
            recheck_at: None,
            is_scanned: false,
            flushes: node.flushes(claim.slot),
        }
    }

    /// Gives each task that runs a lane. One that is new starts from its entry in the record.
    pub fn follow(&mut self, running: &Arc<Running>, now_ms: u64) {
        let deployment = &running.deployment;
        let Some(record) =
            self.record.as_mut().filter(|it| it.catalog_version <= deployment.catalog_version)
        else {
            return;
        };
        let recorded = BTreeSet::from_iter(record.entries.iter().map(|entry| entry.state));
        let has_changed = record.follow(deployment, self.running.is_some(), now_ms);
        let mut old = BTreeMap::from_iter(self.lanes.drain(..).map(|it| (it.task.state(), it)));
        let entries = BTreeMap::from_iter(record.entries.iter().map(|it| (it.state, it)));
        for task in &running.tasks {
            let kept = old.remove(&task.state()).filter(|lane| Arc::ptr_eq(&lane.task, task));
            self.lanes.extend(kept.or_else(|| {
                let progress = entries.get(&task.state())?.progress.clone()?;
                let is_recorded = recorded.contains(&task.state())
                    && !self.is_unsaved
                    && self.home.saving.is_empty();
                Some(Lane::new(task, progress, &self.home, is_recorded))
            }));
        }
        self.is_unsaved |= has_changed || self.lanes.iter().any(|lane| !lane.is_recorded);
        self.running = Some(running.clone());
        self.interruptions += 1;
    }

    pub fn lane(&mut self, state: StateId) -> Option<(&mut Lane, &mut Home)> {
        Some((self.lanes.iter_mut().find(|lane| lane.task.state() == state)?, &mut self.home))
    }

    /// Whether publishers to `topic` can rely on the features. Nothing waits for a backfill.
    pub fn is_settled(&self, topic: &TopicName) -> bool {
        let has_seen_all = |lane: &Lane| {
            let is_stopped = lane.task.account.check().is_err();
            lane.is_current
                || lane.progress.is_backfill
                || is_stopped
                || lane.place_of(topic).is_none()
        };
        self.running.is_some()
            && self.lanes.iter().all(has_seen_all)
            && self.home.timers.first() != Some(AWAITED)
    }

    /// Drops what its lanes have of a user who is being erased.
    pub fn forget(&mut self, user: &UserId) {
        self.lanes.iter_mut().for_each(|lane| lane.forget(user));
        self.home.saving.retain(|head| head.user != *user);
    }

    /// The keeper has new work if this changes.
    pub fn outlook(&self) -> (Option<i64>, usize) {
        (self.home.timers.first(), self.lanes.iter().filter(|lane| lane.is_current).count())
    }

    /// The log may hold events that no lane has seen, now or in a moment.
    pub fn doubt(&mut self) {
        let clock = self.home.node.clock();
        self.recheck_at = Some(clock.elapsed() + RECHECK_AFTER);
        self.lanes.iter_mut().for_each(|lane| lane.fall_behind(clock.wall_ms()));
        self.interruptions += 1;
    }

    /// Hands events that were just appended to each lane that has all those before them.
    pub fn feed(&mut self, append: &Append, (head, outcomes): (u64, &[AppendResult]), now_ms: u64) {
        let topic = &append.topic;
        let offset_of =
            |it: &AppendResult| if let AppendResult::Appended(at) = it { Some(*at) } else { None };
        let before = head.saturating_sub(outcomes.iter().filter_map(offset_of).count() as u64);
        if self.heads.insert(topic.clone(), head).is_some_and(|known| before < known) {
            self.lanes.iter_mut().for_each(|lane| lane.start_again(topic, now_ms));
            self.interruptions += 1;
        }
        let mut readers = Vec::new();
        for lane in self.lanes.iter_mut().filter(|lane| lane.is_current) {
            match lane.seen(topic) {
                Some(seen) if seen < before => lane.fall_behind(now_ms),
                Some(_) => readers.push(lane),
                None => {}
            }
        }
        let decoder = self.running.as_ref().and_then(|running| running.decoders.get(topic));
        for (packed, outcome) in
            append.events.iter().zip(outcomes).filter(|_| !readers.is_empty()).collect::<Vec<_>>()
        {
            let (Some(offset), Ok(event)) = (offset_of(outcome), packed.decode()) else { continue };
            let Some(entry) = entry_of(0, offset, &event) else { continue };
            let (user, decoded) =
                (self.home.user_of(&event), decoder.and_then(|it| it.decode(entry.json)));
            let entry = Entry { decoded: decoded.as_ref(), ..entry };
            readers.retain_mut(|lane| {
                // A replay may have read it already. What a lane cannot take now, a replay brings.
                let is_taken = lane.seen(topic) >= Some(offset)
                    || !lane.is_blocked()
                        && lane
                            .take(&mut self.home, (topic, topic), (&user, entry), now_ms)
                            .is_ok();
                if !is_taken {
                    lane.fall_behind(now_ms);
                }
                is_taken
            });
        }
        readers.into_iter().for_each(|lane| lane.skip_through(topic, head));
    }

    pub fn has_records(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.outbox.is_empty())
    }

    /// Returns an append for each topic that a lane has records for. They stay until they are confirmed.
    pub fn records(&self) -> impl Iterator<Item = (Arc<UserTask>, Append)> {
        // Rows are missing from the moment of a stop.
        let whole = self.lanes.iter().filter(|lane| lane.task.account.check().is_ok());
        whole.flat_map(|lane| {
            lane.outbox.waiting().map(|(topic, events)| {
                let events = Packed::of(&Vec::from_iter(events.iter().map(|it| it.1.clone())));
                (lane.task.clone(), Append::new(topic.clone(), self.home.claim, events))
            })
        })
    }

    pub fn confirm(&mut self, task: &Arc<UserTask>, topic: &TopicName, count: usize, now_ms: u64) {
        let Some(lane) = self.lanes.iter_mut().find(|it| Arc::ptr_eq(&it.task, task)) else {
            return;
        };
        lane.outbox.confirm(topic, count);
        if lane.wants_save {
            // A slot that has gone has no use for its states.
            let _ = lane.save(&mut self.home, now_ms);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_publisher_who_comes_before_the_keepers_first_pass_waits_for_the_tasks() {
        let topic = TopicName::parse("clicks").unwrap();
        assert!(Running::default().may_read(&topic));
        assert!(!Running { is_known: true, ..Running::default() }.may_read(&topic));
    }
}
