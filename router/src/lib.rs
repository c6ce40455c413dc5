//! Roost's sticky router: finds each request's user, and takes the request to their node.

mod backlog;
mod bids;
mod forwarded;
mod identity;
mod proxy;
mod request_log;
mod route;
mod sync;
mod withdrawal;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hyper::{Method, Request, Response};
use roost_client::{
    CallTimeouts, ClusterClient, InFlightBudget, counter_is_off, limits_for_clients, refuse_batch,
};
use roost_config::Settings;
use roost_failure::{Failure, Kind};
use roost_http::{
    Body, Caller, Handler, HttpResult, HttpServer, ServingThreads, Upload, error_response,
    offload_if_large, wrong_method,
};
use roost_metrics::{Counters, Traffic};
use roost_model::{Clock, Event, SystemClock, TopicName, UserId};
use roost_tls::Acceptor;
use tokio::sync::Semaphore;

use crate::backlog::Backlogs;
use crate::bids::bid_counters;
use crate::forwarded::Hop;
use crate::identity::Identities;
use crate::request_log::RequestLog;
use crate::route::{EVENTS_PREFIX, Route};
use crate::withdrawal::MAX_STALLED_BYTES;

/// Anyone may post these, and they are read on a thread that also serves bids.
const MAX_PUBLIC_EVENTS: usize = 100;

pub struct Router {
    cluster: Arc<ClusterClient>,
    identities: Identities,
    settings: Settings,
    allows_counter: bool,
    backlogs: Backlogs,
    /// Has a permit for each byte that the requests at stalled nodes may take.
    stalled: Semaphore,
    log: RequestLog,
    pub bids: Arc<Counters>,
    pub traffic: Arc<Traffic>,
}

impl Handler for Router {
    async fn handle(self: &Arc<Self>, request: Request<Body>, caller: &Caller) -> Response<Body> {
        let (arrived, route) = (Instant::now(), Route::of(request.uri().path()));
        let response = self.answer(route, request, Hop::new(caller, &self.settings)).await;
        self.traffic.record(route as usize, response.status().as_u16(), arrived.elapsed());
        response
    }
}

impl Router {
    pub fn new(cluster: Arc<ClusterClient>, settings: &Settings, threads: usize) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            identities: Identities::new(settings),
            settings: settings.clone(),
            allows_counter: settings.router_allows_counter(),
            backlogs: Backlogs::default(),
            stalled: Semaphore::new(MAX_STALLED_BYTES),
            log: RequestLog::default(),
            bids: Arc::new(bid_counters()),
            traffic: Arc::new(Traffic::new(Route::NAMES, threads)),
        })
    }

    pub fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        threads: &ServingThreads,
        budget: &'static InFlightBudget,
        tls: Option<Acceptor>,
    ) -> io::Result<HttpServer> {
        let limits = limits_for_clients(&self.settings);
        HttpServer::start(listener, threads, limits, budget.for_visitors(), tls, self)
    }

    async fn answer(
        self: &Arc<Self>,
        route: Route,
        request: Request<Body>,
        hop: Hop<'_>,
    ) -> Response<Body> {
        let (is_get, is_post) = (request.method() == Method::GET, request.method() == Method::POST);
        let answered = match route {
            Route::Bid | Route::Events if !is_post => return wrong_method("POST"),
            Route::Count | Route::Notice | Route::Sync if !is_get && !is_post => {
                return wrong_method("GET, POST");
            }
            Route::Count if !self.allows_counter => Err(counter_is_off()),
            Route::Bid => self.bid(request, hop).await,
            Route::Notice => Box::pin(self.notice(request)).await,
            Route::Sync => self.sync(&request),
            Route::Count | Route::Events | Route::App => {
                return self.visit(route, request, hop).await;
            }
        };
        answered.unwrap_or_else(error_response)
    }

    async fn visit(&self, route: Route, request: Request<Body>, hop: Hop<'_>) -> Response<Body> {
        let visitor = self.identities.identify(&request);
        let user = &visitor.user;
        let answered = match route {
            Route::Events => Box::pin(self.publish(request, user)).await,
            Route::App => Ok(self.call_app(request, hop, user).await),
            _ => self.proxy(request, hop, user, None).await,
        };
        let mut response = answered.unwrap_or_else(error_response);
        // Also on a failure: if it had an effect after all, that effect belongs to this user.
        self.identities.set_cookie(&visitor, response.headers_mut());
        response
    }

    fn public_topic(&self, name: &str) -> Result<TopicName, Failure> {
        if !self.settings.topics.public.iter().any(|public| public == name) {
            let message = "this topic is not listed in the setting topics.public";
            return Err(Failure::refused(Kind::Forbidden, message));
        }
        TopicName::parse(name).map_err(Failure::bad_request)
    }

    async fn publish(&self, request: Request<Body>, user: &UserId) -> HttpResult {
        let topic = self.public_topic(&request.uri().path()[EVENTS_PREFIX.len()..])?;
        let Settings { limits, timeouts, .. } = &self.settings;
        let (head, body) = request.into_parts();
        let upload = Upload::new(&head.headers, body);
        let body = upload.read_within(limits.body_bytes, limits.inflated_bytes).await?;
        let now_ms = SystemClock.wall_ms();
        let user = user.clone();
        // The body stays in the budget for as long as its events are on their way.
        let parse =
            move |json: Bytes| Event::parse_batch(&json, Some(&user), now_ms, MAX_PUBLIC_EVENTS);
        let parsed = offload_if_large(body.clone(), parse).await?;
        let timeouts = CallTimeouts::for_calls(timeouts);
        Ok(match parsed {
            Ok(events) => self.cluster.publish(&topic, events, timeouts).await.into_response(),
            Err(error) => refuse_batch(&error),
        })
    }
}
