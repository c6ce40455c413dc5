//! The tasks, workers and placements that a cluster stores, and the calls about them.

mod call;
pub mod placement;
pub mod review;
pub mod schema;
pub mod tap;
pub mod task_keys;
pub mod tasks;
pub mod workers;

pub use call::{Row, StreamsCall, Values};
