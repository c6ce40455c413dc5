//! The fields of a campaign, and their rules.

use std::sync::Arc;

use super::campaign::{Budget, Campaign, FrequencyCap};
use super::creative::read_creatives;
use super::reader::{CampaignError, Fields, Ids, Reader, TableSchema};
use super::values::{self, amount, name, positive};
use crate::formula::{Formula, Formulas};
use crate::money::{Currency, Micros, Rates};

const FILE: TableSchema = TableSchema { name: "a campaign file", fields: &["campaign", "rates"] };
const CAMPAIGN: TableSchema = TableSchema {
    name: "a campaign",
    fields: &[
        "id",
        "price",
        "max_price",
        "currency",
        "adomain",
        "bundle",
        "categories",
        "seat",
        "deals",
        "start",
        "end",
        "paused",
        "frequency_cap",
        "daily_budget",
        "pacing",
        "when",
        "creative",
    ],
};
const CAP: TableSchema = TableSchema { name: "a frequency cap", fields: &["feature", "max"] };

#[derive(Default)]
pub(super) struct File {
    pub campaigns: Vec<Campaign>,
    pub rates: Rates,
    pub warnings: Vec<String>,
    ids: Ids,
    pub formulas: Formulas,
}

impl File {
    pub fn read(origin: &str, text: &str) -> Result<Self, CampaignError> {
        let (reader, mut file) = (Reader::new(origin, text), Self::default());
        if let Some(table) = reader.parse() {
            let root = Fields::new(&reader, &table, 0, &FILE);
            file.rates = Rates(root.entries("rates", values::rate).into_iter().collect());
            for fields in root.tables("campaign", &CAMPAIGN, "[[campaign]]") {
                let campaign = file.campaign(&fields);
                file.campaigns.extend(campaign);
            }
        }

        reader.finish().map(|()| file)
    }

    // These readers apply `?` last, so that one fault does not hide the next.

    fn campaign(&mut self, fields: &Fields<'_>) -> Option<Campaign> {
        let id = fields.required("id", name).inspect(|id| self.ids.insert(fields, id));
        let price = self.price(fields);
        let currency = fields.optional("currency", values::currency).unwrap_or(Currency::USD);
        let adomain = fields.required("adomain", values::domain);
        let start_ms = fields.optional("start", values::start_time).unwrap_or(0);
        let end_ms = fields.optional("end", values::end_time).unwrap_or(u64::MAX);
        if end_ms <= start_ms {
            fields.fault("end", "must be after `start`");
        }
        let when = fields.optional("when", |text| self.formulas.parse("when", text));
        if when.as_ref().is_some_and(|when| when.reads_nothing()) {
            let problem =
                "reads none of $.request, $.imp and $.features, so its value never changes";
            self.warn(fields, "when", problem);
        }
        Some(Campaign {
            categories: fields.list("categories", values::category),
            bundle: fields.optional("bundle", name).map(|it| (it.to_ascii_lowercase(), it)),
            seat: fields.optional("seat", name),
            deals: fields.list("deals", name),
            is_paused: fields.flag("paused").unwrap_or(false),
            frequency_cap: frequency_cap(fields),
            budget: self.budget(fields),
            creatives: read_creatives(fields, &mut self.warnings),
            schedule_ms: start_ms..end_ms,
            file_order: self.campaigns.len(),
            currency,
            when,
            id: id?,
            adomain: adomain?,
            price: price.as_ref()?.0,
            computed_price: price?.1,
        })
    }

    /// The most that the campaign bids, and the formula if it has one.
    fn price(&mut self, fields: &Fields<'_>) -> Option<(Micros, Option<Arc<Formula>>)> {
        let most = fields.optional("max_price", amount);
        let price = fields.required("price", |text| match text.contains("$.") {
            true => Ok((most.unwrap_or(Micros::MAX), Some(self.formulas.parse("price", text)?))),
            false => Ok((amount(text)?, None)),
        })?;
        match (&price, most) {
            ((_, Some(_)), None) => {
                self.warn(fields, "price", "is computed, and no `max_price` limits it")
            }
            ((fixed, None), Some(most)) if *fixed > most => {
                fields.fault("price", "is above `max_price`")
            }
            _ => {}
        }
        Some(price)
    }

    fn budget(&mut self, fields: &Fields<'_>) -> Option<Budget> {
        let is_paced = fields
            .optional("pacing", |text| values::one_of(text, &[("even", true), ("asap", false)]));
        if is_paced.is_some() && !fields.has("daily_budget") {
            self.warn(fields, "pacing", "has no effect without `daily_budget`");
        }
        let daily = fields.optional("daily_budget", amount)?;
        Some(Budget { daily, is_paced: is_paced.unwrap_or(true) })
    }

    fn warn(&mut self, fields: &Fields<'_>, field: &str, problem: &str) {
        self.warnings.push(format!("{}: `{field}` {problem}", fields.position(field)));
    }
}

fn frequency_cap(campaign: &Fields<'_>) -> Option<FrequencyCap> {
    let example = r#"{ feature = "impressions_24h", max = 3 }"#;
    let caps = campaign.tables("frequency_cap", &CAP, example);
    if caps.len() > 1 {
        campaign.fault("frequency_cap", "takes one cap; put further ones in `when`");
    }
    let fields = caps.first()?;
    let (feature, max) = (fields.required("feature", name), fields.required("max", positive));
    Some(FrequencyCap { feature: feature?, max: max? })
}
