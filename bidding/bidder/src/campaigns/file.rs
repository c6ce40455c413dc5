//! The fields of a campaign and of an advertiser, and their rules.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use roost_model::ledger::Spender;

use super::campaign::{Advertiser, Campaign};
use super::creative::read_creatives;
use super::limits::{read_budgets, read_cap};
use super::reader::{CampaignError, Fields, Ids, Reader, TableSchema, nearest};
use super::values::{self, amount, name};
use crate::formula::{FIELDS, Formula, Formulas};
use crate::models::ModelCall;
use crate::money::{Currency, Micros, Rates};

const FILE: TableSchema =
    TableSchema { name: "a campaign file", fields: &["campaign", "advertiser", "rates"] };
const ADVERTISER: TableSchema = TableSchema {
    name: "an advertiser",
    fields: &[
        "id",
        "currency",
        "time_zone",
        "daily_budget",
        "lifetime_budget",
        "pacing",
        "frequency_cap",
    ],
};
const CAMPAIGN: TableSchema = TableSchema {
    name: "a campaign",
    fields: &[
        "id",
        "price",
        "max_price",
        "currency",
        "advertiser",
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
        "lifetime_budget",
        "pacing",
        "time_zone",
        "when",
        "log",
        "creative",
    ],
};

#[derive(Default)]
pub(super) struct File {
    pub campaigns: Vec<Campaign>,
    pub advertisers: BTreeMap<String, Arc<Advertiser>>,
    pub rates: Rates,
    pub warnings: Vec<String>,
    ids: Ids,
    pub formulas: Formulas,
    /// Each model and list of inputs is here once.
    pub model_calls: Vec<ModelCall>,
    known_calls: HashSet<(String, Vec<String>)>,
}

impl File {
    pub fn read(origin: &str, text: &str) -> Result<Self, CampaignError> {
        let (reader, mut file) = (Reader::new(origin, text), Self::default());
        if let Some(table) = reader.parse() {
            let root = Fields::new(&reader, &table, 0, &FILE);
            file.rates = Rates(root.entries("rates", values::rate).into_iter().collect());
            let (tables, mut ids) =
                (root.tables("advertiser", &ADVERTISER, "[[advertiser]]"), Ids::default());
            let advertisers = Vec::from_iter(
                tables.iter().filter_map(|it| Some((it, advertiser(it, &mut ids)?))),
            );
            file.advertisers.extend(advertisers.iter().map(|(_, it)| (it.id.clone(), it.clone())));
            for fields in root.tables("campaign", &CAMPAIGN, "[[campaign]]") {
                let campaign = file.campaign(&fields);
                file.campaigns.extend(campaign);
            }
            file.review_advertisers(&advertisers);
        }
        file.warnings = reader.warnings.take();
        reader.finish().map(|()| file)
    }

    // These readers apply `?` last, so that one fault does not hide the next.

    fn campaign(&mut self, fields: &Fields<'_>) -> Option<Campaign> {
        let id = fields.required("id", name).inspect(|id| self.ids.insert(fields, id));
        let max_price = fields.optional("max_price", amount);
        let price = self.price(fields, max_price);
        let advertiser = fields.optional("advertiser", |id| self.advertiser_named(id.trim()));
        let adomain = fields.required("adomain", values::domain);
        let budgets = read_budgets(fields, advertiser.as_ref().map(|it| &it.budgets.zone));
        let start_ms =
            fields.optional("start", |it| values::time(it, &budgets.zone)).map_or(0, |it| it.start);
        let end_ms = fields
            .optional("end", |it| values::time(it, &budgets.zone))
            .map_or(u64::MAX, |it| it.end);
        if end_ms <= start_ms {
            fields.fault("end", "must be after `start`");
        }
        if budgets.needs_an_end() && !fields.has("end") {
            fields.warn("lifetime_budget", "is not paced, as the campaign has no `end`");
        }
        let [when, log] =
            ["when", "log"].map(|it| fields.optional(it, |text| self.formulas.parse(it, text)));
        if when.as_ref().is_some_and(|when| when.is_constant()) {
            fields.warn(
                "when",
                "reads none of $.request, $.imp and $.features, so its value never changes",
            );
        }
        let computed = price.as_ref().and_then(|(_, formula)| formula.as_ref());
        for (field, formula) in
            [("when", when.as_ref()), ("price", computed), ("log", log.as_ref())]
        {
            if let Some((formula, id)) = formula.zip(id.as_ref()) {
                self.review_formula(fields, field, formula, id);
            }
        }
        Some(Campaign {
            categories: fields.list("categories", values::category),
            bundle: fields.optional("bundle", name).map(|it| (it.to_ascii_lowercase(), it)),
            seat: fields.optional("seat", name),
            deals: fields.list("deals", name),
            is_paused: fields.flag("paused").unwrap_or(false),
            frequency_cap: read_cap(fields, id.clone().map(Spender::Campaign)),
            creatives: read_creatives(fields),
            schedule_ms: start_ms..end_ms,
            file_order: self.campaigns.len(),
            currency: currency(fields, advertiser.as_deref()),
            advertiser,
            budgets,
            max_price,
            when,
            log,
            id: id?,
            adomain: adomain?,
            price: price.as_ref()?.0,
            computed_price: price?.1,
        })
    }

