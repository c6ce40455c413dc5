//! The fields that campaigns and advertisers share: budgets and a frequency cap.

use roost_model::ledger::Spender;

use super::campaign::{Budgets, FrequencyCap};
use super::reader::{Fields, TableSchema};
use super::values::{self, amount, name, positive};
use crate::zone::Zone;

const CAP: TableSchema = TableSchema { name: "a frequency cap", fields: &["feature", "max"] };

/// `zone` holds if the table names none.
pub(super) fn read_budgets(fields: &Fields<'_>, zone: Option<&Zone>) -> Budgets {
    let is_paced =
        fields.optional("pacing", |text| values::one_of(text, &[("even", true), ("asap", false)]));
    if is_paced.is_some() && !fields.has("daily_budget") && !fields.has("lifetime_budget") {
        fields.warn("pacing", "has no effect without `daily_budget` or `lifetime_budget`");
    }
    Budgets {
        daily: fields.optional("daily_budget", amount),
        lifetime: fields.optional("lifetime_budget", amount),
        is_paced: is_paced.unwrap_or(true),
        zone: fields.optional("time_zone", values::zone).or(zone.cloned()).unwrap_or_default(),
    }
}

impl Budgets {
    /// Whether it would go as fast as requests come, without an end, though that was not asked for.
    pub(super) fn needs_an_end(&self) -> bool {
        self.is_paced && self.lifetime.is_some() && self.daily.is_none()
    }
}

pub(super) fn read_cap(fields: &Fields<'_>, owner: Option<Spender>) -> Option<FrequencyCap> {
    let example = r#"{ feature = "impressions_24h", max = 3 }"#;
    let caps = fields.tables("frequency_cap", &CAP, example);
    if caps.len() > 1 {
        fields.fault("frequency_cap", "takes one cap; put further ones in `when`");
    }
    let fields = caps.first()?;
    let (feature, max) = (fields.required("feature", name), fields.required("max", positive));
    Some(FrequencyCap { owner: owner?, feature: feature?, max: max? })
}
