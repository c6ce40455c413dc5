//! Counts what the clients have seen so far, by the fault that was in force.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::check::{Check, Excuse, FailedRequest, Outage, Violation};
use super::kind::Kind;
use super::trimmed;
use crate::args::flag_value;
use crate::http::Failure;
use crate::memcached::CopyStats;
use crate::stats::CauseCounts;

const MAX_EXAMPLES: usize = 5;

#[derive(Debug, Default, Serialize)]
pub struct Row {
    fault: String,
    injected: u64,
    ok: u64,
    refused: u64,
    unknown: u64,
    /// Requests whose outcome is unknown because a client with a short timeout hung up.
    abandoned: u64,
    /// The longest latency of a successful request, less the time that a slow one was meant to take.
    longest_wait_ms: u128,
}

/// The requests for plain keys, and what the nodes counted meanwhile.
#[derive(Debug, Default, Serialize)]
pub struct PlainRow {
    fault: String,
    reads: u64,
    writes: u64,
    refused: u64,
    unknown: u64,
    longest_read_ms: u128,
    longest_write_ms: u128,
    #[serde(flatten)]
    counted: CopyStats,
}

#[derive(Debug, Serialize)]
pub struct Loss {
    number: usize,
    fault: String,
    lost_writes: u64,
}

#[derive(Debug, Serialize)]
pub struct Example {
    check: Check,
    detail: String,
    during: String,
    user: Option<String>,
    history: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub faults_injected: usize,
    /// The first row counts the time between faults.
    by_fault: Vec<Row>,
    plain_keys: Vec<PlainRow>,
    pub trimmed_log: trimmed::Counts,
    failure_causes: BTreeMap<String, CauseCounts>,
    /// Under local durability, this has an entry for each fault that may lose acknowledged writes.
    losses: Vec<Loss>,
    /// App requests of healthy shards that failed before the nodes knew of a primary's death.
    #[serde(skip_serializing_if = "Option::is_none")]
    failed_before_nodes_noticed: Option<u64>,
    pub violations: u64,
    first_violations: Vec<Example>,
    #[serde(skip)]
    row: usize,
    #[serde(skip)]
    pub may_lose: bool,
    #[serde(skip)]
    spares_requests: bool,
    #[serde(skip)]
    pub outage: Option<Outage>,
}

impl Tally {
    pub fn new() -> Self {
        Self { by_fault: vec![Row { fault: "none".into(), ..Row::default() }], ..Self::default() }
    }

    pub fn begin(&mut self, kind: Kind, is_local: bool) {
        let fault = flag_value(kind);
        self.faults_injected += 1;
        self.row = self.by_fault.iter().position(|row| row.fault == fault).unwrap_or_else(|| {
            self.by_fault.push(Row { fault: fault.clone(), ..Row::default() });
            self.by_fault.len() - 1
        });
        self.by_fault[self.row].injected += 1;
        if kind == Kind::ClusterPrimaryKill {
            self.failed_before_nodes_noticed.get_or_insert(0);
        }
        self.spares_requests = kind.spares_requests();
        self.may_lose = is_local && kind.loses_unshipped_writes();
        if self.may_lose {
            self.losses.push(Loss { number: self.faults_injected, fault, lost_writes: 0 });
        }
    }

    pub fn end(&mut self) {
        (self.row, self.may_lose, self.spares_requests) = (0, false, false);
    }

    pub fn fault(&self) -> &str {
        &self.by_fault[self.row].fault
    }

    pub fn succeeded(&mut self, latency: Duration) {
        let row = &mut self.by_fault[self.row];
        row.ok += 1;
        row.longest_wait_ms = row.longest_wait_ms.max(latency.as_millis());
    }

    pub fn failed(&mut self, failure: &Failure, was_abandoned: bool) {
        let row = &mut self.by_fault[self.row];
        if was_abandoned {
            row.abandoned += 1;
            return;
        }
        match failure {
            Failure::Refused(_) => row.refused += 1,
            Failure::Unknown(_) => row.unknown += 1,
        }
        self.add_cause(failure);
    }

    fn add_cause(&mut self, failure: &Failure) {
        self.failure_causes.entry(self.fault().into()).or_default().add(&failure.to_string(), 1);
    }

    fn plain_row(&mut self) -> &mut PlainRow {
        let fault = &self.by_fault[self.row].fault;
        let index =
            self.plain_keys.iter().position(|row| row.fault == *fault).unwrap_or_else(|| {
                self.plain_keys.push(PlainRow { fault: fault.clone(), ..PlainRow::default() });
                self.plain_keys.len() - 1
            });
        &mut self.plain_keys[index]
    }

    pub fn plain_succeeded(&mut self, is_read: bool, latency: Duration) {
        let row = self.plain_row();
        let (count, longest_ms) = match is_read {
            true => (&mut row.reads, &mut row.longest_read_ms),
            false => (&mut row.writes, &mut row.longest_write_ms),
        };
        *count += 1;
        *longest_ms = latency.as_millis().max(*longest_ms);
    }

    pub fn plain_failed(&mut self, failure: &Failure) {
        match failure {
            Failure::Refused(_) => self.plain_row().refused += 1,
            Failure::Unknown(_) => self.plain_row().unknown += 1,
        }
        self.add_cause(failure);
    }

    pub fn plain_counted(&mut self, stats: CopyStats) {
        self.plain_row().counted.add(stats);
    }

    /// Outside a planned change, an app's death and an outage of some shards, any request may fail.
    /// It `has_other_cause` if a killed app had begun it, or its client hung up.
    pub fn excuse(
        &mut self,
        request: &FailedRequest<'_>,
        has_other_cause: bool,
    ) -> Result<(), Violation> {
        if self.spares_requests && !has_other_cause {
            return Err(Violation {
                check: Check::NoFailedRequest,
                detail: request.failure.to_string(),
            });
        }
        let excuse = self.outage.as_ref().map(|outage| outage.judge(request)).transpose()?;
        if excuse == Some(Excuse::NodeUnaware) {
            *self.failed_before_nodes_noticed.get_or_insert(0) += 1;
        }
        Ok(())
    }

    pub fn lost(&mut self, writes: u64) {
        if let Some(loss) = self.losses.last_mut() {
            loss.lost_writes += writes;
        }
    }

    pub fn violated(&mut self, violation: Violation, user: Option<&str>, history: Vec<String>) {
        self.violations += 1;
        if self.first_violations.len() < MAX_EXAMPLES {
            let Violation { check, detail } = violation;
            let (during, user) = (self.fault().into(), user.map(Into::into));
            self.first_violations.push(Example { check, detail, during, user, history });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_local_durability_may_lose_and_only_while_a_node_is_stranded() {
        let mut tally = Tally::new();
        let cases =
            [(Kind::Kill, false, false), (Kind::Drain, true, false), (Kind::Kill, true, true)];
        for (kind, is_local, may_lose) in cases {
            tally.begin(kind, is_local);
            assert_eq!(tally.may_lose, may_lose, "{kind:?}");
            tally.end();
            assert!(!tally.may_lose);
        }
        let injected: Vec<_> =
            tally.by_fault.iter().map(|row| (&*row.fault, row.injected)).collect();
        assert_eq!(injected, [("none", 0), ("kill", 2), ("drain", 1)]);
        assert_eq!(tally.losses[0].number, 3);
    }
}
