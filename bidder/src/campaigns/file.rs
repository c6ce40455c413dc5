//! The fields of a campaign file, and their rules.

use std::collections::HashMap;

use roost_jsflow::{Expression, Reads};
use roost_model::limits::MAX_NAME_BYTES;
use toml::de::DeTable;

use super::reader::{CampaignError, Fields, Shape, Source, nearest};
use super::{CLICK_MACRO, Campaign, Condition, Creative, FrequencyCap};
use crate::money::{Currency, Micros};
use crate::request::Size;

const FILE: Shape = Shape { name: "a campaign file", fields: &["campaign"] };
const CAMPAIGN: Shape = Shape {
    name: "a campaign",
    fields: &[
        "id",
        "price",
        "currency",
        "adomain",
        "categories",
        "frequency_cap",
        "daily_budget",
        "when",
        "creative",
    ],
};
const CAP: Shape = Shape { name: "a frequency cap", fields: &["feature", "max"] };
const CREATIVE: Shape =
    Shape { name: "a creative", fields: &["id", "kind", "w", "h", "markup", "landing"] };

/// The campaigns in file order, and the warnings.
pub(super) fn read(
    origin: &str,
    text: &str,
) -> Result<(Vec<Campaign>, Vec<String>), CampaignError> {
    let source = Source::new(origin, text);
    let (mut campaigns, mut warnings) = (Vec::new(), Vec::new());
    match DeTable::parse(text) {
        Ok(table) => {
            let file = Fields::new(&source, table.get_ref(), 0, &FILE);
            let mut ids = Ids::default();
            for fields in file.tables("campaign", &CAMPAIGN, "[[campaign]]") {
                campaigns.extend(campaign(&fields, &mut ids, &mut warnings));
            }
        }
        Err(error) => {
            let offset = error.span().map_or(0, |span| span.start);
            source.fault(offset, &format!("invalid TOML: {}", error.message()));
        }
    }
    source.verdict().map(|()| (campaigns, warnings))
}

/// The ids seen so far, with their places.
#[derive(Default)]
struct Ids(HashMap<String, String>);

impl Ids {
    fn read_new(&mut self, fields: &Fields<'_>) -> Option<String> {
        let id = fields.required("id", name)?;
        if let Some(earlier) = self.0.insert(id.clone(), fields.place("id")) {
            fields.fault("id", &format!("{id:?} is already used at {earlier}"));
        }
        Some(id)
    }
}

// These readers apply `?` last, so that one fault does not hide the next.

fn campaign(fields: &Fields<'_>, ids: &mut Ids, warnings: &mut Vec<String>) -> Option<Campaign> {
    let id = ids.read_new(fields);
    let price = fields.required("price", amount);
    let currency = fields.optional("currency", |text| {
        Currency::parse(text).ok_or_else(|| must_be("an ISO 4217 code such as USD", text))
    });
    let adomain = fields.required("adomain", domain);
    let categories = fields.list("categories", category);
    let frequency_cap = frequency_cap(fields);
    let when = fields.optional("when", condition);
    if let Some(Condition {
        request: Reads::Nothing,
        imp: Reads::Nothing,
        features: Reads::Nothing,
        ..
    }) = when
    {
        warnings.push(format!(
            "{}: `when` reads none of $.request, $.imp and $.features, so its value never changes",
            fields.place("when")
        ));
    }
    if fields.optional("daily_budget", amount).is_some() {
        warnings.push(format!(
            "{}: `daily_budget` is not enforced yet: this campaign can spend without limit",
            fields.place("daily_budget")
        ));
    }
    fields.demand("creative");
    let tables = fields.tables("creative", &CREATIVE, "[[campaign.creative]]");
    if tables.is_empty() && fields.has("creative") {
        fields.fault("creative", "must hold at least one creative");
    }
    let mut creative_ids = Ids::default();
    let creatives =
        tables.iter().filter_map(|it| creative(it, &mut creative_ids, warnings)).collect();
    Some(Campaign {
        id: id?,
        price: price?,
        currency: currency.unwrap_or(Currency::USD),
        adomain: adomain?,
        categories,
        frequency_cap,
        when,
        creatives,
    })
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

fn creative(fields: &Fields<'_>, ids: &mut Ids, warnings: &mut Vec<String>) -> Option<Creative> {
    let id = ids.read_new(fields);
    fields.optional("kind", |kind| match nearest(kind, &["banner"]) {
        _ if kind.eq_ignore_ascii_case("banner") => Ok(()),
        Some(_) => Err(format!("{kind:?} is unknown; did you mean `banner`?")),
        None => Err(format!("{kind:?} is not supported: the only kind is `banner`")),
    });
    let (width, height) = (fields.required("w", positive), fields.required("h", positive));
    let landing = fields.optional("landing", web_url);
    let markup = fields.required("markup", |text| Ok(text.to_owned()))?;
    match (markup.contains(CLICK_MACRO), fields.has("landing")) {
        (true, false) => {
            fields.fault("markup", &format!("uses {CLICK_MACRO}, which needs `landing`"))
        }
        (false, true) => warnings.push(format!(
            "{}: `landing` has no effect, because the markup does not use {CLICK_MACRO}",
            fields.place("landing")
        )),
        _ => {}
    }
    Some(Creative { id: id?, size: Size { width: width?, height: height? }, markup, landing })
}

fn must_be(wanted: &str, text: &str) -> String {
    format!("must be {wanted}, not {text:?}")
}

fn name(text: &str) -> Result<String, String> {
    if text.len() > MAX_NAME_BYTES || text.contains(char::is_control) {
        return Err(format!("must be one line of at most {MAX_NAME_BYTES} bytes"));
    }
    Ok(text.trim().to_owned())
}

fn positive(text: &str) -> Result<u32, String> {
    let number = text.trim().parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| must_be("a whole number above 0", text))
}

fn amount(text: &str) -> Result<Micros, String> {
    let wanted = "an amount such as 2.50: above 0, at most 1000000000, with up to six decimals";
    Micros::exact(text).filter(|amount| amount.0 > 0).ok_or_else(|| must_be(wanted, text))
}

fn domain(text: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
    };
    let domain = text.trim().to_ascii_lowercase();
    let is_valid = domain.split('.').all(is_label);
    is_valid.then_some(domain).ok_or_else(|| must_be("a bare domain such as shop.example", text))
}

fn category(text: &str) -> Result<String, String> {
    let code = text.trim().to_ascii_uppercase();
    let is_valid = (code.strip_prefix("IAB"))
        .is_some_and(|numbers| numbers.splitn(2, '-').all(|it| it.parse::<u8>().is_ok()));
    let wanted = "codes of IAB Content Taxonomy 1.0, such as IAB18 or IAB18-5";
    is_valid.then_some(code).ok_or_else(|| must_be(wanted, text))
}

/// It goes into a `Location` header as it is.
fn web_url(text: &str) -> Result<String, String> {
    let url = text.trim();
    let is_valid = url.bytes().all(|byte| byte.is_ascii_graphic())
        && matches!(url.split_once("://"), Some(("http" | "https", rest)) if !rest.is_empty());
    let wanted = "an http or https URL, with spaces and non-ASCII characters percent-encoded";
    is_valid.then(|| url.to_owned()).ok_or_else(|| must_be(wanted, text))
}

fn condition(text: &str) -> Result<Condition, String> {
    let expression = Expression::parse("when", text)
        .map_err(|error| format!("is not valid JsFlow:\n{error}"))?;
    let [request, imp, features] = ["request", "imp", "features"].map(|it| expression.reads(it));
    Ok(Condition { expression, request, imp, features })
}
