//! `roost bench bid`: open-loop load on the bid route, alone or as an exchange.

mod connection;
pub mod exchange;
mod latency;
mod load;
mod market;
mod money;
mod options;
mod pool;
mod report;
mod requests;
pub(crate) mod schedule;
mod slow;
mod validate;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

pub(crate) use self::load::Completion;
use self::load::Decision;
pub(crate) use self::market::campaign::IMPRESSIONS_TASK;
pub use self::options::Options;
pub use self::report::{Replies, Report};
use self::requests::{Body, read_bodies};
pub(crate) use self::requests::{banner_request, one_campaign};
use self::slow::SlowClients;
pub(crate) use self::validate::PRICE_MACRO;
use crate::report::print;
use crate::runtime::block_on;

pub(crate) fn run_and_print(options: &Options) -> Result<ExitCode> {
    match (options.exchange, options.start_cluster) {
        (true, _) => print(&exchange::run(options)?, options.json),
        (false, true) => latency::run(options)?.print(options.json),
        (false, false) => print(&run(options)?, options.json),
    }
}

/// Sends the load to a running router, with no auctions.
pub fn run(options: &Options) -> Result<Report> {
    run_until(options, &AtomicBool::new(false), &mut drop)
}

/// Like [`run`], but reports each request to `observe`, and ends early once `stop` is set.
pub(crate) fn run_until(
    options: &Options,
    stop: &AtomicBool,
    observe: &mut dyn FnMut(Completion),
) -> Result<Report> {
    let Options { users, tmax, gzip, .. } = *options;
    let replayed = options.requests.as_ref().map(|folder| read_bodies(folder, gzip)).transpose()?;
    let total = options.requests_in(options.duration);
    let slow = options
        .slow_connections
        .map(|count| SlowClients::connect(&options.router, count))
        .transpose()?;
    let keep_going = |sent| sent < total && !stop.load(Ordering::Relaxed);
    let body_of = |number| match &replayed {
        Some(bodies) => Ok(bodies[(number % bodies.len() as u64) as usize].clone()),
        None => Body::new(banner_request(number, fastrand::usize(..users), tmax), gzip),
    };
    let observe = &mut |ended, _: Option<Decision>| observe(ended);
    let report = block_on(load::run(options, &options.router, &keep_going, &body_of, observe))?;
    Ok(Report { slow_connections: slow.map(SlowClients::finish), ..report })
}
