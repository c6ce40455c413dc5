//! What an erased user's marker hides and refuses, on both backends.

use std::collections::BTreeMap;

use roost_model::{Event, PackedEvent, UserId};

use crate::Append;

pub type Digest = [u8; 16];

/// The time up to which each user is erased.
pub type Markers = BTreeMap<UserId, u64>;

/// The digest is part of the stored format. The hash that picks a slot would give a short id away.
pub fn digest_of(user: &str) -> Digest {
    let hash = blake3::hash(user.as_bytes());
    std::array::from_fn(|at| hash.as_bytes()[at])
}

/// An erasure at or after this time refuses the event.
pub fn origin_ms(append: &Append, event: &PackedEvent<'_>) -> u64 {
    u64::try_from(event.time_ms).unwrap_or(0).min(append.caused_ms.unwrap_or(u64::MAX))
}

/// Returns the events' users, each once.
pub fn users_in(events: &[(u64, Event)]) -> Vec<&UserId> {
    let mut users: Vec<_> = events.iter().filter_map(|(_, event)| event.user.as_ref()).collect();
    users.sort_unstable();
    users.dedup();
    users
}

pub fn hide_erased(events: &mut Vec<(u64, Event)>, markers: &Markers) {
    events.retain(|(_, event)| {
        let erased_at = event.user.as_ref().and_then(|user| markers.get(user));
        erased_at.is_none_or(|&at_ms| event.received_ms > at_ms)
    });
}
