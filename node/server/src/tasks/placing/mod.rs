//! A node's part in placement. The choice itself is `roost_placement`'s.
//!
//! Every node reports its `vitals` and follows the stored choice in `homes`. The owner of slot 0
//! also runs the `placer`.

mod homes;
mod machine;
mod placer;
mod round_trips;
mod vitals;

pub(super) use self::homes::{Homes, Tenancy, is_placed};
pub(super) use self::placer::keep_placing;
pub(super) use self::vitals::Gauges;
