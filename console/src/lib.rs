//! Roost's admin API and its command-line client.

mod ask;
mod bids;
mod campaigns;
mod client;
mod cluster;
mod events;
mod flink;
mod key_line;
mod keys;
mod nodes;
mod tasks;
mod text;
mod topics;
mod users;
mod workers;

use std::sync::Arc;

use hyper::{HeaderMap, Method, Request, Response, StatusCode, header};
use percent_encoding::percent_decode_str;
use roost_backend::Backend;
use roost_bidder::Tally;
use roost_config::Settings;
use roost_model::campaigns::BidderCall;
use roost_net::{Body, Caller, Courier, Failure, Handler, Patience, json_response, response};
use roost_pubsub::PubSub;
use roost_sandbox::Sandbox;

pub use crate::client::{Client, ClientError, Publication, Tailing};
use crate::flink::FlinkDesk;
pub use crate::flink::FlinkSubmission;

const ROUTES: &[&str] = &[
    "GET /healthz",
    "GET /readyz",
    "GET /metrics",
    "GET /v1/cluster",
    "GET /v1/nodes",
    "POST /v1/nodes/NAME/drain",
    "GET /v1/users/USER",
    "DELETE /v1/users/USER",
    "POST /v1/events/TOPIC",
    "GET /v1/events/TOPIC",
    "GET /v1/topics",
    "POST /v1/topics/TOPIC/tail",
    "* /v1/projects/PROJECT/...",
    "POST /v1/keys",
    "GET /v1/keys",
    "GET /v1/tasks",
    "POST /v1/tasks",
    "GET /v1/tasks/NAME",
    "PUT /v1/tasks/NAME",
    "DELETE /v1/tasks/NAME",
    "GET /v1/workers",
    "GET /v1/workers/NAME",
    "PUT /v1/workers/NAME",
    "DELETE /v1/workers/NAME",
    "GET /v1/workers/NAME/logs",
    "POST /v1/flink/tasks",
    "POST /v1/flink/jobs/TASK/VERSION/...",
    "GET /v1/campaigns",
    "PUT /v1/campaigns",
    "DELETE /v1/campaigns",
    "POST /v1/campaigns/ID/pause",
    "POST /v1/campaigns/ID/resume",
    "GET /v1/spend",
    "GET /v1/bids",
    "POST /v1/bids/explain",
];

type Answer = Result<Response<Body>, Failure>;

pub struct Console {
    backend: Arc<dyn Backend>,
    courier: Arc<Courier>,
    pubsub: Arc<PubSub>,
    settings: Settings,
    /// Of this process's router.
    bids: Arc<Tally>,
    flink: FlinkDesk,
}

impl Handler for Console {
    async fn handle(self: &Arc<Self>, request: Request<Body>, _: &Caller) -> Response<Body> {
        self.route(request).await.unwrap_or_else(Failure::into_response)
    }
}

impl Console {
    pub fn new(
        backend: &dyn Backend,
        courier: Arc<Courier>,
        pubsub: Arc<PubSub>,
        settings: &Settings,
        bids: Arc<Tally>,
        sandbox: Sandbox,
    ) -> Arc<Self> {
        let flink = FlinkDesk::new(sandbox);
        Arc::new(Self {
            backend: backend.lane(),
            courier,
            pubsub,
            settings: settings.clone(),
            bids,
            flink,
        })
    }

