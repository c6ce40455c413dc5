//! One user's engine for one task, from their event until it goes back to bytes in the store.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use roost_jsflow::{Engine, Host, Output, Services, Sink};
use roost_memory::Charge;
use roost_model::{DecodeError, Place, Stored, UserId, feature_key};
use roost_plugin::Blocked;

use super::slot::Home;
use super::stored::{PART_BYTES, Parts, PendingHead, StoredUser};
use super::task::UserTask;
use super::timers::OUTDATED;
use crate::outbox::Outbox;

/// Beside what its work allocates, an engine and its place in a lane take about this much.
const ENGINE_BYTES: isize = 2048;
/// A state outlives its windows by this, as a replay needs its offsets.
const LINGER_MS: u64 = 600_000;
/// An event may be dated this far ahead, and so stay that much longer.
const AHEAD_MS: u64 = 3_600_000;

pub(super) struct User {
    pub engine: Engine,
    place: Place,
    log_epoch: u64,
    offsets: Vec<u64>,
    /// Each sink has one.
    features: Vec<Feature>,
    /// The engine has changed since its state was written.
    pub is_dirty: bool,
    /// It has had work since the last checkpoint.
    pub is_busy: bool,
    /// The store has all its features.
    pub is_shown: bool,
    /// Its parts are written, and its head is not yet in the queue.
    pub is_saving: bool,
    /// An engine that has never held an event leaves no state.
    needs_key: bool,
    /// The time of its timer.
    pub due: Option<i64>,
    pub stored_bytes: usize,
    parts: Option<Parts>,
    pub charge: Charge,
}

#[derive(Clone, Default)]
struct Feature {
    json: Option<String>,
    expires_at: u64,
    is_stored: bool,
}

pub(super) enum Unavailable {
    /// The user is in the backend.
    NotLoaded(Place),
    /// The slot has gone, the task was stopped, or its state is from a newer Roost.
    NotNow,
}

impl From<Blocked> for Unavailable {
    fn from(blocked: Blocked) -> Self {
        if let Blocked::NotLoaded(place) = blocked { Self::NotLoaded(place) } else { Self::NotNow }
    }
}

impl User {
    fn new(task: &UserTask, place: Place) -> Self {
        let charge = task.account.charge();
        charge.add(ENGINE_BYTES);
        Self {
            engine: Engine::for_one_user(task.plan().clone()).charged_to(charge.clone()),
            place,
            log_epoch: 0,
            offsets: Vec::new(),
            features: vec![Feature::default(); task.plan().sinks().count()],
            is_dirty: false,
            is_busy: true,
            is_shown: false,
            is_saving: false,
            needs_key: false,
            due: None,
            stored_bytes: 0,
            parts: None,
            charge,
        }
    }

    pub fn load(
        home: &Home,
        task: &UserTask,
        id: &UserId,
        now_ms: u64,
    ) -> Result<Self, Unavailable> {
        let (key, place) = (task.state().key_of(id), home.node.layout().place(id.hash()));
        let mut user = Self::new(task, place);
        let Some(bytes) = home.node.read_own(&key, place, now_ms)? else { return Ok(user) };
        let (stored, mut whole) = (StoredUser::decode(&bytes), Vec::new());
        for key in stored.iter().flat_map(|it| it.parts).flat_map(|parts| parts.keys(&key)) {
            whole.extend(home.node.read_own(&key, place, now_ms)?.unwrap_or_default());
        }
        let restored = match stored {
            Err(DecodeError::NewerFormat { .. }) => return Err(Unavailable::NotNow),
            stored => {
                stored.map_err(io::Error::other).and_then(|it| user.restore(task, it, &whole))
            }
        };
        if let Err(error) = restored {
            // One user's state must not hold up the others of their slot.
            tracing::error!(task = task.plan().name(), "a user starts anew: {error}");
            task.deployed.health.refused.fetch_add(1, Relaxed);
            user = Self { is_dirty: true, ..Self::new(task, place) };
        }
        (user.needs_key, user.stored_bytes) = (true, bytes.len() + whole.len());
        Ok(user)
    }

    fn restore(&mut self, task: &UserTask, stored: StoredUser, whole: &[u8]) -> io::Result<()> {
        stored.parts.iter().try_for_each(|it| it.check(whole)).map_err(io::Error::other)?;
        self.engine.restore(if stored.parts.is_some() { whole } else { stored.snapshot }, None)?;
        self.is_dirty = stored.version != task.deployed.version || stored.due == Some(OUTDATED);
        (self.log_epoch, self.offsets, self.parts) =
            (stored.log_epoch, stored.offsets, stored.parts);
        Ok(())
    }

