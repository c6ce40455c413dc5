//! `roost bench consistency --faults`: a cluster of our own, under load, with things going wrong.

mod app;
mod ballast;
mod canary;
mod check;
mod cluster;
mod inject;
mod kind;
mod ledger;
mod phase;
mod proxy;
mod redis;
mod user;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use clap::builder::RangedU64ValueParser;
use fastrand::Rng;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use self::kind::{Kind, Kinds};
use self::ledger::Ledger;
use self::phase::Phase;
use crate::args;
use crate::launch::{admin, process, wait};
use crate::report::{Verdict, ratio};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Fault injection")]
pub struct Options {
    /// Start a cluster and inject these faults: all, or some of kill, pause, partition-redis,
    /// partition-router, join, drain, rolling-restart, router-restart, master-sync-kill,
    /// redis-restart, redis-full and sentinel-failover
    #[arg(long, value_name = "KIND,…", value_parser = Kinds::parse)]
    #[arg(conflicts_with_all = ["router", "requests", "path", "save", "verify", "allow_failures"])]
    faults: Option<Kinds>,
    /// Faults to inject [default: one of each kind]
    #[arg(long, value_name = "N", requires = "faults", value_parser = args::one_to(5000))]
    fault_count: Option<usize>,
    /// Fixes the faults, their victims and lengths, and the clients' choices [default: random]
    #[arg(long, requires = "faults")]
    seed: Option<u64>,
    /// The cluster's durability
    #[arg(long, requires = "faults", default_value = "queued", value_parser = ["queued", "local"])]
    durability: String,
    /// Nodes to start
    #[arg(long, value_name = "N", requires = "faults", default_value = "2")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(2..=16))]
    nodes: usize,
    /// Idle users to store first, with one key each
    #[arg(long, value_name = "N", requires = "faults", default_value = "0")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(..=10_000_000))]
    preload_users: usize,
    /// How long a pause, a partition or an outage of Redis lasts [default: random, near the lease]
    #[arg(long, value_name = "DURATION", requires = "faults", value_parser = args::duration)]
    outage: Option<Duration>,
    /// The binary to test [default: this one]
    #[arg(long, value_name = "PATH", requires = "faults")]
    roost: Option<PathBuf>,
    /// A variable for the routers, nodes and master-syncs; repeatable
    #[arg(long, value_name = "NAME=VALUE", requires = "faults", value_parser = args::variable)]
    server_env: Vec<(String, String)>,
}

impl Options {
    pub fn is_wanted(&self) -> bool {
        self.faults.is_some()
    }

    fn lease(&self) -> anyhow::Result<Duration> {
        match self.server_env.iter().rfind(|(name, _)| name == "ROOST_CLUSTER_LEASE") {
            Some((name, text)) => args::duration(text).map_err(|cause| anyhow!("{name}: {cause}")),
            None => Ok(Duration::from_millis(1500)),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Report {
    seed: u64,
    durability: String,
    seconds: Option<f64>,
    #[serde(flatten)]
    ledger: Ledger,
    /// Why the run could not go on: a process ended, or the cluster did not recover.
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
    /// The folder with every process's log, which is kept after a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    logs: Option<String>,
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        self.ledger.violations == 0 && self.stopped.is_none()
    }
}

pub fn run(options: &Options, clients: usize, timeout: Duration) -> anyhow::Result<Report> {
    options.lease()?;
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let folder = tempfile::Builder::new().prefix("roost-faults-").tempdir()?;
    eprintln!("seed {seed}, in {}", folder.path().display());
    let ledger = Arc::new(Mutex::new(Ledger::new()));
    let phase = Phase { options, clients, timeout, ledger: &ledger, started: Instant::now() };
    let outcome = crate::block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            outcome = run_phases(&phase, folder.path(), seed) => return Ok(outcome),
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        bail!("interrupted")
    })?;
    let mut report = Report {
        seed,
        durability: options.durability.clone(),
        seconds: ratio(phase.started.elapsed().as_secs_f64(), 1.0),
        ledger: std::mem::take(&mut *ledger.lock()),
        stopped: outcome.err().map(|error| format!("{error:#}")),
        logs: None,
    };
    if !report.passed() {
        report.logs = Some(folder.keep().display().to_string());
    }
    Ok(report)
}

/// Sentinel tells clients the primary's own address, which would take them round our proxies.
/// So failovers get a second cluster to themselves.
async fn run_phases(phase: &Phase<'_>, folder: &Path, seed: u64) -> anyhow::Result<()> {
    let Some(kinds) = &phase.options.faults else { return Ok(()) };
    let mut random = Rng::with_seed(seed);
    let schedule = kinds.schedule(phase.options.fault_count.unwrap_or(kinds.0.len()), &mut random);
    let (failovers, others): (Vec<_>, Vec<_>) =
        schedule.into_iter().partition(|&kind| kind == Kind::SentinelFailover);
    for (name, kinds) in [("single", others), ("sentinel", failovers)] {
        if !kinds.is_empty() && phase.ledger.lock().violations == 0 {
            phase.run(&kinds, &folder.join(name), random.fork()).await?;
        }
    }
    Ok(())
}
