//! Runs tasks, queries, workers and sources as a plugin of a node.
//!
//! Per-user `every event` tasks are `immediate`: they see an event before its publisher has a reply.
//! All others run in the `follower`, which reads the log on a thread of its own, so that a large
//! firing delays no event. `deploy` puts the catalog in the `registry`, which tells both what to run.
//! `placing` says which node runs each worker, and each task that needs all users' events. Those
//! events come from the `taps` of the nodes where they originate.

mod admission;
pub mod checkpoint;
mod context;
mod coverage;
mod cutover;
mod deploy;
mod deployment;
mod erasures;
mod follower;
mod health;
mod history;
mod immediate;
mod key_writes;
mod merge;
mod outbox;
mod placements;
mod placing;
mod plugin;
mod progress;
mod registry;
mod set_aside;
mod sources;
mod suspension;
mod taps;
mod traffic;
mod waiting_rows;
mod workers;

pub use crate::admission::{AdmissionError, check_stream, check_task};
pub use crate::immediate::{Keeper, TaskHost};
pub use crate::plugin::{OnFeatures, Streams, StreamsOptions};
