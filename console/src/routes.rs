//! The admin API's routes.

use std::sync::Arc;

use hyper::Method;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use roost_failure::Failure;
use roost_http::{Body, Upload, json_response, wrong_method};

use crate::{Answer, Console, Query};

const ROUTES: &[&str] = &[
    "GET /",
    "GET /healthz",
    "GET /readyz",
    "GET /metrics",
    "GET /v1/cluster",
    "GET /v1/traffic",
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
    "POST /v1/flink/jobs/TASK/VERSION/SIGNATURE/...",
    "GET /v1/campaigns",
    "PUT /v1/campaigns",
    "DELETE /v1/campaigns",
    "POST /v1/campaigns/ID/pause",
    "POST /v1/campaigns/ID/resume",
    "GET /v1/spend",
    "GET /v1/bids",
    "POST /v1/bids/explain",
];

impl Console {
    pub(crate) async fn route(self: &Arc<Self>, head: Parts, body: Body) -> Answer {
        if head.uri.path().starts_with("/v1/projects/") {
            return Ok(self.pubsub.answer(head, body).await);
        }
        let query = Query(head.uri.query().unwrap_or_default());
        let segments: Vec<&str> = head.uri.path().split('/').skip(1).collect();
        // hyper leaves out the body.
        let method = if head.method == Method::HEAD { &Method::GET } else { &head.method };
        let upload = |body| Upload::new(&head.headers, body);
        match (method, segments.as_slice()) {
            (&Method::GET, ["v1"]) => Ok(json_response(&serde_json::json!({ "routes": ROUTES }))),
            (&Method::GET, ["v1", "traffic"]) => self.traffic(),
            (&Method::GET, ["metrics"]) => self.metrics().await,
            (&Method::GET, ["v1", "topics"]) => self.list_topics().await,
            (&Method::POST, ["v1", "topics", topic, "tail"]) => {
                self.tail(&decoded(topic)?, upload(body)).await
            }
            (&Method::GET, ["v1", "cluster"]) => self.cluster().await,
            (&Method::POST, ["v1", "nodes", name, "drain"]) => self.drain(&decoded(name)?).await,
            (&Method::GET, ["v1", "users", user]) => {
                self.user(&Vec::from_iter(percent_decode_str(user))).await
            }
            (&Method::POST, ["v1", "events", topic]) => {
                self.publish(&decoded(topic)?, upload(body)).await
            }
            (&Method::GET, ["v1", "events", topic]) => {
                self.read_topic(&decoded(topic)?, query).await
            }
            (&Method::POST, ["v1", "keys"]) => self.import(upload(body)).await,
            (&Method::GET, ["v1", "keys"]) => self.export(query).await,
            (&Method::GET, ["v1", "tasks"]) => self.list_tasks().await,
            (&Method::POST, ["v1", "tasks"]) => self.post_tasks(query, upload(body)).await,
            (&Method::GET, ["v1", "tasks", name]) => self.show_task(&decoded(name)?).await,
            (&Method::PUT, ["v1", "tasks", name]) => {
                self.put_task(decoded(name)?, upload(body)).await
            }
            (&Method::DELETE, ["v1", "tasks", name]) => self.remove_task(decoded(name)?).await,
            (&Method::GET, ["v1", "nodes"]) => self.list_nodes().await,
            (&Method::GET, ["v1", "workers"]) => self.list_workers().await,
            (&Method::GET, ["v1", "workers", name]) => self.show_worker(&decoded(name)?).await,
            (&Method::PUT, ["v1", "workers", name]) => {
                self.deploy_worker(decoded(name)?, query, upload(body)).await
            }
            (&Method::DELETE, ["v1", "workers", name]) => self.remove_worker(decoded(name)?).await,
            (&Method::GET, ["v1", "workers", name, "logs"]) => {
                self.worker_log(decoded(name)?).await
            }
            (&Method::POST, ["v1", "flink", "tasks"]) => self.submit_to_flink(upload(body)).await,
            (&Method::DELETE, ["v1", "users", user]) => {
                self.erase_user(&Vec::from_iter(percent_decode_str(user))).await
            }
            (&Method::GET, ["v1", "campaigns"]) => self.list_campaigns().await,
            (&Method::PUT, ["v1", "campaigns"]) => self.put_campaigns(query, upload(body)).await,
            (&Method::DELETE, ["v1", "campaigns"]) => self.remove_campaigns().await,
            (&Method::POST, ["v1", "campaigns", id, verb @ ("pause" | "resume")]) => {
                self.pause_campaign(decoded(id)?, *verb == "pause").await
            }
            (&Method::GET, ["v1", "spend"]) => self.spend(query).await,
            (&Method::GET, ["v1", "bids"]) => self.count_bids().await,
            (&Method::POST, ["v1", "bids", "explain"]) => {
                self.explain_bid(query, &head.headers, body).await
            }
            (
                _,
                ["" | "v1" | "healthz" | "readyz" | "metrics"]
                | ["v1", "cluster" | "traffic" | "spend" | "bids" | "topics" | "nodes" | "workers"]
                | ["v1", "workers", _, "logs"],
            ) => Ok(wrong_method("GET")),
            (_, ["v1", "users", _]) => Ok(wrong_method("GET, DELETE")),
            (
                _,
                ["v1", "nodes", _, "drain"]
                | ["v1", "bids", "explain"]
                | ["v1", "topics", _, "tail"]
                | ["v1", "flink", "tasks"]
                | ["v1", "campaigns", _, "pause" | "resume"],
            ) => Ok(wrong_method("POST")),
            (_, ["v1", "events", _] | ["v1", "keys" | "tasks"]) => Ok(wrong_method("GET, POST")),
            (_, ["v1", "tasks" | "workers", _] | ["v1", "campaigns"]) => {
                Ok(wrong_method("GET, PUT, DELETE"))
            }
            _ => Err(Failure::not_found("no such route; GET /v1 lists them")),
        }
    }
}

fn decoded(segment: &str) -> Result<String, Failure> {
    let text = percent_decode_str(segment).decode_utf8();
    text.map(Into::into).map_err(|_| Failure::bad_request("the path is not UTF-8"))
}
