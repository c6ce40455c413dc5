//! Runs a command on any node, as its socket does: in the store, on a copy, or on the key's owner.

use std::sync::atomic::Ordering;

use roost_failure::Failure;
use roost_model::wire::{Command, CommandReply};
use roost_store::Counters;
use roost_store::protocol::{self, KeyOp, Parsed, Request};

use crate::node::Node;
use crate::peers::SimulatedPeers;
use crate::world::text;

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
        let owner = self.process.world.table().await.slots[slot.index()].owner;
        let owner = owner.ok_or_else(|| Failure::misdirected("the slot has no owner"))?;
        let returned_copy = core.prepare_to_forward(op.key(), position, op.is_write());
        let (commands, holder) =
            ([Command { bytes: command.into(), returned_copy }], core.holder_id());
        let peers = SimulatedPeers(self.process.clone());
        let forwarded = peers.call(owner, "forward", move |owner| async move {
            owner.run_forwarded(&commands, usize::MAX, holder, &Counters::default()).await
        });
        match forwarded.await?.replies.remove(0) {
            CommandReply::Ran { reply, .. } => Ok(text(&reply)),
            CommandReply::Refused { cause } => Err(Failure::unavailable(cause)),
            _ => Err(Failure::misdirected("the slot is elsewhere")),
        }
    }
}
