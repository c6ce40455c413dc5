//! The signed URLs of a bid.

use std::borrow::Cow;
use std::fmt::Write;

use roost_model::ledger::{Day, Hour};
use roost_model::{Secret, UserHash};
use roost_openrtb::{LOSS_MACRO, NoticeKind};
use serde::Serialize;

use crate::budget::{BUDGETS, Reserved};
use crate::money::{Micros, Quantity};

/// Room for a usual URL, after its base.
const URL_BYTES: usize = 448;
/// A longer id or site of a request is left out, as an exchange may cut a long URL.
const MAX_CARRIED_BYTES: usize = 256;
/// The claims' query parameters. An empty one is left out of the URL and of its signature, so adding a
/// name breaks no older URL.
const NAMES: [&str; 22] = [
    "user", "home", "campaign", "creative", "bid", "micros", "own", "cur", "qty", "at", "expires",
    "lands", "test", "markup", "auction", "imp", "site", "deal", "adv", "tz", "advtz", "log",
];

type Values<'a> = [Cow<'a, str>; NAMES.len()];

pub(crate) struct Claims<'a> {
    /// The id or the alias of the bid's user, or `None` if they are anonymous.
    pub user: Option<&'a str>,
    /// Picks the slot of an anonymous user's notices.
    pub routing_key: Option<UserHash>,
    pub campaign: &'a str,
    pub creative: &'a str,
    pub bid: &'a str,
    pub price: Micros,
    /// The price in the campaign's `currency`.
    pub own_price: Micros,
    pub currency: &'a str,
    pub quantity: Option<Quantity>,
    pub at_ms: u64,
    pub expires_ms: u64,
    /// The reservation of the bid's cost, and the name of the node that has it.
    pub reservation: Option<(Reserved, &'a str)>,
    pub is_test: bool,
    /// The creative holds the billing URL.
    pub bills_from_markup: bool,
    /// The ids of the request and of its impression.
    pub auction: Option<&'a str>,
    pub imp: Option<&'a str>,
    pub site: Option<&'a str>,
    pub deal: Option<&'a str>,
    pub advertiser: Option<&'a str>,
    /// How far the clocks of the campaign and of its advertiser were ahead of UTC.
    pub offsets_minutes: [i16; 2],
    /// The bid is in the auction log, so its win or loss goes there too.
    pub is_logged: bool,
}

/// What the events of a bid say of where it was made.
#[derive(Serialize)]
pub(crate) struct Placement<'a> {
    auction: Option<&'a str>,
    imp: Option<&'a str>,
    site: Option<&'a str>,
    creative: &'a str,
    deal: Option<&'a str>,
    bid_price: f64,
    advertiser: Option<&'a str>,
}

/// The part that all of a bid's notice URLs have in common.
pub(crate) struct EncodedClaims<'a> {
    values: Values<'a>,
    query: String,
    has_quantity: bool,
}

impl<'a> Claims<'a> {
    /// Returns the most that the bid can cost, in nanos of the campaign's currency.
    pub fn most_cost(&self) -> u64 {
        self.quantity.unwrap_or(Quantity::ONE).cost_at(self.own_price)
    }

    /// The bid's date and hour for its campaign, and for its advertiser.
    pub fn local_times(&self) -> [(Day, Hour); 2] {
        self.offsets_minutes.map(|offset| Hour::at(self.at_ms, offset))
    }

    pub fn placement(&self) -> Placement<'a> {
        let Self { creative, deal, advertiser, .. } = *self;
        let [auction, imp, site] = [self.auction, self.imp, self.site]
            .map(|text| text.filter(|it| it.len() <= MAX_CARRIED_BYTES));
        Placement {
            auction,
            imp,
            site,
            creative,
            deal,
            bid_price: self.own_price.units(),
            advertiser,
        }
    }

    pub fn encode(&self) -> EncodedClaims<'a> {
        let Placement { auction, imp, site, .. } = self.placement();
        let text = |text: Option<&'a str>| Cow::from(text.unwrap_or_default());
        let [offset, advertiser_offset] = self.offsets_minutes.map(|minutes| match minutes {
            0 => Cow::default(),
            _ => minutes.to_string().into(),
        });
        let number =
            |number: Option<u64>| number.map_or(Cow::default(), |it| it.to_string().into());
        let values = [
            self.user.unwrap_or_default().into(),
            number(self.routing_key.map(|routing_key| routing_key.0)),
            self.campaign.into(),
            self.creative.into(),
            self.bid.into(),
            number(Some(self.price.0)),
            number(Some(self.own_price.0).filter(|own| *own != self.price.0)),
            self.currency.into(),
            number(self.quantity.map(|quantity| quantity.0)),
            number(Some(self.at_ms)),
            number(Some(self.expires_ms)),
            self.reservation.map(reservation_text).unwrap_or_default().into(),
            number(self.is_test.then_some(1)),
            number(self.bills_from_markup.then_some(1)),
            text(auction),
            text(imp),
            text(site),
            text(self.deal),
            text(self.advertiser),
            offset,
            advertiser_offset,
            number(self.is_logged.then_some(1)),
        ];
        let mut query = form_urlencoded::Serializer::new(String::with_capacity(URL_BYTES));
        let query = query.extend_pairs(pairs(&values)).finish();
        EncodedClaims { values, query, has_quantity: self.quantity.is_some() }
    }

    fn read(values: &'a Values<'a>) -> Option<Self> {
        let [
            user,
            routing_key,
            campaign,
            creative,
            bid,
            micros,
            own,
            currency,
            qty,
            at,
            expires,
            reservation,
            test,
            markup,
            auction,
            imp,
            site,
            deal,
            advertiser,
            offset,
            advertiser_offset,
            log,
        ] = values;
        let text = |value: &'a Cow<'a, str>| Some(&**value).filter(|it| !it.is_empty());
        let price = Micros(micros.parse().ok()?);
        Some(Self {
            routing_key: routing_key.parse().ok().map(UserHash),
            own_price: own.parse().map_or(price, Micros),
            quantity: qty.parse().ok().map(Quantity),
            at_ms: at.parse().ok()?,
            expires_ms: expires.parse().ok()?,
            reservation: reservation_in(reservation),
            is_test: !test.is_empty(),
            bills_from_markup: !markup.is_empty(),
            is_logged: !log.is_empty(),
            offsets_minutes: [offset, advertiser_offset].map(|it| it.parse().unwrap_or(0)),
            user: text(user),
            auction: text(auction),
            imp: text(imp),
            site: text(site),
            deal: text(deal),
            advertiser: text(advertiser),
            campaign,
            creative,
            bid,
            price,
            currency,
        })
    }
}

