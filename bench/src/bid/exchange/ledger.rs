//! The exchange's own record of spend, and its comparison with Roost's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;

use super::api::{Account, Campaign, Spend};
use super::violations::Violations;
use crate::bid::money::{nanos, nanos_text};
use crate::stats::{ratio, seconds_between};

const CAMPAIGNS_SHOWN: usize = 20;

#[derive(Clone, Copy)]
pub enum Price {
    /// The clearing price as a CPM in millionths, which equals the impression's cost in nanos.
    Cleared(u64),
    /// The notice had no usable price, for a reason that `/v1/spend` names alike.
    Unpriced(&'static str),
}

#[derive(Default)]
struct Entry {
    account: Account,
    bids: u64,
    /// When the run's spend reached nine tenths of the budget.
    nearly_spent: Option<Instant>,
}

pub struct Ledger {
    budgets: BTreeMap<String, i128>,
    entries: BTreeMap<String, Entry>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub impressions: u64,
    pub unpriced: BTreeMap<String, u64>,
    pub ledger: String,
    pub booked: String,
    pub differences: Violations,
    pub budgets_90_percent_spent: usize,
    pub budgets_passed: Violations,
    /// The campaigns that spent most.
    pub campaigns: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    campaign: String,
    bids: u64,
    impressions: u64,
    ledger: String,
    percent_of_budget: Option<f64>,
    second_at_90_percent: Option<f64>,
}

impl Ledger {
    pub fn new(campaigns: &[Campaign]) -> Self {
        let budgets =
            campaigns.iter().filter_map(|it| Some((it.id.clone(), nanos(it.daily_budget?))));
        Self { budgets: budgets.collect(), entries: BTreeMap::new() }
    }

    pub fn has_budget(&self, campaign: &str) -> bool {
        self.budgets.contains_key(campaign)
    }

    pub fn record_bid(&mut self, campaign: &str) {
        self.entries.entry(campaign.into()).or_default().bids += 1;
    }

    pub fn book(&mut self, campaign: &str, price: Price, now: Instant) {
        let Entry { account, nearly_spent, .. } = self.entries.entry(campaign.into()).or_default();
        match price {
            Price::Cleared(cost) => {
                account.spend_nanos = account.spend_nanos.saturating_add(cost);
                account.impressions += 1;
            }
            Price::Unpriced(reason) => *account.unpriced.entry(reason.into()).or_default() += 1,
        }
        if self.budgets.get(campaign).is_some_and(|&budget| is_nearly_spent(account, budget)) {
            nearly_spent.get_or_insert(now);
        }
    }

    pub fn report(&self, before: &Spend, after: &Spend, started: Instant) -> Report {
        let accounts = || self.entries.values().map(|entry| &entry.account);
        let mut unpriced = BTreeMap::new();
        for (reason, count) in accounts().flat_map(|account| &account.unpriced) {
            *unpriced.entry(reason.clone()).or_default() += count;
        }
        // A budget that was lowered before the run may have been passed before it too.
        let spent = after.iter().filter(|(key, account)| {
            account.spend_nanos > before.get(key).map_or(0, |earlier| earlier.spend_nanos)
        });
        let budgeted =
            spent.filter_map(|(key, account)| Some((key, account, *self.budgets.get(&key.1)?)));
        let passed = budgeted.clone().filter_map(|((day, campaign), account, budget)| {
            let spend = i128::from(account.spend_nanos);
            (spend * 100 > budget * 101).then(|| {
                format!("{campaign} spent {} of {} on {day}", nanos_text(spend), nanos_text(budget))
            })
        });
        Report {
            impressions: accounts().map(|account| account.impressions).sum(),
            unpriced,
            ledger: nanos_text(total(accounts())),
            booked: nanos_text(total(after.values()) - total(before.values())),
            differences: self.differences(before, after),
            budgets_passed: passed.collect(),
            budgets_90_percent_spent: budgeted.filter(|it| is_nearly_spent(it.1, it.2)).count(),
            campaigns: self.rows(started),
        }
    }

