//! One query of a worker. It runs only as far as the worker asks, and its rows go to no log.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use roost_jsflow::{Engine, Mode};
use roost_model::workers::Pulled;
use roost_model::{Claim, Slot};

use super::Context;
use super::runner::{Runner, SETTLE_MS, heads_for};
use crate::tasks::board::Deployed;
use crate::tasks::results::{KeyWrites, Outbox};

/// Events read and rows made.
const WORK_PER_PULL: usize = 10_000;
const BYTES_PER_PULL: usize = 1 << 20;

pub(in crate::tasks) struct Stage {
    deployed: Arc<Deployed>,
    runner: Runner,
    outbox: Outbox,
    /// It has given all rows through this time.
    through: i64,
}

impl Stage {
    pub fn start(context: &Context, deployed: &Arc<Deployed>, after: i64) -> io::Result<Self> {
        let (layout, mut engine) =
            (context.core.layout(), Engine::new(deployed.task.clone(), Mode::Stream));
        // A query runs a millisecond after the time of its rows.
        engine.resume_at(after.saturating_add(2));
        // It writes no keys, so it needs no real claim.
        let claim = Claim { slot: deployed.own_slot(layout), epoch: 0 };
        let slots = (0..layout.slots).map(Slot).collect();
        let runner = Runner::new(context, deployed, engine, claim, slots, KeyWrites::default())?;
        let mut outbox = Outbox::new(deployed.clone());
        outbox.rows = Some(VecDeque::new());
        Ok(Self { deployed: deployed.clone(), runner, outbox, through: after })
    }

    /// After an error it is of no further use.
    pub fn pull(&mut self, context: &Context) -> io::Result<Pulled> {
        let mut work_left = WORK_PER_PULL;
        if self.outbox.rows.as_ref().is_some_and(VecDeque::is_empty) {
            if self.runner.wants_restart(context) {
                *self = Self::start(context, &self.deployed, self.through)?;
            }
            let through_ms = context.core.clock.wall_ms().saturating_sub(SETTLE_MS);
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
        let (waiting, mut rows, mut bytes) =
            (self.outbox.rows.get_or_insert_default(), Vec::new(), 0);
        while let Some(row) = waiting.pop_front_if(|_| bytes < BYTES_PER_PULL) {
            bytes += row.id.len() + row.json.len();
            rows.push(row);
        }
        let next = waiting.front().map_or(self.runner.engine.now(), |row| row.time_ms);
        self.through = self.through.max(next.saturating_sub(1));
        Ok(Pulled { rows, through: self.through, has_more: work_left == 0 || !waiting.is_empty() })
    }
}
