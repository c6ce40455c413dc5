//! One immediate task on this node: an engine for each slot.

use std::collections::BTreeMap;
use std::sync::Arc;

use roost_backend::{Append, Backend, Result};
use roost_catalog::has_watermarks;
use roost_jsflow::Measures;
use roost_memory::{Account, Budget};
use roost_model::{Claim, Packed, Slot};
use roost_plugin::NodeHandle;

use super::partition::Partition;
use crate::key_writes::KeyWrites;
use crate::outbox::Outbox;
use crate::progress;
use crate::registry::Deployed;
use crate::stop::Stop;

pub(super) struct Running {
    pub deployed: Arc<Deployed>,
    pub partitions: BTreeMap<Slot, Partition>,
    pub outbox: Outbox,
    /// The slots that the node had before this version, with the removals of the last one's features.
    inherited: BTreeMap<Claim, KeyWrites>,
    /// The records sent when progress was last marked.
    marked_records: u64,
    budget: Arc<Budget>,
    account: Arc<Account>,
    stop: Option<Stop>,
}

impl Running {
    pub fn new(
        deployed: Arc<Deployed>,
        inherited: BTreeMap<Claim, KeyWrites>,
        budget: Arc<Budget>,
    ) -> Self {
        let account = deployed.open_account(&budget);
        Self {
            outbox: Outbox::new(deployed.clone(), &account),
            deployed,
            partitions: BTreeMap::new(),
            inherited,
            marked_records: 0,
            budget,
            account,
            stop: None,
        }
    }

    /// Drops the engines if the task has passed the budget. Its stored features stay.
    pub fn follow_budget(&mut self, node: &NodeHandle) {
        let Err(cause) = self.account.check() else { return };
        let partitions = std::mem::take(&mut self.partitions).into_values();
        self.inherited.extend(partitions.map(|it| (it.claim, it.retire(node))));
        self.account = self.deployed.open_account(&self.budget);
        self.outbox = Outbox::new(self.deployed.clone(), &self.account);
        let stop = Stop::new(self.deployed.task.name(), cause, node.clock().elapsed());
        let mut status = self.deployed.status.lock();
        (status.error, status.is_caught_up) = (Some(stop.message.clone()), false);
        status.measures = Measures::default();
        self.stop = Some(stop);
    }

    /// It starts again as a backfill, so that nothing waits for it.
    pub fn end_stop_if_over(&mut self, node: &NodeHandle, claims: &[Claim]) {
        if self.stop.take_if(|stop| stop.is_over(node.clock().elapsed())).is_some() {
            claims.iter().for_each(|claim| _ = self.inherited.entry(*claim).or_default());
        }
    }

    pub fn lacks_engines(&self, claims: &[Claim]) -> bool {
        self.stop.is_none() && self.partitions.len() != claims.len()
    }

    /// The removals of its features.
    pub fn retire(mut self, node: &NodeHandle) -> BTreeMap<Claim, KeyWrites> {
        self.inherited.extend(self.partitions.into_values().map(|it| (it.claim, it.retire(node))));
        self.inherited
    }

    /// `claims` are in order.
    pub fn keep_only(&mut self, claims: &[Claim]) {
        self.partitions.retain(|_, partition| claims.binary_search(&partition.claim).is_ok());
        self.inherited.retain(|claim, _| claims.binary_search(claim).is_ok());
    }

    pub fn partition(&mut self, claim: Claim) -> Option<(&mut Partition, &mut Outbox)> {
        Some((
            self.partitions.get_mut(&claim.slot).filter(|it| it.claim.epoch >= claim.epoch)?,
            &mut self.outbox,
        ))
    }

    /// Whether it lacks an engine for the slot, or the engine lacks events.
    pub fn is_behind(&self, node: &NodeHandle, claim: Claim) -> bool {
        let partition = self.partitions.get(&claim.slot).filter(|it| it.claim.epoch >= claim.epoch);
        self.stop.is_none()
            && partition.is_none_or(|partition| partition.is_behind(node.clock().elapsed()))
    }

    pub fn is_backfill(&self, claim: Claim) -> bool {
        self.inherited.contains_key(&claim)
            || self
                .partitions
                .get(&claim.slot)
                .is_some_and(|it| it.is_backfill && it.claim == claim)
    }

    /// One bounded step.
    pub async fn catch_up(
        &mut self,
        node: &NodeHandle,
        backend: &dyn Backend,
        claim: Claim,
    ) -> Result<()> {
        if self.stop.is_some() {
            return Ok(());
        }
        let task = &self.deployed.task.clone();
        if self.partition(claim).is_none() {
            let mark = progress::mark_of(&progress::load(backend, task).await?, &[claim.slot]);
            let (resume_at, inherited) =
                (progress::resume_time(node, &self.deployed, mark), self.inherited.remove(&claim));
            let is_backfill = inherited.is_some();
            self.partitions.insert(
                claim.slot,
                Partition::new(
                    task,
                    &self.account,
                    claim,
                    resume_at,
                    inherited.unwrap_or_default(),
                    is_backfill,
                ),
            );
        }
        if let Some((partition, outbox)) = self.partition(claim) {
            partition.catch_up(node, backend, outbox).await?;
        }
        self.follow_budget(node);
        Ok(())
    }

    /// Those of a slot that has gone are left to its next owner.
    pub fn take_appends(&mut self) -> Vec<Append> {
        let mut appends = Vec::new();
        for (topic, events) in self.outbox.drain() {
            let mut by_slot = BTreeMap::<Slot, Vec<_>>::new();
            events
                .into_iter()
                .for_each(|(slot, event)| by_slot.entry(slot).or_default().push(event));
            appends.extend(by_slot.into_iter().filter_map(|(slot, events)| {
                Some(Append::new(
                    topic.clone(),
                    self.partitions.get(&slot)?.claim,
                    Packed::of(&events),
                ))
            }));
        }
        appends
    }

    pub fn post_status(&self, claims: &[Claim]) {
        let mut measures = Measures::default();
        self.partitions.values().for_each(|partition| measures.absorb(&partition.measures()));
        measures.counts.failed += self.outbox.refused;
        let mut status = self.deployed.status.lock();
        status.measures = measures;
        status.is_caught_up = claims
            .iter()
            .all(|claim| self.partitions.get(&claim.slot).is_some_and(|it| it.is_rebuilt));
        if status.is_caught_up && self.stop.is_none() {
            status.error = None;
        }
    }

    /// Whether its time is up, and the next version waits for its mark.
    pub fn has_ended(&self, now_ms: u64) -> bool {
        self.deployed.end.get().is_some_and(|end| *end < now_ms as i64)
    }

    /// The outbox must have been sent.
    pub async fn mark_progress(&mut self, node: &NodeHandle, backend: &dyn Backend) -> Result<()> {
        let (task, records) =
            (&self.deployed.task, self.deployed.status.lock().measures.counts.records);
        let now_ms = node.clock().wall_ms();
        let has_news = records != self.marked_records || self.has_ended(now_ms);
        // Rows are missing from the moment of a stop.
        if self.account.check().is_err() || !has_watermarks(task) || !has_news || !node.has_lease()
        {
            return Ok(());
        }
        // More events may come in this millisecond.
        let through = self.deployed.end.get().map_or(i64::MAX, |end| *end).min(now_ms as i64 - 1);
        let marks = self
            .partitions
            .values()
            .filter_map(|partition| Some((partition.claim.slot, partition.done_through(through)?)));
        backend.watermarks().raise(task.name(), &Vec::from_iter(marks)).await?;
        self.marked_records = records;
        Ok(())
    }
}
