//! Which impressions count against which frequency cap.

use roost_jsflow::Value;
use roost_model::ledger::Spender;

use super::{Campaigns, FrequencyCap};

impl Campaigns {
    /// The features of a campaign's own cap and of its advertiser's.
    pub fn cap_features(&self, id: &str) -> [Option<&str>; 2] {
        self.named(id).map(|it| it.caps()).unwrap_or_default().map(|cap| Some(&*cap?.feature))
    }

    /// What the cap's feature has counted. `None` if that is no number.
    pub(crate) fn count_in(&self, feature: &Value, cap: &FrequencyCap) -> Option<f64> {
        let count = |entry: &Value| if entry.is_null() { Some(0.0) } else { entry.as_f64() };
        match (feature, &cap.owner) {
            (Value::Object(_), Spender::Campaign(id)) => count(feature.field(id)),
            // Its task may count by campaign or by advertiser.
            (Value::Object(entries), Spender::Advertiser(id)) => {
                let advertiser_of = |campaign| Some(&self.named(campaign)?.advertiser.as_ref()?.id);
                let own =
                    entries.iter().filter(|(campaign, _)| advertiser_of(campaign) == Some(id));
                let by_campaign = own.map(|(_, entry)| count(entry)).sum::<Option<f64>>()?;
                Some(by_campaign.max(count(feature.field(id))?))
            }
            // A feature without keys is one count for all that name it.
            _ => count(feature),
        }
    }

    /// If the impressions of the campaign `other` count against `cap`, says which of its own caps has
    /// that count.
    pub(crate) fn shared_cap(
        &self,
        cap: &FrequencyCap,
        is_unkeyed: bool,
        other: &str,
    ) -> Option<usize> {
        let is_same =
            |it: &FrequencyCap| it.owner == cap.owner || is_unkeyed && it.feature == cap.feature;
        self.named(other)?.caps().iter().position(|it| it.is_some_and(is_same))
    }
}
