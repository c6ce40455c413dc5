//! `roost bench consistency`: clients count their own requests, and compare with the replies.

mod options;
mod user;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::task::JoinSet;

pub use self::options::Options;
pub use self::user::Tally;
use self::user::User;
use crate::http::Client;
use crate::report::Verdict;
use crate::runtime::block_on;
use crate::stats::{Latency, ratio};

#[derive(Debug, Serialize)]
pub struct Report {
    pub seconds: Option<f64>,
    pub users: usize,
    #[serde(flatten)]
    pub tally: Tally,
    /// The latency of successful requests.
    pub latency_us: Latency,
    #[serde(skip)]
    allow_failures: bool,
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        let Tally { requests, ok, differences, unread_users, .. } = self.tally;
        differences == 0 && unread_users == 0 && (self.allow_failures || ok == requests)
    }
}

pub fn run(options: &Options) -> Result<Report> {
    block_on(check(Arc::new(options.clone())))
}

async fn check(options: Arc<Options>) -> Result<Report> {
    let (users, additions) = match &options.verify {
        Some(path) => (load(path).with_context(|| format!("cannot read {}", path.display()))?, 0),
        None => ((0..options.clients).map(|_| User::default()).collect(), options.requests),
    };
    for router in &options.router {
        Client::connect(router, options.timeout).await?;
    }
    let create = |path: &PathBuf| {
        std::fs::File::create(path).with_context(|| format!("cannot write {}", path.display()))
    };
    let save_to = options.save.as_ref().map(create).transpose()?;

    let (started, tally) = (Instant::now(), Arc::<Mutex<Tally>>::default());
    let (mut running, mut finished) = (JoinSet::new(), Vec::new());
    for user in users {
        if running.len() == options.clients {
            finished.extend(running.join_next().await.transpose()?);
        }
        running.spawn(user.run(additions, options.clone(), tally.clone()));
    }
    finished.extend(running.join_all().await);
    finished.retain(|user| user.id.is_some());

    if let Some(mut file) = save_to {
        for user in &finished {
            writeln!(file, "{}", serde_json::to_string(user)?).context("cannot save")?;
        }
    }
    let tally = std::mem::take(&mut *tally.lock());
    Ok(Report {
        seconds: ratio(started.elapsed().as_secs_f64(), 1.0),
        users: finished.len(),
        latency_us: tally.latencies.summary(),
        tally,
        allow_failures: options.allow_failures,
    })
}

fn load(path: &Path) -> Result<Vec<User>> {
    let text = std::fs::read_to_string(path)?;
    let users = serde_json::Deserializer::from_str(&text).into_iter();
    let users: Vec<User> = users.collect::<Result<_, _>>()?;
    ensure!(!users.is_empty(), "it holds no users, so there is nothing to verify");
    ensure!(users.iter().all(|user| user.id.is_some()), "a line has no `user`");
    Ok(users)
}
