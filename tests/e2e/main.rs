//! End-to-end tests of the built `roost` binary, through its public interfaces only.
#![allow(clippy::unwrap_used)]

mod admin;
mod bench_flow;
mod bids;
mod clients;
mod compare;
mod durability;
mod events;
mod exchange;
mod failover;
mod flows;
mod gate;
mod identity;
mod limits;
mod proxy;
mod sockets;
mod startup;
pub mod support;
mod topics;
mod workers;
