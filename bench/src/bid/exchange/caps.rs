//! Finds users who were shown more than a cap allows, and bids for those who were at one.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use roost_model::ledger::Spender;
use serde::Serialize;

use super::api::{Spenders, name_of};
use super::violations::Violations;

/// Violations past this many are only counted, and as outside any failover.
const MAX_VIOLATIONS_KEPT: usize = 100_000;
/// A node that dies forgets the bids that it has not shipped, which on a busy machine may be this old.
const UNSHIPPED: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Exposure {
    /// When each impression's bid was answered.
    bids: Vec<Instant>,
    capped_at: Option<Instant>,
}

#[derive(Default)]
struct User {
    last_request: Option<Instant>,
    by_spender: BTreeMap<Spender, Exposure>,
}

struct CapViolation {
    user: usize,
    spender: Spender,
    capped_at: Instant,
    /// The time from sending the request to reading its response.
    in_flight: Range<Instant>,
}

pub struct Caps {
    spenders: Rc<Spenders>,
    users: HashMap<usize, User>,
    violations: Vec<CapViolation>,
    violations_not_kept: u64,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub users_at_a_cap: usize,
    pub offered_again: usize,
    /// Users who reached a cap before a failover, and were in a request after it.
    pub offered_across_a_failover: usize,
    pub bids_inside_a_failover: usize,
    pub bids_past_a_cap: Violations,
    pub caps_passed_across_a_failover: usize,
    pub caps_passed: Violations,
}

impl Caps {
    pub fn new(spenders: Rc<Spenders>) -> Self {
        let (users, violations, violations_not_kept) = Default::default();
        Self { spenders, users, violations, violations_not_kept }
    }

    fn limit(&self, spender: &Spender) -> Option<usize> {
        Some(self.spenders.0.get(spender)?.frequency_cap.as_ref()?.max as usize)
    }

    /// `times` are from the bid's answer to the acknowledgement of its bill.
    pub fn record_impression(&mut self, user: usize, campaign: &str, times: Range<Instant>) {
        for spender in self.spenders.of(campaign) {
            let Some(limit) = self.limit(&spender) else { continue };
            let seen = self.users.entry(user).or_default().by_spender.entry(spender).or_default();
            seen.bids.push(times.start);
            if seen.bids.len() >= limit {
                seen.capped_at.get_or_insert(times.end);
            }
        }
    }

    /// Checks a request for `user`, whose response had bids from the campaigns in `bidders`.
    pub fn record_request(&mut self, user: usize, in_flight: Range<Instant>, bidders: &[String]) {
        let Some(User { last_request, by_spender }) = self.users.get_mut(&user) else { return };
        *last_request = Some(in_flight.start).max(*last_request);
        for spender in bidders.iter().flat_map(|campaign| self.spenders.of(campaign)) {
            let capped_at = by_spender.get(&spender).and_then(|seen| seen.capped_at);
            let Some(capped_at) = capped_at.filter(|at| *at < in_flight.start) else { continue };
            if self.violations.len() < MAX_VIOLATIONS_KEPT {
                let in_flight = in_flight.clone();
                self.violations.push(CapViolation { user, spender, capped_at, in_flight });
            } else {
                self.violations_not_kept += 1;
            }
        }
    }

