//! Keeps a user's holds on frequency caps in one of their keys.

use std::cell::Cell;

use roost_bidder::{CapHolds, HoldStore};
use roost_failure::Failure;
use roost_model::{Place, UserId, cap_holds_key};
use roost_plugin::{Blocked, NodeHandle};

/// How often a notice tries while bids and other notices change the key.
const MAX_TRIES: usize = 64;

/// A bid reaches the key through this.
pub(crate) struct BidHolds<'a> {
    pub node: &'a NodeHandle,
    pub user: Option<(&'a UserId, Place)>,
    pub now_ms: u64,
    /// Why the store last refused.
    pub blocked: Cell<Option<Blocked>>,
}

impl HoldStore for BidHolds<'_> {
    fn read(&self) -> Option<(u64, Option<Vec<u8>>)> {
        // Once the store has refused, only campaigns without a cap are worth another auction.
        let (user, place) = self.user.filter(|_| self.blocked.get().is_none())?;
        let read = self.node.read(&cap_holds_key(user), place, self.now_ms);
        read.map_err(|blocked| self.blocked.set(Some(blocked))).ok()
    }

    fn replace(&self, revision: u64, holds: &CapHolds) -> bool {
        let Some((user, place)) = self.user else { return false };
        let replaced =
            replace(self.node, &cap_holds_key(user), place, revision, holds, self.now_ms);
        replaced.map_err(|blocked| self.blocked.set(Some(blocked))) == Ok(true)
    }
}

fn replace(
    node: &NodeHandle,
    key: &str,
    place: Place,
    revision: u64,
    holds: &CapHolds,
    now_ms: u64,
) -> Result<bool, Blocked> {
    let (json, expires_at) = holds.encode();
    node.replace(key, place, revision, (&json, expires_at), now_ms)
}

/// Applies `change`, maybe more than once, and returns the holds as they were before it.
pub(crate) async fn change_holds(
    node: &NodeHandle,
    user: &UserId,
    change: impl Fn(&mut CapHolds),
) -> Result<CapHolds, Failure> {
    let (key, place) = (cap_holds_key(user), node.layout().place(user.hash()));
    let try_once = |now_ms| {
        let (revision, stored) = node.read(&key, place, now_ms)?;
        let before = CapHolds::decode(stored.as_deref(), now_ms);
        let mut after = before.clone();
        change(&mut after);
        let is_done = after == before || replace(node, &key, place, revision, &after, now_ms)?;
        Ok(is_done.then_some(before))
    };
    for _ in 0..MAX_TRIES {
        if let Some(before) = node.operate(place, &try_once).await? {
            return Ok(before);
        }
    }
    Err(Failure::unavailable("the user has too many bids and notices at once"))
}
