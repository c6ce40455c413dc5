//! Chooses where workers and one-node tasks run. It does no IO, and time is an argument.
//!
//! `placer` says when a unit is placed, `unit` what it sends between which nodes, and `tree` finds
//! the cheapest node for each of its operators.

mod cluster;
mod explain;
mod placer;
mod tree;
mod unit;

pub use placer::{Placer, Policy, needs_placement};
