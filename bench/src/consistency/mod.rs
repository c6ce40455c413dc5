//! `roost bench consistency`: clients count their own requests, and compare with the replies.

pub(crate) mod counter;
mod visitor;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use hyper::http::uri::PathAndQuery;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::task::JoinSet;

pub use self::visitor::Findings;
use self::visitor::{Visit, Visitor};
use crate::args;
use crate::http::Client;
use crate::report::{Latency, Verdict, ratio};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// A router's host:port; repeat it, and each client takes the routers in turn
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = args::http_address)]
    router: Vec<String>,
    /// Clients at once, each with a user of its own
    #[arg(long, value_name = "N", default_value = "100", value_parser = args::one_to(10_000))]
    pub(crate) clients: usize,
    /// POSTs from each client
    #[arg(long, value_name = "N", default_value = "100", value_parser = args::one_to(1_000_000_000))]
    requests: usize,
    /// A route that adds one on POST, reads on GET, and answers {"user":…,"count":…}
    #[arg(long, default_value = "/_roost/count", value_parser = parse_path)]
    path: String,
    /// Write each user's acknowledged count to this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Only read the counts of the users in a saved file, and compare
    #[arg(long, value_name = "FILE", conflicts_with_all = ["save", "requests"])]
    verify: Option<PathBuf>,
    /// Do not fail on failed requests: for when you cause faults yourself
    #[arg(long)]
    allow_failures: bool,
    /// How long to wait for a reply
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = args::duration)]
    pub(crate) timeout: Duration,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) harness: crate::faults::Options,
}

fn parse_path(text: &str) -> Result<String, &'static str> {
    let is_path = text.starts_with('/') && text.parse::<PathAndQuery>().is_ok();
    is_path.then(|| text.into()).ok_or("expected a path, such as /count")
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub seconds: Option<f64>,
    pub users: usize,
    #[serde(flatten)]
    pub findings: Findings,
    /// Of successful requests.
    pub latency_us: Latency,
    #[serde(skip)]
    allow_failures: bool,
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        let Findings { requests, ok, differences, unread_users, .. } = self.findings;
        differences == 0 && unread_users == 0 && (self.allow_failures || ok == requests)
    }
}

pub fn run(options: &Options) -> anyhow::Result<Report> {
    crate::block_on(check(Arc::new(options.clone())))
}

async fn check(options: Arc<Options>) -> anyhow::Result<Report> {
    let (visitors, additions) = match &options.verify {
        Some(path) => (load(path).with_context(|| format!("cannot read {}", path.display()))?, 0),
        None => ((0..options.clients).map(|_| Visitor::default()).collect(), options.requests),
    };
    for router in &options.router {
        Client::connect(router, options.timeout).await?;
    }
    let create = |path: &PathBuf| {
        std::fs::File::create(path).with_context(|| format!("cannot write {}", path.display()))
    };
    let save_to = options.save.as_ref().map(create).transpose()?;

    let (started, findings) = (Instant::now(), Arc::<Mutex<Findings>>::default());
    let (mut visits, mut finished) = (JoinSet::new(), Vec::new());
    for visitor in visitors {
        if visits.len() == options.clients {
            finished.extend(visits.join_next().await.transpose()?);
        }
        visits.spawn(Visit::new(visitor, options.clone(), findings.clone()).run(additions));
    }
    finished.extend(visits.join_all().await);
    finished.retain(|visitor| visitor.user.is_some());

    if let Some(mut file) = save_to {
        for visitor in &finished {
            writeln!(file, "{}", serde_json::to_string(visitor)?).context("cannot save")?;
        }
    }
    let findings = std::mem::take(&mut *findings.lock());
    Ok(Report {
        seconds: ratio(started.elapsed().as_secs_f64(), 1.0),
        users: finished.len(),
        latency_us: findings.waits.summary(),
        findings,
        allow_failures: options.allow_failures,
    })
}

fn load(path: &Path) -> anyhow::Result<Vec<Visitor>> {
    let text = std::fs::read_to_string(path)?;
    let visitors = serde_json::Deserializer::from_str(&text).into_iter();
    let visitors: Vec<Visitor> = visitors.collect::<Result<_, _>>()?;
    ensure!(!visitors.is_empty(), "it holds no users, so there is nothing to verify");
    ensure!(visitors.iter().all(|visitor| visitor.user.is_some()), "a line has no `user`");
    Ok(visitors)
}
