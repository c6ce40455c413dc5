//! The parts of an OpenRTB 2.5 or 2.6 bid request that the bidder uses.

mod blocks;
mod body;
mod field;
mod user;

use std::borrow::Cow;

use serde::Deserialize;

use self::blocks::Blocks;
pub(crate) use self::body::json_text;
use self::body::parse_object;
pub use self::body::{BadRequest, inflate};
use self::field::Field;
pub use self::user::find_user;
use crate::money::{Currency, Micros};

/// Later impressions get no bid. This bounds a request's work and its response's size.
const MAX_IMPRESSIONS: usize = 100;

pub(crate) struct BidRequest<'a> {
    pub json: &'a str,
    pub id: Cow<'a, str>,
    /// Only those that are open to a banner bid.
    pub impressions: Vec<Impression<'a>>,
    /// `None` if the request lists none.
    pub currencies: Option<Vec<Currency>>,
    pub blocks: Blocks<'a>,
}

pub(crate) struct Impression<'a> {
    pub json: &'a str,
    pub id: Cow<'a, str>,
    pub sizes: Vec<Size>,
    pub floor: Micros,
    pub floor_currency: Currency,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Size {
    pub width: u32,
    pub height: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct RequestFields<'a> {
    id: Field<'a>,
    imp: Field<'a>,
    cur: Field<'a>,
    bcat: Field<'a>,
    cattax: Field<'a>,
    badv: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ImpressionFields<'a> {
    id: Field<'a>,
    banner: Field<'a>,
    bidfloor: Field<'a>,
    bidfloorcur: Field<'a>,
    pmp: Field<'a>,
}

/// A banner, or one of its formats.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct SizeFields<'a> {
    w: Field<'a>,
    h: Field<'a>,
    format: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct MarketplaceFields<'a> {
    private_auction: Field<'a>,
}

impl<'a> BidRequest<'a> {
    pub fn parse(json: &'a str) -> Result<Self, BadRequest> {
        let fields: RequestFields = parse_object(json, "a bid request")?;
        let id = fields.id.text().ok_or(BadRequest::Missing("id"))?;
        let mut offered = fields.imp.items().take(MAX_IMPRESSIONS).peekable();
        offered.peek().ok_or(BadRequest::Missing("imp"))?;
        let mut impressions = Vec::new();
        for field in offered {
            let imp: ImpressionFields = parse_object(field.json(), "each `imp`")?;
            let id = imp.id.text().ok_or(BadRequest::Missing("imp.id"))?;
            impressions.extend(imp.open_to_banners(field.json(), id));
        }
        let mut listed = fields.cur.items().filter_map(Field::text).peekable();
        let currencies = (listed.peek().is_some())
            .then(|| listed.filter_map(|code| Currency::parse(&code)).collect());
        let blocks = Blocks::read(fields.bcat, fields.cattax, fields.badv);
        Ok(Self { json, id, impressions, currencies, blocks })
    }
}

impl<'a> ImpressionFields<'a> {
    /// `None` too if a term cannot be read: a guess could break it.
    fn open_to_banners(&self, json: &'a str, id: Cow<'a, str>) -> Option<Impression<'a>> {
        for marketplace in self.pmp.items() {
            marketplace.object::<MarketplaceFields>().filter(|it| it.private_auction.is_off())?;
        }
        let floor = if self.bidfloor.is_absent() {
            Micros(0)
        } else {
            Micros::rounded_up(&self.bidfloor.text()?)?
        };
        let floor_currency = match self.bidfloorcur.json() {
            "null" | "\"\"" => Currency::USD,
            _ => Currency::parse(&self.bidfloorcur.text()?)?,
        };
        let banner: SizeFields = self.banner.object()?;
        let formats = banner.format.items().filter_map(|it| it.object::<SizeFields>()?.size());
        let sizes = banner.size().into_iter().chain(formats).collect();
        Some(Impression { json, id, sizes, floor, floor_currency })
    }
}

impl SizeFields<'_> {
    fn size(&self) -> Option<Size> {
        Some(Size { width: self.w.whole_number()?, height: self.h.whole_number()? })
    }
}
