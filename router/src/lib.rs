//! Roost's sticky router: finds each request's user, and takes the request to their node.

mod backlog;
mod bids;
mod forwarded;
mod identity;
mod proxy;
mod request_log;
mod sync;
mod withdrawal;

use std::sync::Arc;
use std::time::Instant;

use hyper::{Method, Request, Response, StatusCode};
use roost_bidder::Tally;
use roost_config::Settings;
use roost_metrics::Traffic;
use roost_model::{Clock, Event, SystemClock, TopicName, UserId};
use roost_net::{
    Body, Caller, Courier, Failure, Handler, LARGE_BYTES, Patience, Route, Upload, refuse_batch,
};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::backlog::Backlogs;
use crate::bids::bid_tally;
use crate::forwarded::Hop;
use crate::identity::Identities;
use crate::request_log::RequestLog;
use crate::withdrawal::MAX_STALLED_BYTES;

/// Anyone may post these, and they are read on a thread that also serves bids.
const MAX_PUBLIC_EVENTS: usize = 100;

pub struct Router {
    courier: Arc<Courier>,
    identities: Identities,
    settings: Settings,
    allows_counter: bool,
    backlogs: Backlogs,
    /// Has a permit for each byte that the requests at stalled nodes may take.
    stalled: Semaphore,
    log: RequestLog,
    pub bids: Arc<Tally>,
    pub traffic: Arc<Traffic>,
}

impl Handler for Router {
    async fn handle(self: &Arc<Self>, request: Request<Body>, caller: &Caller) -> Response<Body> {
        let (arrived, route) = (Instant::now(), Route::of(request.uri().path()).index());
        let response = self.route(request, Hop::new(caller, &self.settings)).await;
        self.traffic.record(route, response.status().as_u16(), arrived.elapsed());
        response
    }
}

impl Router {
    pub fn new(courier: Arc<Courier>, settings: &Settings, threads: usize) -> Arc<Self> {
        Arc::new(Self {
            courier,
            identities: Identities::new(settings),
            settings: settings.clone(),
            allows_counter: settings.router_allows_counter(),
            backlogs: Backlogs::default(),
            stalled: Semaphore::new(MAX_STALLED_BYTES),
            log: RequestLog::default(),
            bids: Arc::new(bid_tally()),
            traffic: Arc::new(Traffic::new(Route::NAMES, threads)),
        })
    }

    async fn route(self: &Arc<Self>, request: Request<Body>, hop: Hop<'_>) -> Response<Body> {
        let method = request.method();
        let answered = match Route::of(request.uri().path()) {
            Route::Bid | Route::Events(_) if method != Method::POST => {
                return Failure::wrong_method("POST");
            }
            Route::Count | Route::Notice(_) | Route::Sync
                if !matches!(*method, Method::GET | Method::POST) =>
            {
                return Failure::wrong_method("GET, POST");
            }
            Route::Count if !self.allows_counter => Err(Failure::counter_is_off()),
            Route::Bid => self.bid(request, hop).await,
            Route::Notice(_) => Box::pin(self.notice(request)).await,
            Route::Sync => self.sync(&request),
            Route::Count | Route::Events(_) | Route::App => {
                return self.serve_visitor(request, hop).await;
            }
        };
        answered.unwrap_or_else(Failure::into_response)
    }

    async fn serve_visitor(&self, request: Request<Body>, hop: Hop<'_>) -> Response<Body> {
        let visitor = self.identities.identify(&request);
        let user = &visitor.user;
        let answered = match Route::of(request.uri().path()) {
            Route::Events(topic) => match self.public_topic(topic) {
                Ok(topic) => Box::pin(self.publish(topic, request, user)).await,
                Err(failure) => Err(failure),
            },
            Route::App => Ok(self.call_app(request, hop, user).await),
            _ => self.proxy(request, hop, user, None).await,
        };
        let mut response = answered.unwrap_or_else(Failure::into_response);
        // Also on a failure: if it had an effect after all, that effect belongs to this user.
        self.identities.set_cookie(&visitor, response.headers_mut());
        response
    }

    fn public_topic(&self, name: &str) -> Result<TopicName, Failure> {
        if !self.settings.topics.public.iter().any(|public| public == name) {
            let message = "this topic is not listed in the setting topics.public";
            return Err(Failure::refused(StatusCode::FORBIDDEN, message));
        }
        TopicName::parse(name).map_err(Failure::bad_request)
    }

    async fn publish(
        &self,
        topic: TopicName,
        request: Request<Body>,
        user: &UserId,
    ) -> Result<Response<Body>, Failure> {
        let Settings { limits, timeouts, .. } = &self.settings;
        let (head, body) = request.into_parts();
        let upload = Upload::new(&head.headers, body);
        let body = upload.read_within(limits.body_bytes, limits.inflated_bytes).await?;
        let now_ms = SystemClock.wall_ms();
        let parse = move |json: &[u8], user: &UserId| {
            Event::parse_batch(json, Some(user), now_ms, MAX_PUBLIC_EVENTS)
        };
        let parsed = if body.len() > LARGE_BYTES {
            let (json, user) = (body.clone(), user.clone());
            spawn_blocking(move || parse(&json, &user)).await?
        } else {
            parse(&body, user)
        };
        Ok(match parsed {
            Ok(events) => {
                let patience = Patience::for_calls(timeouts);
                self.courier.publish(&topic, events, patience).await.into_response()
            }
            Err(error) => refuse_batch(&error),
        })
    }
}
