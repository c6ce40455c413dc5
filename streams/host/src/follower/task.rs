//! One followed task on this node: its engines, and what they have in common.

mod state;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::CheckpointWrite;
use roost_catalog::has_watermarks;
use roost_failure::Backoff;
use roost_jsflow::{Choice, Measures, Mode};
use roost_memory::Stopped;
use roost_model::{Claim, Slot};

use super::runner::{Runner, SETTLE_MS, heads_for, settled_ms};
use super::{Context, watermarks};
use crate::deployment::{Deployed, Scope};
use crate::key_writes::KeyWrites;
use crate::outbox::Outbox;
use crate::placements::{PlacementGuard, Tenure};
use crate::progress;
use crate::suspension::Suspension;
use crate::traffic::Samples;

/// Then the other tasks have their turn.
const EVENTS_PER_TURN: usize = 20_000;
const READ_EVERY_MS: std::ops::RangeInclusive<i64> = 50..=1000;
const RESTART: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

pub(super) struct FollowedTask {
    pub deployed: Arc<Deployed>,
    /// `None` until it has been chosen, and nothing runs before that.
    pub mode: Option<Mode>,
    /// It runs an engine under each of these.
    tenures: Vec<Tenure>,
    /// A one-node task holds this while it is placed here.
    guard: Option<PlacementGuard>,
    runners: BTreeMap<Slot, Runner>,
    /// The removals of what an earlier version stored.
    inherited: BTreeMap<Tenure, KeyWrites>,
    outbox: Outbox,
    /// As stream it has passed the budget, whatever its estimate says.
    must_be_batch: bool,
    suspension: Option<Suspension>,
    /// A sample of the log gives these, until its engines have measured for themselves.
    expected: Option<Measures>,
    watermarks_due: Duration,
    checkpoint_due: Duration,
    /// The writes of a checkpoint that the backend may or may not have.
    unconfirmed: Vec<CheckpointWrite>,
    error: Option<String>,
    retry_at: Duration,
    backoff: Backoff,
}

impl FollowedTask {
    pub fn new(
        context: &Context,
        deployed: Arc<Deployed>,
        inherited: BTreeMap<Tenure, KeyWrites>,
    ) -> Self {
        Self {
            outbox: Outbox::open(&deployed, &context.registry),
            deployed,
            mode: None,
            tenures: Vec::new(),
            guard: None,
            runners: BTreeMap::new(),
            inherited,
            must_be_batch: false,
            suspension: None,
            expected: None,
            watermarks_due: Duration::ZERO,
            checkpoint_due: Duration::ZERO,
            unconfirmed: Vec::new(),
            error: None,
            retry_at: Duration::ZERO,
            backoff: RESTART,
        }
    }

    /// Returns the removals of its features and keys.
    pub fn retire(mut self, context: &Context) -> BTreeMap<Tenure, KeyWrites> {
        self.retire_runners(context, |_| true);
        self.inherited
    }

    fn retire_runners(&mut self, context: &Context, is_retired: impl Fn(&Runner) -> bool) {
        let retired = self.runners.extract_if(.., |_, runner| is_retired(runner));
        self.inherited.extend(retired.map(|(_, it)| (it.tenure(), it.retire(context))));
    }

    pub fn follow_slots(&mut self, context: &Context, open: &[Claim]) {
        self.tenures = match self.deployed.scope {
            Scope::OneNode => {
                self.guard = context.placements.enter(self.deployed.task.name());
                let slot = self.deployed.own_slot(context.node.layout());
                self.guard.iter().map(|guard| guard.tenure(slot)).collect()
            }
            _ => open.iter().copied().map(Tenure::Slot).collect(),
        };
        self.runners.retain(|_, runner| self.tenures.binary_search(&runner.tenure()).is_ok());
        self.inherited.retain(|tenure, _| self.tenures.binary_search(tenure).is_ok());
        if self.tenures.is_empty() {
            (self.mode, self.expected, self.error, self.suspension) = (None, None, None, None);
        }
    }

    pub fn is_here(&self) -> bool {
        !self.tenures.is_empty()
    }