    pub fn report(
        &self,
        failovers: &[Range<Instant>],
        user_id: impl Fn(usize) -> String,
    ) -> Report {
        let capped = self.users.values().filter_map(|user| {
            let first = user.by_spender.values().filter_map(|seen| seen.capped_at).min()?;
            Some(first..user.last_request.unwrap_or(first))
        });
        let spans_a_failover = |capped: &Range<Instant>| {
            failovers.iter().any(|window| capped.start < window.start && window.end < capped.end)
        };
        let (inside, outside): (Vec<_>, Vec<_>) = self.violations.iter().partition(|violation| {
            let Range { start, end } = violation.in_flight;
            failovers.iter().any(|window| start < window.end && window.start < end)
        });
        let describe = |CapViolation { user, spender, capped_at, in_flight }: &CapViolation| {
            let (user, after) = (user_id(*user), in_flight.start - *capped_at);
            format!("{} bid for {user} on a request sent {after:?} after the cap", name_of(spender))
        };
        let mut bids_past_a_cap: Violations = outside.into_iter().map(describe).collect();
        bids_past_a_cap.count += self.violations_not_kept;
        let exposures = self
            .users
            .iter()
            .flat_map(|(user, it)| it.by_spender.iter().map(move |it| (*user, it)));
        let passed = exposures.filter(|(_, (spender, seen))| {
            self.limit(spender).is_some_and(|it| seen.bids.len() > it)
        });
        let may_be_forgotten = |&bid: &Instant| {
            failovers.iter().any(|window| window.start < bid + UNSHIPPED && bid < window.end)
        };
        let (across, passed): (Vec<_>, Vec<_>) =
            passed.partition(|(_, (_, seen))| seen.bids.iter().any(may_be_forgotten));
        let passed = passed.into_iter().map(|(user, (spender, seen))| {
            format!("{} had {} impressions of {}", user_id(user), seen.bids.len(), name_of(spender))
        });
        Report {
            caps_passed_across_a_failover: across.len(),
            caps_passed: passed.collect(),
            users_at_a_cap: capped.clone().count(),
            offered_again: capped.clone().filter(|capped| !capped.is_empty()).count(),
            offered_across_a_failover: capped.filter(spans_a_failover).count(),
            bids_inside_a_failover: inside.len(),
            bids_past_a_cap,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bid::exchange::api::{Cap, Terms};

    /// The campaign `a` has a cap of 2, and the advertiser of `c` and `d` one of 3.
    fn caps() -> Caps {
        let capped = |max| Terms { frequency_cap: Some(Cap { max }), ..Terms::default() };
        let owned = || Terms { advertiser: Some("x".into()), ..Terms::default() };
        let campaigns = [("a", capped(2)), ("c", owned()), ("d", owned())]
            .map(|(id, terms)| (Spender::Campaign(id.into()), terms));
        let advertiser = (Spender::Advertiser("x".into()), capped(3));
        Caps::new(Spenders(campaigns.into_iter().chain([advertiser]).collect()).into())
    }

    #[test]
    fn an_impression_too_many_is_caught_also_across_an_advertisers_campaigns() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let passed = |campaigns: &str, last_bid: u64| {
            let mut caps = caps();
            for (number, campaign) in campaigns.split(' ').enumerate() {
                caps.record_impression(
                    1,
                    campaign,
                    at(if number == 0 { last_bid } else { 1 })..at(40),
                );
            }
            let report = caps.report(&[at(20)..at(30)], |user| user.to_string());
            (report.caps_passed.count, report.caps_passed_across_a_failover)
        };
        assert_eq!(
            ["a a c d d", "a a a", "c d c d"].map(|it| passed(it, 19)),
            [(0, 0), (1, 0), (1, 0)]
        );
        assert_eq!([20, 31].map(|second| passed("a a a", second)), [(0, 1), (1, 0)]);
    }

    /// User 1 reaches the cap of `a` at second 10, and a failover lasts from 20 to 30.
    fn report(user: usize, bidder: &str, in_flight: Range<u64>) -> Report {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let mut caps = caps();
        for (user, campaign, second) in
            [(1, "a", 1), (2, "a", 2), (1, "b", 3), (1, "a", 10), (1, "a", 12)]
        {
            caps.record_impression(user, campaign, at(second)..at(second));
        }
        caps.record_request(user, at(in_flight.start)..at(in_flight.end), &[bidder.into()]);
        caps.report(&[at(20)..at(30)], |user| user.to_string())
    }

    #[test]
    fn a_bid_on_a_request_sent_after_the_last_ack_is_caught() {
        let cases = [
            (1, "a", 9..15, (0, 0)),
            (1, "a", 11..15, (1, 0)),
            (1, "b", 11..15, (0, 0)),
            (2, "a", 11..15, (0, 0)),
            (1, "a", 19..21, (0, 1)),
            (1, "a", 29..35, (0, 1)),
            (1, "a", 31..32, (1, 0)),
        ];
        for (user, bidder, in_flight, expected) in cases {
            let report = report(user, bidder, in_flight.clone());
            let found = (report.bids_past_a_cap.count, report.bids_inside_a_failover);
            assert_eq!(found, expected, "{user} {bidder} {in_flight:?}");
        }
    }

    #[test]
    fn the_report_says_how_far_the_caps_were_tested() {
        let tested = |in_flight| {
            let report = report(1, "b", in_flight);
            [report.users_at_a_cap, report.offered_again, report.offered_across_a_failover]
        };
        assert_eq!([9..15, 11..12, 31..32].map(tested), [[1, 0, 0], [1, 1, 0], [1, 1, 1]]);
    }
}
