//! The parts of an OpenRTB 2.5 or 2.6 bid request that the bidder uses.

mod blocks;

mod media;
mod native;

mod terms;

use std::borrow::Cow;

use roost_openrtb::{BadRequest, Field, Outline, fields, parse_object, permits_precise_location};

pub(crate) use self::blocks::Blocks;
pub(crate) use self::media::{Format, Media, Size};
pub(crate) use self::native::{Asset, IMAGE_METHOD, IMPRESSION_EVENT, NativeRequest};
pub(crate) use self::terms::{Deal, Terms};
use crate::money::Currency;

/// Impressions past this many get no bid, which bounds the work and the response's size.
const MAX_IMPRESSIONS: usize = 100;
/// Each bid repeats its impression's id, so one with a longer id gets none.
const MAX_ID_BYTES: usize = 1024;

pub(crate) struct BidRequest<'a> {
    pub outline: Outline<'a>,
    pub id: Cow<'a, str>,
    pub impressions: Vec<Impression<'a>>,
    /// The currencies that the request takes, or `None` if it lists none.
    pub currencies: Option<Vec<Currency>>,
    pub blocks: Blocks<'a>,
    pub is_test: bool,
    /// `user`, `device` and `regs`, which hold the privacy signals.
    signals: [Field<'a>; 3],
}

pub(crate) struct Impression<'a> {
    pub json: &'a str,
    pub id: Cow<'a, str>,
    /// The kinds of media that are offered.
    pub media: Vec<Media<'a>>,
    /// The commercial terms, or `None` if one cannot be read, as a guess could break it.
    pub terms: Option<Terms<'a>>,
    pub is_secure: bool,
    /// How long its billing notice may take.
    pub billed_within_s: Option<u32>,
}

fields! {
    struct ImpressionFields {
        id, banner, video, audio, native, bidfloor, bidfloorcur, pmp, secure, exp, qty, ext,
    }
    struct SiteFields { domain, bundle }
}

impl<'a> BidRequest<'a> {
    pub fn read(outline: Outline<'a>) -> Result<Self, BadRequest> {
        let [id, imp, cur, test, user, device, regs] =
            outline.pick(["id", "imp", "cur", "test", "user", "device", "regs"])?;
        let blocks = Blocks::read(&outline)?;
        let id = id.text().ok_or(BadRequest::Missing("id"))?;
        let offered = imp.items().take(MAX_IMPRESSIONS);
        let impressions = offered.map(Impression::parse).collect::<Result<Vec<_>, _>>()?;
        if impressions.is_empty() {
            return Err(BadRequest::Missing("imp"));
        }
        let mut listed = cur.words().peekable();
        let currencies = (listed.peek().is_some())
            .then(|| listed.filter_map(|code| Currency::parse(&code)).collect());
        let (is_test, signals) = (!test.is_off(), [user, device, regs]);
        Ok(Self { outline, id, impressions, currencies, blocks, is_test, signals })
    }

    /// The domain of the site or the screen, or the app's bundle.
    pub fn site(&self) -> Option<Cow<'a, str>> {
        let [site, app, dooh] = self.outline.pick(["site", "app", "dooh"]).ok()?;
        let of = |field: Field<'a>| (!field.is_absent()).then(|| field.object::<SiteFields>())?;
        let domain = |field| of(field)?.domain.text();
        domain(site).or_else(|| of(app)?.bundle.text()).or_else(|| domain(dooh))
    }

    pub fn permits_precise_location(&self) -> bool {
        permits_precise_location(self.signals)
    }
}

impl<'a> Impression<'a> {
    fn parse(field: Field<'a>) -> Result<Self, BadRequest> {
        let fields: ImpressionFields = parse_object(field.json(), "each `imp`")?;
        Ok(Self {
            json: field.json(),
            id: fields.id.text().ok_or(BadRequest::Missing("imp.id"))?,
            media: Media::offered_in(&fields),
            terms: Terms::read(&fields).filter(|_| fields.id.json().len() <= MAX_ID_BYTES),
            is_secure: !fields.secure.is_off(),
            billed_within_s: fields.exp.whole_number(),
        })
    }

    pub fn media_for(&self, format: Format) -> Option<&Media<'a>> {
        self.media.iter().find(|media| media.takes(format))
    }
}
