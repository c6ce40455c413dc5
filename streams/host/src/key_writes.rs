//! Turns what an engine gives into writes for the store.

use std::collections::BTreeMap;

use roost_jsflow::{Engine, Output, Sink, Task};
use roost_model::{Claim, Place, UserId, feature_key};
use roost_plugin::NodeHandle;

#[derive(Clone)]
pub(crate) struct KeyWrite {
    /// `None` for a replicated key.
    pub place: Option<Place>,
    /// `None` removes it.
    pub json: Option<String>,
    /// Epoch milliseconds, or 0 if no window bounds it.
    pub expires_at: u64,
}

impl KeyWrite {
    pub fn bytes(&self) -> usize {
        self.json.as_ref().map_or(0, String::len)
    }
}

/// The last write of each key.
#[derive(Default)]
pub(crate) struct KeyWrites(pub BTreeMap<String, KeyWrite>);

impl KeyWrites {
    /// Ignores other outputs. Returns by how many bytes the values have grown.
    pub fn take(&mut self, node: &NodeHandle, task: &Task, output: Output) -> isize {
        let Output::Keyed { sink, name, json, expires_at, .. } = output else { return 0 };
        let (key, place) = match (task.sinks().nth(sink), UserId::parse(name)) {
            (Some(Sink::Feature(feature)), Some(user)) => {
                (feature_key(&user, feature), Some(node.layout().place(user.hash())))
            }
            _ => (name.into(), node.layout().place_of_key(name.as_bytes())),
        };
        let expires_at = task.expiry_time(expires_at);
        let old = self.0.insert(key, KeyWrite { place, json: json.map(Into::into), expires_at });
        json.map_or(0, str::len) as isize - old.map_or(0, |it| it.bytes()) as isize
    }

    /// Adds the removal of all that an engine has stored.
    pub fn retire(&mut self, node: &NodeHandle, engine: Engine) {
        let task = engine.task().clone();
        // Values that were never stored must not outlive the charge for them.
        self.0.values_mut().for_each(|write| write.json = None);
        engine.retire(&mut |output| _ = self.take(node, &task, output));
    }

    /// Stores those of the users in `claim`'s slot, and keeps the others.
    pub fn store_own(&mut self, node: &NodeHandle, claim: Claim) {
        if self.0.is_empty() {
            return;
        }
        let is_own = |write: &KeyWrite| write.place.is_some_and(|place| place.slot == claim.slot);
        let own = self.0.extract_if(.., |_, write| is_own(write));
        let own = own.filter_map(|(key, it)| Some((key, it.place?, it.json, it.expires_at)));
        node.put_features(claim.epoch, own);
    }
}
