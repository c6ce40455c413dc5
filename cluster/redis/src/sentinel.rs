//! Finds the primary through Sentinel, and notices when Sentinel promotes another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use roost_backend::{BackendError, Result};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::connection::Connection;
use crate::failure::{at, prefer_transient, unavailable};
use crate::server::Server;
use crate::url::{Endpoint, Login, Topology};

/// How long after the first sentinel's answer the others may still correct it.
const GRACE: Duration = Duration::from_millis(100);
const WATCH_EVERY: Duration = Duration::from_millis(100);
const MAX_SILENCE: Duration = Duration::from_millis(500);

/// A sentinel's answer on the primary. The epoch grows with each failover.
struct Answer {
    epoch: u64,
    primary: Endpoint,
}

struct Sentinel {
    server: Arc<Server>,
    name: String,
    login: Login,
    endpoint: Endpoint,
    connection: Option<Connection>,
}

fn sentinels_of(server: &Arc<Server>) -> Vec<Sentinel> {
    let Topology::Sentinel { name, login } = &server.url.topology else { return Vec::new() };
    let sentinel = |endpoint: &Endpoint| Sentinel {
        server: Arc::clone(server),
        name: name.clone(),
        login: login.clone(),
        endpoint: endpoint.clone(),
        connection: None,
    };
    server.url.endpoints.iter().map(sentinel).collect()
}

/// Whether any sentinel knows a replica that it could promote. If none says, one might.
pub async fn has_replica(server: &Arc<Server>) -> bool {
    let sentinels = sentinels_of(server);
    let asked = sentinels.iter().map(|it| timeout(server.timeout / 8, it.knows_a_replica()));
    let answers = join_all(asked).await.into_iter().flatten().flatten();
    answers.reduce(|any, own| any || own).unwrap_or(true)
}

/// Whether most of the sentinels have just answered, and so would tell of a failover.
pub fn are_most_heard(server: &Server) -> bool {
    let heard = server.heard.lock().values().filter(|at| at.elapsed() < MAX_SILENCE).count();
    2 * heard > server.url.endpoints.len()
}

pub async fn connect(server: &Arc<Server>) -> Result<Connection> {
    let mut sentinels = sentinels_of(server);
    let found = newest_answer(&mut sentinels, GRACE.min(server.timeout / 4)).await?;
    let mut connection =
        server.dial_primary(&found.primary).await.map_err(|error| at(&found.primary, error))?;
    // A deposed primary takes writes until Sentinel gets round to telling it, and then loses them.
    connection.close_on(async move {
        let mut watches: FuturesUnordered<_> =
            sentinels.iter_mut().map(|sentinel| sentinel.successor_of(&found)).collect();
        if let Some(successor) = watches.next().await {
            tracing::debug!(old = %found.primary, new = %successor, "Sentinel changed the primary");
        }
    });
    Ok(connection)
}

async fn newest_answer(sentinels: &mut [Sentinel], grace: Duration) -> Result<Answer> {
    let mut answers: FuturesUnordered<_> = sentinels.iter_mut().map(Sentinel::ask).collect();
    let mut errors = Vec::new();
    let mut newest = loop {
        match answers.next().await {
            Some(Ok(answer)) => break answer,
            Some(Err(error)) => errors.push(error),
            None => return Err(prefer_transient(errors)),
        }
    };
    let deadline = Instant::now() + grace;
    while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
        newest = answer.ok().filter(|answer| answer.epoch > newest.epoch).unwrap_or(newest);
    }
    Ok(newest)
}

impl Sentinel {
    async fn successor_of(&mut self, current: &Answer) -> Endpoint {
        loop {
            sleep(WATCH_EVERY).await;
            let server = Arc::clone(&self.server);
            if let Ok(answer) = server.in_time(self.ask()).await
                && answer.epoch > current.epoch
                && answer.primary != current.primary
            {
                return answer.primary;
            }
        }
    }

    async fn ask(&mut self) -> Result<Answer> {
        let answer = async {
            // Taken out, so that a connection that fails or hangs is not used again.
            let connection = match self.connection.take() {
                Some(connection) => connection,
                None => self.dial().await?,
            };
            let answer = self.answer_on(&connection).await?;
            self.connection = Some(connection);
            self.server.heard.lock().insert(self.endpoint.clone(), Instant::now());
            Ok(answer)
        };
        answer.await.map_err(|error| at(format_args!("sentinel {}", self.endpoint), error))
    }

    /// A sentinel without a login of its own in the URL gets the primary's, if it wants one.
    async fn dial(&self) -> Result<Connection> {
        let connection = self.server.dial(&self.endpoint, &self.login).await?;
        match connection.ask::<()>(&redis::cmd("PING")).await {
            Err(BackendError::Misconfigured(_)) if self.login.password.is_none() => {
                let login = Login { database: 0, ..self.server.url.login.clone() };
                self.server.dial(&self.endpoint, &login).await
            }
            _ => Ok(connection),
        }
    }

    /// Sentinel lists a former primary as a replica. It has no `master-port` until it is back.
    async fn knows_a_replica(&self) -> Result<bool> {
        let command = redis::cmd("SENTINEL").arg("REPLICAS").arg(&self.name).clone();
        let replicas: Vec<BTreeMap<String, String>> = self.dial().await?.ask(&command).await?;
        Ok(replicas.iter().any(|replica| {
            let field = |name| replica.get(name).map_or("", String::as_str);
            field("master-port") != "0" && field("slave-priority") != "0"
        }))
    }

    async fn answer_on(&self, connection: &Connection) -> Result<Answer> {
        let command = |name| redis::cmd("SENTINEL").arg(name).arg(&self.name).clone();
        // The epoch is read first, so it is never newer than the address.
        let fields: BTreeMap<String, String> = connection.ask(&command("MASTER")).await?;
        let epoch = fields.get("config-epoch").and_then(|epoch| epoch.parse().ok());
        // During a failover, only this command already names the promoted server.
        let (host, port) = connection.ask(&command("GET-MASTER-ADDR-BY-NAME")).await?;
        let epoch = epoch.ok_or_else(|| unavailable("it gave no config-epoch"))?;
        Ok(Answer { epoch, primary: Endpoint::Tcp(host, port) })
    }
}
