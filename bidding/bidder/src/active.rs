//! The campaigns in force on one node, with their pauses and their money.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::budget::{Allowances, Funding};
use crate::campaigns::{Budgets, Campaigns, FrequencyCap};
use crate::money::{Currency, Micros};
use crate::reason::Reason;

/// The campaigns that a node bids with. Both lists are indexed by a campaign's rank.
pub(crate) struct ActiveCampaigns {
    pub campaigns: Arc<Campaigns>,
    paused: Vec<bool>,
    pub fundings: Vec<Funding>,
}

/// As [`Bidder::list`](crate::Bidder::list), for campaigns that are in force nowhere.
pub fn list_campaigns(campaigns: Campaigns, paused_ids: &[String], now_ms: u64) -> Value {
    ActiveCampaigns::unfunded(campaigns.into(), paused_ids).list(now_ms)
}

impl ActiveCampaigns {
    pub fn new(campaigns: Arc<Campaigns>, paused_ids: &[String], allowances: &Allowances) -> Self {
        let Self { campaigns, paused, .. } = Self::unfunded(campaigns, paused_ids);
        let fundings = allowances.assign(&campaigns.ranked, &paused);
        Self { campaigns, paused, fundings }
    }

    fn unfunded(campaigns: Arc<Campaigns>, paused_ids: &[String]) -> Self {
        let mut paused = Vec::from_iter(campaigns.ranked.iter().map(|it| it.is_paused));
        paused_ids.iter().filter_map(|id| campaigns.rank_of(id)).for_each(|it| paused[it] = true);
        Self { campaigns, paused, fundings: Vec::new() }
    }

    pub fn check_running(&self, rank: usize, now_ms: u64) -> Result<(), Reason> {
        match self.campaigns.ranked[rank].schedule_ms.contains(&now_ms) {
            _ if self.paused[rank] => Err(Reason::Paused),
            false => Err(Reason::Flight),
            true => Ok(()),
        }
    }

    pub fn list(&self, now_ms: u64) -> Value {
        let advertisers = self.campaigns.advertisers.iter().map(|it| {
            with_limits(json!({"id": it.id}), it.currency, &it.budgets, it.frequency_cap.as_ref())
        });
        json!({"campaigns": self.list_campaigns(now_ms), "advertisers": Value::from_iter(advertisers)})
    }

    fn list_campaigns(&self, now_ms: u64) -> Value {
        Value::from_iter(self.campaigns.in_file_order().into_iter().map(|(rank, campaign)| {
            let state = match self.check_running(rank, now_ms) {
                Ok(()) => "active",
                Err(Reason::Paused) => "paused",
                Err(_) if now_ms < campaign.schedule_ms.start => "scheduled",
                Err(_) => "ended",
            };
            let price = campaign.computed_price.as_ref();
            let view = json!({
                "id": campaign.id,
                "state": state,
                "price": price.map_or(json!(campaign.price.units()), |it| json!(it.expression.text())),
                "advertiser": campaign.advertiser.as_ref().map(|it| &it.id),
            });
            with_limits(view, campaign.currency, &campaign.budgets, campaign.frequency_cap.as_ref())
        }))
    }
}

fn with_limits(
    mut view: Value,
    currency: Currency,
    budgets: &Budgets,
    cap: Option<&FrequencyCap>,
) -> Value {
    view["currency"] = currency.as_str().into();
    view["daily_budget"] = budgets.daily.map(Micros::units).into();
    view["lifetime_budget"] = budgets.lifetime.map(Micros::units).into();
    view["time_zone"] = budgets.zone.name.as_str().into();
    view["frequency_cap"] = cap.map(|cap| json!({"feature": cap.feature, "max": cap.max})).into();
    view
}
