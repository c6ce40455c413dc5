//! HTTP load whose latency is what counts: users who come at random moments, or without a pause.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use hyper::header::COOKIE;
use hyper::{Method, Request};
use serde::Deserialize;

use super::http_load::new_user;
use crate::http::{self, Client, USER_COOKIE};
use crate::stats::{Histogram, excerpt};
use crate::timer::Timer;

const CONNECTIONS: usize = 50;
const TIMEOUT: Duration = Duration::from_secs(20);

/// Requests at the moments of a Poisson process. A closed loop would send fewer while the server
/// makes them wait, and even spacing would keep them from overlapping.
#[derive(Clone, Copy)]
pub struct Arrivals {
    pub per_second: f64,
    pub duration: Duration,
    /// The share of requests that write.
    pub writes: f64,
}

/// Users of one route, which answers with their count. A `POST` adds one to it.
pub struct Visitors {
    path: &'static str,
    /// A user has one request in flight at most, so that each reply can be checked.
    users: VecDeque<User>,
    clients: Vec<Client>,
    /// It has the same seed for all visitors, so that each stack gets the same arrivals.
    random: fastrand::Rng,
}

struct User {
    id: String,
    count: u64,
}

impl User {
    async fn visit(&mut self, client: &mut Client, method: Method, path: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Answer<'a> {
            user: &'a str,
            count: u64,
        }
        self.count += u64::from(method == Method::POST);
        let Self { id, count } = &*self;
        let head = Request::builder().method(method).uri(path);
        let head = head.header(COOKIE, format!("{USER_COOKIE}={id}"));
        let body = http::successful(client.send(head, Bytes::new(), TIMEOUT).await)?.into_body();
        let answer = serde_json::from_slice::<Answer<'_>>(&body);
        let is_right = answer.is_ok_and(|answer| answer.user == id && answer.count == *count);
        ensure!(is_right, "expected {count} for {id}, not {}", excerpt(&body));
        Ok(())
    }
}

impl Visitors {
    /// Each user starts with a request of the method `first`, which also opens the connections.
    pub async fn new(
        address: &str,
        first: Method,
        path: &'static str,
        count: usize,
    ) -> Result<Self> {
        let mut users = Vec::from_iter((0..count).map(|_| User { id: new_user(), count: 0 }));
        let mut clients = Vec::from_iter((0..count.min(CONNECTIONS)).map(|_| Client::new(address)));
        for group in users.chunks_mut(CONNECTIONS) {
            let pairs = group.iter_mut().zip(&mut clients);
            try_join_all(pairs.map(|(user, client)| user.visit(client, first.clone(), path)))
                .await?;
        }
        Ok(Self { path, users: users.into(), clients, random: fastrand::Rng::with_seed(1) })
    }

    /// Returns the latencies, each from the moment at which its request was due.
    pub async fn arrive(&mut self, arrivals: Arrivals) -> Result<Histogram> {
        let Self { path, users, clients, random } = self;
        let visit = async |mut user: User, mut client: Client, method, due: Instant| {
            user.visit(&mut client, method, path).await.map(|()| (user, client, due.elapsed()))
        };
        let (mut timer, mut in_flight) = (Timer::new()?, FuturesUnordered::new());
        let (mut latencies, mut due) = (Histogram::default(), Instant::now());
        let end = due + arrivals.duration;
        while due < end || !in_flight.is_empty() {
            tokio::select! {
                biased;
                Some(ended) = in_flight.next() => {
                    let (user, client, latency) = ended?;
                    latencies.record(latency, 1);
                    users.push_back(user);
                    clients.push(client);
                }
                slept = timer.sleep_until(due), if due < end && !clients.is_empty() => {
                    slept?;
                    let writes = random.f64() < arrivals.writes;
                    let method = if writes { Method::POST } else { Method::GET };
                    let next = users.pop_front().zip(clients.pop());
                    in_flight.extend(next.map(|(user, client)| visit(user, client, method, due)));
                    let gap = -(1.0 - random.f64()).ln() / arrivals.per_second;
                    due += Duration::from_secs_f64(gap);
                }
            }
        }
        Ok(latencies)
    }

    /// Has each user write again and again while `work` runs.
    pub async fn write_during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (path, is_done) = (self.path, Cell::new(false));
        let write = async |(user, client): (&mut User, &mut Client)| {
            while !is_done.get() {
                user.visit(client, Method::POST, path).await?;
            }
            anyhow::Ok(())
        };
        let writing = try_join_all(self.users.iter_mut().zip(&mut self.clients).map(write));
        let working = async { work.await.inspect(|_| is_done.set(true)) };
        Ok(tokio::try_join!(writing, working)?.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::stub_server;

    #[tokio::test]
    async fn reads_are_timed_and_a_server_that_forgets_a_write_is_caught() {
        let server = stub_server().unwrap();
        let mut visitors = Visitors::new(&server.address, Method::GET, "/", 60).await.unwrap();
        let reads = Arrivals { per_second: 1e3, duration: Duration::from_millis(20), writes: 0.0 };
        assert!(visitors.arrive(reads).await.unwrap().micros_at(0.5) > 0.0);
        let error = visitors.arrive(Arrivals { writes: 1.0, ..reads }).await.unwrap_err();
        assert!(error.to_string().contains("expected 1 for"), "{error}");
    }
}
