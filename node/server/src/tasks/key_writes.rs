//! Turns what an engine gives into writes for the store.

use std::collections::BTreeMap;

use roost_jsflow::{Engine, Output, Sink, Task};
use roost_model::{Claim, Place, UserId, feature_key};

use crate::core::Core;

#[derive(Clone)]
pub(super) struct KeyWrite {
    /// `None` for a shared key.
    pub place: Option<Place>,
    /// `None` removes it.
    pub json: Option<String>,
    /// Epoch milliseconds, or 0 if no window bounds it.
    pub expires_at: u64,
}

/// The last write of each key.
#[derive(Default)]
pub(super) struct KeyWrites(pub BTreeMap<String, KeyWrite>);

impl KeyWrites {
    /// Ignores other outputs. Returns by how many bytes the values have grown.
    pub fn take(&mut self, core: &Core, task: &Task, output: Output) -> isize {
        let Output::Keyed { sink, name, json, expires_at } = output else { return 0 };
        let (key, place) = match (task.sinks().nth(sink), UserId::parse(name)) {
            (Some(Sink::Feature(feature)), Some(user)) => {
                (feature_key(&user, feature), Some(core.layout().place(user.hash())))
            }
            _ => (name.into(), None),
        };
        let expires_at = task.lapses_at(expires_at);
        let old = self.0.insert(key, KeyWrite { place, json: json.map(Into::into), expires_at });
        json.map_or(0, str::len) as isize
            - old.and_then(|it| it.json).map_or(0, |it| it.len()) as isize
    }

    /// The removal of all that an engine has stored.
    pub fn retire(&mut self, core: &Core, engine: Engine) {
        let task = engine.task().clone();
        // Values that were never stored must not outlive the charge for them.
        self.0.values_mut().for_each(|write| write.json = None);
        engine.retire(&mut |output| _ = self.take(core, &task, output));
    }

    /// Stores those of the users in `claim`'s slot, and keeps the others.
    pub fn store_own(&mut self, core: &Core, claim: Claim) {
        if self.0.is_empty() {
            return;
        }
        let now_ms = core.clock.wall_ms();
        self.0.retain(|key, write| {
            let Some(place) = write.place.filter(|place| place.slot == claim.slot) else {
                return true;
            };
            let value = write.json.as_deref().map(str::as_bytes);
            // It fails only if the slot has gone, and then the next owner's replay makes it anew.
            let _ = core.store.put_feature(
                key.as_bytes(),
                place,
                claim.epoch,
                value,
                write.expires_at,
                now_ms,
            );
            false
        });
        core.note_write();
    }
}
