//! Writes each slot's checkpoint, and what its tasks still need of the log.
//!
//! A record is stored only once the states that it counts on are in the queue. The states may be
//! further on than the record, as each names its own offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::slice::Iter;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use roost_backend::{Backend, CheckpointWrite};
use roost_failure::{Failure, LogLimiter};
use roost_model::{Area, Claim, Holds, Slot, StateId, Stored, TopicName};
use roost_plugin::Blocked;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::RETRY_AFTER;
use crate::checkpoint::{Checkpoint, Head, put_all};
use crate::deployment::{Deployed, Deployment, Scope};
use crate::erasures;
use crate::immediate::record::SlotRecord;
use crate::immediate::slot::SlotTasks;
use crate::immediate::slots::Slots;
use crate::immediate::stored::PendingHead;
use crate::immediate::timers::OUTDATED;

const EVERY: Duration = Duration::from_secs(1);
/// A round that writes more than this in each second is followed by a longer pause, up to a limit.
const BYTES_PER_SECOND: f64 = 8e6;
const AT_LEAST_EVERY: Duration = Duration::from_secs(10);
/// A round is spread over its second in turns of this size, as publishers wait for the same backend.
const BYTES_PER_TURN: usize = 4 << 10;
const LEAST_SLOTS_PER_TURN: usize = 4;

pub(super) struct Checkpointer<'c> {
    slots: &'c Slots,
    backend: Arc<dyn Backend>,
    hurried: watch::Sender<()>,
    known: Mutex<Known>,
}

/// What was last read from the backend. Older figures only hold the log for longer.
#[derive(Default)]
struct Known {
    /// The heads of the topics that immediate tasks send to.
    heads: BTreeMap<TopicName, Vec<u64>>,
    followed: BTreeMap<(StateId, Slot), Head>,
}

/// A slot's checkpoint, to be stored once its states are in the queue.
struct Draft {
    claim: Claim,
    record: Vec<u8>,
    holds: Holds,
    /// The tasks that the record shows as backfilling.
    backfills: Vec<StateId>,
    interruptions: u64,
}

impl<'c> Checkpointer<'c> {
    pub fn new(slots: &'c Slots) -> Self {
        let (backend, hurried) = (slots.node.backend().lane(), watch::Sender::new(()));
        Self { slots, backend, hurried, known: Mutex::default() }
    }

    /// A new lane starts, and its backfill ends, only once its slot's record is stored.
    pub fn hurry(&self) {
        self.hurried.send_replace(());
    }

    /// Runs for ever. Each queue shard has rounds of its own, so that a dead one holds up no other.
    pub async fn run(&self) {
        let shards =
            (0..self.slots.node.layout().queue_shards).map(|shard| self.keep_saving(shard));
        tokio::join!(join_all(shards), self.keep_reading());
    }

    async fn keep_reading(&self) {
        loop {
            let (running, open) = (self.slots.running.lock().clone(), self.slots.node.open_slots());
            let (deployment, mut known) = (&running.deployment, Known::default());
            for topic in
                BTreeSet::from_iter(running.tasks.iter().flat_map(|it| it.plan().sent_topics()))
            {
                let heads = self.backend.topics().heads(topic).await;
                known.heads.extend(heads.ok().map(|heads| (topic.clone(), heads)));
            }
            let followed = deployment.tasks.values().filter(|it| !it.is_immediate());
            let names =
                followed.flat_map(|it| open.iter().map(|claim| self.followed_name(it, claim.slot)));
            let names = BTreeSet::from_iter(names);
            let checkpoints =
                Vec::from_iter(names.iter().map(|(state, slot)| Checkpoint(*state, *slot)));
            if let Ok(heads) = Checkpoint::heads(&*self.backend, &checkpoints).await {
                known.followed = names
                    .into_iter()
                    .zip(heads)
                    .filter_map(|(it, head)| Some((it, head?)))
                    .collect();
                *self.known.lock() = known;
            }
            sleep(EVERY).await;
        }
    }

    fn followed_name(&self, deployed: &Deployed, slot: Slot) -> (StateId, Slot) {
        let is_one = deployed.scope == Scope::OneNode;
        (
            deployed.origin.state,
            if is_one { deployed.own_slot(self.slots.node.layout()) } else { slot },
        )
    }

