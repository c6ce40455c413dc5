//! One cluster's life: start it, load it, inject faults one at a time, and audit what is left.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::task::JoinSet;

use super::app::App;
use super::ballast::{self, Ballast};
use super::check::mirror::{self, Keys};
use super::check::{Check, Violation};
use super::cluster::Cluster;
use super::inject::inject;
use super::kind::Kind;
use super::ledger::Ledger;
use super::options::Options;
use super::user::{Scene, User};
use crate::args::name_of;
use crate::launch::{PATIENCE, POLL, retry, until};

const BALLAST_SAMPLE: usize = 200;

pub struct Phase<'a> {
    pub options: &'a Options,
    pub clients: usize,
    pub timeout: Duration,
    pub ledger: &'a Arc<Mutex<Ledger>>,
    pub started: Instant,
}

impl Phase<'_> {
    /// Ends early after the first fault that shows a violation.
    pub async fn run(&self, kinds: &[Kind], folder: &Path, mut random: Rng) -> Result<()> {
        let Self { options, ledger, .. } = *self;
        let app = App::start().await?;
        let with_sentinel = kinds.contains(&Kind::SentinelFailover);
        let mut cluster = Cluster::start(options, folder, &app.address, with_sentinel).await?;
        let mut ballast = Ballast::default();
        ballast.write(&mut cluster.admin(), options.preload_users).await?;

        let scene = Arc::new(Scene {
            ledger: ledger.clone(),
            routers: cluster.addresses.subscribe(),
            arrivals: app.arrivals.clone(),
            roll_call: Default::default(),
            answered: Mutex::new(vec![0; self.clients]),
            started: self.started,
            timeout: self.timeout,
        });
        let (ids, _load) = self.start_users(&scene, &mut random).await?;
        roll_call(&scene, 1).await?;

        for (&kind, call) in kinds.iter().zip((2..).step_by(2)) {
            tokio::time::sleep(Duration::from_millis(random.u64(300..800))).await;
            ledger.lock().begin(kind, options.durability == "local");
            let label = format!("fault {} ({})", ledger.lock().faults_injected, name_of(kind));
            let at = self.started.elapsed().as_secs_f64();
            let recovery = async {
                let done = inject(kind, &mut cluster, &mut ballast, &mut random).await?;
                eprintln!("{at:.3}s {label}: {done}");
                cluster.settle().await?;
                roll_call(&scene, call).await?;
                if kind == Kind::RedisFull {
                    cluster.redis.set_full(false).await?;
                    ballast.write(&mut cluster.admin(), 100).await?;
                    roll_call(&scene, call + 1).await?;
                }
                anyhow::Ok(())
            };
            recovery.await.with_context(|| label.clone())?;
            let mut ledger = ledger.lock();
            ledger.end();
            if ledger.violations > 0 {
                return Ok(());
            }
        }
        roll_call(&scene, u64::MAX).await?;
        if let Err(violation) = audit(&mut cluster, &ids, &ballast, &mut random).await? {
            ledger.lock().violated(violation, None, Vec::new());
        }
        Ok(())
    }

    async fn start_users(
        &self,
        scene: &Arc<Scene>,
        random: &mut Rng,
    ) -> Result<(Vec<String>, JoinSet<()>)> {
        let (mut ids, mut load) = (Vec::new(), JoinSet::new());
        let impatience = self.options.lease()? + Duration::from_secs(1);
        for number in 0..self.clients {
            let id = retry("a cookie", async || User::mint(scene).await).await?;
            let hang_up_after = (number % 3 == 2).then_some(impatience);
            let user = User::new(id, number, scene.clone(), random.fork(), hang_up_after);
            ids.push(user.id.clone());
            load.spawn(user.run());
        }
        Ok((ids, load))
    }
}

/// Has every user read all its state back, so that a loss is laid to the fault that caused it.
async fn roll_call(scene: &Scene, call: u64) -> Result<()> {
    scene.roll_call.send_replace(call);
    until("every user to be served", POLL, async || {
        Ok(scene.answered.lock().iter().all(|&answered| answered == call).then_some(()))
    })
    .await
}

/// With the load stopped, the master must come to hold exactly what the nodes do.
async fn audit(
    cluster: &mut Cluster<'_>,
    users: &[String],
    ballast: &Ballast,
    random: &mut Rng,
) -> Result<Result<(), Violation>> {
    let mut admin = cluster.admin();
    let mut keys_of =
        async |user: &str| retry("a user's keys", async || Ok(admin.user(user).await?.keys)).await;
    for number in random.choose_multiple(0..ballast.keys.len(), BALLAST_SAMPLE) {
        let user = ballast::user(number);
        let key = ballast::key(&user);
        let written =
            ballast.keys.get(&key).map(|value| (key, value.clone())).into_iter().collect();
        if let Err(violation) = mirror::compare(&written, &keys_of(&user).await?, "the owner") {
            return Ok(Err(Violation { check: Check::NoLostWrite, ..violation }));
        }
    }
    let started = Instant::now();
    loop {
        cluster.await_status("the queue to empty", &mut |status| status.queue_depth == 0).await?;
        let mut expected = ballast.keys.clone();
        expected.extend(ballast.canaries.clone());
        for user in users {
            expected.extend(keys_of(user).await?);
        }
        let master = parse_export(&cluster.export_master().await?)?;
        let verdict = mirror::compare(&expected, &master, "the master");
        // A write that no reply waited for is shipped lazily, so an empty queue is not yet the end.
        if verdict.is_ok() || started.elapsed() > PATIENCE / 4 {
            return Ok(verdict);
        }
        tokio::time::sleep(10 * POLL).await;
    }
}

fn parse_export(lines: &str) -> Result<Keys> {
    #[derive(Deserialize)]
    struct Line {
        key: String,
        value: String,
    }
    let lines = serde_json::Deserializer::from_str(lines).into_iter::<Line>();
    let keys = lines.map(|line| line.map(|Line { key, value }| (key, value)));
    keys.collect::<Result<_, _>>().context("cannot read the output of `roost export`")
}
