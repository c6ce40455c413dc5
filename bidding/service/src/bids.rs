//! Bids, answered from memory or with the app's prices.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Response, StatusCode, header};
use roost_bidder::book::Question;
use roost_bidder::{Audience, BidInput, Prices, Reason, Shortlist};
use roost_client::headers;
use roost_client::headers::no_bid;
use roost_failure::Failure;
use roost_http::{Body, HttpResult, empty_response, offload_if_large, response};
use roost_model::{Event, Place, UserHash, UserId};
use roost_openrtb::BadRequest;
use roost_plugin::Blocked;

use crate::Bidding;
use crate::app::{Unpriced, request_for_app};
use crate::auction_log::Entry;
use crate::caps::BidHolds;

/// One bid request on its node.
struct Call {
    bidding: Arc<Bidding>,
    headers: HeaderMap,
    due: Instant,
    is_logged: bool,
}

/// The result of an auction's step, or the response that ends the request before that.
type Step<T> = Result<Result<T, Response<Body>>, Failure>;

impl Call {
    fn user(&self) -> (Option<UserId>, UserHash) {
        let user = headers::user_in(&self.headers);
        let key = || self.headers.get(headers::ROUTING_KEY)?.to_str().ok()?.parse().ok();
        let hash = user.as_ref().map_or_else(|| UserHash(key().unwrap_or(0)), UserId::hash);
        (user, hash)
    }

    fn place(&self) -> Place {
        self.bidding.node.layout().place(self.user().1)
    }

    fn bid(&self, json: &[u8], prices: Option<&Prices>) -> HttpResult {
        let bidder = &self.bidding.bidder;
        let bid = self.step(json, |input| match prices {
            Some(prices) => bidder.bid_at(input, prices),
            None => bidder.bid(input),
        });
        Ok(bid?.map_or_else(|none| none, |bid| response("application/json", bid)))
    }

    fn shortlist(&self, json: &[u8]) -> Step<(Shortlist, Vec<u8>)> {
        let most = self.bidding.node.settings().bidder.app_candidates;
        self.step(json, |input| self.bidding.bidder.shortlist(input, most))
    }

    fn step<T>(
        &self,
        json: &[u8],
        run: impl FnOnce(BidInput<'_>) -> Result<Result<T, Reason>, BadRequest>,
    ) -> Step<T> {
        let Self { bidding, headers, due, is_logged } = self;
        let (node, now, (user, hash)) = (&bidding.node, bidding.now(), self.user());
        let place = node.layout().place(hash);
        let placed = user.as_ref().map(|user| (user, place));
        // A bid without the user's last known state could break a frequency cap.
        if placed.is_some() && !node.has_user(place)? {
            return Ok(Err(no_bid("unavailable")));
        }
        let holds = BidHolds::new(node, placed, now.wall_ms);
        let has_moved = Cell::new(false);
        let feature = |name: &str| {
            let found = bidding.feature(placed?, name, now.wall_ms);
            // The slot may have been handed over since the check above.
            has_moved.set(has_moved.get() || found.is_none() && node.has_user(place).is_err());
            found
        };
        let log = |event: Event| {
            if !has_moved.get() {
                let bid_at_ms = event.time_ms as u64;
                bidding.log.add(Entry { slot: place.slot, event, bid_at_ms });
            }
        };
        let input = BidInput {
            json,
            outline: headers.get(headers::OUTLINE).map(|it| it.as_bytes()),
            audience: audience_of(user.as_ref(), headers.contains_key(headers::CONTEXT_ONLY), hash),
            alias: headers.get(headers::ALIAS).and_then(|it| it.to_str().ok()),
            feature: &feature,
            key: &|key| bidding.key(key, now),
            log: is_logged.then_some(&log),
            base_url: &bidding.base_url(headers)?,
            holds: &holds,
            now,
            is_late: &|| Instant::now() >= *due,
        };
        match run(input).map_err(Failure::bad_request)? {
            _ if has_moved.get() => Err(node.not_serving()),
            Ok(result) => Ok(Ok(result)),
            Err(Reason::Deadline) => Ok(Err(no_bid("deadline"))),
            Err(Reason::Cap) if let Some(blocked) = holds.blocked.get() => match blocked {
                Blocked::NotHeld(_) => Err(node.not_serving()),
                _ => Ok(Err(no_bid("unavailable"))),
            },
            Err(reason) => Ok(Err(bidding.pass(reason))),
        }
    }

    async fn bid_through_app(self: Arc<Self>, path: &str, json: Bytes) -> HttpResult {
        let call = self.clone();
        let (shortlist, body) =
            match offload_if_large(json.clone(), move |json| call.shortlist(&json)).await?? {
                Ok(shortlist) => shortlist,
                Err(none) => return Ok(none),
            };
        let request = request_for_app(path, &self.headers, body, self.due)?;
        match self.bidding.ask_app(request, shortlist, self.place(), self.due).await {
            Ok(prices) => {
                offload_if_large(json, move |json| self.bid(&json, Some(&prices))).await?
            }
            Err(Unpriced::Declined) => Ok(self.bidding.pass(Reason::Declined)),
            Err(Unpriced::Late) => Ok(no_bid("deadline")),
            Err(Unpriced::Trouble) => Ok(no_bid("app")),
            Err(Unpriced::Misdirected(failure)) => Err(failure),
        }
    }

    /// During a planned move, it names the node that takes the user's bids.
    async fn refuse(&self, failure: Failure) -> HttpResult {
        if self.user().0.is_none() || !failure.is_misdirected() {
            return Err(failure);
        }
        match self.bidding.node.bidder_for(self.place().slot).await {
            Some(node) => Ok(headers::redirect(failure, node)),
            None => Err(failure),
        }
    }
}

impl Bidding {
    pub(crate) async fn bid(self: Arc<Self>, head: Parts, json: Bytes) -> HttpResult {
        if self.node.requests.is_reached() {
            return Ok(no_bid("overload"));
        }
        let settings = &self.node.settings().bidder;
        let left = headers::time_left_in(&head.headers).unwrap_or(settings.deadline);
        let call = Call {
            bidding: self.clone(),
            headers: head.headers,
            due: Instant::now() + left.min(settings.deadline),
            is_logged: fastrand::u32(..1_000_000) < settings.log_sample,
        };
        if let Some(path) = &settings.app_path {
            let call = Arc::new(call);
            return match Box::pin(call.clone().bid_through_app(path, json)).await {
                Err(failure) => Box::pin(call.refuse(failure)).await,
                answered => answered,
            };
        }
        match offload_if_large(json, move |json| (call.bid(&json, None), call)).await? {
            (Err(failure), call) => Box::pin(call.refuse(failure)).await,
            (answered, _) => answered,
        }
    }