    async fn keep_saving(&self, shard: u16) {
        let (mut hurried, mut log) =
            (self.hurried.subscribe(), LogLimiter::new("make the tasks' checkpoints"));
        let (node, mut pause) = (&self.slots.node, EVERY);
        loop {
            let is_hurried = timeout(pause, hurried.changed()).await.is_ok();
            let (mut claims, begun) = (node.open_slots(), Instant::now());
            claims.retain(|claim| node.layout().shard_of(Area::Slot(claim.slot)) == shard);
            let round = async {
                let (mut rest, mut bytes) = (claims.iter(), 0);
                while rest.len() > 0 {
                    let done = (claims.len() - rest.len()) as f64 / claims.len() as f64;
                    // A copy takes the signal, so that the slots before these get another round.
                    let is_hurried = is_hurried
                        || timeout_at(begun + EVERY.mul_f64(done), hurried.clone().changed())
                            .await
                            .is_ok();
                    let enough = if is_hurried { usize::MAX } else { BYTES_PER_TURN };
                    bytes += self.save(&mut rest, enough).await?;
                }
                Ok::<_, Failure>(Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND))
            };
            pause = log.note(round.await).map_or(RETRY_AFTER, |period| {
                period.clamp(EVERY, AT_LEAST_EVERY).saturating_sub(begun.elapsed())
            });
        }
    }

    /// Takes `claims` until it has `enough` bytes to write, and returns how many it has written.
    async fn save(&self, claims: &mut Iter<'_, Claim>, enough: usize) -> Result<usize, Failure> {
        let (slots, mut since, mut drafts, mut bytes) =
            (self.slots, self.slots.node.since(), Vec::new(), 0);
        while (bytes < enough || drafts.len() < LEAST_SLOTS_PER_TURN)
            && let Some(&claim) = claims.next()
        {
            // A slot that takes no write is on its way to another node.
            let draft = slots.lock(claim).and_then(|mut slot| {
                let draft = self.draft(&mut slot).ok().flatten();
                bytes += std::mem::take(&mut slot.home.written_bytes);
                draft
            });
            if let Some(draft) = draft {
                bytes += draft.record.len();
                drafts.push(draft);
                tokio::task::yield_now().await;
            }
        }
        let Some(any) = drafts.first().map(|draft| draft.claim.slot) else { return Ok(0) };
        // It may not give up, as the next round would overwrite parts that a stored head still names.
        let mut sync = async |drafts: &mut Vec<Draft>| {
            while !drafts.is_empty() && slots.node.sync_slot(since, any).await.is_err() {
                since = slots.node.since();
                drafts.retain(|draft| slots.node.claim_on(draft.claim.slot) == Some(draft.claim));
                sleep(RETRY_AFTER).await;
            }
        };
        sync(&mut drafts).await;
        let has_heads =
            |draft: &Draft| slots.lock(draft.claim).is_some_and(|it| !it.home.saving.is_empty());
        if drafts.iter().any(has_heads) {
            drafts
                .retain(|draft| slots.lock(draft.claim).is_some_and(|it| write_heads(&it).is_ok()));
            sync(&mut drafts).await;
            drafts
                .iter()
                .filter_map(|it| slots.lock(it.claim))
                .for_each(|mut it| drop_former_parts(&mut it));
        }
        let writes = drafts.iter_mut().flat_map(|Draft { claim, record, holds, .. }| {
            let both = [
                (SlotRecord::key(claim.slot), std::mem::take(record)),
                (Holds::key(claim.slot), holds.encode()),
            ];
            both.map(|(key, bytes)| CheckpointWrite { key, bytes, rank: claim.epoch })
        });
        let writes = Vec::from_iter(writes);
        let is_stored = put_all(&*self.backend, &writes).await;
        for Draft { claim, holds, backfills, interruptions, .. } in drafts {
            let Some(mut slot) = slots.lock(claim) else { continue };
            if is_stored == Ok(true) && slot.interruptions == interruptions {
                for lane in &mut slot.lanes {
                    lane.is_recorded = true;
                    lane.is_recorded_as_backfill = backfills.contains(&lane.task.state());
                }
                // A backfill may have ended since the draft was made.
                slot.is_unsaved = slot
                    .lanes
                    .iter()
                    .any(|it| it.is_recorded_as_backfill && !it.progress.is_backfill);
                slot.holds = Some(holds);
            } else {
                slot.is_unsaved = true;
            }
        }
        slots.wake_keeper.notify_one();
        if is_stored? { Ok(bytes) } else { Err(slots.node.not_serving()) }
    }

    /// Writes the slot's states. `None` if its record and its holds are up to date.
    fn draft(&self, slot: &mut SlotTasks) -> Result<Option<Draft>, Blocked> {
        let (now_ms, known) = (self.slots.now_ms(), self.known.lock());
        let SlotTasks {
            home,
            record: Some(record),
            running: Some(running),
            lanes,
            is_erasing: false,
            ..
        } = slot
        else {
            return Ok(None);
        };
        let mut has_changed = slot.is_unsaved;
        // Lanes and entries are both in the order of their tasks' names.
        let mut entries = record.entries.iter_mut();
        for lane in lanes.iter_mut() {
            let state = lane.task.state();
            let stored = entries.find(|it| it.state == state).and_then(|it| it.progress.as_mut());
            let Some(stored) = stored else { continue };
            lane.save(home, now_ms)?;
            home.saving.append(&mut lane.pending);
            let is_saved =
                lane.saved.iter().eq(lane.progress.read.iter().map(|(_, offset)| offset));
            if is_saved && lane.is_current && !lane.wants_save {
                for (topic, offset) in &mut lane.progress.sent {
                    *offset =
                        known.heads.get(topic).map_or(*offset, |all| all[home.claim.slot.index()]);
                }
            }
            if *stored != lane.progress {
                let had_read_history = stored.has_read_history;
                stored.clone_from(&lane.progress);
                stored.read.iter_mut().zip(&lane.saved).for_each(|(read, saved)| read.1 = *saved);
                stored.has_read_history &= is_saved || had_read_history;
                has_changed = true;
            }
        }
        let holds = self.holds_of(record, &running.deployment, home.claim.slot, &known);
        let is_doubtful = !slot.is_scanned
            || lanes.iter().any(|it| !it.is_rebuilt)
            || home.timers.first().is_some_and(|due| due <= OUTDATED);
        let is_held = slot.holds.as_ref() == Some(&holds);
        if !has_changed && home.written_bytes == 0 && home.saving.is_empty() && is_held {
            return Ok(None);
        }
        home.sequence += 1;
        record.sequence = home.sequence;
        record.doubtful_from = if is_doubtful { record.doubtful_from } else { home.sequence };
        let backfills = lanes.iter().filter(|lane| lane.progress.is_backfill);
        Ok(Some(Draft {
            claim: home.claim,
            record: record.encode(),
            holds,
            backfills: backfills.map(|lane| lane.task.state()).collect(),
            interruptions: slot.interruptions,
        }))
    }

    fn holds_of(
        &self,
        record: &SlotRecord,
        deployment: &Deployment,
        slot: Slot,
        known: &Known,
    ) -> Holds {
        let mut holds = Holds::default();
        for entry in &record.entries {
            let Some(deployed) = deployment.tasks.get(&entry.name) else { continue };
            if let Some(progress) = &entry.progress {
                let is_read =
                    |it: &&(TopicName, u64)| it.0.is_history() || deployed.topics.contains(&it.0);
                let own = progress.read.iter().filter(is_read).chain(&progress.sent);
                own.for_each(|(topic, offset)| holds.keep_after(topic, *offset));
            } else if let Some(head) = known.followed.get(&self.followed_name(deployed, slot)) {
                let place = if deployed.scope == Scope::OneNode { slot.index() } else { 0 };
                for (topic, offsets) in &head.holds {
                    holds.keep_after(topic, offsets.get(place).copied().unwrap_or(0));
                }
            } else {
                let sources = deployed.origin.history.iter().map(|file| &file.source);
                sources.chain(&deployed.topics).for_each(|topic| holds.keep_after(topic, 0));
            }
        }
        // A followed task that comes back must still learn who was erased meanwhile.
        if record.retired.iter().any(|it| it.is_absent && it.entry.progress.is_none()) {
            holds.keep_after(&erasures::topic(), 0);
        }
        holds
    }
}

fn write_heads(SlotTasks { home, .. }: &SlotTasks) -> Result<(), Blocked> {
    home.saving.iter().try_for_each(
        |PendingHead { state, user, place, bytes, expires_at, .. }| {
            home.write(
                (&state.key_of(user), *place),
                Some((bytes, *expires_at)),
                home.node.clock().wall_ms(),
            )
        },
    )
}

/// Only then may those users' states be written again, as that reuses these keys.
fn drop_former_parts(slot: &mut SlotTasks) {
    for PendingHead { state, user, place, former, .. } in std::mem::take(&mut slot.home.saving) {
        let (head_key, now_ms) = (state.key_of(&user), slot.home.node.clock().wall_ms());
        for key in former.iter().flat_map(|parts| parts.keys(&head_key)) {
            // Parts that stay are overwritten, or expire with their head.
            let _ = slot.home.write((&key, place), None, now_ms);
        }
        let own = slot.lane(state).and_then(|(lane, _)| lane.users.get_mut(&user));
        own.into_iter().for_each(|user| user.is_saving = false);
    }
}
