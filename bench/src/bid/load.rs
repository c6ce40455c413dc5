//! The open loop: requests leave on schedule, however slow the replies are.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::stream::{FuturesUnordered, StreamExt};
use hyper::StatusCode;
use rustix::time::ClockId;

use super::options::Options;
use super::pool::Pool;
use super::report::{Replies, Report};
use super::requests::Body;
use super::schedule::Schedule;
use super::validate::Validation;
use crate::http::Failure;
use crate::stats::{Histogram, cpu_time, ratio};

/// At most this many requests may wait at once. Further ones count as errors.
const MAX_BACKLOG: usize = 100_000;

pub(crate) struct Completion {
    pub due: Instant,
    pub latency: Duration,
    pub was_shed: bool,
}

/// A request that the bidder decided on.
pub struct Decision<'a> {
    pub number: u64,
    pub sent: Instant,
    pub request: &'a [u8],
    /// The body of the response, or `None` for a no-bid.
    pub response: Option<&'a [u8]>,
}

/// Sends requests for as long as `keep_going`, given the number sent so far, returns true.
pub async fn run(
    options: &Options,
    router: &str,
    keep_going: &dyn Fn(u64) -> bool,
    body_of: &dyn Fn(u64) -> Result<Body>,
    observe: &mut dyn FnMut(Completion, Option<Decision>),
) -> Result<Report> {
    let pool = &Pool::connect(router, options.connections, options.timeout).await?;
    let fields = match options.gzip {
        true => "content-type: application/json\r\ncontent-encoding: gzip\r\n",
        false => "content-type: application/json\r\n",
    };
    let send = async |number, due, body: Body| {
        let request = pool.request("POST /openrtb2/bid", fields, &body.wire);
        let (sent, result) = pool.send(due, &request).await;
        (number, body.plain, due, sent, due.elapsed(), result)
    };
    let rate = options.rate as u64;
    let (started, cpu_before) = (Instant::now(), cpu_time(ClockId::ThreadCPUTime));
    let (mut replies, mut latencies, mut lags) = <(Replies, Histogram, Histogram)>::default();
    let mut validation = (options.validate || options.exchange).then(Validation::default);
    let (mut schedule, mut in_flight) = (Schedule::start(rate)?, FuturesUnordered::new());
    loop {
        let keep_going = keep_going(schedule.released);
        let (number, request, due, sent, latency, result) = tokio::select! {
            biased;
            Some(finished) = in_flight.next() => finished,
            released = schedule.next(), if keep_going => {
                let (number, due) = released?;
                lags.record(due.elapsed(), 1);
                let body = body_of(number)?;
                if in_flight.len() < MAX_BACKLOG {
                    in_flight.push(send(number, due, body));
                    // Without this yield, a generator that is behind would never read a reply.
                    tokio::task::consume_budget().await;
                    continue;
                }
                let refusal = Failure::Refused("too many requests are waiting".into());
                (number, body.plain, due, due, options.timeout, Err(refusal))
            }
            else => break,
        };
        latencies.record(latency, 1);
        let was_shed = replies.count(&result);
        let decided = result.as_ref().ok().filter(|reply| reply.status.is_success() && !was_shed);
        let response = decided.filter(|it| it.status == StatusCode::OK).map(|it| &it.body[..]);
        if let (Some(validation), Some(response)) = (&mut validation, response) {
            validation.check(&request, response);
        }
        let decision = decided.map(|_| Decision { number, sent, request: &request, response });
        observe(Completion { due, latency, was_shed }, decision);
    }
    let sent = schedule.released;

    let seconds = started.elapsed().as_secs_f64().max(sent as f64 / rate as f64);
    let cpu = cpu_time(ClockId::ThreadCPUTime) - cpu_before;
    Ok(Report {
        seconds: ratio(seconds, 1.0),
        requests: sent,
        requests_per_second: ratio(sent as f64, seconds).map(f64::round),
        replies,
        latency_us: latencies.summary(),
        send_lag_us: lags.summary(),
        client_cpu_us_per_request: ratio(cpu.as_secs_f64() * 1e6, sent as f64),
        validation,
        slow_connections: None,
    })
}
