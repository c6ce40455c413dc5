//! Where tasks keep their state, and what they keep of the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Slot, Stored, TopicName, UserId};

const MARK: &str = "}:roost:state:";

/// Names one run of a task's state. An edit that can go on from that state keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StateId(u64);

impl StateId {
    /// It keeps 48 bits, as every user's key spells them out.
    pub fn of(hash: u64) -> Self {
        Self(hash >> 16)
    }

    pub fn key_of(self, user: &UserId) -> String {
        format!("{{{user}{MARK}{self}")
    }
}

impl std::fmt::Display for StateId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:012x}", self.0)
    }
}

/// A key that holds a task's state for one user. Flushes, exports and listings leave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateKey<'k> {
    pub user: &'k str,
    pub state: StateId,
    /// It holds a further part of a large state.
    pub is_part: bool,
}

impl<'k> StateKey<'k> {
    pub fn parse(key: &'k [u8]) -> Option<Self> {
        let user = UserId::leading(key)?;
        let (id, rest) =
            key[1 + user.len()..].strip_prefix(MARK.as_bytes())?.split_at_checked(12)?;
        let state = StateId(u64::from_str_radix(str::from_utf8(id).ok()?, 16).ok()?);
        Some(Self { user: str::from_utf8(user).ok()?, state, is_part: !rest.is_empty() })
    }
}

/// For each topic, the last offset of one slot's partition that its age lets retention drop.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holds(pub BTreeMap<TopicName, u64>);

impl Holds {
    /// Its key among the checkpoints.
    pub fn key(slot: Slot) -> String {
        format!("holds:{slot}")
    }

    pub fn keep_after(&mut self, topic: &TopicName, offset: u64) {
        self.0.entry(topic.clone()).and_modify(|own| *own = offset.min(*own)).or_insert(offset);
    }
}

impl Stored<'_> for Holds {
    const WHAT: &'static str = "hold on the log";
    const IS_COMPACT: bool = true;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_state_key_reads_as_one() {
        let (state, user) = (StateId::of(0xab_0000), UserId::parse("ann").unwrap());
        let key = state.key_of(&user);
        assert_eq!(key, "{ann}:roost:state:0000000000ab");
        let parsed = StateKey { user: "ann", state, is_part: false };
        assert_eq!(StateKey::parse(key.as_bytes()), Some(parsed));
        assert!(StateKey::parse(format!("{key}.0.1").as_bytes()).unwrap().is_part);
        for other in ["{ann}:roost:state:", "{ann}:f:roost:state:0000000000ab", &key[1..]] {
            assert_eq!(StateKey::parse(other.as_bytes()), None);
        }
    }
}
