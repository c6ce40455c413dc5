//! The JSON of a bid response.

use std::borrow::Cow;

use serde::Serialize;

use crate::auction::Winner;
use crate::campaigns::CLICK_MACRO;
use crate::money::Currency;
use crate::notice::NoticeKind;

const BANNER_MARKUP: u8 = 1;

#[derive(Serialize)]
struct Response<'a> {
    id: &'a str,
    cur: String,
    seatbid: [Seat<'a>; 1],
}

#[derive(Serialize)]
struct Seat<'a> {
    bid: &'a [Bid<'a>],
}

#[derive(Serialize)]
pub(crate) struct Bid<'a> {
    id: String,
    impid: &'a str,
    price: f64,
    nurl: String,
    burl: String,
    adm: Cow<'a, str>,
    adomain: [&'a str; 1],
    cid: &'a str,
    crid: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    cat: &'a [String],
    w: u32,
    h: u32,
    mtype: u8,
}

impl<'a> Bid<'a> {
    pub fn new(id: &str, winner: &Winner<'a>, url: impl Fn(NoticeKind) -> String) -> Self {
        let Winner { impression, campaign, creative } = *winner;
        let adm = match creative.landing {
            Some(_) => {
                creative.markup.replace(CLICK_MACRO, &for_html(&url(NoticeKind::Click))).into()
            }
            None => creative.markup.as_str().into(),
        };
        Self {
            id: id.to_owned(),
            impid: &impression.id,
            price: campaign.price.units(),
            nurl: url(NoticeKind::Win),
            burl: url(NoticeKind::Bill),
            adm,
            adomain: [&campaign.adomain],
            cid: &campaign.id,
            crid: &creative.id,
            cat: &campaign.categories,
            w: creative.size.width,
            h: creative.size.height,
            mtype: BANNER_MARKUP,
        }
    }
}

pub(crate) fn encode(request_id: &str, currency: Currency, bids: &[Bid<'_>]) -> Vec<u8> {
    let response =
        Response { id: request_id, cur: currency.to_string(), seatbid: [Seat { bid: bids }] };
    let mut json = Vec::with_capacity(1024 * bids.len());
    serde_json::to_writer(&mut json, &response).expect("plain data always encodes into a Vec");
    json
}

/// Quotes and brackets too: the URL's base may come from a `Host` header.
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
