//! Made-up visitors of a shop, for `roost up --demo` and the soak.

mod visit;

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use hyper::Method;
use tokio::time::MissedTickBehavior;

pub use self::visit::Books;
use self::visit::Lane;
use crate::launch::admin::Admin;

/// They read the feature of the task `Views`.
pub const CAMPAIGNS: &str = include_str!("campaigns.toml");
const TASKS: &str = include_str!("tasks.jsflow");
const WORKER: &str = include_str!("readers.js");
const LANES: usize = 16;
const DEMO_VISITS_PER_SECOND: usize = 80;
const DEMO_USERS: usize = 20_000;

pub struct Shoppers {
    pub router: String,
    pub admin: String,
    pub admin_token: Option<String>,
    pub visits_per_second: usize,
    pub users: usize,
}

impl Shoppers {
    fn admin(&self) -> Admin {
        Admin::with_token(&self.admin, self.admin_token.clone())
    }

    /// Submits the tasks and the worker that their events feed.
    pub async fn prepare(&self) -> anyhow::Result<()> {
        let mut admin = self.admin();
        admin.post("/v1/tasks?file=shop.jsflow", TASKS.into()).await?;
        admin.call(Method::PUT, "/v1/workers/readers", WORKER.into()).await.map(drop)
    }

    /// Runs until it is dropped. A lane that falls behind skips visits.
    pub async fn shop(&self, books: &RefCell<Books>) {
        let every = Duration::from_secs(LANES as u64) / self.visits_per_second as u32;
        let lanes = (0..LANES).map(async |number| {
            let mut lane = Lane::new(self, number);
            let first = tokio::time::Instant::now() + every * number as u32 / LANES as u32;
            let mut turns = tokio::time::interval_at(first, every);
            turns.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                turns.tick().await;
                lane.visit(books).await;
            }
        });
        join_all(lanes).await;
    }
}

/// Returns once the tasks run. The visitors have a thread of their own, until the process ends.
pub async fn start_demo(router: &str, admin: &str, token: Option<&str>) -> anyhow::Result<()> {
    let shoppers = Shoppers {
        router: router.into(),
        admin: admin.into(),
        admin_token: token.map(Into::into),
        visits_per_second: DEMO_VISITS_PER_SECOND,
        users: DEMO_USERS,
    };
    shoppers.prepare().await.context("cannot start the demo")?;
    std::thread::Builder::new().name("demo".into()).spawn(move || {
        crate::block_on(async {
            shoppers.shop(&RefCell::default()).await;
            Ok(())
        })
    })?;
    Ok(())
}
