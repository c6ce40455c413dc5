//! Runs tasks, queries and workers on a node.
//!
//! Per-user `every event` tasks are `immediate`: they see an event before its publisher has a reply.
//! All others run in the `follower`, which reads the log on a thread of its own, so that a large
//! firing delays no event. The `board` tells both what to run, and collects what they measure.
//! `placing` says which node runs each worker, and each task that needs all users' events. Those
//! events come from the `taps` of the nodes where they originate.

mod admission;
mod board;
mod catalog;
mod context;
mod cutover;
mod erasures;
mod follower;
mod immediate;
mod key_writes;
mod merge;
mod outbox;
mod placing;
mod progress;
mod rate;
mod service;
mod set_aside;
mod stop;
mod taps;
mod traffic;
mod workers;

pub use self::admission::{Unfit, check_stream, check_task};
pub use self::board::Board;
pub(crate) use self::erasures::ErasureWatch;
pub use self::immediate::{Publisher, TaskHost, Terms};
pub(crate) use self::service::Flows;
pub(crate) use self::set_aside::{set_aside_event, set_aside_topic};
