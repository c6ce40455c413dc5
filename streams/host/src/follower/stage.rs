//! One query of a worker. It runs only as far as the worker asks, and its rows go to no log.

use std::io;
use std::sync::Arc;

use roost_jsflow::{Engine, Mode};
use roost_model::Slot;
use roost_streams_model::workers::Pulled;

use super::Context;
use super::runner::{Runner, heads_for, settled_ms};
use crate::deployment::Deployed;
use crate::key_writes::KeyWrites;
use crate::outbox::Outbox;
use crate::placements::Tenure;
use crate::waiting_rows::{PAGE_BYTES, WaitingRows};

/// One pull reads events and makes rows up to this number in all.
const WORK_PER_PULL: usize = 10_000;

pub(crate) struct Stage {
    runner: Runner,
    pub outbox: Outbox,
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
        let mut outbox = Outbox::open(deployed, &context.registry);
        let runner = Runner::new(context, &outbox, engine, tenure, slots, KeyWrites::default())?;
        let waiting = Arc::new(WaitingRows::new(outbox.account.charge()));
        outbox.rows = Some(waiting.clone());
        Ok(Self { runner, outbox, waiting, through: after })
    }

    /// After an error it is of no further use.
    pub fn pull(&mut self, context: &Context, restarts_after: i64) -> io::Result<Pulled> {
        let mut work_left = WORK_PER_PULL;
        if self.waiting.bytes() == 0 {
            if self.runner.wants_restart(context) {
                *self = Self::start(context, &self.outbox.sender, restarts_after)?;
            }
            let (through_ms, outbox) = (settled_ms(context), &mut self.outbox);
            if let Some(heads) = heads_for(context, &outbox.sender.task) {
                self.runner.follow(context, &heads, through_ms, &mut work_left, outbox)?;
                context.send_events(outbox)?;
            }
        }
        // Rows are missing from the moment of a stop.
        self.outbox.account.check()?;
        let is_cut_short = work_left == 0 || self.waiting.bytes() >= PAGE_BYTES;
        let (rows, next) = self.waiting.take_page();
        self.through = self.through.max(next.unwrap_or(self.runner.engine.now()).saturating_sub(1));
        Ok(Pulled { rows, through: self.through, has_more: is_cut_short })
    }
}