    /// The most that the campaign bids by itself, and the formula if it has one.
    fn price(
        &self,
        fields: &Fields<'_>,
        most: Option<Micros>,
    ) -> Option<(Micros, Option<Arc<Formula>>)> {
        let price =
            fields.required("price", |text| match text.contains("$.") || text.contains('(') {
                true => {
                    Ok((most.unwrap_or(Micros::MAX), Some(self.formulas.parse("price", text)?)))
                }
                false => Ok((amount(text)?, None)),
            })?;
        match (&price, most) {
            ((_, Some(_)), None) => {
                fields.warn("price", "is computed, and no `max_price` limits it")
            }
            ((fixed, None), Some(most)) if *fixed > most => {
                fields.fault("price", "is above `max_price`")
            }
            _ => {}
        }
        Some(price)
    }

    fn advertiser_named(&self, id: &str) -> Result<Arc<Advertiser>, String> {
        let unknown = || format!("{id:?} is the `id` of no [[advertiser]]");
        self.advertisers.get(id).cloned().ok_or_else(unknown)
    }

    fn review_formula(&mut self, fields: &Fields<'_>, field: &str, formula: &Formula, id: &str) {
        for unknown in formula.expression.fields().into_iter().filter(|it| !FIELDS.contains(it)) {
            let advice = match nearest(unknown, &FIELDS) {
                Some(meant) => format!("did you mean `$.{meant}`?"),
                None => format!("a formula has $.{}", FIELDS.join(", $.")),
            };
            fields.warn(
                field,
                &format!("reads `$.{}`, which is always null; {advice}", unknown.escape_debug()),
            );
        }
        for call in &formula.models {
            if self.known_calls.insert(call.clone()) {
                let (model, inputs) = call.clone();
                let (campaign, position) = (id.into(), fields.position(field));
                self.model_calls.push(ModelCall { model, inputs, campaign, position });
            }
        }
    }

    fn review_advertisers(&self, advertisers: &[(&Fields<'_>, Arc<Advertiser>)]) {
        let endless =
            self.campaigns.iter().filter(|it| it.schedule_ms.end == u64::MAX && !it.is_paused);
        let endless = HashSet::<&String>::from_iter(
            endless.filter_map(|it| Some(&it.advertiser.as_ref()?.id)),
        );
        for (fields, advertiser) in advertisers {
            if advertiser.budgets.needs_an_end() && endless.contains(&advertiser.id) {
                fields.warn(
                    "lifetime_budget",
                    "is not paced, as one of the advertiser's campaigns has no `end`",
                );
            }
        }
    }
}

fn advertiser(fields: &Fields<'_>, ids: &mut Ids) -> Option<Arc<Advertiser>> {
    let id = fields.required("id", name).inspect(|id| ids.insert(fields, id));
    Some(Arc::new(Advertiser {
        currency: currency(fields, None),
        budgets: read_budgets(fields, None),
        frequency_cap: read_cap(fields, id.clone().map(Spender::Advertiser)),
        id: id?,
    }))
}

/// A campaign has its advertiser's, so that their spend adds up exactly.
fn currency(fields: &Fields<'_>, advertiser: Option<&Advertiser>) -> Currency {
    let (own, shared) =
        (fields.optional("currency", values::currency), advertiser.map(|it| it.currency));
    if let Some((_, shared)) = own.zip(shared).filter(|(own, shared)| own != shared) {
        fields.fault("currency", &format!("must be its advertiser's, {}", shared.as_str()));
    }
    own.or(shared).unwrap_or(Currency::USD)
}
