//! Runs JsFlow tasks on a node.
//!
//! Per-user `every event` tasks are `immediate`: they see an event before its publisher has a reply.
//! All others run in the `follower`, which reads the log on a thread of its own, so that a large
//! firing delays no event. The `board` tells both what to run, and collects what they measure.

mod admission;
mod board;
mod catalog;
mod cutover;
mod erasures;
mod follower;
mod immediate;
mod merge;
mod progress;
mod results;
mod traffic;

pub use self::admission::{Unfit, check_task};
pub use self::board::Board;
pub(crate) use self::catalog::Desk;
pub(crate) use self::follower::Follower;
pub use self::immediate::{Publisher, TaskHost, Terms};
