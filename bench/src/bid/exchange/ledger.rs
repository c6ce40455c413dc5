//! The exchange's own record of spend, and its comparison with Roost's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use roost_model::ledger::Spender;
use serde::Serialize;

use super::api::{ALL_DAYS, Account, Spend, Spenders, name_of};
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
    /// When the run's spend reached nine tenths of the smaller budget.
    nearly_spent: Option<Instant>,
}

pub struct Ledger {
    spenders: Rc<Spenders>,
    entries: BTreeMap<Spender, Entry>,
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
    /// The campaigns and advertisers that spent most.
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
    pub fn new(spenders: Rc<Spenders>) -> Self {
        Self { spenders, entries: BTreeMap::new() }
    }

    fn budget(&self, spender: &Spender, is_lifetime: bool) -> Option<i128> {
        let terms = self.spenders.0.get(spender)?;
        if is_lifetime { terms.lifetime_budget } else { terms.daily_budget }.map(nanos)
    }

    fn least_budget(&self, spender: &Spender) -> Option<i128> {
        [false, true].into_iter().filter_map(|is_lifetime| self.budget(spender, is_lifetime)).min()
    }

    pub fn has_budget(&self, campaign: &str) -> bool {
        self.spenders.of(campaign).any(|spender| self.least_budget(&spender).is_some())
    }

    pub fn record_bid(&mut self, campaign: &str) {
        self.spenders.of(campaign).for_each(|it| self.entries.entry(it).or_default().bids += 1);
    }

    pub fn book(&mut self, campaign: &str, price: Price, now: Instant) {
        for spender in self.spenders.of(campaign) {
            let budget = self.least_budget(&spender);
            let Entry { account, nearly_spent, .. } = self.entries.entry(spender).or_default();
            match price {
                Price::Cleared(cost) => {
                    account.spend_nanos = account.spend_nanos.saturating_add(cost);
                    account.impressions += 1;
                }
                Price::Unpriced(reason) => *account.unpriced.entry(reason.into()).or_default() += 1,
            }
            if budget.is_some_and(|budget| is_nearly_spent(account, budget)) {
                nearly_spent.get_or_insert(now);
            }
        }
    }

    pub fn report(&self, before: &Spend, after: &Spend, started: Instant) -> Report {
        let is_campaign = |spender: &Spender| matches!(spender, Spender::Campaign(_));
        let accounts =
            || self.entries.iter().filter(|it| is_campaign(it.0)).map(|it| &it.1.account);
        let booked = |spend: &Spend| {
            let by_day =
                spend.iter().filter(|((day, spender), _)| day != ALL_DAYS && is_campaign(spender));
            total(by_day.map(|(_, account)| account))
        };
        let mut unpriced = BTreeMap::new();
        for (reason, count) in accounts().flat_map(|account| &account.unpriced) {
            *unpriced.entry(reason.clone()).or_default() += count;
        }
        // A budget that was lowered before the run may have been passed before it too.
        let spent = after.iter().filter(|(key, account)| {
            account.spend_nanos > before.get(key).map_or(0, |earlier| earlier.spend_nanos)
        });
        let budgeted = spent.filter_map(|(key, account)| {
            Some((key, account, self.budget(&key.1, key.0 == ALL_DAYS)?))
        });
        let passed = budgeted.clone().filter_map(|((day, spender), account, budget)| {
            let (spend, name) = (i128::from(account.spend_nanos), name_of(spender));
            (spend > budget).then(|| {
                format!("{name} spent {} of {}, day {day}", nanos_text(spend), nanos_text(budget))
            })
        });
        let differences =
            [false, true].map(|is_lifetime| self.differences(before, after, is_lifetime));
        Report {
            impressions: accounts().map(|account| account.impressions).sum(),
            unpriced,
            ledger: nanos_text(total(accounts())),
            booked: nanos_text(booked(after) - booked(before)),
            differences: differences.into_iter().flatten().collect(),
            budgets_passed: passed.collect(),
            budgets_90_percent_spent: budgeted.filter(|it| is_nearly_spent(it.1, it.2)).count(),
            campaigns: self.rows(started),
        }
    }

