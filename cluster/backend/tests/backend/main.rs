//! The contract on every backend, and what is particular to each.
#![allow(clippy::unwrap_used)]

mod agreement;
mod contract;
mod data;
mod document;
mod embedded;
mod ledger_runs;
mod on_kvrocks;
mod on_redis;
mod record_runs;
mod refile;
mod servers;
