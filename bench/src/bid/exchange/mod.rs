//! `--exchange`: acts as an ad exchange, against a running cluster or one of its own.

mod api;
mod auction;
mod caps;
mod cluster;
mod driver;
mod failover;
mod ledger;
mod notices;
mod report;
mod violations;

use anyhow::{Context, Result};

pub use self::report::Report;
use super::options::Options;
use crate::runtime::block_on;

pub fn run(options: &Options) -> Result<Report> {
    if options.start_cluster {
        return cluster::run(options);
    }
    let admin = options.admin.as_ref().context("--exchange needs --admin or --start-cluster")?;
    block_on(driver::run_exchange(options, &options.router, admin, None))
}