impl EncodedClaims<'_> {
    pub fn url(&self, kind: NoticeKind, base_url: &str, secret: &Secret) -> String {
        let mut url = String::with_capacity(base_url.len() + URL_BYTES);
        url.extend([base_url.trim_end_matches('/'), kind.path(), "?", &self.query, "&sig="]);
        url.push_str(&secret.sign(&signed_parts(kind, &self.values)));
        // The exchange fills these in, so they can be neither escaped nor signed.
        if kind == NoticeKind::Bill && self.has_quantity {
            url.push_str("&multiplier=${AUCTION_MULTIPLIER}");
        }
        match kind {
            NoticeKind::Win | NoticeKind::Bill => url.push_str("&price=${AUCTION_PRICE}"),
            NoticeKind::Loss => url.extend(["&loss=", LOSS_MACRO]),
            NoticeKind::Click => {}
        }
        url
    }
}

#[derive(Default)]
pub(super) struct Received<'a> {
    values: Values<'a>,
    signature: Cow<'a, str>,
    pub clearing_price: Cow<'a, str>,
    pub multiplier: Cow<'a, str>,
    pub loss_reason: Cow<'a, str>,
}

impl<'a> Received<'a> {
    pub fn parse(query: &'a str) -> Self {
        let mut received = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            // Markup that is not read as HTML, such as a script, leaves `&amp;` in the URL.
            let field = match name.trim_start_matches("amp;") {
                "sig" => &mut received.signature,
                "price" => &mut received.clearing_price,
                "multiplier" => &mut received.multiplier,
                "loss" => &mut received.loss_reason,
                name => match NAMES.iter().position(|known| *known == name) {
                    Some(index) => &mut received.values[index],
                    None => continue,
                },
            };
            if field.is_empty() {
                *field = value;
            }
        }
        received
    }

    pub fn verify(&self, kind: NoticeKind, secret: &Secret) -> Option<Claims<'_>> {
        let is_ours = secret.verify(&signed_parts(kind, &self.values), self.signature.as_bytes());
        Claims::read(&self.values).filter(|_| is_ours)
    }
}

/// `EXPIRY.INDEXES.NODE`, where dashes part the indexes of the budgets.
fn reservation_text((Reserved { expires_s, indexes }, node): (Reserved, &str)) -> String {
    let (mut text, used) = (format!("{expires_s}."), indexes.iter().rposition(Option::is_some));
    for (at, index) in indexes.iter().enumerate().take(used.map_or(0, |last| last + 1)) {
        text.extend((at > 0).then_some('-'));
        let _ = index.map(|index| write!(text, "{index}"));
    }
    text + "." + node
}

fn reservation_in(text: &str) -> Option<(Reserved, &str)> {
    let (expires_s, rest) = text.split_once('.')?;
    let (listed, node) = rest.split_once('.')?;
    let mut listed = listed.split('-');
    let indexes = [(); BUDGETS].map(|()| listed.next()?.parse().ok());
    Some((Reserved { expires_s: expires_s.parse().ok()?, indexes }, node))
}

fn pairs<'v>(values: &'v Values<'_>) -> impl Iterator<Item = (&'static str, &'v str)> {
    NAMES.into_iter().zip(values.iter().map(|value| &**value)).filter(|(_, it)| !it.is_empty())
}

/// Decoded values are signed, so a client may encode the URL in its own way.
fn signed_parts<'v>(kind: NoticeKind, values: &'v Values<'_>) -> Vec<&'v [u8]> {
    let mut parts = Vec::with_capacity(1 + 2 * NAMES.len());
    parts.push(kind.path().as_bytes());
    pairs(values).for_each(|(name, value)| parts.extend([name.as_bytes(), value.as_bytes()]));
    parts
}