    fn differences(&self, before: &Spend, after: &Spend) -> Violations {
        // This maps each campaign and figure to our value and Roost's.
        let mut sides = BTreeMap::<(&str, &str), (i128, i128)>::new();
        for (campaign, entry) in &self.entries {
            for (figure, value) in figures(&entry.account) {
                sides.entry((campaign, figure)).or_default().0 += value;
            }
        }
        for (spend, sign) in [(after, 1), (before, -1)] {
            for ((_, campaign), account) in spend {
                for (figure, value) in figures(account) {
                    sides.entry((campaign, figure)).or_default().1 += sign * value;
                }
            }
        }
        let differing = sides.into_iter().filter(|(_, (ours, booked))| ours != booked);
        let describe = |((campaign, figure), (ours, booked))| {
            format!("{campaign}, {figure}: Roost booked {booked}, and the ledger has {ours}")
        };
        differing.map(describe).collect()
    }

    fn rows(&self, started: Instant) -> Vec<Row> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(_, entry)| Reverse(entry.account.spend_nanos));
        let row = |(campaign, Entry { account, bids, nearly_spent }): (&String, &Entry)| Row {
            campaign: campaign.clone(),
            bids: *bids,
            impressions: account.impressions,
            ledger: nanos_text(account.spend_nanos.into()),
            percent_of_budget: (self.budgets.get(campaign))
                .and_then(|&budget| ratio(account.spend_nanos as f64 * 100.0, budget as f64)),
            second_at_90_percent: nearly_spent.map(|at| seconds_between(started, at)),
        };
        entries.into_iter().take(CAMPAIGNS_SHOWN).map(row).collect()
    }
}

fn is_nearly_spent(account: &Account, budget: i128) -> bool {
    i128::from(account.spend_nanos) * 10 >= budget * 9
}

fn total<'a>(accounts: impl Iterator<Item = &'a Account>) -> i128 {
    accounts.map(|account| i128::from(account.spend_nanos)).sum()
}

fn figures(account: &Account) -> impl Iterator<Item = (&str, i128)> {
    let priced = [("spend_nanos", account.spend_nanos), ("impressions", account.impressions)];
    let unpriced = account.unpriced.iter().map(|(reason, count)| (reason.as_str(), *count));
    priced.into_iter().chain(unpriced).map(|(figure, value)| (figure, value.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Day, campaign, spend, impressions and audits.
    type Line = (&'static str, &'static str, u64, u64, u64);

    /// The budget is 1000 nanos, of which `earlier` were spent before the run. The run adds 600.
    fn report(earlier: u64, after: &[Line]) -> Report {
        let spend = |lines: &[Line]| -> Spend {
            let entry = |&(day, campaign, spend_nanos, impressions, audits): &Line| {
                let unpriced = [("audit".into(), audits), ("empty".into(), 0)].into();
                ((day.into(), campaign.into()), Account { spend_nanos, impressions, unpriced })
            };
            lines.iter().map(entry).collect()
        };
        let campaign = Campaign { id: "a".into(), daily_budget: Some(1e-6), frequency_cap: None };
        let (mut ledger, now) = (Ledger::new(&[campaign]), Instant::now());
        for price in [Price::Cleared(100), Price::Cleared(500), Price::Unpriced("audit")] {
            ledger.book("a", price, now);
        }
        ledger.report(&spend(&[("mon", "a", earlier, 1, 0)]), &spend(after), now)
    }

    #[test]
    fn any_difference_over_the_days_of_the_run_is_caught() {
        let differences = |after: &[Line]| report(50, after).differences.count;
        assert_eq!(differences(&[("mon", "a", 650, 3, 1)]), 0);
        assert_eq!(differences(&[("mon", "a", 150, 2, 1), ("tue", "a", 500, 1, 0)]), 0);
        assert_eq!(differences(&[("mon", "a", 651, 3, 1)]), 1);
        assert_eq!(differences(&[("mon", "a", 650, 4, 1)]), 1);
        assert_eq!(differences(&[("mon", "a", 650, 3, 0)]), 1);
        assert_eq!(differences(&[("mon", "a", 650, 3, 1), ("mon", "b", 0, 0, 1)]), 1);
        assert_eq!(differences(&[]), 3);
    }

    #[test]
    fn a_day_may_pass_its_budget_by_one_percent() {
        let judged = |earlier, after: &[Line]| {
            let report = report(earlier, after);
            (report.budgets_90_percent_spent, report.budgets_passed.count)
        };
        assert_eq!(judged(299, &[("mon", "a", 899, 3, 1)]), (0, 0));
        assert_eq!(judged(410, &[("mon", "a", 1010, 3, 1)]), (1, 0));
        assert_eq!(judged(411, &[("mon", "a", 1011, 3, 1)]), (1, 1));
        assert_eq!(judged(800, &[("mon", "a", 900, 2, 1), ("tue", "a", 500, 1, 0)]), (1, 0));
    }
}