    fn is_caught_up(&self) -> bool {
        self.runners.values().filter(|runner| runner.caught_up_to_ms.is_some()).count()
            == self.tenures.len()
    }

    /// Returns the measures by which its mode is chosen.
    pub fn expected_measures(&mut self, context: &Context, samples: &mut Samples) -> Measures {
        if self.mode.is_none() {
            let expected = samples.expected(&context.node, &*context.backend, &self.deployed);
            self.expected = context.runtime.block_on(expected).ok();
        }
        // A restored engine has yet to see its topics' rates.
        let has_measured =
            self.is_caught_up() && self.runners.values().any(|it| it.engine.counts().events > 0);
        self.expected.take_if(|_| has_measured);
        self.expected.clone().unwrap_or_else(|| self.deployed.status.lock().measures.clone())
    }

    pub fn apply_choice(&mut self, context: &Context, mut choice: Choice) {
        if self.must_be_batch && self.deployed.outlives_log().is_none() {
            choice = Choice { mode: Mode::Batch, reason: "as stream it passed the budget".into() };
        }
        let (mode, reason) = (choice.mode, &choice.reason);
        if self.mode.replace(mode).is_some_and(|old| old != mode) {
            tracing::info!(task = self.deployed.task.name(), "now runs as {mode}: {reason}");
            let switch = |runner: &mut Runner| runner.set_mode(context, mode, &mut self.outbox);
            let switched = self.runners.values_mut().try_for_each(switch);
            switched.unwrap_or_else(|error| self.start_over(context, &error));
        }
        self.deployed.status.lock().choice = Some(choice);
    }

    /// Does a bounded part of what is due, and says whether more is.
    pub fn take_turn(&mut self, context: &Context) -> bool {
        if let Err(cause) = self.outbox.account.check() {
            self.give_up_memory(context, cause);
        }
        let now = context.node.clock().elapsed();
        self.suspension.take_if(|suspension| suspension.is_over(now));
        let is_ready =
            self.suspension.is_none() && self.retry_at <= now && context.node.may_serve();
        let ran = self.mode.filter(|_| is_ready).map_or(Ok(false), |mode| self.run(context, mode));
        let has_more = ran.inspect_err(|error| self.start_over(context, error)).unwrap_or(false);
        self.post_status(context);
        has_more
    }

    fn run(&mut self, context: &Context, mode: Mode) -> io::Result<bool> {
        let task = self.deployed.task.clone();
        let through_ms = settled_ms(context);
        // Its backfill must see all that came before it. A clock that is far behind does not wait.
        let is_unsettled = |at| (through_ms..through_ms + 5 * SETTLE_MS).contains(&at);
        if self.deployed.submitted_ms().is_some_and(is_unsettled) {
            return Ok(false);
        }
        // With a longer delay than the last version's, its time has yet to come.
        let time = through_ms as i64 - task.delay_ms();
        if self.deployed.cutover().is_some_and(|cutover| time <= cutover) {
            return Ok(false);
        }
        let end = self.deployed.end.get().filter(|end| **end <= time);
        let (has_ended, through_ms) =
            (end.is_some(), end.map_or(through_ms, |end| (end + task.delay_ms()) as u64));
        // Until these are stored, it is not known which side of its parts a head names.
        let is_confirmed = self.confirm_checkpoints(context)?;
        if is_confirmed {
            self.start_runners(context, mode, through_ms)?;
        }
        let has_windows = !task.topics().is_empty();
        let is_checkpoint_due = is_confirmed
            && has_windows
            && !has_ended
            && self.checkpoint_due <= context.node.clock().elapsed();
        let read_every =
            (task.delay_ms() / 2).clamp(*READ_EVERY_MS.start(), *READ_EVERY_MS.end()) as u64;
        let is_due = |runner: &Runner| {
            let now = through_ms as i64 - task.delay_ms();
            let fires = runner.engine.next_due().is_some_and(|due| due <= now);
            let must_read = runner.caught_up_to_ms.is_none_or(|at| at + read_every <= through_ms);
            has_ended || fires || must_read || is_checkpoint_due
        };
        if !self.runners.values().any(is_due) {
            return Ok(false);
        }
        let Some(heads) = heads_for(context, &task) else { return Ok(false) };
        let mut waiting = Vec::from_iter(self.runners.values_mut().filter(|runner| is_due(runner)));
        // Those that have caught up go first, longest wait first, so that no backfill starves them.
        waiting.sort_by_key(|runner| runner.caught_up_to_ms.unwrap_or(u64::MAX));
        let mut events_left = EVENTS_PER_TURN;
        for runner in waiting {
            if !runner.follow(context, &heads, through_ms, &mut events_left, &mut self.outbox)? {
                break;
            }
        }
        // Rows are missing from the moment of a stop, so no watermark may follow.
        self.outbox.account.check()?;
        context.send_events(&mut self.outbox)?;
        if self.is_caught_up() {
            self.error = None;
            self.backoff.reset();
        }
        // The next version waits for the watermarks of one that has ended.
        let now = context.node.clock().elapsed();
        if has_ended || now >= self.watermarks_due && has_watermarks(&task) && has_windows {
            self.watermarks_due = now + progress::RAISE_EVERY;
            watermarks::raise(context, &task, self.runners.values());
        }
        if is_checkpoint_due {
            self.checkpoint(context)?;
        }
        self.retire_runners(context, |runner| runner.wants_restart(context));
        Ok(events_left == 0)
    }

