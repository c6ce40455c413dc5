//! The command line of `roost bench bid`.

use std::path::PathBuf;
use std::time::Duration;

use crate::args;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The router's host:port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = args::http_address)]
    pub(super) router: String,
    /// Requests a second, sent on schedule however slow the replies are
    #[arg(long, value_name = "N", default_value = "1000", value_parser = args::one_to(1_000_000))]
    pub(super) rate: usize,
    /// How long to send; 60s with --start-cluster
    #[arg(long, default_value = "10s", value_parser = args::duration)]
    #[arg(default_value_if("start_cluster", "true", "60s"))]
    pub(super) duration: Duration,
    /// Replay every *.json file below this folder, in turn
    #[arg(long, value_name = "DIR", conflicts_with_all = ["exchange", "start_cluster"])]
    pub(super) requests: Option<PathBuf>,
    /// Users to spread generated requests over; 5000 with --exchange
    #[arg(long, value_name = "N", default_value = "100000", conflicts_with = "requests", value_parser = args::one_to(1_000_000_000))]
    #[arg(default_value_if("exchange", "true", "5000"))]
    pub(super) users: usize,
    /// The tmax of generated requests
    #[arg(long, value_name = "DURATION", default_value = "120ms", conflicts_with = "requests", value_parser = args::duration)]
    pub(super) tmax: Duration,
    /// Compress the requests
    #[arg(long)]
    pub(super) gzip: bool,
    /// Keep-alive connections; a request that finds none free waits, and the wait counts
    #[arg(long, value_name = "N", default_value = "64", value_parser = args::one_to(10_000))]
    pub(super) connections: usize,
    /// Further connections that idle, or trickle a head or a body; each reopens when it is closed
    #[arg(long, value_name = "N", value_parser = args::one_to(50_000))]
    #[arg(conflicts_with_all = ["exchange", "start_cluster"])]
    pub(super) slow_connections: Option<usize>,
    /// How long after its intended send time a request becomes an error
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = args::duration)]
    pub(super) timeout: Duration,
    /// Check every bid against its request, by the rules of OpenRTB
    #[arg(long)]
    pub(super) validate: bool,
    /// Run auctions and send their notices, then check spend, budgets, caps and every bid
    #[arg(long)]
    pub(super) exchange: bool,
    /// The admin API's host:port, which --exchange needs on a running cluster
    #[arg(long, value_name = "ADDR", requires = "exchange", value_parser = args::http_address)]
    pub(super) admin: Option<String>,
    /// The longest delay of a late or a repeated notice
    #[arg(long, value_name = "DURATION", default_value = "3s", requires = "exchange", value_parser = args::duration)]
    pub(super) late: Duration,
    /// Send only wins and the markup's pixels, and neither again after a failure
    #[arg(long, requires = "exchange")]
    pub(super) pixels: bool,
    /// Start a cluster and measure its latency; with --exchange, start three nodes and kill one
    #[arg(long, conflicts_with_all = ["router", "admin"])]
    pub(super) start_cluster: bool,
    /// Campaigns to generate for the latency run
    #[arg(long, value_name = "N", default_value = "10000", value_parser = args::one_to(100_000))]
    #[arg(requires = "start_cluster", conflicts_with = "exchange")]
    pub(super) campaigns: usize,
    /// In the latency run, price every campaign by a model of 100 trees, and log a tenth of the requests
    #[arg(long, requires = "start_cluster", conflicts_with = "exchange")]
    pub(super) model: bool,
    /// In the latency run, have this binary of the example shop price every bid
    #[arg(long, value_name = "PATH", requires = "start_cluster", conflicts_with = "exchange")]
    pub(super) shop: Option<PathBuf>,
    /// A variable for the processes that are started; repeatable
    #[arg(long, value_name = "NAME=VALUE", requires = "start_cluster", value_parser = args::variable)]
    pub(super) server_env: Vec<(String, String)>,
    /// Fixes the campaigns, requests and rival bids of --exchange and --start-cluster
    #[arg(long, default_value = "1", conflicts_with = "requests")]
    pub(super) seed: u64,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Options {
    pub(super) fn requests_in(&self, duration: Duration) -> u64 {
        (duration.as_nanos() * self.rate as u128).div_ceil(1_000_000_000) as u64
    }

    /// Returns the environment of a cluster that the command starts. Later entries override.
    pub(super) fn variables(&self, defaults: &[(&str, String)]) -> Vec<(String, String)> {
        // Secure impressions take no markup with an http:// click URL. Nothing calls this host.
        let public_url = ("ROOST_BIDDER_PUBLIC_URL", "https://bidder.example".to_owned());
        let defaults = defaults.iter().cloned().chain([public_url]);
        defaults.map(|(name, value)| (name.into(), value)).chain(self.server_env.clone()).collect()
    }
}
