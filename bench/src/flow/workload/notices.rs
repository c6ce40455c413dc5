//! Billing notices, one after another, on a thread that nothing else in the harness delays.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::Request;
use hyper::header::CONTENT_TYPE;
use serde_json::Value;

use super::history::Entity;
use super::readings::get;
use crate::bid::{PRICE_MACRO, banner_request};
use crate::http::{self, Client};
use crate::launch::{STEP_TIMEOUT, retry};
use crate::memcached;
use crate::runtime::block_on;
use crate::stats::{CauseCounts, Histogram};

/// A stall can show as shorter than it was by this much.
const PAUSE: Duration = Duration::from_millis(2);
const TMAX: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sent {
    pub count: usize,
    pub latency: Histogram,
    pub failures: CauseCounts,
}

/// The billing URLs of bids that were made beforehand, each with its user.
pub struct Bills {
    router: String,
    urls: Vec<(usize, String)>,
}

impl Bills {
    pub async fn collect(router: &str, users: &[usize]) -> Result<Self> {
        let (mut client, mut urls) = (Client::new(router), Vec::new());
        for &user in users {
            let url = retry("a bid", async || {
                let head = Request::post("/openrtb2/bid").header(CONTENT_TYPE, "application/json");
                let body = banner_request(fastrand::u64(..), user, TMAX).into();
                let reply = http::successful(client.send(head, body, STEP_TIMEOUT).await)?;
                let reply: Value = serde_json::from_slice(reply.body()).context("no bid came")?;
                let url = reply["seatbid"][0]["bid"][0]["burl"].as_str().unwrap_or_default();
                let path = url.find("/openrtb2/").context("the bid has no billing URL")?;
                Ok(url[path..].replace(PRICE_MACRO, "1.00"))
            });
            urls.push((user, url.await?));
        }
        Ok(Self { router: router.into(), urls })
    }

    /// Sends notices for as long as `work` takes. If they run out, they are sent again.
    pub async fn send_during<T>(&self, work: impl Future<Output = T>) -> Result<(T, Sent)> {
        let (mut client, urls) = (Client::new(&self.router), self.urls.clone());
        let has_ended = Arc::new(AtomicBool::new(false));
        let stop = has_ended.clone();
        let send = async move {
            let mut sent = Sent::default();
            for (_, url) in urls.iter().cycle().take_while(|_| !stop.load(Ordering::Relaxed)) {
                let started = Instant::now();
                let reply = client.send(Request::get(url), Bytes::new(), STEP_TIMEOUT).await;
                sent.latency.record(started.elapsed(), 1);
                sent.count += 1;
                if let Err(failure) = http::successful(reply) {
                    sent.failures.add(&failure.to_string(), 1);
                }
                tokio::time::sleep(PAUSE).await;
            }
            Ok(sent)
        };
        let sending = tokio::task::spawn_blocking(move || block_on(send));
        let outcome = work.await;
        has_ended.store(true, Ordering::Relaxed);
        Ok((outcome, sending.await??))
    }

    /// Adds the first `sent` notices to `billed`, and checks that the users' features agree.
    pub async fn check(
        &self,
        sent: usize,
        billed: &mut BTreeMap<usize, u64>,
        socket: &str,
    ) -> Result<()> {
        self.urls.iter().take(sent).for_each(|(user, _)| *billed.entry(*user).or_default() += 1);
        let mut stream = memcached::connect(socket).await?;
        for (&user, &count) in billed.iter() {
            let key = [format!("{{{}}}:f:impressions_24h", Entity::User.name(user))];
            let value = get(&mut stream, &key).await?.remove(&key[0]).unwrap_or_default();
            ensure!(value["bench"] == count, "{} is {value} after {count} notices", key[0]);
        }
        Ok(())
    }
}