    async fn route(self: &Arc<Self>, request: Request<Body>) -> Answer {
        let (head, body) = request.into_parts();
        refuse_foreign_pages(&head.headers)?;
        if head.uri.path().starts_with("/v1/projects/") {
            return Ok(self.pubsub.answer(head, body).await);
        }
        let query = Query(head.uri.query().unwrap_or_default());
        let segments: Vec<&str> = head.uri.path().split('/').skip(1).collect();
        // hyper leaves out the body.
        let method = if head.method == Method::HEAD { &Method::GET } else { &head.method };
        match (method, segments.as_slice()) {
            (&Method::GET, [""]) => Ok(json_response(&serde_json::json!({ "routes": ROUTES }))),
            (&Method::GET, ["healthz"]) => Ok(response("text/plain", "ok\n")),
            (&Method::GET, ["readyz"]) => self.readiness().await,
            (&Method::GET, ["metrics"]) => self.metrics().await,
            (&Method::GET, ["v1", "topics"]) => self.list_topics().await,
            (&Method::POST, ["v1", "topics", topic, "tail"]) => {
                self.tail(&decoded(topic)?, body).await
            }
            (&Method::GET, ["v1", "cluster"]) => self.cluster().await,
            (&Method::POST, ["v1", "nodes", name, "drain"]) => self.drain(&decoded(name)?).await,
            (&Method::GET, ["v1", "users", user]) => self.user(&decoded(user)?).await,
            (&Method::POST, ["v1", "events", topic]) => self.publish(&decoded(topic)?, body).await,
            (&Method::GET, ["v1", "events", topic]) => {
                self.read_topic(&decoded(topic)?, query).await
            }
            (&Method::POST, ["v1", "keys"]) => self.import(body).await,
            (&Method::GET, ["v1", "keys"]) => self.export(query).await,
            (&Method::GET, ["v1", "tasks"]) => self.list_tasks().await,
            (&Method::POST, ["v1", "tasks"]) => self.post_tasks(query, body).await,
            (&Method::GET, ["v1", "tasks", name]) => self.show_task(&decoded(name)?).await,
            (&Method::PUT, ["v1", "tasks", name]) => self.put_task(decoded(name)?, body).await,
            (&Method::DELETE, ["v1", "tasks", name]) => self.remove_task(decoded(name)?).await,
            (&Method::GET, ["v1", "nodes"]) => self.list_nodes().await,
            (&Method::GET, ["v1", "workers"]) => self.list_workers().await,
            (&Method::GET, ["v1", "workers", name]) => self.show_worker(&decoded(name)?).await,
            (&Method::PUT, ["v1", "workers", name]) => {
                self.deploy_worker(decoded(name)?, query, body).await
            }
            (&Method::DELETE, ["v1", "workers", name]) => self.remove_worker(decoded(name)?).await,
            (&Method::GET, ["v1", "workers", name, "logs"]) => {
                self.worker_log(decoded(name)?).await
            }
            (&Method::POST, ["v1", "flink", "tasks"]) => self.submit_to_flink(body).await,
            (&Method::POST, ["v1", "flink", "jobs", route @ ..]) => {
                self.serve_flink_job(route, body).await
            }
            (&Method::DELETE, ["v1", "users", user]) => self.erase_user(&decoded(user)?).await,
            (&Method::GET, ["v1", "campaigns"]) => self.list_campaigns().await,
            (&Method::PUT, ["v1", "campaigns"]) => self.put_campaigns(query, body).await,
            (&Method::DELETE, ["v1", "campaigns"]) => {
                self.edit_campaigns(BidderCall::Submit(None)).await
            }
            (&Method::POST, ["v1", "campaigns", id, verb @ ("pause" | "resume")]) => {
                let (campaign, is_paused) = (decoded(id)?, *verb == "pause");
                self.edit_campaigns(BidderCall::Pause { campaign, is_paused }).await
            }
            (&Method::GET, ["v1", "spend"]) => self.spend(query).await,
            (&Method::GET, ["v1", "bids"]) => self.count_bids().await,
            (&Method::POST, ["v1", "bids", "explain"]) => {
                self.explain_bid(query, &head.headers, body).await
            }
            (
                _,
                ["" | "healthz" | "readyz" | "metrics"]
                | ["v1", "cluster" | "spend" | "bids" | "topics" | "nodes" | "workers"]
                | ["v1", "workers", _, "logs"],
            ) => Ok(Failure::wrong_method("GET")),
            (_, ["v1", "users", _]) => Ok(Failure::wrong_method("GET, DELETE")),
            (
                _,
                ["v1", "nodes", _, "drain"]
                | ["v1", "bids", "explain"]
                | ["v1", "topics", _, "tail"]
                | ["v1", "flink", "tasks"]
                | ["v1", "campaigns", _, "pause" | "resume"],
            ) => Ok(Failure::wrong_method("POST")),
            (_, ["v1", "events", _] | ["v1", "keys" | "tasks"]) => {
                Ok(Failure::wrong_method("GET, POST"))
            }
            (_, ["v1", "tasks" | "workers", _] | ["v1", "campaigns"]) => {
                Ok(Failure::wrong_method("GET, PUT, DELETE"))
            }
            _ => Err(Failure::refused(StatusCode::NOT_FOUND, "no such route; GET / lists them")),
        }
    }

    fn patience(&self) -> Patience {
        Patience::for_calls(&self.settings.timeouts)
    }
}

#[derive(Clone, Copy)]
struct Query<'a>(&'a str);

impl Query<'_> {
    fn get(self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.0.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }
}

fn decoded(segment: &str) -> Result<String, Failure> {
    let text = percent_decode_str(segment).decode_utf8();
    text.map(Into::into).map_err(|_| Failure::bad_request("the path is not UTF-8"))
}

/// Any web page can make its visitor's browser post to loopback.
fn refuse_foreign_pages(headers: &HeaderMap) -> Result<(), Failure> {
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    let origin_host = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    match (origin_host, headers.get(header::HOST)) {
        (Some((_, origin_host)), Some(host)) if host == origin_host => Ok(()),
        _ => Err(Failure::refused(StatusCode::FORBIDDEN, "the request comes from a foreign page")),
    }
}

/// One page of JSON Lines, with the cursor of the next if there is one.
fn page(lines: Vec<u8>, next: Option<String>) -> Response<Body> {
    let mut page = response("application/x-ndjson", lines);
    if let Some(cursor) = next.and_then(|cursor| cursor.try_into().ok()) {
        page.headers_mut().insert(NEXT_PAGE, cursor);
    }
    page
}

const NEXT_PAGE: header::HeaderName = header::HeaderName::from_static("x-roost-next");
