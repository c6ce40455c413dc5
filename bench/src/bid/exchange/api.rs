//! Reads campaigns, advertisers and their spend from the admin API.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use roost_model::ledger::{DAY_MS, Spender};
use serde::Deserialize;

use crate::launch::Admin;

/// A campaign or an advertiser.
#[derive(Debug, Default, Deserialize)]
pub struct Terms {
    pub id: String,
    pub advertiser: Option<String>,
    pub daily_budget: Option<f64>,
    pub lifetime_budget: Option<f64>,
    pub frequency_cap: Option<Cap>,
}

#[derive(Debug, Deserialize)]
pub struct Cap {
    pub max: u64,
}

#[derive(Debug, Default)]
pub struct Spenders(pub BTreeMap<Spender, Terms>);

impl Spenders {
    /// The campaign, and then its advertiser.
    pub fn of(&self, campaign: &str) -> impl Iterator<Item = Spender> + use<> {
        let own = Spender::Campaign(campaign.into());
        let advertiser = self.0.get(&own).and_then(|it| it.advertiser.clone());
        [own].into_iter().chain(advertiser.map(Spender::Advertiser))
    }
}

pub fn name_of(spender: &Spender) -> String {
    match spender {
        Spender::Campaign(id) => id.clone(),
        Spender::Advertiser(id) => format!("advertiser {id}"),
    }
}

#[derive(Debug, Default, Deserialize)]
pub struct Account {
    pub spend_nanos: u64,
    pub impressions: u64,
    pub unpriced: BTreeMap<String, u64>,
}

/// Each spender's bookings, by day and for [`ALL_DAYS`].
pub type Spend = BTreeMap<(String, Spender), Account>;

pub const ALL_DAYS: &str = "all";

#[derive(Deserialize)]
struct Listing<T> {
    campaigns: Vec<T>,
    advertisers: Vec<T>,
}

impl<T> Listing<T> {
    fn named(self, id_of: fn(&T) -> String) -> impl Iterator<Item = (Spender, T)> {
        let campaigns =
            self.campaigns.into_iter().map(move |it| (Spender::Campaign(id_of(&it)), it));
        campaigns.chain(
            self.advertisers.into_iter().map(move |it| (Spender::Advertiser(id_of(&it)), it)),
        )
    }
}

pub async fn spenders(admin: &mut Admin) -> Result<Spenders> {
    let listing: Listing<Terms> = admin.get("/v1/campaigns").await?;
    Ok(Spenders(listing.named(|it| it.id.clone()).collect()))
}

/// Fetches the spend of each date that some time zone has had since then, and of all days.
pub async fn spend(admin: &mut Admin, since: SystemTime) -> Result<Spend> {
    #[derive(Deserialize)]
    struct Entry {
        #[serde(alias = "campaign", alias = "advertiser")]
        id: String,
        #[serde(flatten)]
        account: Account,
    }
    let (mut spend, one_day) = (Spend::new(), Duration::from_millis(DAY_MS));
    for day in days(since - one_day, SystemTime::now() + one_day).chain([ALL_DAYS.into()]) {
        let listing: Listing<Entry> = admin.get(&format!("/v1/spend?day={day}")).await?;
        let named = listing.named(|it| it.id.clone());
        spend.extend(named.map(|(spender, entry)| ((day.clone(), spender), entry.account)));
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
