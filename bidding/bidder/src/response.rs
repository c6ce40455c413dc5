//! The JSON of a bid response.

use std::borrow::Cow;

use roost_openrtb::NoticeKind;
use serde::Serialize;

use crate::auction::Winner;
use crate::campaigns::{BILL_MACRO, CLICK_MACRO, Campaigns};
use crate::money::Currency;
use crate::native;
use crate::request::Format;

#[derive(Serialize)]
struct Response<'a> {
    id: &'a str,
    cur: &'a str,
    seatbid: Vec<Seat<'a>>,
}

#[derive(Serialize)]
struct Seat<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    seat: Option<&'a str>,
    bid: Vec<Bid<'a>>,
}

#[derive(Serialize)]
pub(crate) struct Bid<'a> {
    #[serde(skip)]
    seat: Option<&'a str>,
    id: String,
    impid: &'a str,
    price: f64,
    nurl: String,
    burl: String,
    lurl: String,
    adm: Cow<'a, str>,
    adomain: [&'a str; 1],
    cid: &'a str,
    crid: &'a str,
    mtype: u8,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    cat: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    attr: &'a [u32],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    apis: &'a [u32],
    #[serde(skip_serializing_if = "Option::is_none")]
    dealid: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bundle: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    language: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    langb: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    w: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    h: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wratio: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hratio: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<u32>,
    /// For how many seconds it holds money or a place in a cap, unless a notice comes.
    #[serde(skip_serializing_if = "Option::is_none")]
    exp: Option<u64>,
}

impl<'a> Bid<'a> {
    pub fn new(
        id: &str,
        campaigns: &'a Campaigns,
        Winner { lot, offer, price }: Winner<'a>,
        exp: Option<u64>,
        url: impl Fn(NoticeKind) -> String,
    ) -> Self {
        let (campaign, creative) = campaigns.get(offer);
        let media = lot.impression.media_for(creative.format);
        let burl = url(NoticeKind::Bill);
        let mut adm = Cow::from(&creative.markup);
        if let Some(wanted) = media.and_then(|media| media.native.as_ref()) {
            adm = native::markup(wanted, &creative.assets, &url(NoticeKind::Click), &burl).into();
        } else {
            if creative.has_click_url {
                adm = adm.replace(CLICK_MACRO, &for_html(&url(NoticeKind::Click))).into();
            }
            if creative.has_bill_url {
                adm = adm.replace(BILL_MACRO, &for_html(&burl)).into();
            }
        }
        let ratio = media.and_then(|media| media.ratio_for(creative.format));
        let language = creative.language.as_deref();
        Self {
            seat: campaign.seat.as_deref(),
            id: id.to_owned(),
            impid: &lot.impression.id,
            price: price.bid.units(),
            nurl: url(NoticeKind::Win),
            burl,
            lurl: url(NoticeKind::Loss),
            adm,
            adomain: [&campaign.adomain],
            cid: &campaign.id,
            crid: &creative.id,
            mtype: match creative.format {
                Format::Banner(_) | Format::Flexible(_) => 1,
                Format::Video => 2,
                Format::Audio => 3,
                Format::Native => 4,
            },
            cat: &campaign.categories,
            attr: &creative.attributes,
            apis: &creative.apis,
            dealid: lot.deal.map(|deal| &*deal.id),
            bundle: campaign.bundle.as_ref().map(|(_, as_written)| as_written.as_str()),
            language: language.filter(|code| code.len() == 2),
            langb: language.filter(|code| code.len() != 2),
            w: creative.size.map(|size| size.width),
            h: creative.size.map(|size| size.height),
            wratio: ratio.map(|ratio| ratio.width),
            hratio: ratio.map(|ratio| ratio.height),
            dur: creative.duration,
            protocol: creative.protocol,
            exp,
        }
    }
}

pub(crate) fn encode(request_id: &str, currency: Currency, bids: Vec<Bid<'_>>) -> Vec<u8> {
    let (mut json, mut seatbid) = (Vec::with_capacity(1664 * bids.len()), Vec::<Seat>::new());
    for bid in bids {
        match seatbid.iter_mut().find(|it| it.seat == bid.seat) {
            Some(seat) => seat.bid.push(bid),
            None => seatbid.push(Seat { seat: bid.seat, bid: vec![bid] }),
        }
    }
    let response = Response { id: request_id, cur: currency.as_str(), seatbid };
    serde_json::to_writer(&mut json, &response).expect("plain data always encodes into a Vec");
    json
}

/// Escapes a URL for HTML, quotes and brackets too, as its base may come from a `Host` header.
fn for_html(url: &str) -> String {
    let mut escaped = String::with_capacity(url.len() + 32);
    let mut copied = 0;
    for (at, byte) in url.bytes().enumerate() {
        let entity = match byte {
            b'&' => "&amp;",
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'"' => "&quot;",
            b'\'' => "&#39;",
            _ => continue,
        };
        escaped.extend([&url[copied..at], entity]);
        copied = at + 1;
    }
    escaped.push_str(&url[copied..]);
    escaped
}
