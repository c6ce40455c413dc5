//! The sender's side of commands for another node's keys.

use parking_lot::Mutex;
use roost_model::wire::{Attempt, Command};
use roost_model::{KeyKind, Layout, Slot, Version};
use roost_store::Position;
use roost_store::protocol::KeyOp;

use crate::Core;

/// The latest version that each slot's owner has told us of.
pub(crate) struct SlotVersions(Mutex<Box<[Version]>>);

impl SlotVersions {
    pub fn new(layout: &Layout) -> Self {
        Self(Mutex::new(layout.all_slots().map(|_| Version::default()).collect()))
    }
}

impl Core {
    /// `bytes` spell `op`. The caller gives an attempt its epoch each time that it sends it.
    pub fn command_to_forward(
        &self,
        op: &KeyOp<'_>,
        position: Position,
        bytes: Vec<u8>,
    ) -> Command {
        let plain_write =
            position.place.filter(|_| op.is_write() && position.kind == KeyKind::Plain);
        let attempt = plain_write.map(|place| {
            let sent_after = self.slot_versions.0.lock()[place.slot.index()];
            Attempt { epoch: 0, sent_after, lost_in: None }
        });
        let returned_copy = self.prepare_to_forward(op.key(), position, op.is_write());
        Command { bytes, returned_copy, attempt }
    }

    /// Call this with the versions in each reply to forwarded commands.
    pub fn note_versions(&self, versions: &[(Slot, Version)]) {
        for &(slot, version) in versions {
            if let Some(known) = self.slot_versions.0.lock().get_mut(slot.index()) {
                *known = version.max(*known);
            }
        }
    }
}
