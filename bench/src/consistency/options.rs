//! The command line of `roost bench consistency`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::http::uri::PathAndQuery;

use crate::args;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// A router's host:port; repeat it, and each client takes the routers in turn
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = args::http_address)]
    pub(super) router: Vec<String>,
    /// Clients at once, each with a user of its own
    #[arg(long, value_name = "N", default_value = "100", value_parser = args::one_to(10_000))]
    pub(crate) clients: usize,
    /// POSTs from each client
    #[arg(long, value_name = "N", default_value = "100", value_parser = args::one_to(1_000_000_000))]
    pub(super) requests: usize,
    /// A route that adds one on POST, reads on GET, and answers {"user":…,"count":…}
    #[arg(long, default_value = "/_roost/count", value_parser = parse_path)]
    pub(super) path: String,
    /// Write each user's acknowledged count to this file
    #[arg(long, value_name = "FILE")]
    pub(super) save: Option<PathBuf>,
    /// Only read the counts of the users in a saved file, and compare
    #[arg(long, value_name = "FILE", conflicts_with_all = ["save", "requests"])]
    pub(super) verify: Option<PathBuf>,
    /// Do not fail on failed requests: for when you cause faults yourself
    #[arg(long)]
    pub(super) allow_failures: bool,
    /// How long to wait for a reply
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = args::duration)]
    pub(crate) timeout: Duration,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) harness: crate::faults::Options,
}

fn parse_path(text: &str) -> Result<String> {
    let is_path = text.starts_with('/') && text.parse::<PathAndQuery>().is_ok();
    is_path.then(|| text.into()).context("expected a path, such as /count")
}
