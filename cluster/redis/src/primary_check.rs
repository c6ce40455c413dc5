//! Decides whether a primary may be used, and how many replicas its writes must reach.
//!
//! That is asked on every new connection, and again each second while the primary is in use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{InfoDict, Pipeline, from_redis_value};
use roost_backend::{BackendError, Result};
use tokio::time::Instant;

use crate::connection::Connection;
use crate::engine::{Engine, Setting};
use crate::failure::{misconfigured, unavailable};
use crate::server::Server;
use crate::url::{Endpoint, Topology};
use crate::{RedisOptions, cluster, sentinel};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A call that finds an older verdict waits for a new one.
const MAX_AGE: Duration = Duration::from_secs(10);
/// Past the first, Kvrocks refuses every script, also one that reads or frees room. Past the second,
/// it stores part of a call.
const KVROCKS_LIMITS: [Setting; 2] =
    [("max-db-size", "0"), ("rocksdb.write_options.write_batch_max_bytes", "0")];
const OPT_OUT: &str = "set `backend.check_durability = false`";

/// The replicas to wait for, or why the primary is refused.
type Verdict = Result<u32>;

#[derive(Default)]
pub struct PrimaryChecks {
    wait_replicas: Option<u32>,
    checks_durability: bool,
    /// Each primary's verdict, with the time at which it was last asked for. They are few.
    verdicts: Mutex<Vec<(Endpoint, Instant, Verdict)>>,
    /// The replicas that were online when most sentinels were last heard.
    known_replicas: AtomicU32,
}

impl PrimaryChecks {
    pub fn new(options: &RedisOptions) -> Self {
        let RedisOptions { wait_replicas, checks_durability, .. } = *options;
        Self { wait_replicas, checks_durability, ..Self::default() }
    }

    pub fn last_verdict(&self, primary: &Endpoint) -> Option<Verdict> {
        self.verdicts.lock().iter().find(|it| it.0 == *primary).map(|it| it.2.clone())
    }

    /// Returns the verdict unless it is too old, and whether the caller is to renew it.
    fn recent_verdict(&self, primary: &Endpoint) -> Option<(Verdict, bool)> {
        let mut verdicts = self.verdicts.lock();
        let (_, asked_at, verdict) = verdicts.iter_mut().find(|it| it.0 == *primary)?;
        let age = Some(asked_at.elapsed()).filter(|age| *age < MAX_AGE)?;
        if age >= CHECK_EVERY {
            *asked_at = Instant::now();
        }
        Some((verdict.clone(), age >= CHECK_EVERY))
    }

    fn note(&self, primary: &Endpoint, verdict: &Verdict, info: &InfoDict) {
        let mut verdicts = self.verdicts.lock();
        let (is_first, before) = (verdicts.is_empty(), verdicts.iter().find(|it| it.0 == *primary));
        let waited = verdicts.iter().any(|it| matches!(it.2, Ok(1..)));
        match verdict {
            _ if before.is_some_and(|it| it.2 == *verdict) => {}
            // The first refusal ends the process, which prints it.
            Err(refusal) if !is_first => tracing::error!("{primary} is not used: {refusal}"),
            Ok(0) if waited => tracing::warn!("{primary} has no replica, and takes writes alone"),
            Ok(_) if before.is_none() && info.get::<u8>("aof_enabled") == Some(0) => {
                tracing::warn!("{primary}: appendonly is off, so a restart loses writes");
            }
            _ => {}
        }
        verdicts.retain(|it| it.0 != *primary && it.1.elapsed() < MAX_AGE * 100);
        verdicts.push((primary.clone(), Instant::now(), verdict.clone()));
    }
}

impl Server {
    /// Nearly always answers at once, and has the verdict renewed in the background.
    pub async fn verdict(self: &Arc<Self>, connection: &Arc<Connection>) -> Verdict {
        let Some((verdict, is_due)) = self.checks.recent_verdict(&connection.endpoint) else {
            return self.check(connection).await;
        };
        if is_due {
            let (server, connection) = (Arc::clone(self), Arc::clone(connection));
            tokio::spawn(async move { server.in_time(server.check(&connection)).await });
        }
        verdict
    }

    async fn check(self: &Arc<Self>, connection: &Connection) -> Verdict {
        self.check_info(connection, &connection.ask(&redis::cmd("INFO")).await?).await
    }

    pub async fn check_info(self: &Arc<Self>, connection: &Connection, info: &InfoDict) -> Verdict {
        let verdict = self.judge(connection, info).await;
        if !matches!(verdict, Err(BackendError::Unavailable(_))) {
            self.checks.note(&connection.endpoint, &verdict, info);
        }
        verdict
    }

