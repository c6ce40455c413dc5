//! A node's part in placement. The choice itself is `roost_placement`'s.
//!
//! Every node reports its `stats`. The owner of slot 0 also runs the `placer`.

mod estimates;
mod machine;
mod placer;
mod round_trips;
mod stats;

pub(super) use self::placer::keep_placing;
pub(super) use self::stats::StatsProbe;
