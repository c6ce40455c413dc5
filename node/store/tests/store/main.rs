//! The store and the protocol, through their public API.
#![allow(clippy::unwrap_used)]

mod allocation;
mod binary;
mod binary_differential;
mod commands;
mod concurrency;
mod dependencies;
mod differential;
mod eviction;
mod fuzz;
mod harness;
mod large;
mod loading;
mod memcached;
mod packets;
mod replies;
mod shared_keys;
mod shipping;
mod stats;
