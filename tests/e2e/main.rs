//! End-to-end tests of the built `roost` binary, through its public interfaces only.
#![allow(clippy::unwrap_used)]

mod failover;
pub mod support;
