//! The admin API's routes.

use std::sync::Arc;

use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use roost_failure::Failure;
use roost_http::{Body, Upload, wrong_method};

use crate::{Answer, Console, Query, ok_json};

const ROUTES: &[&str] = &[
    "GET /",
    "GET /healthz",
    "GET /readyz",
    "GET /readyz/router",
    "GET /metrics",
    "GET /v1/cluster",
    "GET /v1/traffic",
    "GET /v1/nodes",
    "POST /v1/nodes/NAME/drain",
    "POST /v1/nodes/NAME/undrain",
    "GET /v1/users/USER",
    "DELETE /v1/users/USER",
    "POST /v1/features",
    "GET /v1/features",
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
    "GET /v1/models",
    "PUT /v1/models/NAME",
    "DELETE /v1/models/NAME",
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
        // For a HEAD, hyper leaves out the body.
        let method = if head.method == "HEAD" { "GET" } else { head.method.as_str() };
        let upload = || Upload::new(&head.headers, body);
        let missing = || Err(Failure::not_found("no such route; GET /v1 lists them"));
        let route = match &segments[..] {
            ["v1", route @ ..] => route,
            ["metrics"] if method == "GET" => return self.metrics().await,
            ["" | "healthz" | "readyz" | "metrics"] | ["readyz", "router"] => {
                return Ok(wrong_method("GET"));
            }
            _ => return missing(),
        };
        let bytes = |segment| Vec::from_iter(percent_decode_str(segment));
        match (method, route) {
            ("GET", []) => ok_json(serde_json::json!({ "routes": ROUTES })),
            ("GET", ["traffic"]) => self.traffic(),
            ("GET", ["topics"]) => ok_json(self.pubsub.report().await?),
            ("POST", ["topics", topic, "tail"]) => self.tail(&decoded(topic)?, upload()).await,
            ("GET", ["cluster"]) => ok_json(self.view_cluster().await?),
            ("GET", ["nodes"]) => self.list_nodes().await,
            ("POST", ["nodes", name, "drain"]) => self.set_draining(&decoded(name)?, true).await,
            ("POST", ["nodes", name, "undrain"]) => self.set_draining(&decoded(name)?, false).await,
            ("GET", ["users", user]) => self.user(&bytes(user)).await,
            ("DELETE", ["users", user]) => self.erase_user(&bytes(user)).await,
            ("POST", ["features"]) => self.read_features(upload()).await,
            ("GET", ["features"]) => ok_json(self.task_keys().await?),
            ("POST", ["events", topic]) => self.publish(&decoded(topic)?, upload()).await,
            ("GET", ["events", topic]) => self.read_topic(&decoded(topic)?, query).await,
            ("POST", ["keys"]) => self.import(query, upload()).await,
            ("GET", ["keys"]) => self.export(query).await,
            ("GET", ["tasks"]) => ok_json(self.task_list().await?),
            ("POST", ["tasks"]) => self.post_tasks(query, upload()).await,
            ("GET", ["tasks", name]) => self.show_task(&decoded(name)?).await,
            ("PUT", ["tasks", name]) => self.put_task(decoded(name)?, query, upload()).await,
            ("DELETE", ["tasks", name]) => self.remove_task(decoded(name)?).await,
            ("GET", ["workers"]) => self.list_workers().await,
            ("GET", ["workers", name]) => self.show_worker(&decoded(name)?).await,
            ("PUT", ["workers", name]) => self.put_worker(decoded(name)?, query, upload()).await,
            ("DELETE", ["workers", name]) => self.remove_worker(decoded(name)?).await,
            ("GET", ["workers", name, "logs"]) => self.worker_log(decoded(name)?).await,
            ("POST", ["flink", "tasks"]) => self.submit_to_flink(upload()).await,
            ("GET", ["campaigns"]) => self.list_campaigns().await,
            ("PUT", ["campaigns"]) => self.put_campaigns(query, upload()).await,
            ("DELETE", ["campaigns"]) => self.remove_campaigns().await,
            ("POST", ["campaigns", id, "pause"]) => self.pause_campaign(decoded(id)?, true).await,
            ("POST", ["campaigns", id, "resume"]) => self.pause_campaign(decoded(id)?, false).await,
            ("GET", ["models"]) => self.list_models().await,
            ("PUT", ["models", name]) => self.put_model(decoded(name)?, query, upload()).await,
            ("DELETE", ["models", name]) => self.remove_model(decoded(name)?).await,
            ("GET", ["spend"]) => self.spend(query).await,
            ("GET", ["bids"]) => self.count_bids().await,
            ("POST", ["bids", "explain"]) => self.explain_bid(query, upload()).await,
            _ => allowed_methods(route).map(wrong_method).map_or_else(missing, Ok),
        }
    }
}

/// `route` follows `/v1`.
fn allowed_methods(route: &[&str]) -> Option<&'static str> {
    Some(match route {
        ["cluster" | "traffic" | "spend" | "bids" | "topics" | "nodes" | "workers"] => "GET",
        [] | ["models"] | ["workers", _, "logs"] => "GET",
        ["models", _] => "PUT, DELETE",
        ["users", _] => "GET, DELETE",
        ["nodes", _, "drain" | "undrain"] | ["bids", "explain"] | ["topics", _, "tail"] => "POST",
        ["flink", "tasks"] | ["campaigns", _, "pause" | "resume"] => "POST",
        ["events", _] | ["features" | "keys" | "tasks"] => "GET, POST",
        ["tasks" | "workers", _] | ["campaigns"] => "GET, PUT, DELETE",
        _ => return None,
    })
}

fn decoded(segment: &str) -> Result<String, Failure> {
    let text = percent_decode_str(segment).decode_utf8();
    text.map(Into::into).map_err(|_| Failure::bad_request("the path is not UTF-8"))
}
