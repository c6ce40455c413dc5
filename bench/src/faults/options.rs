//! The flags of `roost bench consistency` that inject faults.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::RangedU64ValueParser;

use super::kind::Kinds;
use crate::args;
use crate::lab::Gate;
use crate::launch::DEFAULT_LEASE;

/// On a Redis Cluster, this many give each primary some.
const QUEUE_SHARDS: u16 = 6;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Fault injection")]
pub struct Options {
    /// Start a cluster and inject these faults: all, or some of kill, pause, partition-redis,
    /// partition-router, partition-nodes, join, drain, undrain, rolling-restart, haproxy-restart,
    /// reload, app-deploy, app-kill, router-restart,
    /// master-sync-kill, redis-restart, redis-full, sentinel-failover and cluster-primary-kill
    #[arg(long, value_name = "KIND,…", value_parser = Kinds::parse)]
    #[arg(conflicts_with_all = ["router", "requests", "path", "save", "verify", "allow_failures"])]
    pub(crate) faults: Option<Kinds>,
    /// Faults to inject [default: one of each kind]
    #[arg(long, value_name = "N", requires = "faults", value_parser = args::one_to(5000))]
    pub(super) fault_count: Option<usize>,
    /// Fixes the faults, their victims and lengths, and the clients' choices [default: random]
    #[arg(long, requires = "faults")]
    pub(super) seed: Option<u64>,
    /// The cluster's durability
    #[arg(long, requires = "faults", default_value = "queued", value_parser = ["queued", "local"])]
    pub(super) durability: String,
    /// The cluster's gate. With all, the app also writes other users' keys
    #[arg(long, requires = "faults", default_value = "all")]
    pub(super) gate: Gate,
    /// Nodes to start
    #[arg(long, value_name = "N", requires = "faults", default_value = "2")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(2..=16))]
    pub(super) nodes: usize,
    /// Plain keys that clients on every node read and write
    #[arg(long, value_name = "N", requires = "faults", default_value = "8")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(..=64))]
    pub(super) plain_keys: usize,
    /// Idle users to store first, with one key each
    #[arg(long, value_name = "N", requires = "faults", default_value = "0")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(..=10_000_000))]
    pub(super) preload_users: usize,
    /// How long a pause, a partition or an outage of Redis lasts [default: random, near the lease]
    #[arg(long, value_name = "DURATION", requires = "faults", value_parser = args::duration)]
    pub(super) outage: Option<Duration>,
    /// The app takes up to this long over the writes of a sixth of the clients, at most 25s
    #[arg(long, value_name = "DURATION", requires = "faults", default_value = "500ms")]
    #[arg(value_parser = slow_request)]
    pub(super) slow_requests: Duration,
    /// How long one topic retains its events, which three kinds of task count
    #[arg(long, value_name = "DURATION", requires = "faults", default_value = "2s")]
    #[arg(value_parser = args::duration)]
    pub(super) retention: Duration,
    /// Before each fault, wait until that topic has dropped an event from since the last one
    #[arg(long, requires = "faults")]
    pub(super) await_trim: bool,
    /// Run on Kvrocks in Redis's place, without redis-full and the faults of Sentinel and Cluster
    #[arg(long, requires = "faults")]
    pub(super) kvrocks: bool,
    /// The binary to test [default: this one]
    #[arg(long, value_name = "PATH", requires = "faults")]
    pub(super) roost: Option<PathBuf>,
    /// A variable for the routers, nodes and master-syncs; repeatable
    #[arg(long, value_name = "NAME=VALUE", requires = "faults", value_parser = args::variable)]
    pub(super) server_env: Vec<(String, String)>,
}

/// It must stay within the default of `timeouts.app`.
fn slow_request(text: &str) -> Result<Duration> {
    let longest = args::duration(text)?;
    ensure!(longest <= Duration::from_secs(25), "it must be at most 25s");
    Ok(longest)
}

impl Options {
    fn variable(&self, name: &str) -> Option<&(String, String)> {
        self.server_env.iter().rfind(|variable| variable.0 == name)
    }

    /// Returns the number of queue shards on a Redis Cluster.
    pub(super) fn queue_shards(&self) -> Result<u16> {
        let given = self.variable("ROOST_CLUSTER_QUEUE_SHARDS");
        given.map_or(Ok(QUEUE_SHARDS), |(name, text)| text.parse().context(name.clone()))
    }

    pub(super) fn lease(&self) -> Result<Duration> {
        match self.variable("ROOST_CLUSTER_LEASE") {
            Some((name, text)) => args::duration(text).map_err(|cause| anyhow!("{name}: {cause}")),
            None => Ok(DEFAULT_LEASE),
        }
    }
}
