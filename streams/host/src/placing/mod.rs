//! A node's part in placement. The choice itself is `roost_placement`'s.
//!
//! Every node reports its `vitals` and follows the stored choice in its `cache`. The owner of slot 0
//! also runs the `placer`.

mod cache;
mod estimates;
mod machine;
mod placer;
mod round_trips;
mod vitals;

pub(super) use self::cache::{PlacementCache, PlacementGuard, Tenure};
pub(super) use self::placer::keep_placing;
pub(super) use self::vitals::VitalsProbe;
