//! Reads campaigns and their spend from the admin API.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use roost_model::ledger::DAY_MS;
use serde::Deserialize;

use crate::launch::Admin;

#[derive(Debug, Deserialize)]
pub struct Campaign {
    pub id: String,
    pub daily_budget: Option<f64>,
    pub frequency_cap: Option<Cap>,
}

#[derive(Debug, Deserialize)]
pub struct Cap {
    pub max: u64,
}

#[derive(Debug, Default, Deserialize)]
pub struct Account {
    pub spend_nanos: u64,
    pub impressions: u64,
    pub unpriced: BTreeMap<String, u64>,
}

/// Each campaign's bookings, keyed by day and campaign id.
pub type Spend = BTreeMap<(String, String), Account>;

#[derive(Deserialize)]
struct Listing<T> {
    campaigns: Vec<T>,
}

pub async fn campaigns(admin: &mut Admin) -> Result<Vec<Campaign>> {
    Ok(admin.get::<Listing<_>>("/v1/campaigns").await?.campaigns)
}

/// Fetches the spend of each day from that of `since` to today.
pub async fn spend(admin: &mut Admin, since: SystemTime) -> Result<Spend> {
    #[derive(Deserialize)]
    struct Entry {
        campaign: String,
        #[serde(flatten)]
        account: Account,
    }
    let mut spend = Spend::new();
    for day in days(since, SystemTime::now()) {
        let listing: Listing<Entry> = admin.get(&format!("/v1/spend?day={day}")).await?;
        let keyed = |entry: Entry| ((day.clone(), entry.campaign), entry.account);
        spend.extend(listing.campaigns.into_iter().map(keyed));
    }
    Ok(spend)
}

fn days(from: SystemTime, to: SystemTime) -> impl Iterator<Item = String> {
    let day_of = |time: SystemTime| {
        time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64 / DAY_MS
    };
    (day_of(from)..=day_of(to)).map(|day| {
        let midnight = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_millis(day * DAY_MS));
        midnight.to_string().chars().take_while(|it| *it != 'T').collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_across_midnight_touches_both_days() {
        let from = humantime::parse_rfc3339("2026-12-31T23:59:59Z").unwrap();
        let touched: Vec<_> = days(from, from + Duration::from_secs(1)).collect();
        assert_eq!(touched, ["2026-12-31", "2027-01-01"]);
    }
}
