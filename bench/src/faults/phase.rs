//! One cluster's life: start it, load it, inject faults one at a time, and audit what is left.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::task::JoinSet;

use super::check::master::{self, Keys};
use super::check::{Check, Violation};
use super::cluster::Cluster;
use super::inject::inject;
use super::kind::Kind;
use super::load::{LAST_ROUND, Shared};
use super::options::Options;
use super::plain::PlainKeys;
use super::preload;
use super::redis::Deployment;
use super::tally::Tally;
use super::trimmed::TrimmedLog;
use super::user::User;
use crate::args::flag_value;
use crate::lab::Gate;
use crate::launch::{POLL, STEP_TIMEOUT, retry};

const IDLE_USER_SAMPLE: usize = 200;
const CLIENTS_FOR_A_PUBLISHER: usize = 5;

pub struct Phase<'a> {
    pub options: &'a Options,
    pub clients: usize,
    pub timeout: Duration,
    pub tally: &'a Arc<Mutex<Tally>>,
    pub started: Instant,
}

impl Phase<'_> {
    /// Injects `kinds` into a new cluster, and ends early after a fault that shows a violation.
    pub async fn run(
        &self,
        kinds: &[Kind],
        deployment: Deployment,
        folder: &Path,
        mut random: Rng,
    ) -> Result<()> {
        let Self { options, tally, .. } = *self;
        let mut cluster = Cluster::start(options, folder, deployment).await?;
        cluster.write_idle_users(options.preload_users).await?;

        let shared = Arc::new(Shared {
            tally: tally.clone(),
            routers: cluster.addresses.subscribe(),
            arrivals: cluster.arrivals.clone(),
            round: Default::default(),
            answered: Default::default(),
            started: self.started,
            timeout: self.timeout,
            slow_requests: options.slow_requests,
            crosses_users: options.gate == Gate::All,
            lease: options.lease()?,
        });
        let (ids, mut load) = (shared.enrol(self.clients).await?, JoinSet::new());
        for number in 0..self.clients {
            load.spawn(User::new(&ids, number, shared.clone(), random.fork()).run());
        }
        let mut plain =
            PlainKeys::start(options.plain_keys, options.nodes, shared.clone(), random.fork())
                .await?;
        let publishers = self.clients.div_ceil(CLIENTS_FOR_A_PUBLISHER);
        let mut log =
            TrimmedLog::start(publishers, &cluster, shared.clone(), random.fork()).await?;
        shared.read_back().await?;

        for &kind in kinds {
            tokio::time::sleep(Duration::from_millis(random.u64(300..800))).await;
            log.before_fault(&cluster).await?;
            plain.await_copies(&cluster).await?;
            if tally.lock().violations > 0 {
                return Ok(());
            }
            tally.lock().begin(kind, options.durability == "local");
            let label = format!("fault {} ({})", tally.lock().faults_injected, flag_value(kind));
            for strike in 0..kind.strikes() {
                let at = self.started.elapsed().as_secs_f64();
                let recovery = async {
                    let done = inject(kind, strike, &mut cluster, tally, &mut random).await?;
                    eprintln!("{at:.3}s {label}: {done}");
                    cluster.settle().await?;
                    shared.read_back().await?;
                    // A request that its client has lost could else be taken along by the next move.
                    shared.arrivals.await_work().await?;
                    if kind == Kind::RedisFull {
                        cluster.redis.set_full(false).await?;
                        cluster.write_idle_users(100).await?;
                        shared.read_back().await?;
                    }
                    anyhow::Ok(())
                };
                recovery.await.with_context(|| label.clone())?;
                tally.lock().outage = None;
                if tally.lock().violations > 0 {
                    break;
                }
            }
            plain.after_fault(&cluster).await.with_context(|| label.clone())?;
            let mut tally = tally.lock();
            tally.end();
            if tally.violations > 0 {
                return Ok(());
            }
        }
        shared.read_back_in(LAST_ROUND).await?;
        log.finish(&cluster).await?;
        plain.judge().await?;
        if let Some(violation) = audit(&mut cluster, &ids, &plain, &mut random).await? {
            tally.lock().violated(violation, None, Vec::new());
        }
        Ok(())
    }
}

/// Checks that, with the load stopped, the master comes to hold exactly what the nodes do.
async fn audit(
    cluster: &mut Cluster<'_>,
    users: &[String],
    plain: &PlainKeys,
    random: &mut Rng,
) -> Result<Option<Violation>> {
    let mut admin = cluster.admin();
    let mut keys_of =
        async |user: &str| retry("a user's keys", async || Ok(admin.user(user).await?.keys)).await;
    for number in random.choose_multiple(0..cluster.idle.keys.len(), IDLE_USER_SAMPLE) {
        let user = preload::user(number);
        let key = preload::key(&user);
        let written =
            cluster.idle.keys.get(&key).map(|value| (key, value.clone())).into_iter().collect();
        if let Err(violation) = master::compare(&written, &keys_of(&user).await?, "the owner") {
            return Ok(Some(Violation { check: Check::NoLostWrite, ..violation }));
        }
    }
    let started = Instant::now();
    loop {
        cluster.await_status("the queue to empty", &mut |status| status.queue_depth == 0).await?;
        let mut expected = cluster.idle.keys.clone();
        expected.extend(cluster.idle.canaries.clone());
        expected.extend(plain.read_all().await?);
        for user in users {
            expected.extend(keys_of(user).await?);
        }
        let exported = parse_export(&cluster.export_master().await?)?;
        let verdict = master::compare(&expected, &exported, "the master");
        // A write that no reply waited for is shipped lazily, so an empty queue is not yet the end.
        if verdict.is_ok() || started.elapsed() > STEP_TIMEOUT / 4 {
            return Ok(verdict.err());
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