    async fn judge(self: &Arc<Self>, connection: &Connection, info: &InfoDict) -> Verdict {
        self.check_role(info)?;
        let PrimaryChecks { wait_replicas, checks_durability, .. } = self.checks;
        let policy: String = info.get("maxmemory_policy").unwrap_or_default();
        if policy.starts_with("allkeys") {
            let fix = connection.engine.instructions(&[("maxmemory-policy", "noeviction")]);
            let cause = format!("its maxmemory-policy is {policy}, which drops Roost's keys");
            return Err(misconfigured(format!("{cause}.{fix}")));
        }
        if connection.engine == Engine::Kvrocks {
            check_limits(connection).await?;
        }
        if checks_durability {
            check_durability(connection).await?;
        }
        // Behind one address, only its operator knows whether a replica is ever promoted.
        let must_wait = checks_durability && self.url.topology != Topology::Single;
        match wait_replicas {
            None if self.can_promote(connection, info).await? => Ok(self.quorum(info)),
            None => Ok(0),
            Some(0) if must_wait && self.can_promote(connection, info).await? => {
                Err(misconfigured(format!(
                    "a replica can be promoted, and `backend.wait_replicas` is 0, so a failover \
                     can lose acknowledged writes. Leave that setting out, or {OPT_OUT}"
                )))
            }
            Some(count) => Ok(count),
        }
    }

    fn check_role(&self, info: &InfoDict) -> Result<()> {
        let says = |field, value| info.get::<String>(field).is_some_and(|own| own == value);
        if says("redis_mode", "sentinel") || says("server_mode", "sentinel") {
            Err(misconfigured("it is a sentinel: use redis+sentinel://HOST:PORT/NAME"))
        } else if says("cluster_enabled", "1") && !self.url.is_cluster() {
            Err(misconfigured("it is a node of a Cluster: use redis+cluster://"))
        } else if says("role", "slave") {
            Err(unavailable("it is a replica, not the primary"))
        } else if says("loading", "1") {
            Err(unavailable("it is LOADING its data"))
        } else {
            Ok(())
        }
    }

    /// Sentinels that are out of reach may promote any replica and not be heard, so then all count.
    fn quorum(&self, info: &InfoDict) -> u32 {
        let (known, online) = (&self.checks.known_replicas, online_replicas(info));
        let has_sentinels = matches!(self.url.topology, Topology::Sentinel { .. });
        if !has_sentinels || sentinel::are_most_heard(self) {
            known.store(online, Ordering::Relaxed);
            return 1;
        }
        known.fetch_max(online, Ordering::Relaxed).max(online).max(1)
    }

    /// Whether a replica can be promoted. One that is cut off from its primary still can.
    async fn can_promote(self: &Arc<Self>, primary: &Connection, info: &InfoDict) -> Result<bool> {
        match &self.url.topology {
            _ if online_replicas(info) > 0 => Ok(true),
            // A new one can confirm nothing until its first sync has ended.
            _ if self.checks.last_verdict(&primary.endpoint) == Some(Ok(0)) => Ok(false),
            Topology::Single => Ok(false),
            Topology::Cluster => cluster::has_replica(primary).await,
            Topology::Sentinel { .. } => Ok(sentinel::has_replica(self).await),
        }
    }
}

fn online_replicas(info: &InfoDict) -> u32 {
    let replicas = (0..).map_while(|number| info.get::<String>(&format!("slave{number}")));
    replicas.filter(|it| Engine::of(info).is_online(it)).count() as u32
}

/// Returns the value of each setting, where the server tells it.
async fn values_of(connection: &Connection, settings: &[Setting]) -> Result<Vec<Option<String>>> {
    let mut questions = Pipeline::new();
    for (name, _) in settings {
        questions.cmd("CONFIG").arg("GET").arg(name);
    }
    let replies = settings.iter().zip(connection.exchange(&questions).await?);
    let values = replies.map(|((name, _), reply)| {
        let mut found: BTreeMap<String, String> =
            from_redis_value(reply.extract_error().ok()?).ok()?;
        found.remove(*name)
    });
    Ok(values.collect())
}

/// Names the settings that have another value than they should, and says how to mend them.
fn faults_among(engine: Engine, wanted: &[Setting], values: &[Option<String>]) -> Option<String> {
    let wrong = wanted.iter().zip(values).filter_map(|(&(name, wanted), value)| {
        let value = value.as_ref().filter(|value| *value != wanted)?;
        Some((format!("{name} is {value}"), (name, wanted)))
    });
    let (faults, fixes): (Vec<_>, Vec<_>) = wrong.unzip();
    (!faults.is_empty())
        .then(|| format!("{}.{}", faults.join(" and "), engine.instructions(&fixes)))
}

async fn check_limits(connection: &Connection) -> Result<()> {
    let values = values_of(connection, &KVROCKS_LIMITS).await?;
    let cause = "at its limit Kvrocks would refuse reads too, or store half a write";
    faults_among(connection.engine, &KVROCKS_LIMITS, &values)
        .map_or(Ok(()), |faults| Err(misconfigured(format!("{cause}, as {faults}"))))
}

async fn check_durability(connection: &Connection) -> Result<()> {
    let wanted = connection.engine.durable_settings();
    let values = values_of(connection, wanted).await?;
    if let Some(((name, _), _)) = wanted.iter().zip(&values).find(|(_, value)| value.is_none()) {
        return Err(misconfigured(format!(
            "it will not say whether it keeps acknowledged writes: `CONFIG GET {name}` \
             has no answer. Give Roost's user the right +config|get. If its provider \
             hides that, choose a sync for every write there, and {OPT_OUT}"
        )));
    }
    let Some(faults) = faults_among(connection.engine, wanted, &values) else { return Ok(()) };
    Err(misconfigured(format!(
        "a crash can lose acknowledged writes, as {faults}\nTo accept that loss, {OPT_OUT}"
    )))
}
