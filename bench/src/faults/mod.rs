//! `roost bench consistency --faults`: a cluster of our own, under load, with things going wrong.

mod app;
mod caller;
mod canary;
mod check;
mod cluster;
mod haproxy;
mod inject;
mod kind;
mod load;
mod operations;
mod options;
mod outage;
mod phase;
mod plain;
mod preload;
mod proxy;
mod redis;
mod tally;
mod trimmed;
mod user;
mod workers;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fastrand::Rng;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

pub use self::options::Options;
use self::phase::Phase;
use self::redis::Deployment;
use self::tally::Tally;
use crate::args::flag_value;
use crate::experiment::{keep_logs_on_failure, temp_folder};
use crate::report::Verdict;
use crate::runtime::block_on;
use crate::stats::ratio;

#[derive(Debug, Serialize)]
pub struct Report {
    seed: u64,
    durability: String,
    gate: String,
    seconds: Option<f64>,
    #[serde(flatten)]
    tally: Tally,
    /// Why the run could not go on: a process ended, or the cluster did not recover.
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
    /// The folder with every process's log, which is kept after a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    logs: Option<String>,
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        self.tally.violations == 0 && self.stopped.is_none()
    }
}

pub fn run(options: &Options, clients: usize, timeout: Duration) -> Result<Report> {
    options.lease()?;
    options.queue_shards()?;
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let folder = temp_folder("roost-faults-")?;
    eprintln!("seed {seed}, in {}", folder.path().display());
    let tally = Arc::new(Mutex::new(Tally::new()));
    let phase = Phase { options, clients, timeout, tally: &tally, started: Instant::now() };
    let outcome = block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            outcome = run_phases(&phase, folder.path(), seed) => return Ok(outcome),
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        bail!("interrupted")
    })?;
    let report = Report {
        seed,
        durability: options.durability.clone(),
        gate: flag_value(options.gate),
        seconds: ratio(phase.started.elapsed().as_secs_f64(), 1.0),
        tally: std::mem::take(&mut *tally.lock()),
        stopped: outcome.err().map(|error| format!("{error:#}")),
        logs: None,
    };
    let (report, logs) = keep_logs_on_failure(folder, Ok(report))?;
    Ok(Report { logs, ..report })
}

/// Runs the faults of Sentinel and of Redis Cluster on clusters of their own. Both give clients a
/// server's own address, which would take them round our proxies.
async fn run_phases(phase: &Phase<'_>, folder: &Path, seed: u64) -> Result<()> {
    let Some(kinds) = &phase.options.faults else { return Ok(()) };
    let kinds = if phase.options.kvrocks { kinds.for_kvrocks()? } else { kinds.clone() };
    let mut random = Rng::with_seed(seed);
    let schedule = kinds.schedule(phase.options.fault_count.unwrap_or(kinds.0.len()), &mut random);
    if phase.options.kvrocks {
        let folder = folder.join("kvrocks");
        return phase.run(&schedule, Deployment::Kvrocks, &folder, random.fork()).await;
    }
    let deployments = [
        ("single", Deployment::Single),
        ("sentinel", Deployment::Sentinel),
        ("cluster", Deployment::Cluster),
    ];
    for (name, deployment) in deployments {
        let kinds =
            Vec::from_iter(schedule.iter().copied().filter(|it| it.deployment() == deployment));
        if !kinds.is_empty() && phase.tally.lock().violations == 0 {
            phase.run(&kinds, deployment, &folder.join(name), random.fork()).await?;
        }
    }
    Ok(())
}
