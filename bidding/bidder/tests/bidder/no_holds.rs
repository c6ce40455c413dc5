//! The fuzz target `bid_request` shares this file.

use roost_bidder::{CapHolds, HoldStore};

/// No user has a bid in flight, so that one request cannot affect the next.
pub struct NoHolds;

impl HoldStore for NoHolds {
    fn read(&self) -> Option<(u64, Option<Vec<u8>>)> {
        Some((0, None))
    }

    fn replace(&self, _: u64, _: &CapHolds) -> bool {
        true
    }
}
