//! The store and the protocol, through their public API.
#![allow(clippy::unwrap_used)]

mod allocation;
mod attempts;
mod binary;
mod binary_differential;
mod cache_keys;
mod commands;
mod concurrency;
mod copies;
mod dependencies;
mod differential;
mod eviction;
mod fuzz;
mod harness;
mod large;
mod loading;
mod memcached;
mod packets;
mod replicated_keys;
mod replies;
mod shipping;
mod stats;
