//! Adds up the days of a ledger of format 1, which kept no lifetime sums.

use std::collections::BTreeMap;

use roost_model::ledger::{Account, Day, Period, Spend, day_of};

use crate::shared::accounts::{ACCOUNTS_PER_PAGE, MAX_SUM};
use crate::{Ledger, Result};

/// The first day of 2020, which is before any release.
const FIRST_DAY: Day = 18_262;
/// Nodes chose the dates, and their clocks may have been ahead.
const DAYS_AHEAD: Day = 366;

/// Call it while no node runs. A repeat changes nothing, even after nodes have booked more.
pub(crate) async fn sum_lifetimes(ledger: &dyn Ledger) -> Result<()> {
    let days = FIRST_DAY..day_of(ledger.now_ms().await?) + DAYS_AHEAD;
    let mut sums = BTreeMap::<Account, Spend>::new();
    let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more).min(MAX_SUM);
    for day in ledger.days_with_spend(days).await? {
        for spend in ledger.spend(Period::Day(day)).await? {
            let account = Account { day: Period::Lifetime.day(), ..spend.account };
            let sum = sums.entry(account).or_insert_with_key(|it| Spend::nothing(it.clone()));
            add(&mut sum.nanos, spend.nanos);
            add(&mut sum.impressions, spend.impressions);
            add(&mut sum.doubtful_nanos, spend.doubtful_nanos);
            sum.unpriced.iter_mut().zip(spend.unpriced).for_each(|(sum, more)| add(sum, more));
        }
    }
    for page in Vec::from_iter(sums.into_values()).chunks(ACCOUNTS_PER_PAGE) {
        ledger.open_lifetimes(page).await?;
    }
    Ok(())
}
