//! `roost bench soak`: a long run of everything at once, which must not make any process grow.

mod trend;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use hyper::Method;
use roost_demo::{CAMPAIGNS, Observation, Traffic};
use serde::Serialize;
use tokio::time::sleep;

use self::trend::{Growth, Trend};
use crate::args;
use crate::experiment::{keep_logs_on_failure, temp_folder};
use crate::lab::{Core, Durability, Lab, Roost, Topology};
use crate::launch::Admin;
use crate::report::Verdict;
use crate::runtime::block_on;
use crate::stats::{CauseCounts, Histogram, Latency};

const SAMPLES: u32 = 180;
/// A third node joins and leaves this many times in all.
const MOVES: u32 = 30;
const MIN_MOVE_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// How long to run. Logs and windows fill during the first 5 minutes
    #[arg(long, default_value = "30m", value_parser = args::duration)]
    duration: Duration,
    /// Visits a second; each is a write, an event and a bid request, and some have notices
    #[arg(long, value_name = "N", default_value = "500", value_parser = args::one_to(100_000))]
    rate: usize,
    #[arg(long, value_name = "N", default_value = "10000", value_parser = args::one_to(10_000_000))]
    users: usize,
    /// The binary to run [default: this one]
    #[arg(long, value_name = "PATH")]
    roost: Option<PathBuf>,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    visits: u64,
    bids: u64,
    notices: u64,
    flushes: u64,
    moves: u32,
    stale_counts: u64,
    failures: CauseCounts,
    bid_latency_us: Latency,
    processes: Vec<Growth>,
    /// Where the servers' logs are kept, after a run that did not pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    logs: Option<String>,
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        let has_worked = self.notices > 0 && self.moves > 0 && self.failures.total() == 0;
        has_worked && self.stale_counts == 0 && self.processes.iter().all(|it| it.flat)
    }
}

pub fn run(options: &Options) -> Result<Report> {
    let folder = temp_folder("roost-soak-")?;
    let outcome =
        block_on(async { soak(&Lab::new(options.roost.clone(), &folder)?, options).await });
    let (report, logs) = keep_logs_on_failure(folder, outcome)?;
    Ok(Report { logs, ..report })
}

async fn soak(lab: &Lab, options: &Options) -> Result<Report> {
    let Options { duration, rate, users, .. } = *options;
    let topology = Topology {
        nodes: 2,
        env: vec![("ROOST_TOPICS_RETENTION".into(), "3m".into())],
        ..Topology::unpinned(Durability::Queued).with_router(Core::Any)
    };
    let mut roost = Roost::start(lab, topology).await?;
    let (router, admin) = (roost.router()?.1, roost.admin.clone());
    let traffic = Traffic { router, admin, admin_token: None, visits_per_second: rate, users };
    traffic.submit_tasks().await?;
    Admin::new(&roost.admin).put("/v1/campaigns", CAMPAIGNS.into()).await?;

    let (counts, mut moves) = (RefCell::<(Report, Histogram)>::default(), 0);
    let observe = |observation| {
        let (report, bid_latency) = &mut *counts.borrow_mut();
        match observation {
            Observation::StaleCount => report.stale_counts += 1,
            Observation::BidReply { latency, has_bid } => {
                bid_latency.record(latency, 1);
                report.bids += u64::from(has_bid);
            }
            Observation::NoticeAcknowledged => report.notices += 1,
            Observation::VisitEnded(result) => {
                report.visits += 1;
                result.unwrap_or_else(|error| report.failures.add(&format!("{error:#}"), 1));
            }
        }
    };
    let trends = roost.processes().into_iter().map(|(role, id)| Trend::of(role, id)).collect();
    let interval = (duration / MOVES).max(MIN_MOVE_INTERVAL);
    let processes = tokio::select! {
        watched = watch(trends, duration, &traffic.admin) => watched?,
        failed = churn_nodes(&mut roost, interval, &mut moves) => return failed,
        () = traffic.run(&observe) => bail!("the visitors left"),
    };
    let cluster: serde_json::Value = Admin::new(&roost.admin).get("/v1/cluster").await?;
    let flushes = cluster["last_flush"]["number"].as_u64().unwrap_or(0);
    let (report, bid_latency) = counts.into_inner();
    Ok(Report { flushes, moves, bid_latency_us: bid_latency.summary(), processes, ..report })
}

async fn watch(mut trends: Vec<Trend>, duration: Duration, admin: &str) -> Result<Vec<Growth>> {
    let (started, mut admin) = (Instant::now(), Admin::new(admin));
    while started.elapsed() < duration {
        sleep(duration / SAMPLES).await;
        trends.iter_mut().try_for_each(Trend::sample)?;
        // A real cluster is scraped, and that must not leak either.
        admin.call(Method::GET, "/metrics", Default::default()).await?;
    }
    Ok(trends.iter().map(Trend::growth).collect())
}

/// Adds and stops a third node in turn. It returns only if that fails.
async fn churn_nodes<T>(roost: &mut Roost<'_>, interval: Duration, moves: &mut u32) -> Result<T> {
    loop {
        sleep(interval).await;
        match *moves % 2 {
            0 => roost.add_node().await?,
            _ => roost.stop_last_node().await?,
        }
        *moves += 1;
    }
}
