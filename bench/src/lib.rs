//! Load generators and the consistency harness. They use only Roost's public interfaces.

mod args;
pub mod bid;
pub mod compare;
pub mod consistency;
mod counter;
mod experiment;
mod faults;
pub mod flow;
mod http;
pub mod kv;
mod lab;
mod launch;
mod memcached;
mod report;
mod runtime;
mod soak;
mod stats;
mod timer;
pub mod topics;

use std::process::ExitCode;

use anyhow::Result;

pub use self::launch::ReservedPort;
pub use self::report::Verdict;
pub use self::stats::Latency;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Load a memcached-protocol socket with gets and sets
    Kv(kv::Options),
    /// Send bid requests at a fixed rate, check the bids, or act as an exchange
    Bid(bid::Options),
    /// Check that every client reads its own writes
    Consistency(consistency::Options),
    /// Measure Roost beside memcached, Redis and HAProxy, and judge it by its targets
    Compare(compare::Options),
    /// Measure tasks as stream and as batch, and a shop's features over months, and judge them by their targets
    Flow(flow::Options),
    /// Measure batched publishing beside pipelined XADD on the same Redis
    Publish(topics::publish::Options),
    /// Check what subscribers get while nodes and consumers are killed
    Subscribe(topics::subscribe::Options),
    /// Check that memory and open files stay flat under bids, events, flushes and moves
    Soak(soak::Options),
}

/// Runs a command to its end and prints its report. Call it outside any async runtime.
pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Compare(options) => compare::run(&options)?.print(options.json),
        Command::Flow(options) => flow::run(&options),
        Command::Publish(options) => topics::publish::run(&options)?.print(options.json),
        Command::Subscribe(options) => {
            report::print(&topics::subscribe::run(&options)?, options.json)
        }
        Command::Soak(options) => report::print(&soak::run(&options)?, options.json),
        Command::Kv(options) => report::print(&kv::run(&options)?, options.json),
        Command::Bid(options) => bid::run_and_print(&options),
        Command::Consistency(options) if options.harness.faults.is_some() => {
            let report = faults::run(&options.harness, options.clients, options.timeout)?;
            report::print(&report, options.json)
        }
        Command::Consistency(options) => report::print(&consistency::run(&options)?, options.json),
    }
}