    /// Compares our books with Roost's lifetime sums, or else with its days'.
    fn differences(&self, before: &Spend, after: &Spend, is_lifetime: bool) -> Vec<String> {
        // This maps each spender and figure to our value and Roost's.
        let mut sides = BTreeMap::<(&Spender, &str), (i128, i128)>::new();
        for (spender, entry) in &self.entries {
            for (figure, value) in figures(&entry.account) {
                sides.entry((spender, figure)).or_default().0 += value;
            }
        }
        for (spend, sign) in [(after, 1), (before, -1)] {
            for ((_, spender), account) in
                spend.iter().filter(|it| (it.0.0 == ALL_DAYS) == is_lifetime)
            {
                for (figure, value) in figures(account) {
                    sides.entry((spender, figure)).or_default().1 += sign * value;
                }
            }
        }
        let differing = sides.into_iter().filter(|(_, (ours, booked))| ours != booked);
        let describe = |((spender, figure), (ours, booked))| {
            let (name, period) = (name_of(spender), if is_lifetime { "in all" } else { "by day" });
            format!("{name}, {figure} {period}: Roost booked {booked}, and the ledger has {ours}")
        };
        differing.map(describe).collect()
    }

    fn rows(&self, started: Instant) -> Vec<Row> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(_, entry)| Reverse(entry.account.spend_nanos));
        let row = |(spender, Entry { account, bids, nearly_spent }): (&Spender, &Entry)| Row {
            campaign: name_of(spender),
            bids: *bids,
            impressions: account.impressions,
            ledger: nanos_text(account.spend_nanos.into()),
            percent_of_budget: (self.least_budget(spender))
                .and_then(|budget| ratio(account.spend_nanos as f64 * 100.0, budget as f64)),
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
    use crate::bid::exchange::api::Terms;

    /// Day, spend, impressions and audits.
    type Line = (&'static str, u64, u64, u64);

    fn campaign() -> Spender {
        Spender::Campaign("a".into())
    }

    fn advertiser() -> Spender {
        Spender::Advertiser("a".into())
    }

    /// The campaign and its advertiser have these days, and their sums.
    fn spend(lines: &[Line]) -> Spend {
        let mut spend = Spend::new();
        for &(day, nanos, impressions, audits) in lines {
            for key in [day, ALL_DAYS]
                .map(|day| [campaign(), advertiser()].map(|it| (day.into(), it)))
                .concat()
            {
                let account = spend.entry(key).or_default();
                account.spend_nanos += nanos;
                account.impressions += impressions;
                *account.unpriced.entry("audit".into()).or_default() += audits;
            }
        }
        spend
    }

    /// The run spends 600 nanos, after `earlier` on Monday. `limited` has 1000 a day, and 1500 in all.
    fn report(limited: Spender, earlier: u64, after: &Spend) -> Report {
        let mut spenders =
            Spenders([campaign(), advertiser()].map(|it| (it, Terms::default())).into());
        spenders.0.get_mut(&campaign()).unwrap().advertiser = Some("a".into());
        let terms = spenders.0.get_mut(&limited).unwrap();
        (terms.daily_budget, terms.lifetime_budget) = (Some(1e-6), Some(1.5e-6));
        let (mut ledger, now) = (Ledger::new(spenders.into()), Instant::now());
        for price in [Price::Cleared(100), Price::Cleared(500), Price::Unpriced("audit")] {
            ledger.book("a", price, now);
        }
        ledger.report(&spend(&[("mon", earlier, 1, 0)]), after, now)
    }

    #[test]
    fn any_difference_in_a_day_or_a_lifetime_of_either_spender_is_caught() {
        let differences = |after: &Spend| report(campaign(), 50, after).differences.count;
        let right = || spend(&[("mon", 150, 2, 1), ("tue", 500, 1, 0)]);
        assert_eq!([differences(&right()), differences(&spend(&[("mon", 650, 3, 1)]))], [0, 0]);
        let plants: [fn(&mut Account); 3] = [
            |it| it.spend_nanos += 1,
            |it| it.impressions += 1,
            |it| it.unpriced.extend([("empty".into(), 1)]),
        ];
        for key in right().keys().chain(&[("mon".into(), Spender::Campaign("b".into()))]) {
            for plant in plants {
                let mut after = right();
                plant(after.entry(key.clone()).or_default());
                assert_eq!(differences(&after), 1, "{key:?}");
            }
        }
    }

    #[test]
    fn a_budget_that_is_passed_by_a_nano_is_caught() {
        for limited in [campaign(), advertiser()] {
            let judged = |earlier, after: &[Line]| {
                let report = report(limited.clone(), earlier, &spend(after));
                (report.budgets_90_percent_spent, report.budgets_passed.count)
            };
            assert_eq!(judged(299, &[("mon", 899, 3, 1)]), (0, 0));
            assert_eq!(judged(400, &[("mon", 1000, 3, 1)]), (1, 0));
            assert_eq!(judged(401, &[("mon", 1001, 3, 1)]), (1, 1));
            assert_eq!(judged(900, &[("mon", 1000, 2, 1), ("tue", 500, 1, 0)]), (2, 0));
            assert_eq!(judged(901, &[("mon", 901, 1, 0), ("tue", 600, 2, 1)]), (1, 1));
        }
    }
}