    /// A real no-bid.
    fn pass(&self, reason: Reason) -> Response<Body> {
        self.no_bids.count(reason.name());
        empty_response(StatusCode::NO_CONTENT)
    }

    /// Unlike a bid it waits for its user to load, and it leaves the serving thread.
    pub(crate) async fn explain(self: Arc<Self>, question: Question) -> Result<String, Failure> {
        let (node, bidding) = (&self.node, self.clone());
        let place = question.user.as_ref().map(|user| node.layout().place(user.hash()));
        if let Some(place) = place {
            node.load_user(place).await?;
        }
        let explained = tokio::task::spawn_blocking(move || {
            let now_ms = bidding.node.clock().wall_ms();
            let (bidder, user) = (&bidding.bidder, question.user.as_ref());
            let is_unknown = |id: &&String| bidder.campaigns().is_paused(id).is_none();
            if let Some(id) = question.only.as_ref().filter(is_unknown) {
                return Err(Failure::not_found(format!("no campaign has the id {id:?}")));
            }
            let input = BidInput {
                json: &question.request,
                outline: None,
                audience: audience_of(user, question.is_context_only, UserHash(0)),
                alias: None,
                feature: &|name| bidding.feature((user?, place?), name, now_ms),
                key: &|key| bidding.key(key, bidding.now()),
                log: None,
                base_url: bidding.node.settings().bidder.public_url.as_deref().unwrap_or("http://"),
                holds: &BidHolds::new(&bidding.node, user.zip(place), now_ms),
                now: bidding.now(),
                is_late: &|| false,
            };
            let explanation = bidder.explain(input, question.only.as_deref());
            Ok(explanation.map_err(Failure::bad_request)?.to_string())
        });
        explained.await?
    }

    fn base_url(&self, headers: &HeaderMap) -> Result<Cow<'_, str>, Failure> {
        if let Some(url) = &self.node.settings().bidder.public_url {
            return Ok(url.into());
        }
        let host = headers.get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
        let scheme = if headers.contains_key(headers::FORWARDED_PROTO) { "https" } else { "http" };
        match host {
            Some(Ok(host)) => Ok([scheme, "://", host.as_str()].concat().into()),
            _ => Err(Failure::bad_request("a bid request needs a valid Host header")),
        }
    }
}

fn audience_of(user: Option<&UserId>, is_context_only: bool, key: UserHash) -> Audience<'_> {
    match user {
        _ if is_context_only => Audience::ContextOnly(key),
        Some(user) => Audience::User(user),
        None => Audience::Anonymous(key),
    }
}
