//! `roost bench bid`: open-loop load on the bid route, alone or as an exchange.

pub mod exchange;
mod latency;
mod load;
mod market;
mod money;
mod pool;
mod report;
mod requests;
pub(crate) mod schedule;
mod slow;
mod validate;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use self::load::Ended;
pub use self::report::{Replies, Report};
use self::requests::Requests;
use self::slow::Crowd;
use crate::report::print;
use crate::{args, compare};

pub(crate) const IMPRESSIONS_TASK: &str = r#"register task Impressions {
  window("impressions", range 24 hours, every event)
  -> filter not isnull($.user)
  -> group by u = $.user, c = $.campaign into {user: u, key: c, value: count($)}
  -> tofeature("impressions_24h");
}"#;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The router's host:port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = args::http_address)]
    router: String,
    /// Requests a second, sent on schedule however slow the replies are
    #[arg(long, value_name = "N", default_value = "1000", value_parser = args::one_to(1_000_000))]
    rate: usize,
    /// How long to send; 60s with --start-cluster
    #[arg(long, default_value = "10s", value_parser = args::duration)]
    #[arg(default_value_if("start_cluster", "true", "60s"))]
    duration: Duration,
    /// Replay every *.json file below this folder, in turn
    #[arg(long, value_name = "DIR", conflicts_with_all = ["exchange", "start_cluster"])]
    requests: Option<PathBuf>,
    /// Users to spread generated requests over; 5000 with --exchange
    #[arg(long, value_name = "N", default_value = "100000", conflicts_with = "requests", value_parser = args::one_to(1_000_000_000))]
    #[arg(default_value_if("exchange", "true", "5000"))]
    users: usize,
    /// The tmax of generated requests
    #[arg(long, value_name = "DURATION", default_value = "120ms", conflicts_with = "requests", value_parser = args::duration)]
    tmax: Duration,
    /// Compress the requests
    #[arg(long)]
    gzip: bool,
    /// Keep-alive connections; a request that finds none free waits, and the wait counts
    #[arg(long, value_name = "N", default_value = "64", value_parser = args::one_to(10_000))]
    connections: usize,
    /// Further connections that idle, or trickle a head or a body; each reopens when it is closed
    #[arg(long, value_name = "N", value_parser = args::one_to(50_000))]
    #[arg(conflicts_with_all = ["exchange", "start_cluster"])]
    slow_connections: Option<usize>,
    /// How long after its intended send time a request becomes an error
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = args::duration)]
    timeout: Duration,
    /// Check every bid against its request, by the rules of OpenRTB
    #[arg(long)]
    validate: bool,
    /// Run auctions and send their notices, then check spend, budgets, caps and every bid
    #[arg(long)]
    exchange: bool,
    /// The admin API's host:port, which --exchange needs on a running cluster
    #[arg(long, value_name = "ADDR", requires = "exchange", value_parser = args::http_address)]
    admin: Option<String>,
    /// The longest delay of a late or a repeated notice
    #[arg(long, value_name = "DURATION", default_value = "3s", requires = "exchange", value_parser = args::duration)]
    late: Duration,
    /// Start a cluster and measure its latency; with --exchange, start three nodes and kill one
    #[arg(long, conflicts_with_all = ["router", "admin"])]
    start_cluster: bool,
    /// Campaigns to generate for the latency run
    #[arg(long, value_name = "N", default_value = "10000", value_parser = args::one_to(100_000))]
    #[arg(requires = "start_cluster", conflicts_with = "exchange")]
    campaigns: usize,
    /// A variable for the processes that are started; repeatable
    #[arg(long, value_name = "NAME=VALUE", requires = "start_cluster", value_parser = args::variable)]
    server_env: Vec<(String, String)>,
    /// Fixes the campaigns, requests and rival bids of --exchange and --start-cluster
    #[arg(long, default_value = "1", conflicts_with = "requests")]
    seed: u64,
    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
}

impl Options {
    fn requests_in(&self, duration: Duration) -> u64 {
        (duration.as_nanos() * self.rate as u128).div_ceil(1_000_000_000) as u64
    }

    /// For a cluster that the command starts. Of two with one name, the later counts.
    fn variables(&self, defaults: &[(&str, String)]) -> Vec<(String, String)> {
        // Secure impressions take no markup with an http:// click URL. Nothing calls this host.
        let public_url = ("ROOST_BIDDER_PUBLIC_URL", "https://bidder.example".to_owned());
        let defaults = defaults.iter().cloned().chain([public_url]);
        defaults.map(|(name, value)| (name.into(), value)).chain(self.server_env.clone()).collect()
    }
}

pub(crate) fn run_and_print(options: &Options) -> anyhow::Result<ExitCode> {
    match (options.exchange, options.start_cluster) {
        (true, _) => print(&exchange::run(options)?, options.json),
        (false, true) => compare::print(&latency::run(options)?, options.json),
        (false, false) => print(&run(options)?, options.json),
    }
}

/// The load alone, on a running router.
pub fn run(options: &Options) -> anyhow::Result<Report> {
    run_until(options, Arc::default(), drop)
}

/// Ends early once `stop` is set.
pub(crate) fn run_until(
    options: &Options,
    stop: Arc<AtomicBool>,
    mut observe: impl FnMut(Ended),
) -> anyhow::Result<Report> {
    let Options { users, tmax, gzip, .. } = *options;
    let requests = match &options.requests {
        Some(folder) => Requests::read(folder, gzip)?,
        None => Requests::Generated { users, tmax, gzip },
    };
    let total = options.requests_in(options.duration);
    let crowd =
        options.slow_connections.map(|count| Crowd::gather(&options.router, count)).transpose()?;
    let report = crate::block_on(load::run(
        options,
        &options.router,
        |sent| sent < total && !stop.load(Ordering::Relaxed),
        |number| requests.body(number),
        |ended, _| observe(ended),
    ))?;
    Ok(Report { slow_connections: crowd.map(Crowd::leave), ..report })
}
