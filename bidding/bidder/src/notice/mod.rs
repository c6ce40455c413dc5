//! What an exchange or a browser reports on a bid.

mod claims;

use roost_model::ledger::{Account, Booking, Charge, Day, Spender, Unpriced};
use roost_model::{CLICKS_TOPIC, Event, IMPRESSIONS_TOPIC, Secret, TopicName, UserHash, UserId};
use roost_openrtb::{NoticeKind, notice_key};
use serde::Serialize;

use self::claims::Received;
pub(crate) use self::claims::{Claims, Placement};
use crate::budget::Reserved;
use crate::log::Entry;
use crate::money::{Micros, Quantity, scaled};

/// OpenRTB's loss reason "Bid Won", with which an exchange may call a winner's `lurl`.
const BID_WON: &str = "0";

fn topic_of(kind: NoticeKind) -> Option<TopicName> {
    match kind {
        NoticeKind::Win | NoticeKind::Loss => None,
        NoticeKind::Bill => TopicName::parse(IMPRESSIONS_TOPIC).ok(),
        NoticeKind::Click => TopicName::parse(CLICKS_TOPIC).ok(),
    }
}

/// What has become of a bid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Won,
    Lost,
    Billed,
}

/// What a verified notice asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub kind: NoticeKind,
    /// The hash that routes the notice, as [`notice_key`] gives it.
    pub key: UserHash,
    pub user: Option<UserId>,
    pub campaign: String,
    pub bid: String,
    pub bid_at_ms: u64,
    pub expires_ms: u64,
    /// What became of the bid. It is `None` for a click and for a test bid.
    pub outcome: Option<Outcome>,
    /// The event to publish. Its `id` is the bid's, so the topic takes it only once.
    pub event: Option<(TopicName, Event)>,
    /// The win or the loss of a bid that is in the auction log.
    pub log_event: Option<Event>,
    /// The campaign's booking, and then its advertiser's.
    pub bookings: Vec<Booking>,
    /// For a click, the creative's `landing`, unless it has left the campaigns.
    pub redirect: Option<String>,
    pub(crate) creative: String,
    pub(crate) reserved: Option<SetAside>,
}

/// The money that a bid set aside on the node that made it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SetAside {
    pub node: String,
    pub currency: String,
    pub advertiser: Option<String>,
    /// The bid's dates for its campaign and for its advertiser.
    pub days: [Day; 2],
    pub reservation: Reserved,
    pub cost: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoticeError {
    #[error("the notice is not signed for this route: call the URL exactly as the bid gave it")]
    BadSignature,
    #[error("the notice has expired")]
    Expired,
}

impl Notice {
    /// The name of the node on which the bid set money aside, if it did.
    pub fn holder(&self) -> Option<&str> {
        self.reserved.as_ref().map(|reserved| &*reserved.node)
    }

