//! The signed URLs by which an exchange or a browser reports on a bid.

use std::borrow::Cow;

use roost_model::{Event, Secret, TopicName, UserHash, UserId};
use serde_json::json;

use crate::money::Micros;

/// Room for a usual URL, after its base.
const URL_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    Win,
    Bill,
    Click,
}

impl NoticeKind {
    pub fn from_path(path: &str) -> Option<Self> {
        [Self::Win, Self::Bill, Self::Click].into_iter().find(|kind| kind.path() == path)
    }

    fn path(self) -> &'static str {
        match self {
            Self::Win => "/openrtb2/win",
            Self::Bill => "/openrtb2/bill",
            Self::Click => "/openrtb2/click",
        }
    }

    fn topic(self) -> Option<TopicName> {
        match self {
            Self::Win => None,
            Self::Bill => TopicName::parse("impressions").ok(),
            Self::Click => TopicName::parse("clicks").ok(),
        }
    }
}

/// What a verified notice asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The same as [`notice_key`].
    pub key: UserHash,
    /// Its `id` is the bid's, so the topic takes it once however often the URL is called.
    pub event: Option<(TopicName, Event)>,
    /// For a click, the creative's `landing`, unless it has left the campaign file.
    pub redirect: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoticeError {
    #[error("the notice is not signed for this route: call the URL exactly as the bid gave it")]
    BadSignature,
    #[error("the notice has expired")]
    Expired,
}

/// Where a notice belongs, unverified: with its user, or else with its bid, so that a repeat
/// reaches the same slot.
pub fn notice_key(query: &str) -> Option<UserHash> {
    Received::parse(query).ticket.key()
}

/// The signed parameters, as text. `user` is empty for an anonymous user.
#[derive(Default)]
pub(crate) struct Ticket<'a> {
    pub user: Cow<'a, str>,
    pub campaign: Cow<'a, str>,
    pub creative: Cow<'a, str>,
    pub bid: Cow<'a, str>,
    /// The bid's price.
    pub micros: Cow<'a, str>,
    /// In epoch milliseconds.
    pub expires: Cow<'a, str>,
}

impl Ticket<'_> {
    /// What all of its URLs have in common.
    pub fn query(&self) -> String {
        form_urlencoded::Serializer::new(String::with_capacity(URL_BYTES))
            .extend_pairs(self.parameters().into_iter().filter(|(_, value)| !value.is_empty()))
            .finish()
    }

    pub fn url(&self, kind: NoticeKind, base_url: &str, query: &str, secret: &Secret) -> String {
        let mut url = String::with_capacity(base_url.len() + URL_BYTES);
        url.extend([base_url.trim_end_matches('/'), kind.path(), "?", query, "&sig="]);
        url.push_str(&secret.sign(&self.signed_parts(kind)));
        if kind != NoticeKind::Click {
            // The exchange fills this in, so it can be neither escaped nor signed.
            url.push_str("&price=${AUCTION_PRICE}");
        }
        url
    }

    fn parameters(&self) -> [(&'static str, &str); 6] {
        [
            ("user", &self.user),
            ("campaign", &self.campaign),
            ("creative", &self.creative),
            ("bid", &self.bid),
            ("micros", &self.micros),
            ("expires", &self.expires),
        ]
    }

    /// Decoded values are signed, so a client may encode the URL in its own way.
    fn signed_parts(&self, kind: NoticeKind) -> [&[u8]; 7] {
        let mut parts = [kind.path().as_bytes(); 7];
        parts[1..].copy_from_slice(&self.parameters().map(|(_, value)| value.as_bytes()));
        parts
    }

    fn key(&self) -> Option<UserHash> {
        let name = [&self.user, &self.bid].into_iter().find(|name| !name.is_empty())?;
        Some(UserHash::of(name.as_bytes()))
    }
}

#[derive(Default)]
pub(crate) struct Received<'a> {
    pub ticket: Ticket<'a>,
    signature: Cow<'a, str>,
    clearing_price: Cow<'a, str>,
}

impl<'a> Received<'a> {
    pub fn parse(query: &'a str) -> Self {
        let mut received = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            // Markup that is not read as HTML, such as a script, leaves `&amp;` in the URL.
            let field = match name.trim_start_matches("amp;") {
                "user" => &mut received.ticket.user,
                "campaign" => &mut received.ticket.campaign,
                "creative" => &mut received.ticket.creative,
                "bid" => &mut received.ticket.bid,
                "micros" => &mut received.ticket.micros,
                "expires" => &mut received.ticket.expires,
                "sig" => &mut received.signature,
                "price" => &mut received.clearing_price,
                _ => continue,
            };
            if field.is_empty() {
                *field = value;
            }
        }
        received
    }

    pub fn verify(
        &self,
        kind: NoticeKind,
        secret: &Secret,
        now_ms: u64,
    ) -> Result<Notice, NoticeError> {
        let ticket = &self.ticket;
        let is_ours = secret.verify(&ticket.signed_parts(kind), self.signature.as_bytes());
        let key = ticket.key().filter(|_| is_ours).ok_or(NoticeError::BadSignature)?;
        if !ticket.expires.parse().is_ok_and(|expires: u64| now_ms < expires) {
            return Err(NoticeError::Expired);
        }
        let event = kind.topic().map(|topic| (topic, self.event(kind, now_ms)));
        Ok(Notice { key, event, redirect: None })
    }

    fn event(&self, kind: NoticeKind, now_ms: u64) -> Event {
        let ticket = &self.ticket;
        let user = UserId::parse(&ticket.user);
        let bid_price = ticket.micros.parse().map(Micros).unwrap_or_default();
        let price = Micros::nearest(&self.clearing_price)
            .filter(|&price| kind == NoticeKind::Bill && price <= bid_price);
        let json = json!({
            "user": user,
            "campaign": ticket.campaign,
            "price": price.map(Micros::units),
            "ts": now_ms,
            "id": ticket.bid,
        });
        Event {
            received_ms: now_ms,
            time_ms: now_ms as i64,
            user,
            id: Some(ticket.bid.to_string()),
            json: json.to_string(),
        }
    }
}
