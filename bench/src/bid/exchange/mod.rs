//! `--exchange`: acts as an ad exchange, against a running cluster or one of its own.

mod auction;
mod books;
mod caps;
mod cluster;
mod failover;
mod ledger;
mod notices;
mod report;
mod trading;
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
    block_on(trading::trade(options, &options.router, admin, None))
}
