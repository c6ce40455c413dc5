//! What came of a run of bid requests.

use std::collections::BTreeMap;

use hyper::StatusCode;
use serde::Serialize;

use super::connection::Reply;
use super::slow::SlowCounts;
use super::validate::Validation;
use crate::http::Failure;
use crate::report::Verdict;
use crate::stats::{CauseCounts, Latency};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub seconds: Option<f64>,
    pub requests: u64,
    pub requests_per_second: Option<f64>,
    #[serde(flatten)]
    pub replies: Replies,
    /// The latency of all requests, failed ones too, from the time that each was due.
    pub latency_us: Latency,
    /// The part of the latency that passed before the generator began on the request.
    pub send_lag_us: Latency,
    pub client_cpu_us_per_request: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<Validation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slow_connections: Option<SlowCounts>,
}

#[derive(Debug, Default, Serialize)]
pub struct Replies {
    pub bids: u64,
    /// 204s that the bidder chose.
    pub no_bids: u64,
    /// 204s that the router or node sent for lack of time or of a node, by reason.
    pub shed: BTreeMap<&'static str, u64>,
    pub other_statuses: BTreeMap<u16, u64>,
    /// Requests with no reply.
    pub errors: u64,
    pub error_causes: CauseCounts,
}

impl Replies {
    /// Counts the requests with no reply, or with one that is neither a bid nor a no-bid.
    pub fn failed(&self) -> u64 {
        self.errors + self.other_statuses.values().sum::<u64>()
    }

    /// Counts one result, and returns whether the request was shed.
    pub(super) fn count(&mut self, result: &Result<Reply, Failure>) -> bool {
        let counter = match result {
            Ok(Reply { shed: Some(reason), .. }) => self.shed.entry(reason).or_default(),
            Ok(Reply { status: StatusCode::OK, .. }) => &mut self.bids,
            Ok(Reply { status: StatusCode::NO_CONTENT, .. }) => &mut self.no_bids,
            Ok(reply) => self.other_statuses.entry(reply.status.as_u16()).or_default(),
            Err(Failure::Refused(cause) | Failure::Unknown(cause)) => {
                self.error_causes.add(cause, 1);
                &mut self.errors
            }
        };
        *counter += 1;
        result.as_ref().is_ok_and(|reply| reply.shed.is_some())
    }
}

impl Verdict for Report {
    fn passed(&self) -> bool {
        self.replies.failed() == 0 && self.validation.as_ref().is_none_or(|it| it.violations == 0)
    }
}
