//! The events of the topic `auctions`.

use roost_jsflow::Value;
use roost_model::{Event, UserId};
use serde::Serialize;

use crate::money::Micros;
use crate::notice::{Claims, Placement};

/// What a bid was made from.
#[derive(Clone, Serialize)]
pub(crate) struct Evidence {
    pub features: Value,
    pub keys: Value,
    pub models: Value,
    /// The value of the campaign's `log`.
    pub log: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_error: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Entry<'a> {
    Bid {
        currency: &'a str,
        floor: f64,
        #[serde(flatten)]
        evidence: &'a Evidence,
    },
    Win {
        price: Option<f64>,
    },
    Loss {
        /// OpenRTB's code.
        reason: Option<u32>,
    },
}

#[derive(Serialize)]
struct Record<'a> {
    user: Option<&'a UserId>,
    ts: u64,
    id: &'a str,
    bid: &'a str,
    campaign: &'a str,
    #[serde(flatten)]
    placement: Placement<'a>,
    #[serde(flatten)]
    entry: Entry<'a>,
}

impl Entry<'_> {
    pub fn win(price: Option<Micros>) -> Self {
        Self::Win { price: price.map(Micros::units) }
    }

    /// Its id is the bid's and its type, so that the topic takes a repeated notice once.
    pub fn event(self, claims: &Claims<'_>, user: Option<&UserId>, now_ms: u64) -> Event {
        let kind = match self {
            Self::Bid { .. } => "bid",
            Self::Win { .. } => "win",
            Self::Loss { .. } => "loss",
        };
        let (id, Claims { bid, campaign, .. }) = (format!("{}.{kind}", claims.bid), claims);
        let placement = claims.placement();
        let record = Record { user, ts: now_ms, id: &id, bid, campaign, placement, entry: self };
        let json = serde_json::to_string(&record).expect("plain data always encodes into a String");
        Event::own(json, user.cloned(), Some(id), now_ms)
    }
}