    pub(crate) fn verify(
        kind: NoticeKind,
        query: &str,
        secret: &Secret,
        now_ms: u64,
    ) -> Result<Self, NoticeError> {
        let received = Received::parse(query);
        let (claims, key) = received
            .verify(kind, secret)
            .zip(notice_key(query, secret))
            .ok_or(NoticeError::BadSignature)?;
        if now_ms >= claims.expires_ms {
            return Err(NoticeError::Expired);
        }
        let outcome = match kind {
            _ if claims.is_test => None,
            NoticeKind::Win => Some(Outcome::Won),
            NoticeKind::Loss if received.loss_reason.trim() == BID_WON => Some(Outcome::Won),
            NoticeKind::Loss => Some(Outcome::Lost),
            NoticeKind::Bill => Some(Outcome::Billed),
            NoticeKind::Click => None,
        };
        let sale = (outcome == Some(Outcome::Billed)).then(|| sale_of(&claims, &received));
        let price = sale.and_then(Result::ok).map(|(price, _)| price);
        let priced = if claims.bills_from_markup { Charge::AtLeast } else { Charge::Priced };
        let charge = match sale {
            Some(Ok((price, quantity))) => Some(priced(quantity.cost_at(price))),
            Some(Err(cause)) => Some(Charge::Unpriced(cause)),
            None => (outcome == Some(Outcome::Won)).then_some(Charge::Won),
        };
        let topic = topic_of(kind).filter(|_| !claims.is_test);
        let user = claims.user.and_then(|id| secret.user_behind(id).or_else(|| UserId::parse(id)));
        let event = topic.map(|topic| (topic, event_of(&claims, user.clone(), price, now_ms)));
        let entry = outcome.filter(|_| claims.is_logged).and_then(|outcome| match outcome {
            Outcome::Lost => Some(Entry::Loss { reason: received.loss_reason.trim().parse().ok() }),
            _ if charge == Some(Charge::Unpriced(Unpriced::Audit)) => None,
            // Some exchanges send a bill and no win notice.
            _ => Some(Entry::win(sale_of(&claims, &received).ok().map(|(price, _)| price))),
        });
        let log_event = entry.map(|entry| entry.event(&claims, user.as_ref(), now_ms));
        Ok(Self {
            kind,
            key,
            user,
            campaign: claims.campaign.into(),
            bid: claims.bid.into(),
            bid_at_ms: claims.at_ms,
            expires_ms: claims.expires_ms,
            outcome,
            event,
            log_event,
            bookings: charge.map(|charge| bookings_of(&claims, charge)).unwrap_or_default(),
            redirect: None,
            creative: claims.creative.into(),
            reserved: claims.reservation.map(|(reservation, node)| SetAside {
                node: node.into(),
                currency: claims.currency.into(),
                advertiser: claims.advertiser.map(Into::into),
                days: claims.local_times().map(|(day, _)| day),
                cost: claims.most_cost(),
                reservation,
            }),
        })
    }
}

/// The price in the campaign's currency, at the rate of the bid, and how many were bought at it.
fn sale_of(claims: &Claims<'_>, received: &Received<'_>) -> Result<(Micros, Quantity), Unpriced> {
    let price = match received.clearing_price.trim() {
        "" => Err(Unpriced::Empty),
        text if text.eq_ignore_ascii_case("AUDIT") => Err(Unpriced::Audit),
        text if text.contains("AUCTION_PRICE") => Err(Unpriced::Macro),
        text => Micros::nearest(text).ok_or(Unpriced::Unreadable),
    }?;
    // The macro only confirms the request's multiplier, so without it that one holds.
    let offered = claims.quantity.unwrap_or(Quantity::ONE);
    let quantity =
        claims.quantity.and_then(|_| Quantity::parse(&received.multiplier)).unwrap_or(offered);
    if price > claims.price && !claims.price.rounds_to(&received.clearing_price)
        || quantity > offered && !Micros(offered.0).rounds_to(&received.multiplier)
    {
        return Err(Unpriced::AboveBid);
    }
    Ok((Micros(scaled(price.0, claims.own_price.0, claims.price.0)), quantity.min(offered)))
}

/// The two may lie in different shards, so the ledger takes each once under an id of its own.
fn bookings_of(claims: &Claims<'_>, charge: Charge) -> Vec<Booking> {
    let own = (Spender::Campaign(claims.campaign.into()), claims.bid.into());
    let shared =
        claims.advertiser.map(|id| (Spender::Advertiser(id.into()), format!("{}a", claims.bid)));
    let booking = |((spender, bid), (day, hour))| Booking {
        account: Account { day, spender, currency: claims.currency.into() },
        hour,
        bid,
        expires_ms: claims.expires_ms,
        bid_nanos: claims.most_cost(),
        charge,
    };
    [own].into_iter().chain(shared).zip(claims.local_times()).map(booking).collect()
}

/// Its fields are `roost_model::NOTICE_FIELDS`.
#[derive(Serialize)]
struct Record<'a> {
    user: Option<&'a UserId>,
    campaign: &'a str,
    price: Option<f64>,
    ts: u64,
    id: &'a str,
    #[serde(flatten)]
    placement: Placement<'a>,
}

fn event_of(
    claims: &Claims<'_>,
    user: Option<UserId>,
    price: Option<Micros>,
    now_ms: u64,
) -> Event {
    let record = Record {
        user: user.as_ref(),
        campaign: claims.campaign,
        price: price.map(Micros::units),
        ts: now_ms,
        id: claims.bid,
        placement: claims.placement(),
    };
    let json = serde_json::to_string(&record).expect("plain data always encodes into a String");
    Event::own(json, user, Some(claims.bid.into()), now_ms)
}
