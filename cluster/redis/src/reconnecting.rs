//! A connection to a primary that opens on first use, and again whenever it is lost.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{RedisError, Value};
use roost_backend::{BackendError, Result};
use roost_failure::Backoff;
use tokio::time::{Instant, sleep_until};

use crate::connection::Connection;
use crate::failure::{classify, unavailable};
use crate::script::Request;
use crate::server::Server;
use crate::url::Endpoint;

/// This many sends cover a script that is not loaded and a hash slot that has moved twice.
const MAX_SENDS: usize = 5;
const RECONNECT: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(250));

pub struct Reconnecting {
    server: Arc<Server>,
    /// A key of the shard that it serves, by which Cluster finds the primary.
    key: String,
    state: Mutex<State>,
    /// No new connection is tried before this time. A call's success clears it.
    next_try: Mutex<Option<(Instant, Backoff)>>,
    /// Held while connecting. It keeps the last failure, for those who waited for that attempt.
    connecting: tokio::sync::Mutex<Option<(Instant, BackendError)>>,
}

#[derive(Default)]
struct State {
    connection: Option<Arc<Connection>>,
    /// When the first call since the last answer was sent. Callers may all give up before their
    /// timeout, and a dead connection must still be replaced.
    silent_since: Option<Instant>,
    moved_to: Option<Endpoint>,
}

impl Reconnecting {
    pub fn new(server: Arc<Server>, key: String) -> Self {
        let (state, next_try, connecting) = Default::default();
        Self { server, key, state, next_try, connecting }
    }

    pub async fn connect(&self) -> Result<()> {
        self.server.in_time(self.connection()).await.map(drop)
    }

    /// Returns how many replicas a write waits for, if a usable primary is connected.
    pub fn awaited_replicas(&self) -> Option<u32> {
        self.server.checks.last_verdict(&self.usable()?.endpoint)?.ok()
    }

    /// Sends `call` again only after a reply that proves that it did not run.
    pub async fn run(&self, call: &Request<'_>) -> Result<Value> {
        let mut used = None;
        let outcome = self.server.in_time(self.run_on(call, &mut used)).await;
        if let Some(unanswered) = used {
            self.discard(&unanswered, None);
        }
        outcome
    }

    /// While an answer is due, `used` holds the connection that owes it.
    async fn run_on(
        &self,
        call: &Request<'_>,
        used: &mut Option<Arc<Connection>>,
    ) -> Result<Value> {
        let mut with_source = false;
        for _ in 0..MAX_SENDS {
            let connection = self.connection().await?;
            *used = Some(Arc::clone(&connection));
            self.state.lock().silent_since.get_or_insert_with(Instant::now);
            let replicas = match self.server.verdict(&connection).await {
                Ok(replicas) if call.is_replicated => replicas,
                Ok(_) => 0,
                // The connection stays, as the primary is asked again on it.
                Err(refusal @ BackendError::Misconfigured(_)) => {
                    (self.state.lock().silent_since, *used) = (None, None);
                    return Err(refusal);
                }
                Err(error) => return Err(error),
            };
            let engine = connection.engine;
            let commands = engine.atomically(call.command(engine, with_source, replicas > 0));
            let replies = if replicas == 0 {
                connection.exchange(&commands).await
            } else {
                // Shorter than the call's timeout, so the error can name the cause. 0 is for ever.
                let wait_ms = (self.server.timeout.as_millis() * 3 / 4).max(1);
                let wait = redis::cmd("WAIT").arg(replicas).arg(wait_ms).take();
                Box::pin(connection.waits.exchange(&connection, commands, wait)).await
            };
            let mut replies = replies?.into_iter();
            self.state.lock().silent_since = None;
            *used = None;

            let reply = engine.script_reply(&mut replies).extract_error();
            let confirmed = match replies.next().map(Value::extract_error) {
                Some(Ok(Value::Int(reached))) if reached < replicas.into() => {
                    Err(unavailable(format!(
                        "{reached} replicas confirmed the write, \
                         and `backend.wait_replicas` asks for {replicas}"
                    )))
                }
                Some(Err(error)) => Err(self.refused(&connection, error)),
                _ => Ok(()),
            };
            let error = match reply {
                Ok(reply) => {
                    *self.next_try.lock() = None;
                    return confirmed.map(|()| reply);
                }
                Err(error) => error,
            };
            match (error.code(), error.redirect_node()) {
                (Some("NOSCRIPT"), _) => {
                    // A wait that failed has left no time for another.
                    confirmed?;
                    with_source = true;
                }
                (Some("MOVED"), Some((address, _))) if self.server.url.is_cluster() => {
                    self.discard(&connection, moved_to(&connection.endpoint, address));
                }
                _ => return Err(self.refused(&connection, error)),
            }
        }
        Err(unavailable("its nodes disagree on who holds a hash slot"))
    }

    fn refused(&self, connection: &Arc<Connection>, error: RedisError) -> BackendError {
        // These pass with the server still the primary. After any other, look for it afresh.
        let code = error.code().unwrap_or_default();
        if !matches!(code, "OOM" | "MISCONF" | "BUSY" | "LOADING" | "TRYAGAIN" | "ASK") {
            self.discard(connection, None);
        }
        classify(error)
    }

    /// Calls in flight on `connection` go on. It closes after the last.
    fn discard(&self, connection: &Arc<Connection>, moved_to: Option<Endpoint>) {
        let mut state = self.state.lock();
        if state.connection.as_ref().is_some_and(|current| Arc::ptr_eq(current, connection)) {
            *state = State { moved_to, ..State::default() };
        }
    }

    fn usable(&self) -> Option<Arc<Connection>> {
        let mut state = self.state.lock();
        let is_silent = state.silent_since.is_some_and(|at| at.elapsed() > self.server.timeout);
        state.connection.take_if(|connection| is_silent || connection.is_closed());
        state.connection.clone()
    }

    /// Callers try again at once, and a failing server must not get a connection for each try.
    async fn pace(&self) {
        let (due, mut backoff) = self.next_try.lock().unwrap_or((Instant::now(), RECONNECT));
        if due > Instant::now() {
            sleep_until(due).await;
        }
        *self.next_try.lock() = Some((Instant::now() + backoff.next_pause(), backoff));
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        if let Some(connection) = self.usable() {
            return Ok(connection);
        }
        let asked_at = Instant::now();
        let mut failure = self.connecting.lock().await;
        if let Some(connection) = self.usable() {
            return Ok(connection);
        }
        if let Some((_, error)) = failure.as_ref().filter(|(failed_at, _)| *failed_at > asked_at) {
            return Err(error.clone());
        }
        self.pace().await;
        let moved_to = self.state.lock().moved_to.take();
        let opened = self.server.connect(&self.key, moved_to).await;
        *failure = opened.as_ref().err().map(|error| (Instant::now(), error.clone()));
        let connection = Arc::new(opened?);
        *self.state.lock() = State { connection: Some(connection.clone()), ..State::default() };
        Ok(connection)
    }
}

/// Redirections write IPv6 addresses without brackets.
fn moved_to(from: &Endpoint, address: &str) -> Option<Endpoint> {
    let (host, port) = address.rsplit_once(':')?;
    Some(from.announced(host, port.parse().ok()?))
}
