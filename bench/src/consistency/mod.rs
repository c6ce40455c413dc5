//! `roost bench consistency`: clients count their own requests, and compare with the replies.

mod options;
mod visitor;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::task::JoinSet;

pub use self::options::Options;
pub use self::visitor::Findings;
use self::visitor::Visitor;
use crate::http::Client;
use crate::report::Verdict;
use crate::runtime::block_on;
use crate::stats::{Latency, ratio};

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

pub fn run(options: &Options) -> Result<Report> {
    block_on(check(Arc::new(options.clone())))
}

async fn check(options: Arc<Options>) -> Result<Report> {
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
        visits.spawn(visitor.run(additions, options.clone(), findings.clone()));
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

fn load(path: &Path) -> Result<Vec<Visitor>> {
    let text = std::fs::read_to_string(path)?;
    let visitors = serde_json::Deserializer::from_str(&text).into_iter();
    let visitors: Vec<Visitor> = visitors.collect::<Result<_, _>>()?;
    ensure!(!visitors.is_empty(), "it holds no users, so there is nothing to verify");
    ensure!(visitors.iter().all(|visitor| visitor.user.is_some()), "a line has no `user`");
    Ok(visitors)
}
