//! End-to-end tests of the built `roost` binary, through its public interfaces only.
#![allow(clippy::unwrap_used)]

mod admin;
mod bench_flow;
mod bids;
mod binary_protocol;
mod clients;
mod compare;
mod console;
mod containers;
mod containment;
mod durability;
mod events;
mod exchange;
mod exposure;
mod failover;
mod features;
mod flows;
mod gate;
mod identity;
mod input;
mod kafka;
mod keys;
mod limits;
mod monitoring;
mod proxy;
mod security;
mod site;
mod soak;
mod sockets;
mod stacks;
mod startup;
mod stored;
pub mod support;
mod topics;
mod workers;
