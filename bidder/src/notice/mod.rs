//! What an exchange or a browser reports on a bid.

mod ticket;

use roost_model::campaigns::{CLICKS_TOPIC, IMPRESSIONS_TOPIC};
use roost_model::ledger::{Account, Booking, Unpriced, day_of};
use roost_model::{Event, Secret, TopicName, UserHash, UserId};
use serde_json::json;

use self::ticket::Received;
pub(crate) use self::ticket::Ticket;
use crate::money::{Micros, Quantity, scaled};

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
            Self::Bill => TopicName::parse(IMPRESSIONS_TOPIC).ok(),
            Self::Click => TopicName::parse(CLICKS_TOPIC).ok(),
        }
    }
}

/// What a verified notice asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The same as [`notice_key`].
    pub key: UserHash,
    pub bid_at_ms: u64,
    /// Its `id` is the bid's, so the topic takes it once however often the URL is called.
    pub event: Option<(TopicName, Event)>,
    pub booking: Option<Booking>,
    /// For a click, the creative's `landing`, unless it has left the campaigns.
    pub redirect: Option<String>,
    pub(crate) campaign: String,
    pub(crate) creative: String,
    /// What the bid set aside, and until which second.
    pub(crate) reserved: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoticeError {
    #[error("the notice is not signed for this route: call the URL exactly as the bid gave it")]
    BadSignature,
    #[error("the notice has expired")]
    Expired,
}

/// Where a notice belongs, unverified: with its user, or else with the slot that made its bid.
pub fn notice_key(query: &str) -> Option<UserHash> {
    Received::parse(query).key()
}

impl Notice {
    pub(crate) fn verify(
        kind: NoticeKind,
        query: &str,
        secret: &Secret,
        now_ms: u64,
    ) -> Result<Self, NoticeError> {
        let received = Received::parse(query);
        let (ticket, key) =
            received.verify(kind, secret).zip(received.key()).ok_or(NoticeError::BadSignature)?;
        if now_ms >= ticket.expires_ms {
            return Err(NoticeError::Expired);
        }
        let charge = (kind == NoticeKind::Bill).then(|| charge_of(&ticket, &received));
        let price = charge.and_then(Result::ok).map(|(price, _)| price);
        let is_live = !ticket.is_test;
        Ok(Self {
            key,
            bid_at_ms: ticket.at_ms,
            event: kind
                .topic()
                .filter(|_| is_live)
                .map(|it| (it, event_of(&ticket, price, now_ms))),
            booking: charge.filter(|_| is_live).map(|charge| booking_of(&ticket, charge)),
            redirect: None,
            campaign: ticket.campaign.into(),
            creative: ticket.creative.into(),
            reserved: ticket.lands_s.map(|lands_s| (ticket.most_cost(), lands_s)),
        })
    }
}

/// The price in the campaign's currency, at the rate of the bid, and how many were bought at it.
type Charge = Result<(Micros, Quantity), Unpriced>;

fn charge_of(ticket: &Ticket<'_>, received: &Received<'_>) -> Charge {
    let price = match received.clearing_price.trim() {
        "" => Err(Unpriced::Empty),
        text if text.eq_ignore_ascii_case("AUDIT") => Err(Unpriced::Audit),
        text if text.contains("AUCTION_PRICE") => Err(Unpriced::Macro),
        text => Micros::nearest(text).ok_or(Unpriced::Unreadable),
    }?;
    // The macro only confirms the request's multiplier, so without it that one holds.
    let offered = ticket.quantity.unwrap_or(Quantity::ONE);
    let quantity =
        ticket.quantity.and_then(|_| Quantity::parse(&received.multiplier)).unwrap_or(offered);
    if price > ticket.price || quantity > offered {
        return Err(Unpriced::AboveBid);
    }
    Ok((Micros(scaled(price.0, ticket.own_price.0, ticket.price.0)), quantity))
}

fn booking_of(ticket: &Ticket<'_>, charge: Charge) -> Booking {
    let nanos = match charge {
        Ok((price, quantity)) => quantity.cost_at(price),
        Err(Unpriced::Audit) => 0,
        // The exchange may still bill it, so it counts against the budget though not as spend.
        Err(_) => ticket.most_cost(),
    };
    let (campaign, currency) = (ticket.campaign.into(), ticket.currency.into());
    Booking {
        account: Account { day: day_of(ticket.at_ms), campaign, currency },
        bid: ticket.bid.into(),
        expires_ms: ticket.expires_ms,
        nanos,
        unpriced: charge.err(),
    }
}

fn event_of(ticket: &Ticket<'_>, price: Option<Micros>, now_ms: u64) -> Event {
    let user = UserId::parse(ticket.user);
    let json = json!({
        "user": user,
        "campaign": ticket.campaign,
        "price": price.map(Micros::units),
        "ts": now_ms,
        "id": ticket.bid,
    });
    Event::own(json.to_string(), user, Some(ticket.bid.into()), now_ms)
}
