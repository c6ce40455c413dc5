//! Bids, answered from memory.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Request, Response, StatusCode, header};
use roost_bidder::{Ask, Audience, Reason};
use roost_model::campaigns::Question;
use roost_model::{Place, UserHash, UserId, feature_key};
use roost_net::{Body, Failure, LARGE_BYTES, empty_response, headers, no_bid, response};
use roost_store::Blocked;

use super::caps::BidHolds;
use super::{Front, user_in};

impl Front {
    pub(super) async fn bid(
        self: &Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<Body>, Failure> {
        let (head, body) = request.into_parts();
        let json = self.read_body(body).await?;
        if self.in_flight.load(Ordering::Relaxed) >= self.core.settings.limits.requests {
            return Ok(no_bid("overload"));
        }
        if json.len() <= LARGE_BYTES {
            return self.hold_auction(&head, &json);
        }
        let front = self.clone();
        self.core.aside(move |_, _| front.hold_auction(&head, &json)).await?
    }

    fn hold_auction(&self, head: &Parts, json: &[u8]) -> Result<Response<Body>, Failure> {
        let (started, now) = (Instant::now(), self.bidding.now());
        let now_ms = now.wall_ms;
        let user = user_in(&head.headers);
        let placed = user.as_ref().map(|user| (user, self.core.layout().place(user.hash())));
        if let Some((_, place)) = placed
            && !self.knows_user(place)?
        {
            return Ok(no_bid("unavailable"));
        }
        let home = head.headers.get(headers::HOME).and_then(|it| it.to_str().ok()?.parse().ok());
        let is_context_only = head.headers.contains_key(headers::CONTEXT_ONLY);
        let holds = BidHolds { core: &self.core, user: placed, now_ms, blocked: Cell::default() };
        let ask = Ask {
            json,
            audience: audience_of(user.as_ref(), is_context_only, UserHash(home.unwrap_or(0))),
            feature: &|name| {
                placed.and_then(|(user, place)| self.feature(user, place, name, now_ms))
            },
            base_url: &self.base_url(&head.headers)?,
            holds: &holds,
            now,
            is_late: &|| started.elapsed() > self.core.settings.bidder.deadline,
        };
        match self.bidding.bidder.bid(ask).map_err(Failure::bad_request)? {
            Ok(bid) => Ok(response("application/json", bid)),
            Err(Reason::Deadline) => Ok(no_bid("deadline")),
            Err(Reason::Cap) if let Some(blocked) = holds.blocked.get() => match blocked {
                Blocked::NotHeld(_) => Err(self.core.not_serving()),
                _ => Ok(no_bid("unavailable")),
            },
            Err(reason) => {
                self.bidding.no_bids.count(reason.name());
                Ok(empty_response(StatusCode::NO_CONTENT))
            }
        }
    }

    /// Unlike a bid it waits for its user to load, and it leaves the serving thread.
    pub(super) async fn explain(self: &Arc<Self>, question: Question) -> Result<Vec<u8>, Failure> {
        let (core, front) = (&self.core, self.clone());
        let place = question.user.as_ref().map(|user| core.layout().place(user.hash()));
        if let Some(place) = place {
            core.operate(Some(place), |_| core.store.admit(place)).await?;
        }
        let explained = core.aside(move |_, now_ms| {
            let (bidder, user) = (&front.bidding.bidder, question.user.as_ref());
            if let Some(id) =
                question.only.as_ref().filter(|id| bidder.campaigns().is_paused(id).is_none())
            {
                return Err(Failure::refused(
                    StatusCode::NOT_FOUND,
                    format!("no campaign has the id {id:?}"),
                ));
            }
            let ask = Ask {
                json: &question.request,
                audience: audience_of(user, question.is_context_only, UserHash(0)),
                feature: &|name| front.feature(user?, place?, name, now_ms),
                base_url: front.core.settings.bidder.public_url.as_deref().unwrap_or("http://"),
                holds: &BidHolds {
                    core: &front.core,
                    user: user.zip(place),
                    now_ms,
                    blocked: Cell::default(),
                },
                now: front.bidding.now(),
                is_late: &|| false,
            };
            let explanation = bidder.explain(ask, question.only.as_deref());
            Ok(explanation.map_err(Failure::bad_request)?.to_string().into_bytes())
        });
        explained.await?
    }

    /// Whether the user's last known state is here. Bidding without it could break a frequency cap.
    fn knows_user(&self, place: Place) -> Result<bool, Failure> {
        match self.core.store.admit(place) {
            Err(Blocked::NotLoaded(_)) => {
                let core = self.core.clone();
                tokio::spawn(async move { core.load_if_idle(place).await });
                Ok(false)
            }
            Err(_) if self.core.slots.lock(place.slot).is_vacant() => Err(self.core.not_serving()),
            _ => Ok(true),
        }
    }

    pub(super) fn feature(
        &self,
        user: &UserId,
        place: Place,
        name: &str,
        now_ms: u64,
    ) -> Option<roost_jsflow::Value> {
        let key = feature_key(user, name);
        self.core
            .store
            .peek(key.as_bytes(), place, now_ms, |item| serde_json::from_slice(item?.value).ok())
    }

    fn base_url(&self, headers: &HeaderMap) -> Result<String, Failure> {
        if let Some(url) = &self.core.settings.bidder.public_url {
            return Ok(url.clone());
        }
        let host = headers.get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
        let scheme = if headers.contains_key(headers::FORWARDED_PROTO) { "https" } else { "http" };
        match host {
            Some(Ok(host)) => Ok(format!("{scheme}://{host}")),
            _ => Err(Failure::bad_request("a bid request needs a valid Host header")),
        }
    }
}

fn audience_of(user: Option<&UserId>, is_context_only: bool, home: UserHash) -> Audience<'_> {
    match user {
        _ if is_context_only => Audience::ContextOnly(home),
        Some(user) => Audience::User(user),
        None => Audience::Anonymous(home),
    }
}