    /// Rather than keep results that cannot be delivered, it lets a replay make them anew.
    fn start_over(&mut self, context: &Context, error: &io::Error) {
        if let Err(cause) = self.outbox.account.check() {
            return self.give_up_memory(context, cause);
        }
        if self.error.replace(error.to_string()).is_none() {
            // The cause may quote a file, so it is not for the log.
            let task = self.deployed.task.name();
            tracing::warn!(task, "it has stopped and will start again; `roost flow list` says why");
        }
        self.drop_engines(context);
        self.retry_at = context.node.clock().elapsed() + self.backoff.next_pause();
    }

    /// It goes on as batch if it can, and else stops.
    fn give_up_memory(&mut self, context: &Context, cause: Stopped) {
        self.drop_engines(context);
        self.outbox = Outbox::open(&self.deployed, &context.registry);
        let task = self.deployed.task.name();
        let can_be_batch =
            self.deployed.task.needs_stream().or(self.deployed.outlives_log()).is_none();
        if cause != Stopped::Closed && self.mode == Some(Mode::Stream) && can_be_batch {
            tracing::warn!(task, "as stream it passed `flow.memory`; it goes on as batch");
            (self.mode, self.must_be_batch) = (Some(Mode::Batch), true);
        } else {
            let suspension = Suspension::new(task, cause, context.node.clock().elapsed());
            (self.error, self.suspension) = (Some(suspension.message.clone()), Some(suspension));
        }
    }

    fn drop_engines(&mut self, context: &Context) {
        self.outbox.drain();
        self.retire_runners(context, |_| true);
    }

    fn post_status(&self, context: &Context) {
        let mut measures = Measures::default();
        self.runners.values().for_each(|runner| measures.absorb(&runner.engine.measures()));
        let now = settled_ms(context) as i64 - self.deployed.task.delay_ms();
        let overdue = self.runners.values().filter_map(|runner| runner.engine.next_due()).min();
        let mut status = self.deployed.status.lock();
        status.is_running = self.is_here() || self.deployed.scope == Scope::EachSlot;
        status.is_caught_up = self.is_caught_up();
        let unread = self
            .runners
            .values()
            .filter(|it| it.caught_up_to_ms.is_none_or(|at| at < it.read_to_ms));
        let unread_ms =
            unread.map(|it| context.now_ms().saturating_sub(it.read_to_ms).max(1)).max();
        status.lag_ms = overdue
            .map_or(0, |due| now.saturating_sub(due).max(0) as u64)
            .max(unread_ms.unwrap_or(0));
        let is_measured = status.is_caught_up && self.mode == Some(Mode::Stream);
        status.held_bytes = is_measured.then(|| self.outbox.account.used());
        let warning = || self.runners.values().find_map(|runner| runner.warning.clone());
        status.error = self.error.clone().or_else(warning);
        status.measures = measures;
    }
}
