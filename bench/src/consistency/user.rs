//! One cookie-holding client of the counter.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use hyper::header::COOKIE;
use hyper::{Method, Request};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::options::Options;
use crate::counter::{Counter, Mismatch};
use crate::http::{self, Client, Failure, Reply, USER_COOKIE};
use crate::stats::{CauseCounts, Histogram, excerpt};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(20);
const MAX_EXAMPLES: usize = 10;

/// All that a later run needs to check this user again.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct User {
    /// The cookie's value, once one was given.
    #[serde(rename = "user")]
    pub id: Option<String>,
    #[serde(flatten)]
    pub counter: Counter,
}

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub requests: u64,
    pub ok: u64,
    pub refused: u64,
    pub unknown: u64,
    pub failure_causes: CauseCounts,
    /// Counts the successful replies by the node that sent them.
    pub nodes: BTreeMap<String, u64>,
    /// Users whose final count could not be read.
    pub unread_users: u64,
    pub differences: u64,
    pub first_differences: Vec<String>,
    #[serde(skip)]
    pub(super) latencies: Histogram,
}

#[derive(Deserialize)]
struct Answer {
    user: String,
    count: u64,
    node: Option<String>,
}

impl User {
    /// Adds one `additions` times, then reads. It gives up after a whole timeout of failures.
    pub async fn run(
        mut self,
        additions: usize,
        options: Arc<Options>,
        tally: Arc<Mutex<Tally>>,
    ) -> Self {
        let mut routers = Vec::from_iter(options.router.iter().map(|it| Client::new(it)));
        let (mut turn, mut last_success) = (fastrand::usize(..routers.len()), Instant::now());
        let mut additions = 0..additions;
        loop {
            let adds = additions.next().is_some();
            let method = if adds { Method::POST } else { Method::GET };
            let mut head = Request::builder().method(method).uri(&options.path);
            if let Some(user) = &self.id {
                head = head.header(COOKIE, format!("{USER_COOKIE}={user}"));
            }
            turn = (turn + 1) % routers.len();
            let sent_at = Instant::now();
            let result = routers[turn].send(head, Bytes::new(), options.timeout).await;
            if self.judge(adds, result, &mut tally.lock()) {
                tally.lock().latencies.record(sent_at.elapsed(), 1);
                last_success = Instant::now();
                if !adds {
                    return self;
                }
            } else if last_success.elapsed() >= options.timeout || !(adds || options.allow_failures)
            {
                tally.lock().unread_users += 1;
                return self;
            } else {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }

    fn judge(&mut self, adds: bool, result: Result<Reply, Failure>, tally: &mut Tally) -> bool {
        tally.requests += 1;
        let result = http::successful(result.inspect(|reply| self.keep_cookie(reply, tally)));
        match &result {
            Ok(reply) => {
                tally.ok += 1;
                if let Err(difference) = self.compare(adds, reply, tally) {
                    self.differs(&difference.to_string(), tally);
                }
            }
            Err(failure) => {
                tally.failure_causes.add(&failure.to_string(), 1);
                if let Failure::Refused(_) = failure {
                    tally.refused += 1;
                } else {
                    tally.unknown += 1;
                    // With no cookie, the next request is another user's first.
                    self.counter.unknown += u64::from(adds && self.id.is_some());
                }
            }
        }
        result.is_ok()
    }

    fn keep_cookie(&mut self, reply: &Reply, tally: &mut Tally) {
        let Some(given) = http::user_cookie(reply) else { return };
        if self.id.as_ref().is_some_and(|held| *held != given) {
            self.differs(&format!("the cookie changed to {given}"), tally);
            self.counter = Counter::default();
        }
        self.id = Some(given);
    }

    fn compare(&mut self, adds: bool, reply: &Reply, tally: &mut Tally) -> Result<()> {
        if adds {
            self.counter.acknowledge();
        }
        let Answer { user, count, node } = serde_json::from_slice(reply.body())
            .map_err(|_| anyhow!("the reply is not a count: {}", excerpt(reply.body())))?;
        let node = http::header(reply, "x-roost-node").or(node.as_deref()).unwrap_or("unnamed");
        *tally.nodes.entry(node.into()).or_default() += 1;
        let held =
            self.id.as_ref().with_context(|| format!("the reply set no {USER_COOKIE} cookie"))?;
        ensure!(*held == user, "{node} answered for {user}");
        self.counter.observe(count).map_err(|mismatch| match mismatch {
            Mismatch::Short { at_least } => anyhow!("{node} said {count}, not {at_least} or more"),
            Mismatch::Over { at_most } => anyhow!("{node} said {count}, not {at_most} or less"),
        })
    }

    fn differs(&self, how: &str, tally: &mut Tally) {
        tally.differences += 1;
        if tally.first_differences.len() < MAX_EXAMPLES {
            let user = self.id.as_deref().unwrap_or("a new user");
            tally.first_differences.push(format!("{user}: {how}"));
        }
    }
}
