//! One immediate task on this node: an engine for each slot.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::{Append, Backend, Result};
use roost_catalog::has_watermarks;
use roost_jsflow::Measures;
use roost_model::{Claim, Packed, Slot};

use super::partition::Partition;
use crate::deployment::Deployed;
use crate::key_writes::KeyWrites;
use crate::outbox::Outbox;
use crate::progress;
use crate::registry::TaskRegistry;
use crate::suspension::Suspension;

pub(super) struct ImmediateTask {
    pub deployed: Arc<Deployed>,
    pub partitions: BTreeMap<Slot, Partition>,
    pub outbox: Outbox,
    /// The slots that the node had before this version, with the removals of the last one's features.
    inherited: BTreeMap<Claim, KeyWrites>,
    /// It had sent this many records when it last raised its watermarks.
    records_covered: u64,
    registry: Arc<TaskRegistry>,
    suspension: Option<Suspension>,
}

impl ImmediateTask {
    pub fn new(
        deployed: &Arc<Deployed>,
        inherited: BTreeMap<Claim, KeyWrites>,
        registry: &Arc<TaskRegistry>,
    ) -> Self {
        Self {
            deployed: deployed.clone(),
            partitions: BTreeMap::new(),
            outbox: Outbox::open(deployed, registry),
            inherited,
            records_covered: 0,
            registry: registry.clone(),
            suspension: None,
        }
    }

    /// Drops the engines if the task has passed the budget. Its stored features stay.
    pub fn follow_budget(&mut self) {
        let Err(cause) = self.outbox.account.check() else { return };
        self.retire_partitions();
        self.outbox = Outbox::open(&self.deployed, &self.registry);
        let suspension =
            Suspension::new(self.deployed.task.name(), cause, self.outbox.node.clock().elapsed());
        let mut status = self.deployed.status.lock();
        (status.error, status.is_caught_up) = (Some(suspension.message.clone()), false);
        status.measures = Measures::default();
        self.suspension = Some(suspension);
    }

    /// It starts again as a backfill, so that nothing waits for it.
    pub fn resume_if_due(&mut self, now: Duration, claims: &[Claim]) {
        if self.suspension.take_if(|suspension| suspension.is_over(now)).is_some() {
            claims.iter().for_each(|claim| _ = self.inherited.entry(*claim).or_default());
        }
    }

    pub fn lacks_engines(&self, claims: &[Claim]) -> bool {
        self.suspension.is_none() && self.partitions.len() != claims.len()
    }

    /// Returns the removals of its features.
    pub fn retire(mut self) -> BTreeMap<Claim, KeyWrites> {
        self.retire_partitions();
        self.inherited
    }

    fn retire_partitions(&mut self) {
        let partitions = std::mem::take(&mut self.partitions).into_values();
        self.inherited.extend(partitions.map(|it| (it.claim, it.retire(&self.outbox.node))));
    }

    /// `claims` are in order.
    pub fn keep_only(&mut self, claims: &[Claim]) {
        self.partitions.retain(|_, partition| claims.binary_search(&partition.claim).is_ok());
        self.inherited.retain(|claim, _| claims.binary_search(claim).is_ok());
    }

    pub fn partition(&mut self, claim: Claim) -> Option<(&mut Partition, &mut Outbox)> {
        let partition = self.partitions.get_mut(&claim.slot)?;
        (partition.claim.epoch >= claim.epoch).then_some((partition, &mut self.outbox))
    }

    /// Whether it lacks an engine for the slot, or the engine lacks events.
    pub fn is_behind(&self, claim: Claim) -> bool {
        let partition = self.partitions.get(&claim.slot).filter(|it| it.claim.epoch >= claim.epoch);
        let clock = self.outbox.node.clock();
        self.suspension.is_none() && partition.is_none_or(|it| it.is_behind(clock.elapsed()))
    }

    pub fn is_backfill(&self, claim: Claim) -> bool {
        let is_own = |it: &Partition| it.is_backfill && it.claim == claim;
        self.inherited.contains_key(&claim) || self.partitions.get(&claim.slot).is_some_and(is_own)
    }

    /// Whether the slot's publishers and features must wait for it. Nothing waits for a backfill.
    pub fn holds_up(&self, claim: Claim) -> bool {
        self.is_behind(claim) && !self.is_backfill(claim)
    }

    /// Takes one bounded step.
    pub async fn catch_up(&mut self, backend: &dyn Backend, claim: Claim) -> Result<()> {
        if self.suspension.is_some() {
            return Ok(());
        }
        if self.partition(claim).is_none() {
            let stored = progress::load(backend, &self.deployed.task).await?;
            let watermark = progress::lowest(&stored, &[claim.slot]);
            let resume_at = progress::resume_time(&self.outbox.node, &self.deployed, watermark);
            let new = Partition::new(&self.outbox, claim, resume_at, self.inherited.remove(&claim));
            self.partitions.insert(claim.slot, new);
        }
        if let Some((partition, outbox)) = self.partition(claim) {
            partition.catch_up(backend, outbox).await?;
        }
        self.follow_budget();
        Ok(())
    }

    /// Empties the outbox. The events of a slot that has gone are left to its next owner.
    pub fn take_appends(&mut self) -> Vec<Append> {
        let mut appends = Vec::new();
        for (topic, events) in self.outbox.drain() {
            let mut by_slot = BTreeMap::<Slot, Vec<_>>::new();
            events.into_iter().for_each(|(slot, it)| by_slot.entry(slot).or_default().push(it));
            for (slot, events) in by_slot {
                let Some(partition) = self.partitions.get(&slot) else { continue };
                appends.push(Append::new(topic.clone(), partition.claim, Packed::of(&events)));
            }
        }
        appends
    }

    pub fn post_status(&self, claims: &[Claim]) {
        let mut measures = Measures::default();
        self.partitions.values().for_each(|partition| measures.absorb(&partition.measures()));
        measures.counts.failed += self.outbox.refused;
        let mut status = self.deployed.status.lock();
        status.measures = measures;
        let is_rebuilt = |it: &Claim| self.partitions.get(&it.slot).is_some_and(|it| it.is_rebuilt);
        status.is_caught_up = claims.iter().all(is_rebuilt);
        if status.is_caught_up && self.suspension.is_none() {
            status.error = None;
        }
    }

    /// Whether its time is up, and the next version waits for its watermarks.
    pub fn has_ended(&self, now_ms: u64) -> bool {
        self.deployed.end.get().is_some_and(|end| *end < now_ms as i64)
    }

    /// The outbox must have been sent.
    pub async fn raise_watermarks(&mut self, backend: &dyn Backend) -> Result<()> {
        let (task, node) = (&self.deployed.task, &self.outbox.node);
        let records = self.deployed.status.lock().measures.counts.records;
        let now_ms = node.clock().wall_ms();
        let has_news = records != self.records_covered || self.has_ended(now_ms);
        // Rows are missing from the moment of a stop.
        let is_whole = self.outbox.account.check().is_ok();
        if !(is_whole && has_watermarks(task) && has_news && node.has_lease()) {
            return Ok(());
        }
        // More events may come in this millisecond.
        let through = self.deployed.end.get().map_or(i64::MAX, |end| *end).min(now_ms as i64 - 1);
        let watermark = |it: &Partition| Some((it.claim.slot, it.done_through(through)?));
        let watermarks = Vec::from_iter(self.partitions.values().filter_map(watermark));
        backend.watermarks().raise(task.name(), &watermarks).await?;
        self.records_covered = records;
        Ok(())
    }
}
