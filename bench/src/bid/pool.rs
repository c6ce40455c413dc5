//! A bounded set of keep-alive connections to one address.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{timeout, timeout_at};

use super::connection::{Connection, Reply};
use crate::http::{Failure, host_and_port};

pub struct Pool {
    address: String,
    timeout: Duration,
    permits: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    /// Connects now, so that a wrong address is one clear error.
    pub async fn connect(address: &str, size: usize, limit: Duration) -> Result<Self> {
        let mut idle = Vec::new();
        for _ in 0..size {
            let opened = timeout(limit, Connection::open(address)).await;
            idle.push(opened.with_context(|| format!("cannot connect to {address}"))??);
        }
        let (permits, idle) = (Semaphore::new(size), Mutex::new(idle));
        Ok(Self { address: address.into(), timeout: limit, permits, idle })
    }

    /// Writes a request. `fields` has a line end after each.
    pub fn request(&self, method_and_target: &str, fields: &str, body: &[u8]) -> Vec<u8> {
        let (host, length) = (host_and_port(&self.address), body.len());
        let head = format!(
            "{method_and_target} HTTP/1.1\r\nhost: {host}\r\n{fields}content-length: {length}\r\n\r\n"
        );
        [head.as_bytes(), body].concat()
    }

    /// Sends a request, with a timeout that counts from `due`. Also returns when the request left.
    pub async fn send(&self, due: Instant, request: &[u8]) -> (Instant, Result<Reply, Failure>) {
        // Permits go in order, so those ahead time out first and this wait has the same bound.
        let _permit = self.permits.acquire().await;
        let (sent, deadline) = (Instant::now(), due + self.timeout);
        if sent >= deadline {
            return (sent, Err(Failure::Refused("timed out".into())));
        }
        let result = timeout_at(deadline.into(), self.exchange(request)).await;
        (sent, result.unwrap_or_else(|_| Err(Failure::Unknown("timed out".into()))))
    }

    /// If this fails or is dropped, so is the connection.
    async fn exchange(&self, request: &[u8]) -> Result<Reply, Failure> {
        let mut idle = self.idle.lock().pop();
        let mut connection = match idle.take_if(|connection| connection.is_quiet()) {
            Some(connection) => connection,
            None => (Box::pin(Connection::open(&self.address)).await)
                .map_err(|error| Failure::Refused(format!("{error:#}")))?,
        };
        let reply = connection.exchange(request).await;
        let reply = reply.map_err(|error| Failure::Unknown(format!("{error:#}")))?;
        if !reply.closes {
            self.idle.lock().push(connection);
        }
        Ok(reply)
    }
}
