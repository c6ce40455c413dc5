//! Finds bids for users who were at a campaign's cap when the request left.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Instant;

use serde::Serialize;

use super::api::Campaign;
use super::violations::Violations;

/// Violations past this many are only counted, and as outside any failover.
const MAX_VIOLATIONS_KEPT: usize = 100_000;

#[derive(Default)]
struct Exposure {
    impressions: u64,
    capped_at: Option<Instant>,
}

#[derive(Default)]
struct User {
    last_request: Option<Instant>,
    by_campaign: BTreeMap<String, Exposure>,
}

struct CapViolation {
    user: usize,
    campaign: String,
    capped_at: Instant,
    /// The time from sending the request to reading its response.
    in_flight: Range<Instant>,
}

pub struct Caps {
    limits: HashMap<String, u64>,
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
}

impl Caps {
    pub fn new(campaigns: &[Campaign]) -> Self {
        let limits =
            campaigns.iter().filter_map(|it| Some((it.id.clone(), it.frequency_cap.as_ref()?.max)));
        let (users, violations, violations_not_kept) = Default::default();
        Self { limits: limits.collect(), users, violations, violations_not_kept }
    }

    pub fn record_impression(&mut self, user: usize, campaign: &str, acknowledged: Instant) {
        let Some(&limit) = self.limits.get(campaign) else { return };
        let seen =
            self.users.entry(user).or_default().by_campaign.entry(campaign.into()).or_default();
        seen.impressions += 1;
        if seen.impressions >= limit {
            seen.capped_at.get_or_insert(acknowledged);
        }
    }

    /// Checks a request for `user`, whose response had bids from the campaigns in `bidders`.
    pub fn record_request(&mut self, user: usize, in_flight: Range<Instant>, bidders: &[String]) {
        let Some(User { last_request, by_campaign }) = self.users.get_mut(&user) else { return };
        *last_request = Some(in_flight.start).max(*last_request);
        for campaign in bidders {
            let capped_at = by_campaign.get(campaign).and_then(|seen| seen.capped_at);
            let Some(capped_at) = capped_at.filter(|at| *at < in_flight.start) else { continue };
            if self.violations.len() < MAX_VIOLATIONS_KEPT {
                let (campaign, in_flight) = (campaign.clone(), in_flight.clone());
                self.violations.push(CapViolation { user, campaign, capped_at, in_flight });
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
            let first = user.by_campaign.values().filter_map(|seen| seen.capped_at).min()?;
            Some(first..user.last_request.unwrap_or(first))
        });
        let spans_a_failover = |capped: &Range<Instant>| {
            failovers.iter().any(|window| capped.start < window.start && window.end < capped.end)
        };
        let (inside, outside): (Vec<_>, Vec<_>) = self.violations.iter().partition(|violation| {
            let Range { start, end } = violation.in_flight;
            failovers.iter().any(|window| start < window.end && window.start < end)
        });
        let describe = |CapViolation { user, campaign, capped_at, in_flight }: &CapViolation| {
            let (user, after) = (user_id(*user), in_flight.start - *capped_at);
            format!("{campaign} bid for {user} on a request sent {after:?} after the cap")
        };
        let mut bids_past_a_cap: Violations = outside.into_iter().map(describe).collect();
        bids_past_a_cap.count += self.violations_not_kept;
        Report {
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
    use std::time::Duration;

    use super::*;
    use crate::bid::exchange::api::Cap;

    /// User 1 reaches the cap of `a` at second 10, and a failover lasts from 20 to 30.
    fn report(user: usize, bidder: &str, in_flight: Range<u64>) -> Report {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let frequency_cap = Some(Cap { max: 2 });
        let mut caps = Caps::new(&[Campaign { id: "a".into(), daily_budget: None, frequency_cap }]);
        for (user, campaign, second) in
            [(1, "a", 1), (2, "a", 2), (1, "b", 3), (1, "a", 10), (1, "a", 12)]
        {
            caps.record_impression(user, campaign, at(second));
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
