//! A TCP relay that puts a Redis at a distance. It holds each request back for the whole round
//! trip, which takes one timer where half each way would take two.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use parking_lot::Mutex;
use redis::Cmd;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use crate::launch::{Listener, STEP_TIMEOUT};
use crate::stats::Histogram;
use crate::timer::Timer;

/// With the size of a read, this bounds what one connection has on its way.
const MAX_READS_HELD: usize = 1024;
const READ_BYTES: usize = 16 << 10;
const PINGS: usize = 21;

pub struct Relay(Listener);

impl Relay {
    /// The relay runs on the calling thread's core.
    pub fn start(redis: &str, round_trip: Duration) -> Result<Self> {
        let delay = Arc::new(Mutex::new(round_trip));
        let (redis, shared) = (redis.to_owned(), delay.clone());
        let serve = move |client| carry(client, redis.clone(), *shared.lock()).boxed();
        let relay = Self(Listener::start(Box::new(serve))?);
        // The relay and loopback take time of their own, which is part of the distance.
        let least = Duration::from_secs_f64(relay.pings()?.micros_at(0.1) / 1e6);
        *delay.lock() =
            round_trip.saturating_sub(least.saturating_sub(round_trip)).max(round_trip / 2);
        Ok(relay)
    }

    pub fn address(&self) -> &str {
        &self.0.address
    }

    /// Measures the median round trip.
    pub fn round_trip_ms(&self) -> Result<f64> {
        Ok(self.pings()?.micros_at(0.5) / 1e3)
    }

    /// Measures the median time of a write, which a Redis that persists answers after its sync.
    pub fn write_ms(&self, writes: usize) -> Result<f64> {
        Ok(self.time(&Cmd::set("bench:write", [0_u8; 100].as_slice()), writes)?.micros_at(0.5)
            / 1e3)
    }

    fn pings(&self) -> Result<Histogram> {
        self.time(&redis::cmd("PING"), PINGS)
    }

    fn time(&self, command: &Cmd, times: usize) -> Result<Histogram> {
        let client = redis::Client::open(format!("redis://{}", self.address()))?;
        let mut connection = client.get_connection_with_timeout(STEP_TIMEOUT)?;
        connection.set_read_timeout(Some(STEP_TIMEOUT))?;
        let mut latencies = Histogram::default();
        for _ in 0..times {
            let sent = Instant::now();
            command.exec(&mut connection)?;
            latencies.record(sent.elapsed(), 1);
        }
        Ok(latencies)
    }
}

async fn carry(mut client: TcpStream, redis: String, delay: Duration) -> Result<()> {
    let mut server = TcpStream::connect(redis).await?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let (hold, mut held) = mpsc::channel(MAX_READS_HELD);
    // Reading goes on during a delay, so that requests which overlap are each held only once.
    let read = async move {
        let mut buffer = vec![0; READ_BYTES];
        while let count @ 1.. = from_client.read(&mut buffer).await? {
            hold.send((Instant::now() + delay, buffer[..count].to_vec())).await?;
        }
        anyhow::Ok(())
    };
    let deliver = async {
        let mut timer = Timer::new()?;
        while let Some((due, bytes)) = held.recv().await {
            timer.sleep_until(due).await?;
            to_server.write_all(&bytes).await?;
        }
        Ok(to_server.shutdown().await?)
    };
    let answer = async {
        tokio::io::copy(&mut from_server, &mut to_client).await?;
        Ok(to_client.shutdown().await?)
    };
    tokio::try_join!(read, deliver, answer).map(drop)
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_request_is_never_early_and_its_reply_and_close_come_through() {
        let (delay, redis) = (Duration::from_millis(20), TcpListener::bind("127.0.0.1:0").await);
        let redis = redis.unwrap();
        let address = redis.local_addr().unwrap().to_string();
        let relay = Listener::start(Box::new(move |it| carry(it, address.clone(), delay).boxed()));
        let relay = relay.unwrap();
        let mut client = TcpStream::connect(&relay.address).await.unwrap();
        let (mut server, _) = redis.accept().await.unwrap();
        for byte in [1, 2] {
            let sent = Instant::now();
            client.write_u8(byte).await.unwrap();
            assert_eq!(server.read_u8().await.unwrap(), byte);
            assert!(sent.elapsed() >= delay);
        }
        server.write_all(b"reply").await.unwrap();
        drop(server);
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert_eq!(reply, "reply");
    }
}