    /// Notes an event of the lane's `topic`. False if the state has it already.
    pub fn pass(&mut self, (topic, offset): (usize, u64), log_epoch: u64) -> bool {
        if std::mem::replace(&mut self.log_epoch, log_epoch) != log_epoch {
            self.offsets.clear();
        }
        self.offsets.resize(self.offsets.len().max(topic + 1), 0);
        let is_new = offset > self.offsets[topic];
        self.offsets[topic] = offset.max(self.offsets[topic]);
        self.is_dirty |= is_new;
        is_new
    }

    /// Records from before `resume_at` are not sent. It fails only if the task has been stopped.
    pub fn drive(
        &mut self,
        (home, task): (&Home, &UserTask),
        (outbox, resume_at): (&mut Outbox, i64),
        work: impl FnOnce(&mut Engine, &mut Host) -> io::Result<()>,
    ) -> Result<(), Unavailable> {
        let deliver = &mut |output: Output<'_>| match output {
            Output::Keyed { sink, json, expires_at, .. } => {
                task.deployed.health.note(output);
                let expires_at = task.plan().expiry_time(expires_at);
                let new = Feature { json: json.map(Into::into), expires_at, is_stored: false };
                let old = std::mem::replace(&mut self.features[sink], new).json;
                self.charge
                    .add(json.map_or(0, str::len) as isize - old.map_or(0, |it| it.len()) as isize);
                self.is_shown = false;
            }
            Output::Records { firing, .. } if firing.sent_at() < resume_at => {}
            other => outbox.take(task.plan(), home.claim.slot, other),
        };
        let due = self.engine.next_due();
        let worked = work(&mut self.engine, &mut Host { services: Services::none(), deliver });
        self.is_dirty |= due.is_some_and(|due| due <= self.engine.now());
        self.needs_key = self.needs_key || !self.engine.is_empty();
        self.is_busy = true;
        worked.map_err(|_| Unavailable::NotNow)
    }

    /// The store has lost its features.
    pub fn hide(&mut self) {
        self.features.iter_mut().for_each(|feature| feature.is_stored = false);
        self.is_shown = false;
    }

    /// Stores the features that have changed. A slot that has gone leaves them to its next owner.
    pub fn show(&mut self, home: &Home, task: &UserTask, id: &UserId, now_ms: u64) {
        for (sink, feature) in task.plan().sinks().zip(&mut self.features) {
            if let Sink::Feature(name) = sink
                && !std::mem::replace(&mut feature.is_stored, true)
            {
                let value = feature.json.as_ref().map(|it| (it.as_bytes(), feature.expires_at));
                let _ = home.write((&feature_key(id, name), self.place), value, now_ms);
            }
        }
        self.is_shown = true;
    }

    /// Writes its state, or for a large one the parts. `takes_parts` says whether the caller can see
    /// to the head, and without that a large state stays dirty.
    pub fn save(
        &mut self,
        (home, task): (&Home, &UserTask),
        id: &UserId,
        takes_parts: bool,
        now_ms: u64,
    ) -> Result<Option<PendingHead>, Blocked> {
        self.is_dirty &= self.needs_key;
        let was_large = self.parts.is_some() || self.stored_bytes > PART_BYTES;
        if !self.is_dirty || self.is_saving || was_large && !takes_parts {
            return Ok(None);
        }
        let (key, snapshot) = (task.state().key_of(id), self.engine.snapshot(Vec::new()));
        let parts = (snapshot.len() > PART_BYTES).then(|| Parts::after(self.parts, &snapshot));
        let bytes = StoredUser {
            version: task.deployed.version,
            sequence: home.sequence,
            due: if self.is_shown { self.engine.next_due() } else { Some(OUTDATED) },
            log_epoch: self.log_epoch,
            offsets: self.offsets.clone(),
            parts,
            snapshot: if parts.is_some() { &[] } else { &snapshot },
        }
        .encode();
        self.stored_bytes = bytes.len() + parts.map_or(0, |_| snapshot.len());
        let expires_at = match task.plan() {
            _ if self.engine.is_empty() => now_ms + LINGER_MS,
            plan if plan.is_unbounded() => 0,
            plan => now_ms + plan.reach_ms() as u64 + AHEAD_MS + LINGER_MS,
        };
        if parts.is_none() && self.parts.is_none() {
            home.write((&key, self.place), Some((&bytes, expires_at)), now_ms)?;
            self.is_dirty = false;
            return Ok(None);
        } else if !takes_parts {
            return Ok(None);
        }
        for (key, part) in
            parts.iter().flat_map(|it| it.keys(&key)).zip(snapshot.chunks(PART_BYTES))
        {
            home.write((&key, self.place), Some((part, expires_at)), now_ms)?;
        }
        (self.is_dirty, self.is_saving) = (false, true);
        let (user, former) = (id.clone(), std::mem::replace(&mut self.parts, parts));
        Ok(Some(PendingHead {
            state: task.state(),
            user,
            place: self.place,
            bytes,
            expires_at,
            former,
        }))
    }
}
