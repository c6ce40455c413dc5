//! A bounded set of keep-alive connections to one address.

use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use hyper::http::request::Builder;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::http::{Client, Failure, Reply};

pub struct Pool {
    address: String,
    timeout: Duration,
    permits: Semaphore,
    idle: Mutex<Vec<Client>>,
}

impl Pool {
    pub async fn connect(address: &str, size: usize, timeout: Duration) -> Result<Self> {
        let mut idle = Vec::new();
        for _ in 0..size {
            idle.push(Client::connect(address, timeout).await?);
        }
        let (permits, idle) = (Semaphore::new(size), Mutex::new(idle));
        Ok(Self { address: address.into(), timeout, permits, idle })
    }

    /// Sends a request, with a timeout that counts from `due`. Also returns when the request left.
    pub async fn send(
        &self,
        due: Instant,
        head: Builder,
        body: Bytes,
    ) -> (Instant, Result<Reply, Failure>) {
        // Permits go in order, so those ahead time out first and this wait has the same bound.
        let _permit = self.permits.acquire().await;
        let sent = Instant::now();
        let Some(time_left) = self.timeout.checked_sub(sent - due) else {
            return (sent, Err(Failure::Refused("timed out".into())));
        };
        let mut client = self.idle.lock().pop().unwrap_or_else(|| Client::new(&self.address));
        let result = client.send(head, body, time_left).await;
        self.idle.lock().push(client);
        (sent, result)
    }
}
