//! Runs a command on any node, as its socket does: in the store, on a copy, or on the key's owner.

use std::sync::atomic::Ordering;

use roost_failure::{Failure, Kind};
use roost_model::wire::{Command, CommandReply};
use roost_model::{Assignment, Slot};
use roost_store::Counters;
use roost_store::protocol::{self, KeyOp, Parsed, Request};
use tokio::time::sleep;

use crate::node::Node;
use crate::peers::SimulatedPeers;
use crate::world::{ms, text};

pub fn op_in(command: &str) -> KeyOp<'_> {
    match protocol::parse(command.as_bytes()) {
        Parsed::Request { request: Request::Key(op), .. } => op,
        _ => panic!("not a command on one key: {command}"),
    }
}

impl Node {
    /// The reply has passed the gate.
    pub async fn run_anywhere(&self, command: &str) -> Result<String, Failure> {
        let (core, op, since) = (&self.core, op_in(command), self.core.since());
        let position = core.store.locate(op.key());
        let slot = position.place.unwrap().slot;
        if core.store.is_open(slot) {
            let (reply, dependency) = self.command(command).await?;
            core.note_write();
            return core.pass(since, dependency.as_slice()).await.map(|()| reply);
        }
        let (now, mut out) =
            ((core.clock.wall_ms(), core.clock.elapsed().as_micros() as u64), Vec::new());
        if core
            .store
            .read_copy(&op, position, now, &Counters::default(), &mut out, usize::MAX)
            .is_some()
        {
            self.process.world.copy_hits.fetch_add(1, Ordering::Relaxed);
            return Ok(text(&out));
        }
        let mut command = core.command_to_forward(&op, position, command.into());
        let give_up_at = self.process.world.age() + core.settings.timeouts.hold * 2;
        loop {
            let failure = match self.forward(slot, &mut command).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let Some(attempt) = &mut command.attempt else { return Err(failure) };
            if failure.kind == Kind::BadGateway {
                attempt.lost_in = Some(attempt.epoch);
            } else if attempt.lost_in.is_none() {
                return Err(failure);
            }
            let may_succeed = failure.kind == Kind::BadGateway || failure.is_misdirected();
            if !may_succeed || self.process.world.age() > give_up_at {
                return Err(failure.after_an_effect());
            }
            sleep(ms(20)).await;
        }
    }

    async fn forward(&self, slot: Slot, command: &mut Command) -> Result<String, Failure> {
        let world = &self.process.world;
        let Assignment { owner, epoch, .. } = world.table().await.slots[slot.index()];
        let owner = owner.ok_or_else(|| Failure::misdirected("the slot has no owner"))?;
        command.attempt.iter_mut().for_each(|attempt| attempt.epoch = epoch);
        let (commands, holder) = ([command.clone()], self.core.holder_id());
        let peers = SimulatedPeers(self.process.clone());
        let forwarded = peers.call(owner, "forward", move |owner| async move {
            owner.run_forwarded(&commands, usize::MAX, holder, &Counters::default()).await
        });
        let mut forwarded = forwarded.await?;
        self.core.note_versions(&forwarded.versions);
        match forwarded.replies.remove(0) {
            CommandReply::Ran { reply, .. } => {
                let was_resent = command.attempt.is_some_and(|it| it.lost_in.is_some());
                world.resent_writes.fetch_add(was_resent.into(), Ordering::Relaxed);
                Ok(text(&reply))
            }
            CommandReply::Refused { cause } => Err(Failure::unavailable(cause)),
            _ => Err(Failure::misdirected("the slot is elsewhere")),
        }
    }
}
