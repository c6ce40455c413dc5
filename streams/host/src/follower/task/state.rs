//! Starts a followed task's engines from their checkpoints, and stores the next.

use std::io;
use std::time::Duration;

use roost_catalog::has_watermarks;
use roost_jsflow::{Engine, Mode};
use roost_model::{Slot, TopicName};

use super::FollowedTask;
use crate::checkpoint::{Checkpoint, put_all};
use crate::context::Context;
use crate::deployment::Scope;
use crate::follower::backfill::Backfill;
use crate::follower::checkpoints::Saved;
use crate::follower::runner::{Heads, Runner, heads_for};
use crate::follower::watermarks;
use crate::progress;

const CHECKPOINT_EVERY: Duration = Duration::from_secs(2);
/// Large checkpoints are further apart, so that they write no more than this.
const CHECKPOINT_BYTES_PER_SECOND: f64 = 4e6;

impl FollowedTask {
    /// Stores the state of the runners that have caught up. Their records must have been sent.
    pub(super) fn checkpoint(&mut self, context: &Context) -> io::Result<()> {
        let sources = self.deployed.origin.history.iter().map(|file| &file.source);
        let heads = |it: &TopicName| {
            Some((it.clone(), context.block_on(context.backend.topics().heads(it)).ok()?))
        };
        // If the backend is away, the last checkpoint still holds.
        let Some(heads) =
            sources.chain(self.deployed.task.sent_topics()).map(heads).collect::<Option<Heads>>()
        else {
            return Ok(());
        };
        let is_ready = |it: &&mut Runner| it.is_at_target() && context.holds(it.tenure());
        let writes = Vec::from_iter(
            self.runners.values_mut().filter(is_ready).flat_map(|it| it.checkpoint(&heads)),
        );
        let bytes = writes.iter().map(|write| write.bytes.len()).sum::<usize>();
        let pause = CHECKPOINT_EVERY
            .max(Duration::from_secs_f64(bytes as f64 / CHECKPOINT_BYTES_PER_SECOND));
        self.checkpoint_due = context.node.clock().elapsed() + pause;
        self.unconfirmed = writes;
        self.confirm_checkpoints(context).map(drop)
    }

    /// False while the backend is away.
    pub(super) fn confirm_checkpoints(&mut self, context: &Context) -> io::Result<bool> {
        let Ok(is_stored) = context.block_on(put_all(&*context.backend, &self.unconfirmed)) else {
            return Ok(false);
        };
        self.unconfirmed = Vec::new();
        is_stored
            .then_some(true)
            .ok_or_else(|| io::Error::other("the task has moved to another node"))
    }

    pub(super) fn start_runners(
        &mut self,
        context: &Context,
        mode: Mode,
        through_ms: u64,
    ) -> io::Result<()> {
        if self.runners.len() == self.tenures.len() {
            return Ok(());
        }
        let (node, deployed, task) = (&context.node, &self.deployed, &self.deployed.task);
        let stored = context.block_on(progress::load(&*context.backend, task))?;
        let missing =
            Vec::from_iter(self.tenures.iter().filter(|it| !self.runners.contains_key(&it.slot())));
        let checkpoints =
            Vec::from_iter(missing.iter().map(|it| Saved::checkpoint_of(deployed, **it)));
        let saved = context.block_on(Checkpoint::heads(&*context.backend, &checkpoints))?;
        // These are read second, so that no checkpoint is ahead of them.
        let Some(heads) = heads_for(context, task) else { return Ok(()) };
        for (&tenure, head) in missing.into_iter().zip(saved) {
            let slots = match self.deployed.scope {
                Scope::OneNode => (0..node.layout().slots).map(Slot).collect(),
                _ => vec![tenure.slot()],
            };
            let watermark = progress::lowest(&stored, &slots);
            let start = task
                .topics()
                .is_empty()
                .then(|| watermarks::fix_start(context, deployed, &slots, watermark, through_ms));
            let (engine, keys) = (
                Engine::new(task.clone(), mode),
                self.inherited.remove(&tenure).unwrap_or_default(),
            );
            let mut runner = Runner::new(context, &self.outbox, engine, tenure, slots, keys)?;
            let saved = Saved::new(deployed, tenure, head);
            let is_restored = runner.restore(
                context,
                saved,
                (&heads, through_ms),
                self.outbox.account.charge(),
            )?;
            let resume_at = match start {
                Some(start) => start?,
                None if is_restored => {
                    progress::resume_time_after(node, deployed, watermark, runner.engine.now())
                }
                None => progress::resume_time(node, deployed, watermark),
            };
            runner.engine.resume_at(resume_at);
            runner.set_mode(context, mode, &mut self.outbox)?;
            if task.is_by_event_time() && !is_restored {
                runner.backfill = Backfill::until(deployed.submitted_ms());
                runner.is_first = watermark.is_none()
                    && has_watermarks(task)
                    && deployed.origin.history.is_empty();
            }
            self.runners.insert(tenure.slot(), runner);
        }
        Ok(())
    }
}
