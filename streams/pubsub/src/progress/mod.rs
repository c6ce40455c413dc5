//! How far a subscription has got. The backend holds it, and any process may change it by
//! compare-and-set, so no process owns a subscription and none takes anything with it.

mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use roost_backend::{Backend, CursorChanges, Part};
use roost_model::cursor::{Cursor, Rules, Verdict};
use roost_model::{Slot, Stored, version_after};

pub use self::summary::{DraftState, Summary, Writers};
use crate::error::{Result, in_doubt};
use crate::message::AckId;

/// Every other part is a slot's cursor.
const SUMMARY_PART: u16 = u16::MAX;
/// How often a commit tries again after changes to other partitions.
const MAX_REBASES: usize = 16;
const LOG_DROPS_EVERY_MS: u64 = 10_000;

/// A copy of what is stored, with the changes that are not yet. Clones share their cursors.
#[derive(Clone)]
pub struct Progress {
    id: u64,
    /// 0 if nothing is stored.
    version: u64,
    summary: Summary,
    /// It has one cursor for each slot.
    cursors: Vec<Arc<Cursor>>,
    changed: BTreeSet<u16>,
}

impl Progress {
    pub fn new(id: u64, slots: u16) -> Self {
        let cursors = vec![Arc::default(); slots.into()];
        Self { id, version: 0, summary: Summary::default(), cursors, changed: BTreeSet::new() }
    }

    pub fn is_stored(&self) -> bool {
        self.version > 0
    }

    pub fn is_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn summary_mut(&mut self) -> &mut Summary {
        self.changed.insert(SUMMARY_PART);
        &mut self.summary
    }

    pub fn slots(&self) -> u16 {
        self.cursors.len() as u16
    }

    pub fn cursor(&self, slot: Slot) -> &Cursor {
        &self.cursors[usize::from(slot.0)]
    }

    pub fn cursors(&self) -> impl Iterator<Item = (Slot, &Cursor)> {
        (0..).map(Slot).zip(self.cursors.iter().map(Arc::as_ref))
    }

    pub fn cursor_mut(&mut self, slot: Slot) -> &mut Cursor {
        self.changed.insert(slot.0);
        Arc::make_mut(&mut self.cursors[usize::from(slot.0)])
    }

    pub fn pending(&self) -> usize {
        self.cursors.iter().map(|cursor| cursor.pending.len()).sum()
    }

    /// Every reader would come to the same result, so this alone needs no commit.
    pub fn expire(&mut self, rules: &Rules, now_ms: u64) {
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.has_lapsed(now_ms)) {
            Arc::make_mut(cursor).expire(rules, now_ms);
        }
    }

    /// Puts the subscription elsewhere, in a new era.
    pub fn restart(&mut self, cursors: impl IntoIterator<Item = Cursor>) {
        self.summary_mut().era = fastrand::u64(1..1 << 48);
        for (slot, cursor) in (0..self.slots()).map(Slot).zip(cursors) {
            *self.cursor_mut(slot) = cursor;
        }
    }

    /// Counts as dropped what the partition no longer holds.
    pub fn drop_through(&mut self, slot: Slot, tail: u64, rules: &Rules, now_ms: u64) {
        if self.cursor(slot).lost(tail, now_ms) > 0 {
            let dropped = self.cursor_mut(slot).drop_through(tail, rules, now_ms);
            self.summary_mut().dropped += dropped;
        }
    }

    /// The drops that the caller must log once this is committed.
    pub fn claim_unlogged_drops(&mut self, now_ms: u64) -> u64 {
        let unlogged = self.summary().dropped - self.summary().logged_drops;
        if unlogged == 0 || now_ms < self.summary().logged_ms + LOG_DROPS_EVERY_MS {
            return 0;
        }
        let summary = self.summary_mut();
        (summary.logged_drops, summary.logged_ms) = (summary.dropped, now_ms);
        unlogged
    }

    /// Returns the ids whose deliveries no longer stood.
    pub fn settle(
        &mut self,
        ids: &[AckId],
        verdict: Verdict,
        rules: &Rules,
        now_ms: u64,
    ) -> Vec<AckId> {
        let (mut by_slot, mut stale) = (BTreeMap::<Slot, Vec<AckId>>::new(), Vec::new());
        for id in ids {
            match id.era == self.summary().era && id.slot.0 < self.slots() {
                true => by_slot.entry(id.slot).or_default().push(*id),
                false => stale.push(*id),
            }
        }
        for (slot, ids) in by_slot {
            let deliveries = Vec::from_iter(ids.iter().map(|id| (id.offset, id.delivery)));
            let stood = self.cursor_mut(slot).settle(&deliveries, verdict, rules, now_ms);
            stale.extend(ids.into_iter().zip(stood).filter(|(_, stood)| !stood).map(|(id, _)| id));
        }
        stale
    }

    /// Catches up with the backend. It must hold no changes of its own.
    pub async fn refresh(&mut self, backend: &dyn Backend) -> Result<()> {
        self.apply(backend.subscriptions().cursors(self.id, self.version).await?)
    }

    fn apply(&mut self, changes: CursorChanges) -> Result<()> {
        let (mut summary, mut cursors) = (None, BTreeMap::new());
        for (part, bytes) in &changes.parts {
            match *part {
                SUMMARY_PART => summary = Some(Summary::decode(bytes)?),
                slot => drop(cursors.insert(usize::from(slot), Arc::new(Cursor::decode(bytes)?))),
            }
        }
        if changes.is_whole {
            *self = Self::new(self.id, self.slots());
        }
        for (slot, cursor) in cursors.range(..self.cursors.len()) {
            self.cursors[*slot] = cursor.clone();
        }
        if let Some(summary) = summary {
            self.summary = summary;
        }
        self.version = changes.version;
        Ok(())
    }

    /// Stores the changes. False if another process has changed the same partitions, or the
    /// summary; this copy is then of no more use.
    pub async fn commit(&mut self, backend: &dyn Backend, now_ms: u64) -> Result<bool> {
        if !self.is_changed() {
            return Ok(true);
        }
        let encode = |&part: &u16| match part {
            SUMMARY_PART => (part, self.summary.encode()),
            slot => (part, self.cursor(Slot(slot)).encode()),
        };
        let parts: Vec<Part> = self.changed.iter().map(encode).collect();
        for _ in 0..MAX_REBASES {
            let version = version_after(self.version, now_ms);
            let put = backend.subscriptions().put_cursors(self.id, self.version, version, &parts);
            if put.await.map_err(in_doubt)? {
                self.version = version;
                self.changed.clear();
                return Ok(true);
            }
            let theirs = backend.subscriptions().cursors(self.id, self.version).await?;
            let clashes = |(part, _): &Part| *part == SUMMARY_PART || self.changed.contains(part);
            if theirs.is_whole || theirs.parts.iter().any(clashes) {
                break;
            }
            self.apply(theirs)?;
        }
        Ok(false)
    }
}
