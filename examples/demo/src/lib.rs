//! Synthetic traffic from the visitors of a shop, for `roost up --demo` and `roost bench soak`.

mod http;
mod visit;

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use self::http::Client;
pub use self::visit::{LOSS_OUTBID, Observation};
use self::visit::{SHARDS, Shard};

/// Campaigns that target the feature of the task `Views`.
pub const CAMPAIGNS: &str = include_str!("campaigns.toml");
const TASKS: &str = include_str!("tasks.jsflow");
const WORKER: &str = include_str!("readers.js");
const DEMO_VISITS_PER_SECOND: usize = 80;
const DEMO_USERS: usize = 20_000;

pub struct Traffic {
    pub router: String,
    pub admin: String,
    pub admin_token: Option<String>,
    pub visits_per_second: usize,
    pub users: usize,
}

impl Traffic {
    fn admin(&self) -> Result<Client> {
        Client::new(&self.admin, self.admin_token.clone())
    }

    /// Submits the tasks and the worker that consume the visitors' events.
    pub async fn submit_tasks(&self) -> Result<()> {
        let admin = self.admin()?;
        admin.call("POST", "/v1/tasks?file=shop.jsflow", TASKS.into()).await?;
        admin.call("PUT", "/v1/workers/readers", WORKER.into()).await
    }

    /// Sends visits until it is dropped. A shard that falls behind skips visits.
    pub async fn run(&self, observe: &dyn Fn(Observation)) {
        let period = Duration::from_secs(SHARDS as u64) / self.visits_per_second as u32;
        let shards = (0..SHARDS).map(async |number| {
            let mut shard = match (Client::new(&self.router, None), self.admin()) {
                (Ok(router), Ok(admin)) => Shard::new(number, self.users, router, admin, observe),
                (Err(error), _) | (_, Err(error)) => {
                    return observe(Observation::VisitEnded(Err(error)));
                }
            };
            let first = Instant::now() + period * number as u32 / SHARDS as u32;
            let mut ticks = interval_at(first, period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                observe(Observation::VisitEnded(shard.visit().await));
            }
        });
        join_all(shards).await;
    }
}

/// Submits the demo's tasks, then sends its traffic from a new thread until the process ends.
pub fn start<'a>(
    router: &'a str,
    admin: &'a str,
    token: Option<&'a str>,
) -> LocalBoxFuture<'a, Result<()>> {
    Box::pin(async move {
        let traffic = Traffic {
            router: router.into(),
            admin: admin.into(),
            admin_token: token.map(Into::into),
            visits_per_second: DEMO_VISITS_PER_SECOND,
            users: DEMO_USERS,
        };
        traffic.submit_tasks().await.context("cannot start the demo")?;
        std::thread::Builder::new().name("demo".into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map(|runtime| runtime.block_on(traffic.run(&drop)))
        })?;
        Ok(())
    })
}
