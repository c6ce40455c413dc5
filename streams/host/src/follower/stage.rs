//! One query of a worker. It runs only as far as the worker asks, and its rows go to no log.

use std::io;
use std::sync::Arc;

use roost_jsflow::{Engine, Mode};
use roost_memory::Account;
use roost_model::Slot;
use roost_streams_model::workers::Pulled;

use super::Context;
use super::runner::{Runner, SETTLE_MS, heads_for};
use crate::key_writes::KeyWrites;
use crate::outbox::Outbox;
use crate::placing::Tenure;
use crate::registry::Deployed;
use crate::workers::{PAGE_BYTES, WaitingRows};

/// Events read and rows made.
const WORK_PER_PULL: usize = 10_000;

pub(crate) struct Stage {
    deployed: Arc<Deployed>,
    pub account: Arc<Account>,
    runner: Runner,
    outbox: Outbox,
    waiting: Arc<WaitingRows>,
    /// It has given all rows through this time.
    through: i64,
}

impl Stage {
    pub fn start(context: &Context, deployed: &Arc<Deployed>, after: i64) -> io::Result<Self> {
        let (layout, mut engine) =
            (context.node.layout(), Engine::new(deployed.task.clone(), Mode::Stream));
        // A query runs a millisecond after the time of its rows.
        engine.resume_at(after.saturating_add(2));
        let tenure = Tenure::Query(deployed.own_slot(layout));
        let slots = (0..layout.slots).map(Slot).collect();
        let account = deployed.open_account(&context.registry.memory);
        let runner =
            Runner::new(context, deployed, &account, engine, tenure, slots, KeyWrites::default())?;
        let mut outbox = Outbox::new(deployed.clone(), &account);
        let waiting = Arc::new(WaitingRows::new(account.charge()));
        outbox.rows = Some(waiting.clone());
        Ok(Self { deployed: deployed.clone(), account, runner, outbox, waiting, through: after })
    }

    /// After an error it is of no further use.
    pub fn pull(&mut self, context: &Context, restarts_after: i64) -> io::Result<Pulled> {
        let mut work_left = WORK_PER_PULL;
        if self.waiting.bytes() == 0 {
            if self.runner.wants_restart(context) {
                *self = Self::start(context, &self.deployed, restarts_after)?;
            }
            let through_ms = context.node.clock().wall_ms().saturating_sub(SETTLE_MS);
            if let Some(heads) = heads_for(context, &self.deployed.task) {
                self.runner.follow(
                    context,
                    &heads,
                    through_ms,
                    &mut work_left,
                    &mut self.outbox,
                )?;
                context.send_events(&mut self.outbox)?;
            }
        }
        // Rows are missing from the moment of a stop.
        self.account.check()?;
        let is_cut_short = work_left == 0 || self.waiting.bytes() >= PAGE_BYTES;
        let (rows, next) = self.waiting.take_page();
        self.through = self.through.max(next.unwrap_or(self.runner.engine.now()).saturating_sub(1));
        Ok(Pulled { rows, through: self.through, has_more: is_cut_short })
    }
}
